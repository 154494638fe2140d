import ollama


async def test_chat(desk, aio, stream):
    client = ollama.AsyncClient() if aio else ollama.Client()

    async def turn():
        reply = client.chat("qwen3", desk.messages, tools=desk.tools, stream=stream)
        return [each.message for each in await desk.all_of(reply)]

    [message] = [message for message in await turn() if message.tool_calls]
    result = desk.run_tool(message.tool_calls[0].function.arguments)
    desk.messages += [message, {"role": "tool", "content": result}]
    desk.done("".join(message.content for message in await turn()))
