"""Calls through Google's Gen AI SDK."""

from google.genai import Client, types

from .recording import INSTRUCTIONS, QUESTION, SOUND, Scenario

MODEL = "gemini-3.5-flash"


def gemini_tool() -> None:
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    function = types.FunctionDeclaration(name="get_weather", parameters=schema)
    config = types.GenerateContentConfig(
        system_instruction=INSTRUCTIONS,
        tools=[types.Tool(function_declarations=[function])],
    )
    with Client() as client:
        client.models.generate_content(model=MODEL, contents=QUESTION, config=config)


def gemini_stream() -> None:
    with Client() as client:
        list(client.models.generate_content_stream(model=MODEL, contents=QUESTION))


def gemini_audio() -> None:
    sound = types.Part.from_bytes(data=SOUND, mime_type="audio/wav")
    with Client() as client:
        client.models.generate_content(
            model="gemini-3.1-flash-lite", contents=[QUESTION, sound]
        )


SCENARIOS: list[Scenario] = [gemini_tool, gemini_stream, gemini_audio]
