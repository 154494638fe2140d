import pytest
from langchain.agents import create_agent
from langchain_core.utils.uuid import uuid7


@pytest.mark.parametrize(
    "model", ["openai:gpt-4o", "anthropic:claude-haiku-4-5"], ids=["openai", "anthropic"]
)
async def test_langgraph_agent(desk, model, aio, stream):
    agent = create_agent(model, [desk.write_file], system_prompt=desk.system)
    job = {"messages": [("user", f"Ticket {uuid7()}. {desk.prompt}")]}  # Made in native code.
    if stream:
        events = await desk.all_of(
            (agent.astream if aio else agent.stream)(job, stream_mode="messages")
        )
        pieces = [message.text for message, step in events if step["langgraph_node"] == "model"]
        assert len(pieces) > 10
        desk.done("".join(pieces))
    else:
        [state] = await desk.all_of((agent.ainvoke if aio else agent.invoke)(job))
        desk.done(str(state["messages"][-1].text))
