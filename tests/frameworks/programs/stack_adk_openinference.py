# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "google-adk==2.17.1",
#   "openinference-instrumentation-google-genai==1.4.14",
#   "opentelemetry-exporter-otlp-proto-http==1.45.2",
# ]
# ///
"""Google ADK and OpenInference's instrumentation of Gemini both report each call."""

import os

from openinference.instrumentation.google_genai import GoogleGenAIInstrumentor

from apps import adk_app
from apps.recording import export_to_recorder, record

os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "span_only"
export_to_recorder()
GoogleGenAIInstrumentor().instrument()
record(adk_app.SCENARIOS)
