import dspy
import pytest


@pytest.mark.parametrize(
    "model", ["openai/gpt-4o", "anthropic/claude-haiku-4-5"], ids=["openai", "anthropic"]
)
async def test_lm(desk, model, aio):
    lm = dspy.LM(model, cache=False)

    async def send():
        reply = lm.acall if aio else lm
        reply = reply(messages=desk.messages, tools=desk.tools)
        return (await reply if aio else reply)[0]

    [call] = (await send())["tool_calls"]
    desk.answer_tool_call(call["id"], call["function"]["arguments"])
    desk.done(await send())
