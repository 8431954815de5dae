"""What every Python client sends, and how it reports the outcome."""

import json
import logging
import sys
from collections.abc import Callable

TAGS = ["web", "beta"]
MODEL = "gpt-4o-mini"
INPUT = [{"role": "user", "content": "Where is my order?"}]
OUTPUT = "Votre café est déjà en route 🚚"
USAGE = {"input": 120, "output": 30}
METADATA = {"region": "eu"}
SCORES = {"helpful": 0.9, "tone": "warm", "solved": True, "remark": "Quick."}


def expect(got: object, wanted: object) -> None:
    if got != wanted:
        raise AssertionError(f"got {got!r}, wanted {wanted!r}")


class ErrorCounter(logging.Handler):
    """Counts logged errors, since the SDKs log a failed delivery and go on."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += 1


def run(send: Callable[[], str]) -> None:
    """Print the trace id that send returns, and fail if an error was logged."""
    errors = ErrorCounter()
    logging.basicConfig(handlers=[logging.StreamHandler(), errors])
    print(json.dumps({"trace_id": send()}))
    if errors.count:
        sys.exit("the SDK logged an error")
