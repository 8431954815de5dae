# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "langchain-anthropic==1.9.3",
#   "langchain-openai==1.8.11",
#   "langchain==1.7.1",
#   "langgraph==1.3.6",
#   "openinference-instrumentation-langchain==0.1.90",
#   "opentelemetry-exporter-otlp-proto-http==1.46.2",
# ]
# ///
"""LangChain and LangGraph under OpenInference."""

from openinference.instrumentation import using_attributes
from openinference.instrumentation.langchain import LangChainInstrumentor

from apps import langchain_app
from apps.recording import SESSION, USER, export_to_recorder, record, request_span

export_to_recorder()
LangChainInstrumentor().instrument()
record(
    langchain_app.SCENARIOS,
    lambda: using_attributes(user_id=USER, session_id=SESSION),
    request_span,
)
