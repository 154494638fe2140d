import anthropic


async def converse(desk, claude, model, stream):
    messages = desk.messages[1:]
    tools = [{"name": "write_file", "input_schema": desk.schema}]
    fields = {"model": model, "max_tokens": 99, "system": desk.system, "tools": tools}

    async def turn():
        if not stream:
            [reply] = await desk.all_of(claude.messages.create(messages=messages, **fields))
            return reply.content
        manager = claude.messages.stream(messages=messages, **fields)
        if hasattr(manager, "__aenter__"):
            async with manager as events:
                return (await events.get_final_message()).content
        with manager as events:
            return events.get_final_message().content

    [call] = await turn()
    result = {"type": "tool_result", "tool_use_id": call.id, "content": desk.run_tool(call.input)}
    messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    desk.done((await turn())[0].text)


async def test_messages(desk, aio, stream):
    claude = anthropic.AsyncAnthropic() if aio else anthropic.Anthropic()
    await converse(desk, claude, "claude-haiku-4-5", stream)


async def test_bedrock(desk, aio, stream):
    claude = anthropic.AsyncAnthropicBedrock() if aio else anthropic.AnthropicBedrock()
    await converse(desk, claude, "anthropic.claude-haiku-4-5-20251001-v1:0", stream)
