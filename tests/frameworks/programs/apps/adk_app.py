"""An agent of Google's Agent Development Kit."""

from google.adk.agents import Agent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.runners import InMemoryRunner
from google.genai import types

from .recording import INSTRUCTIONS, QUESTION, SESSION, USER, Scenario, get_weather


async def ask(tools: list[object], config: RunConfig) -> None:
    forecaster = Agent(
        name="forecaster",
        model="gemini-3.5-flash",
        instruction=INSTRUCTIONS,
        tools=tools,
    )
    runner = InMemoryRunner(forecaster, app_name="weather")
    await runner.session_service.create_session(
        app_name="weather", user_id=USER, session_id=SESSION
    )
    message = types.Content(role="user", parts=[types.Part(text=QUESTION)])
    async for _ in runner.run_async(
        user_id=USER, session_id=SESSION, new_message=message, run_config=config
    ):
        pass


async def agent() -> None:
    await ask([get_weather], RunConfig())


async def agent_stream() -> None:
    await ask([], RunConfig(streaming_mode=StreamingMode.SSE))


SCENARIOS: list[Scenario] = [agent, agent_stream]
