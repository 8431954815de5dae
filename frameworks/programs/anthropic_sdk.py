# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "anthropic==2.25.0",
#   "opentelemetry-exporter-otlp-proto-http==1.46.2",
# ]
# ///
"""The spans that Anthropic's SDK makes by itself."""

import os

from apps import anthropic_calls
from apps.recording import export_to_recorder, record

os.environ["ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE"] = "content"
export_to_recorder()
record(anthropic_calls.SCENARIOS)
