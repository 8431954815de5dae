"""Python SDK 2: the batch API, with each observation ended by an update."""

import logging

import httpx
from langfuse import Langfuse

import scenario


def log_refusal(response: httpx.Response) -> None:
    """Log a refused batch, which this SDK drops without a word."""
    if response.is_error:
        logging.error("the server answered %s", response.status_code)


def send() -> str:
    langfuse = Langfuse()
    langfuse.httpx_client.event_hooks["response"].append(log_refusal)
    if not langfuse.auth_check():
        raise SystemExit("the keys were refused")
    trace = langfuse.trace(
        name="checkout",
        user_id="user-7",
        session_id="session-7",
        tags=scenario.TAGS,
    )
    root = trace.span(name="handle-order")
    generation = root.generation(
        name="draft-reply",
        model=scenario.MODEL,
        input=scenario.INPUT,
        metadata=scenario.METADATA,
    )
    langfuse.flush()
    generation.end(output=scenario.OUTPUT, usage_details=scenario.USAGE)
    root.span(name="look-up-stock").end()
    root.end()
    trace.score(name="helpful", value=0.9)
    langfuse.flush()
    return str(trace.id)


scenario.run(send)
