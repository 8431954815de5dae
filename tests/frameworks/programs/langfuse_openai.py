# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "langfuse==5.4.0",
#   "openai==3.77.0",
#   "opentelemetry-exporter-otlp-proto-http==1.46.2",
# ]
# ///
"""Langfuse's wrapper of OpenAI's SDK."""

import langfuse.openai

from apps import openai_calls
from apps.recording import SESSION, USER, record

langfuse.get_client()
record(
    openai_calls.SCENARIOS,
    lambda: langfuse.propagate_attributes(user_id=USER, session_id=SESSION),
)
