# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "langchain-anthropic==1.9.3",
#   "langchain-openai==1.8.11",
#   "langchain==1.7.1",
#   "langfuse==5.4.0",
#   "langgraph==1.3.6",
#   "opentelemetry-exporter-otlp-proto-http==1.46.2",
# ]
# ///
"""LangChain and LangGraph with Langfuse's callback handler."""

from langfuse import propagate_attributes
from langfuse.langchain import CallbackHandler

from apps import langchain_app
from apps.recording import SESSION, USER, record

langchain_app.CONFIG["callbacks"] = [CallbackHandler()]
record(
    langchain_app.SCENARIOS,
    lambda: propagate_attributes(user_id=USER, session_id=SESSION),
)
