import litellm
import pytest


@pytest.mark.parametrize(
    "model",
    [
        "openai/gpt-4o",
        "anthropic/claude-haiku-4-5",
        "azure/gpt-4o",
        "gemini/gemini-3-flash-preview",  # litellm makes its tool calls' ids, in native code.
        "vertex_ai/gemini-2.5-flash",
        "bedrock/anthropic.claude-haiku-4-5-20251001-v1:0",
    ],
    ids=lambda model: model.partition("/")[0],
)
async def test_completion(desk, model, aio, stream):
    complete = litellm.acompletion if aio else litellm.completion

    async def send(messages):
        reply = complete(model, messages, tools=desk.tools, stream=stream)
        if not stream:
            return await reply if aio else reply
        return litellm.stream_chunk_builder([c async for c in await reply] if aio else list(reply))

    await desk.chat(send)
