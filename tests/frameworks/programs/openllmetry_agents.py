# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "httpx==0.29.0",
#   "openai-agents==0.30.0",
#   "opentelemetry-exporter-otlp-proto-http==1.45.2",
#   "traceloop-sdk==0.62.4",
# ]
# ///
"""OpenAI Agents under OpenLLMetry."""

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from traceloop.sdk import Traceloop

from apps import agents_app
from apps.recording import SESSION, USER, record

Traceloop.init("weather", exporter=OTLPSpanExporter(), telemetry_enabled=False)
Traceloop.set_association_properties({"user_id": USER, "session_id": SESSION})
record(agents_app.SCENARIOS)
