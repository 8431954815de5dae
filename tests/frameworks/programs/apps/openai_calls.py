"""Calls through OpenAI's SDK."""

import base64
from collections.abc import Iterable

import openai

from .recording import INSTRUCTIONS, QUESTION, SOUND, Scenario

MODEL = "gpt-5.4-mini"
MESSAGES = [
    {"role": "system", "content": INSTRUCTIONS},
    {"role": "user", "content": QUESTION},
]
FUNCTION = {
    "name": "get_weather",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
}
SPOKEN_QUESTION = {
    "role": "user",
    "content": [
        {"type": "text", "text": QUESTION},
        {
            "type": "input_audio",
            "input_audio": {"data": base64.b64encode(SOUND).decode(), "format": "wav"},
        },
    ],
}


def read(response: Iterable[object]) -> None:
    """Read a stream to its end. Any other response only yields its fields."""
    list(response)


def complete(**options: object) -> None:
    request = {"model": MODEL, "messages": MESSAGES} | options
    read(openai.OpenAI().chat.completions.create(**request))


def respond(**options: object) -> None:
    request = {"instructions": INSTRUCTIONS, "input": QUESTION} | options
    read(openai.OpenAI().responses.create(model="gpt-5.6-terra", **request))


def chat_tool() -> None:
    complete(tools=[{"type": "function", "function": FUNCTION}])


def chat_stream() -> None:
    complete(stream=True, stream_options={"include_usage": True})


def chat_flex() -> None:
    complete(service_tier="flex")


def chat_served_tier() -> None:
    """The request leaves the tier open, and only the response names it."""
    complete(service_tier="auto")


def chat_audio() -> None:
    complete(
        model="gpt-audio",
        messages=[SPOKEN_QUESTION],
        modalities=["text", "audio"],
        audio={"voice": "alloy", "format": "wav"},
    )


def responses_tool() -> None:
    respond(tools=[{"type": "function", **FUNCTION}])


def responses_stream() -> None:
    respond(stream=True)


def embedding() -> None:
    openai.OpenAI().embeddings.create(model="text-embedding-3-small", input=QUESTION)


SCENARIOS: list[Scenario] = [
    chat_tool,
    chat_stream,
    chat_flex,
    chat_served_tier,
    chat_audio,
    responses_tool,
    responses_stream,
    embedding,
]
