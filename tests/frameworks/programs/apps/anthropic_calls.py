"""Calls through Anthropic's SDK."""

import anthropic

from .recording import INSTRUCTIONS, QUESTION, Scenario, no_anthropic_spans

THINKING = {"type": "enabled", "budget_tokens": 2048}

# A program may add the options of the SDK's own spans.
CLIENT_OPTIONS: dict[str, object] = {}


def request(ttl: str) -> dict[str, object]:
    cache_control = {"type": "ephemeral", "ttl": ttl}
    system = [{"type": "text", "text": INSTRUCTIONS, "cache_control": cache_control}]
    return {
        "model": "claude-sonnet-4-6",
        "max_tokens": 4096,
        "system": system,
        "messages": [{"role": "user", "content": QUESTION}],
    }


def claude_tool() -> None:
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    tools = [{"name": "get_weather", "input_schema": schema}]
    anthropic.Anthropic(**CLIENT_OPTIONS).messages.create(**request("5m"), tools=tools)


def claude_stream() -> None:
    client = anthropic.Anthropic(**CLIENT_OPTIONS)
    with client.messages.stream(**request("5m"), thinking=THINKING) as stream:
        list(stream)


def claude_hour_cache() -> None:
    client = anthropic.Anthropic(**CLIENT_OPTIONS)
    client.messages.create(**request("1h"), thinking=THINKING)


def claude_alone() -> None:
    with no_anthropic_spans():
        claude_hour_cache()


SCENARIOS: list[Scenario] = [
    claude_tool,
    claude_stream,
    claude_hour_cache,
    claude_alone,
]
