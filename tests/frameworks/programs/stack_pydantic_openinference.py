# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "openinference-instrumentation-openai==0.1.81",
#   "opentelemetry-exporter-otlp-proto-http==1.46.2",
#   "pydantic-ai-slim[anthropic,google,openai]==2.85.0",
# ]
# ///
"""Pydantic AI and OpenInference's instrumentation of OpenAI both report each call."""

from openinference.instrumentation.openai import OpenAIInstrumentor
from pydantic_ai import Agent

from apps.pydantic_app import agent, chat_flex, chat_stream, embedding
from apps.recording import export_to_recorder, record

export_to_recorder()
Agent.instrument_all()
OpenAIInstrumentor().instrument()
record([agent, chat_stream, chat_flex, embedding])
