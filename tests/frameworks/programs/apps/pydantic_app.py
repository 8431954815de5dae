"""Agents of Pydantic AI."""

from pydantic_ai import Agent, BinaryContent, Embedder

from .recording import (
    INSTRUCTIONS,
    QUESTION,
    SESSION,
    SOUND,
    Scenario,
    get_weather,
    no_anthropic_spans,
)


async def agent() -> None:
    forecaster = Agent(
        "openai-responses:gpt-5.6-terra", instructions=INSTRUCTIONS, tools=[get_weather]
    )
    await forecaster.run(QUESTION, conversation_id=SESSION)


async def chat_stream() -> None:
    forecaster = Agent("openai-chat:gpt-5.4-mini")
    async with forecaster.run_stream(QUESTION, conversation_id=SESSION) as run:
        await run.get_output()


async def ask(model: str, prompt: object = QUESTION, **settings: object) -> None:
    forecaster = Agent(model, instructions=INSTRUCTIONS, model_settings=settings)
    await forecaster.run(prompt, conversation_id=SESSION)


async def chat_flex() -> None:
    await ask("openai-chat:gpt-5.4-mini", openai_service_tier="flex")


async def gemini_audio() -> None:
    sound = BinaryContent(SOUND, media_type="audio/wav")
    await ask("google:gemini-3.1-flash-lite", [QUESTION, sound])


async def claude_hour_cache() -> None:
    await ask(
        "anthropic:claude-sonnet-4-6",
        anthropic_cache_instructions="1h",
        anthropic_thinking={"type": "enabled", "budget_tokens": 2048},
    )


async def gemini() -> None:
    await ask("google:gemini-3.5-flash")


async def embedding() -> None:
    embedder = Embedder("openai:text-embedding-3-small", instrument=True)
    await embedder.embed_query(QUESTION)


async def claude_alone() -> None:
    with no_anthropic_spans():
        await claude_hour_cache()


SCENARIOS: list[Scenario] = [
    agent,
    chat_stream,
    chat_flex,
    gemini_audio,
    claude_hour_cache,
    claude_alone,
    gemini,
    embedding,
]
