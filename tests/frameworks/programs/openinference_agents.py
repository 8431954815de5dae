# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "openai-agents==0.30.0",
#   "openinference-instrumentation-openai-agents==2.6.0",
#   "opentelemetry-exporter-otlp-proto-http==1.46.2",
# ]
# ///
"""OpenAI Agents under OpenInference."""

from openinference.instrumentation import using_attributes
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

from apps import agents_app
from apps.recording import SESSION, USER, export_to_recorder, record

export_to_recorder()
OpenAIAgentsInstrumentor().instrument()
record(agents_app.SCENARIOS, lambda: using_attributes(user_id=USER, session_id=SESSION))
