# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "litellm==1.115.1",
#   "opentelemetry-exporter-otlp-proto-http==1.45.2",
# ]
# ///
"""The second version of LiteLLM's callback for OpenTelemetry."""

import os

import litellm

from apps import litellm_app
from apps.recording import export_to_recorder, record

os.environ["OTEL_EXPORTER_OTLP_PROTOCOL"] = "http/protobuf"
os.environ["LITELLM_OTEL_V2"] = "true"
os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "span_only"
export_to_recorder()
litellm.callbacks = ["otel"]
record(litellm_app.SCENARIOS)
