# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "openai-agents==0.30.0",
#   "opentelemetry-exporter-otlp-proto-http==1.46.2",
#   "opentelemetry-instrumentation-genai-openai-agents==1.3b0",
#   "opentelemetry-instrumentation-genai-openai==1.3b0",
# ]
# ///
"""OpenAI Agents under OpenTelemetry's own instrumentations."""

import os

from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
from opentelemetry.instrumentation.genai.openai_agents import OpenAIAgentsInstrumentor

from apps import agents_app
from apps.recording import export_to_recorder, record

os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "span_only"
export_to_recorder()
OpenAIAgentsInstrumentor().instrument(disable_openai_trace_export=True)
OpenAIInstrumentor().instrument()
record(agents_app.SCENARIOS)
