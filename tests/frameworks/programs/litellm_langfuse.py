# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "litellm==1.115.1",
#   "opentelemetry-exporter-otlp-proto-http==1.45.2",
# ]
# ///
"""LiteLLM's callback for Langfuse, which sends OTLP."""

import os

import litellm

from apps import litellm_app
from apps.recording import export_to_recorder, record

os.environ["LANGFUSE_OTEL_HOST"] = os.environ["LANGFUSE_BASE_URL"]
export_to_recorder()
litellm.callbacks = ["langfuse_otel"]
record(litellm_app.SCENARIOS)
