# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "langchain-anthropic==1.9.3",
#   "langchain-openai==1.8.11",
#   "langchain==1.7.1",
#   "langgraph==1.3.6",
#   "opentelemetry-exporter-otlp-proto-http==1.45.2",
#   "traceloop-sdk==0.62.4",
# ]
# ///
"""LangChain and LangGraph under OpenLLMetry."""

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from traceloop.sdk import Traceloop

from apps import langchain_app
from apps.recording import SESSION, USER, record, request_span

Traceloop.init("weather", exporter=OTLPSpanExporter(), telemetry_enabled=False)
Traceloop.set_association_properties({"user_id": USER, "session_id": SESSION})
record(langchain_app.SCENARIOS, request_span)
