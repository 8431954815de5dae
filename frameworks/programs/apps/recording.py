"""What all programs share: the words of the conversation, and the recorder."""

import asyncio
import inspect
import os
import urllib.request
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext

from opentelemetry import _logs, trace
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

INSTRUCTIONS = "Answer briefly."
QUESTION = "What is the weather in Paris?"
DOCUMENT = "Paris has mild summers."
USER = "user-7"
SESSION = "session-42"
SOUND = b"RIFF"

Scenario = Callable[[], object]


def get_weather(city: str) -> str:
    """Look up the weather."""
    return f"{city}: 18 C, clear"


def export_to_recorder() -> None:
    """Set up OpenTelemetry's SDK, which reads its endpoint from the environment."""
    traces = TracerProvider()
    traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(traces)
    logs = LoggerProvider()
    logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
    _logs.set_logger_provider(logs)


def record(
    scenarios: Iterable[Scenario],
    context: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> None:
    """Run each scenario in a fresh context, and tell the recorder when it has ended."""

    async def run_all() -> None:
        for scenario in scenarios:
            with context():
                result = scenario()
                if inspect.isawaitable(result):
                    await result
            end_scenario(scenario.__name__.replace("_", "-"))

    asyncio.run(run_all())


def end_scenario(name: str) -> None:
    for provider in trace.get_tracer_provider(), _logs.get_logger_provider():
        if isinstance(provider, TracerProvider | LoggerProvider):
            provider.force_flush()
    url = f"{os.environ['RECORDER_URL']}/scenarios/{name}"
    urllib.request.urlopen(url, data=b"").close()
