"""Calls through Anthropic's SDK."""

from typing import Any

import anthropic

from .recording import INSTRUCTIONS, QUESTION, Scenario


def send(ttl: str = "5m", **options: object) -> Any:
    cache_control = {"type": "ephemeral", "ttl": ttl}
    return anthropic.Anthropic().messages.create(
        model="claude-sonnet-4-6",
        max_tokens=4096,
        system=[{"type": "text", "text": INSTRUCTIONS, "cache_control": cache_control}],
        messages=[{"role": "user", "content": QUESTION}],
        **options,
    )


def claude_tool() -> None:
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    send(tools=[{"name": "get_weather", "input_schema": schema}])


def claude_thinking_stream() -> None:
    list(send(stream=True, thinking={"type": "enabled", "budget_tokens": 2048}))


def claude_hour_cache() -> None:
    send(ttl="1h")


SCENARIOS: list[Scenario] = [claude_tool, claude_thinking_stream, claude_hour_cache]
