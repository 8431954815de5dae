# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "anthropic==2.25.0",
#   "google-genai==2.34.0",
#   "openai==3.77.0",
#   "opentelemetry-exporter-otlp-proto-http==1.46.2",
#   "opentelemetry-instrumentation-genai-anthropic==1.3b0",
#   "opentelemetry-instrumentation-genai-openai==1.3b0",
#   "opentelemetry-instrumentation-google-genai==1.3b0",
# ]
# ///
"""OpenTelemetry's own instrumentations, with content in log events."""

import os

from opentelemetry.instrumentation.genai.anthropic import AnthropicInstrumentor
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
from opentelemetry.instrumentation.google_genai import GoogleGenAiSdkInstrumentor

from apps import anthropic_calls, gemini_calls, openai_calls
from apps.recording import export_to_recorder, record

os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "event_only"
export_to_recorder()
OpenAIInstrumentor().instrument()
AnthropicInstrumentor().instrument()
GoogleGenAiSdkInstrumentor().instrument()
record(openai_calls.SCENARIOS + anthropic_calls.SCENARIOS + gemini_calls.SCENARIOS)
