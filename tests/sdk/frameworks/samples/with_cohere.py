import cohere


async def test_chat(desk, aio, stream):
    client = cohere.AsyncClientV2() if aio else cohere.ClientV2()

    def turn():
        send = client.chat_stream if stream else client.chat
        return desk.all_of(send(model="command-a", messages=desk.messages, tools=desk.tools))

    if stream:
        calls = [e.delta.message.tool_calls for e in await turn() if e.type in TOOL_EVENTS]
    else:
        calls = (await turn())[0].message.tool_calls
    desk.answer_tool_call(calls[0].id, "".join(call.function.arguments for call in calls))
    if stream:
        texts = [e.delta.message.content for e in await turn() if e.type == "content-delta"]
    else:
        texts = (await turn())[0].message.content
    desk.done("".join(each.text for each in texts))


TOOL_EVENTS = ("tool-call-start", "tool-call-delta")
