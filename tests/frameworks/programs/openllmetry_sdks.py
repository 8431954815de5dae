# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "anthropic==2.25.0",
#   "google-genai==3.12.0",
#   "httpx==0.29.0",
#   "openai==3.77.0",
#   "opentelemetry-exporter-otlp-proto-http==1.45.2",
#   "traceloop-sdk==0.62.4",
# ]
# ///
"""The providers' SDKs under OpenLLMetry."""

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from traceloop.sdk import Traceloop

from apps import anthropic_calls, gemini_calls, openai_calls
from apps.recording import SESSION, USER, record, request_span

Traceloop.init("weather", exporter=OTLPSpanExporter(), telemetry_enabled=False)
Traceloop.set_association_properties({"user_id": USER, "session_id": SESSION})
record(
    openai_calls.SCENARIOS + anthropic_calls.SCENARIOS + gemini_calls.SCENARIOS,
    request_span,
)
