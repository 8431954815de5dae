# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "httpx==0.29.0",
#   "openai==3.77.0",
#   "opentelemetry-exporter-otlp-proto-http==1.45.2",
#   "opentelemetry-instrumentation-openai-v2==2.4b0",
#   "opentelemetry-util-genai==0.4b0",
# ]
# ///
"""OpenTelemetry's older instrumentation of OpenAI, with a log event per message."""

import os

from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor

from apps.openai_calls import chat_flex, chat_stream, chat_tool
from apps.recording import export_to_recorder, record

os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "true"
export_to_recorder()
OpenAIInstrumentor().instrument()
record([chat_tool, chat_stream, chat_flex])
