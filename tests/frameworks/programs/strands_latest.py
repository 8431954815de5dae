# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "opentelemetry-exporter-otlp-proto-http==1.45.2",
#   "strands-agents==1.70.0",
# ]
# ///
"""Strands' own instrumentation, in the latest GenAI conventions."""

import os

from apps import strands_app
from apps.recording import export_to_recorder, record

os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
export_to_recorder()
record(strands_app.SCENARIOS)
