# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "anthropic==2.25.0",
#   "opentelemetry-exporter-otlp-proto-http==1.46.2",
# ]
# ///
"""The spans that Anthropic's SDK makes by itself."""

from apps.anthropic_calls import (
    CLIENT_OPTIONS,
    claude_hour_cache,
    claude_stream,
    claude_tool,
)
from apps.recording import SESSION, export_to_recorder, record

CLIENT_OPTIONS["open_telemetry"] = {
    "traces": {"content_mode": "content"},
    "conversation_id": SESSION,
}
export_to_recorder()
record([claude_tool, claude_stream, claude_hour_cache])
