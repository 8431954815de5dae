"""Calls through LiteLLM's SDK."""

import asyncio

import litellm

from .openai_calls import FUNCTION, MESSAGES, SPOKEN_QUESTION
from .recording import INSTRUCTIONS, QUESTION, SESSION, USER, Scenario

# LiteLLM exports its spans in the background, some time after a call has returned.
LOGGING_SECONDS = 3


async def complete(model: str, **options: object) -> None:
    metadata = {"session_id": SESSION, "trace_user_id": USER}
    request = {"messages": MESSAGES, "user": USER, "metadata": metadata} | options
    response = await litellm.acompletion(model=model, **request)
    if options.get("stream"):
        async for _ in response:
            pass
    await asyncio.sleep(LOGGING_SECONDS)


async def chat_tool() -> None:
    tools = [{"type": "function", "function": FUNCTION}]
    await complete("openai/gpt-5.4-mini", tools=tools)


async def chat_stream() -> None:
    options = {"include_usage": True}
    await complete("openai/gpt-5.4-mini", stream=True, stream_options=options)


async def chat_flex() -> None:
    await complete("openai/gpt-5.4-mini", service_tier="flex")


async def chat_audio() -> None:
    await complete("openai/gpt-audio", messages=[SPOKEN_QUESTION])


async def claude_hour_cache() -> None:
    cache_control = {"type": "ephemeral", "ttl": "1h"}
    system = [{"type": "text", "text": INSTRUCTIONS, "cache_control": cache_control}]
    await complete(
        "anthropic/claude-sonnet-4-6",
        messages=[{"role": "system", "content": system}, MESSAGES[1]],
        thinking={"type": "enabled", "budget_tokens": 2048},
    )


async def embedding() -> None:
    await litellm.aembedding(
        model="openai/text-embedding-3-small", input=[QUESTION], user=USER
    )
    await asyncio.sleep(LOGGING_SECONDS)


SCENARIOS: list[Scenario] = [
    chat_tool,
    chat_stream,
    chat_flex,
    chat_audio,
    claude_hour_cache,
    embedding,
]
