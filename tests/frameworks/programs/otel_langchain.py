# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "langchain-anthropic==1.9.3",
#   "langchain-openai==1.8.11",
#   "langchain==1.7.1",
#   "langgraph==1.3.6",
#   "opentelemetry-exporter-otlp-proto-http==1.46.2",
#   "opentelemetry-instrumentation-genai-langchain==1.3b0",
# ]
# ///
"""LangChain under OpenTelemetry's own instrumentation."""

import os

from opentelemetry.instrumentation.genai.langchain import LangChainInstrumentor

from apps import langchain_app
from apps.recording import export_to_recorder, record

os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "span_only"
export_to_recorder()
LangChainInstrumentor().instrument()
record(langchain_app.SCENARIOS)
