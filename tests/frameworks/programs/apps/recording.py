"""What all programs share: the words of the conversation, and the recorder."""

import asyncio
import inspect
import os
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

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


@contextmanager
def no_anthropic_spans() -> Iterator[None]:
    """Anthropic's SDK makes spans unless told not to, and those would be charged."""
    os.environ["ANTHROPIC_OPEN_TELEMETRY"] = "false"
    yield
    del os.environ["ANTHROPIC_OPEN_TELEMETRY"]


def request_span() -> AbstractContextManager[object]:
    """A span of the application's own, such as a web server makes for a request."""
    span: AbstractContextManager[object]
    span = trace.get_tracer("weather").start_as_current_span("GET /weather")
    return span


def record(
    scenarios: Iterable[Scenario],
    *contexts: Callable[[], AbstractContextManager[object]],
) -> None:
    """Run each scenario in the contexts, and tell the recorder when it has ended."""

    async def run_all() -> None:
        for scenario in scenarios:
            with ExitStack() as stack:
                for context in contexts:
                    stack.enter_context(context())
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
