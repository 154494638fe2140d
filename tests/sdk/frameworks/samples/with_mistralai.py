import os
from types import SimpleNamespace

from mistralai.client import Mistral


async def test_chat(desk, aio, stream):
    chat = Mistral(api_key=os.environ["MISTRAL_API_KEY"]).chat
    send = getattr(chat, ("stream" if stream else "complete") + "_async" * aio)

    async def turn(messages):
        events = await desk.all_of(send(model="mistral-small", messages=messages, tools=desk.tools))
        replies = [event.data for event in events] if stream else events
        return SimpleNamespace(choices=[choice for reply in replies for choice in reply.choices])

    await desk.chat(turn)
