import groq


async def test_chat(desk, aio, stream):
    create = (groq.AsyncGroq() if aio else groq.Groq()).chat.completions.create
    await desk.chat(lambda m: create(model="llama", messages=m, tools=desk.tools, stream=stream))
