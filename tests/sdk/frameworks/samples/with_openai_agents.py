import asyncio

import pytest
from agents import Agent, OpenAIChatCompletionsModel, OpenAIResponsesModel, Runner, function_tool
from openai import AsyncOpenAI


@pytest.mark.parametrize(
    "api", [OpenAIResponsesModel, OpenAIChatCompletionsModel], ids=["responses", "chat"]
)
@pytest.mark.parametrize("way", ["sync", "async", "streamed"])
async def test_agent(desk, api, way):
    model, tools = api("gpt-4o", AsyncOpenAI()), [function_tool(desk.write_file)]
    agent = Agent("clerk", instructions=desk.system, model=model, tools=tools)
    if way == "streamed":
        run = Runner.run_streamed(agent, desk.prompt)
        assert len([event async for event in run.stream_events()]) > 10
    elif way == "async":
        run = await Runner.run(agent, desk.prompt)
    else:
        run = await asyncio.to_thread(Runner.run_sync, agent, desk.prompt)
    desk.done(run.final_output)
