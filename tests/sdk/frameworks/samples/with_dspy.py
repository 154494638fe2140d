import dspy
import pytest
from dspy.lm15 import FunctionTool, Message, Request


@pytest.mark.parametrize(
    "model", ["openai/gpt-4o", "anthropic/claude-haiku-4-5"], ids=["openai", "anthropic"]
)
async def test_lm(desk, model, aio):
    lm, tools = dspy.LM(model, cache=False), (FunctionTool(**desk.function),)

    async def send(*messages):
        request = Request(model=model, system=desk.system, messages=messages, tools=tools)
        return await lm.acall(request) if aio else lm(request)

    first = await send(question := Message.user(desk.prompt))
    [call] = first.tool_calls
    result = Message.tool({call.id: desk.run_tool(call.input)})
    desk.done((await send(question, first.message, result)).text)
