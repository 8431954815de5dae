# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "google-adk==2.17.1",
#   "openinference-instrumentation-google-genai==1.4.14",
#   "opentelemetry-exporter-otlp-proto-http==1.45.2",
# ]
# ///
"""Google ADK and OpenInference's instrumentation of Gemini both report each call."""

from apps import adk_app
from apps.recording import export_to_recorder, record
from openinference.instrumentation.google_genai import GoogleGenAIInstrumentor

export_to_recorder()
GoogleGenAIInstrumentor().instrument()
record(adk_app.SCENARIOS)
