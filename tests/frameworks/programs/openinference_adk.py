# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "google-adk==2.17.1",
#   "openinference-instrumentation-google-adk==1.1.2",
#   "opentelemetry-exporter-otlp-proto-http==1.45.2",
# ]
# ///
"""Google ADK under OpenInference."""

from openinference.instrumentation import using_attributes
from openinference.instrumentation.google_adk import GoogleADKInstrumentor

from apps import adk_app
from apps.recording import SESSION, USER, export_to_recorder, record

export_to_recorder()
GoogleADKInstrumentor().instrument()
record(adk_app.SCENARIOS, lambda: using_attributes(user_id=USER, session_id=SESSION))
