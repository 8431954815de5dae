# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "langchain-anthropic==1.9.3",
#   "langchain-openai==1.8.11",
#   "langchain==1.7.1",
#   "langgraph==1.3.6",
#   "openinference-instrumentation-langchain==0.1.90",
#   "openinference-instrumentation-openai==0.1.81",
#   "opentelemetry-exporter-otlp-proto-http==1.46.2",
# ]
# ///
"""OpenInference's instrumentations of LangChain and of OpenAI both report each call."""

from openinference.instrumentation.langchain import LangChainInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor

from apps.langchain_app import agent, chat_flex
from apps.recording import export_to_recorder, record, request_span

export_to_recorder()
LangChainInstrumentor().instrument()
OpenAIInstrumentor().instrument()
record([agent, chat_flex], request_span)
