# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "opentelemetry-exporter-otlp-proto-http==1.46.2",
#   "pydantic-ai-slim[anthropic,google,openai]==2.85.0",
# ]
# ///
"""Pydantic AI's own instrumentation."""

from pydantic_ai import Agent

from apps import pydantic_app
from apps.recording import export_to_recorder, record

export_to_recorder()
Agent.instrument_all()
record(pydantic_app.SCENARIOS)
