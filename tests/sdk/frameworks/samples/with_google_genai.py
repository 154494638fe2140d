from google import genai


async def generate(desk, client, aio, stream):
    models = client.aio.models if aio else client.models
    send = models.generate_content_stream if stream else models.generate_content
    config = {"system_instruction": desk.system, "tools": [desk.write_file]}
    replies = await desk.all_of(send(model="gemini-2.5-flash", contents=desk.prompt, config=config))
    desk.done("".join(part.text or "" for reply in replies for part in reply.parts))
    await client.aio.aclose()


async def test_gemini(desk, aio, stream):
    await generate(desk, genai.Client(), aio, stream)


async def test_vertex(desk, aio, stream):
    await generate(desk, genai.Client(vertexai=True), aio, stream)
