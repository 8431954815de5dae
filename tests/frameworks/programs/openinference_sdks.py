# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "anthropic==2.25.0",
#   "google-genai==3.12.0",
#   "openai==3.77.0",
#   "openinference-instrumentation-anthropic==3.1.0",
#   "openinference-instrumentation-google-genai==1.4.14",
#   "openinference-instrumentation-openai==0.1.81",
#   "opentelemetry-exporter-otlp-proto-http==1.46.2",
# ]
# ///
"""The providers' SDKs under OpenInference."""

from openinference.instrumentation import using_attributes
from openinference.instrumentation.anthropic import AnthropicInstrumentor
from openinference.instrumentation.google_genai import GoogleGenAIInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor

from apps import anthropic_calls, gemini_calls, openai_calls
from apps.recording import SESSION, USER, export_to_recorder, record, request_span

export_to_recorder()
OpenAIInstrumentor().instrument()
AnthropicInstrumentor().instrument()
GoogleGenAIInstrumentor().instrument()
record(
    openai_calls.SCENARIOS + anthropic_calls.SCENARIOS + gemini_calls.SCENARIOS,
    lambda: using_attributes(user_id=USER, session_id=SESSION),
    request_span,
)
