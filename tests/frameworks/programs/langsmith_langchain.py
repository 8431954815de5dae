# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "langchain-anthropic==1.9.3",
#   "langchain-openai==1.8.11",
#   "langchain==1.7.1",
#   "langgraph==1.3.6",
#   "langsmith[otel]==0.18.4",
#   "opentelemetry-exporter-otlp-proto-http==1.46.2",
# ]
# ///
"""LangChain and LangGraph with LangSmith's exporter."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from langchain_core.tracers.langchain import wait_for_all_tracers

from apps.langchain_app import (
    CONFIG,
    agent,
    chat_flex,
    claude_alone,
    responses_stream,
    retrieval,
)
from apps.recording import SESSION, USER, export_to_recorder, record


@contextmanager
def waiting_for_tracers() -> Iterator[None]:
    yield
    wait_for_all_tracers()


os.environ["LANGSMITH_TRACING"] = "true"
os.environ["LANGSMITH_TRACING_MODE"] = "otel"
export_to_recorder()
CONFIG["metadata"] = {"user_id": USER, "session_id": SESSION}
record(
    [agent, retrieval, responses_stream, chat_flex, claude_alone], waiting_for_tracers
)
