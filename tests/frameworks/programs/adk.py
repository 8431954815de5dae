# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "google-adk==2.17.1",
#   "opentelemetry-exporter-otlp-proto-http==1.45.2",
# ]
# ///
"""Google ADK's own instrumentation."""

import os

from apps import adk_app
from apps.recording import export_to_recorder, record

os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "event_only"
export_to_recorder()
record(adk_app.SCENARIOS)
