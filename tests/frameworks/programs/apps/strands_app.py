"""An agent of Strands, on Bedrock."""

from strands import Agent, tool
from strands.models import BedrockModel

from .recording import INSTRUCTIONS, QUESTION, SESSION, USER, Scenario, get_weather


async def agent() -> None:
    forecaster = Agent(
        BedrockModel(model_id="global.anthropic.claude-sonnet-4-6", streaming=False),
        system_prompt=INSTRUCTIONS,
        tools=[tool(get_weather)],
        trace_attributes={"user.id": USER, "session.id": SESSION},
        callback_handler=None,
    )
    await forecaster.invoke_async(QUESTION)


SCENARIOS: list[Scenario] = [agent]
