"""An agent of the OpenAI Agents SDK."""

from agents import Agent, RunConfig, Runner, function_tool, set_trace_processors

from .recording import INSTRUCTIONS, QUESTION, SESSION, Scenario, get_weather

# The default processor uploads traces to OpenAI.
set_trace_processors([])

FORECASTER = Agent(name="forecaster", instructions=INSTRUCTIONS, model="gpt-5.6-terra")
CONFIG = RunConfig(group_id=SESSION)


async def agent() -> None:
    with_tool = FORECASTER.clone(tools=[function_tool(get_weather)])
    await Runner.run(with_tool, QUESTION, run_config=CONFIG)


async def agent_stream() -> None:
    run = Runner.run_streamed(FORECASTER, QUESTION, run_config=CONFIG)
    async for _ in run.stream_events():
        pass


SCENARIOS: list[Scenario] = [agent, agent_stream]
