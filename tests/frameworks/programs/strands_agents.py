# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "opentelemetry-exporter-otlp-proto-http==1.45.2",
#   "strands-agents==1.70.0",
# ]
# ///
"""Strands' own instrumentation, which has content in the events of spans."""

from apps import strands_app
from apps.recording import export_to_recorder, record

export_to_recorder()
record(strands_app.SCENARIOS)
