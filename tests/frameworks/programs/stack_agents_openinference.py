# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "openai-agents==0.30.0",
#   "openinference-instrumentation-openai-agents==2.6.0",
#   "openinference-instrumentation-openai==0.1.81",
#   "opentelemetry-exporter-otlp-proto-http==1.46.2",
# ]
# ///
"""OpenInference's instrumentations of OpenAI Agents and of OpenAI report each call."""

from openinference.instrumentation.openai import OpenAIInstrumentor
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

from apps import agents_app
from apps.recording import export_to_recorder, record

export_to_recorder()
OpenAIAgentsInstrumentor().instrument()
OpenAIInstrumentor().instrument()
record(agents_app.SCENARIOS)
