import openai


def client(aio):
    return openai.AsyncOpenAI() if aio else openai.OpenAI()


async def chat(desk, gpt, stream):
    create = gpt.chat.completions.create
    await desk.chat(lambda m: create(model="gpt-4o", messages=m, tools=desk.tools, stream=stream))


async def test_chat(desk, aio, stream):
    await chat(desk, client(aio), stream)


async def test_azure(desk, aio, stream):
    await chat(desk, openai.AsyncAzureOpenAI() if aio else openai.AzureOpenAI(), stream)


async def test_responses(desk, aio, stream):
    create, items = client(aio).responses.create, list(desk.messages)
    tools = [{"type": "function", **desk.function}]

    async def turn():
        events = await desk.all_of(create(model="gpt-4o", input=items, tools=tools, stream=stream))
        if not stream:
            return events[0].output, events[0].output_text
        return events[-1].response.output, "".join(getattr(e, "delta", "") for e in events)

    [call], deltas = await turn()
    assert deltas == (call.arguments if stream else "")
    result = desk.run_tool(call.arguments)
    items += [call, {"type": "function_call_output", "call_id": call.call_id, "output": result}]
    desk.done((await turn())[1])


async def test_embeddings(desk, aio):
    create = client(aio).embeddings.create
    [reply] = await desk.all_of(create(model="text-embedding-3-small", input=[desk.system, "b"]))
    desk.saw([each.embedding for each in reply.data])


async def test_audio_upload(desk, aio):
    create, audio = client(aio).audio.transcriptions.create, ("a.wav", bytes(range(256)) * 40)
    [reply] = await desk.all_of(create(model="whisper-1", file=audio, prompt=desk.system))
    desk.saw(reply.text)
