# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "litellm==1.115.1",
#   "opentelemetry-exporter-otlp-proto-http==1.45.2",
# ]
# ///
"""LiteLLM's callback for OpenTelemetry."""

import litellm

from apps import litellm_app
from apps.recording import export_to_recorder, record

export_to_recorder()
litellm.callbacks = ["otel"]
record(litellm_app.SCENARIOS)
