import asyncio

import pytest
from pydantic_ai import Agent


@pytest.mark.parametrize(
    "model",
    [
        "openai:gpt-4o",
        "anthropic:claude-haiku-4-5",
        "google:gemini-2.5-flash",  # pydantic-ai makes the ids of its tool calls.
    ],
    ids=lambda model: model.partition(":")[0],
)
@pytest.mark.parametrize("way", ["sync", "async", "streamed"])
async def test_agent(desk, model, way):
    agent = Agent(model, instructions=desk.system, tools=[desk.write_file])
    if way == "streamed":
        async with agent.run_stream(desk.prompt) as run:
            desk.done("".join([text async for text in run.stream_text(delta=True)]))
    elif way == "async":
        desk.done((await agent.run(desk.prompt)).output)
    else:
        desk.done((await asyncio.to_thread(agent.run_sync, desk.prompt)).output)
