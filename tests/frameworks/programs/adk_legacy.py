# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "google-adk==2.17.1",
#   "opentelemetry-exporter-otlp-proto-http==1.45.2",
# ]
# ///
"""Google ADK's own instrumentation, in the first version of its schema."""

import os

from apps import adk_app
from apps.recording import export_to_recorder, record

os.environ["ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN"] = "1"
os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "true"
export_to_recorder()
record(adk_app.SCENARIOS)
