"""A user's suite, as it passed with the first release. Never edit it, or record it again."""

import asyncio
import json
import os
import random
import subprocess
import sys
import urllib.request
from uuid import uuid4

import pytest

from pytest_agentreplay import recorded

pytestmark = pytest.mark.agent_replay(all_used=True)
URL = "https://api.example.test/v1/chat/completions"
JSON = {"content-type": "application/json"}


def chat(text):
    return {"model": "gpt-4o", "messages": [{"role": "user", "content": text}]}


def said(reply):
    return reply["choices"][0]["message"]["content"].partition(" to: ")[2]


@pytest.fixture
def prompt(tmp_path):
    return f"Write {uuid4()} to {tmp_path}/out.txt"


@pytest.fixture(scope="module")
def greeting():
    import httpx2

    return said(httpx2.post(URL, json=chat("Hello")).json())


@pytest.mark.parametrize("name", ["httpx", "httpx2", "requests"])
def test_post(name, prompt, greeting):
    reply = pytest.importorskip(name).post(URL, json=chat(f"{greeting}. {prompt}"))
    assert said(reply.json()) == f"Hello. {prompt}"


@pytest.mark.parametrize("name", ["httpx", "httpx2"])
def test_async_post(name, prompt):
    async def main():
        async with pytest.importorskip(name).AsyncClient() as client:
            return await asyncio.gather(*(client.post(URL, json=chat(prompt + n)) for n in " !"))

    assert [said(reply.json()) for reply in asyncio.run(main())] == [prompt + " ", prompt + "!"]


def test_urllib3(prompt):
    import urllib3

    reply = urllib3.PoolManager().request("POST", URL, body=json.dumps(chat(prompt)), headers=JSON)
    assert said(json.loads(reply.data)) == prompt


def test_urllib(prompt):
    request = urllib.request.Request(URL, json.dumps(chat(prompt)).encode(), JSON)
    with urllib.request.urlopen(request) as reply:
        assert said(json.load(reply)) == prompt


def test_aiohttp(prompt):
    import aiohttp

    async def main():
        async with aiohttp.ClientSession() as client, client.post(URL, json=chat(prompt)) as reply:
            return await reply.json()

    assert said(asyncio.run(main())) == prompt


AWS = {"region_name": "us-east-1", "aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}


def converse(client, text):
    return client.converse(modelId="nova", messages=[{"role": "user", "content": [{"text": text}]}])


def test_botocore(prompt):
    import boto3

    reply = converse(boto3.client("bedrock-runtime", **AWS), prompt)
    assert reply["output"]["message"]["content"][0]["text"].endswith(prompt)


def test_aiobotocore(prompt):
    from aiobotocore.session import get_session

    async def main():
        async with get_session().create_client("bedrock-runtime", **AWS) as client:
            return await converse(client, prompt)

    assert asyncio.run(main())["output"]["message"]["content"][0]["text"].endswith(prompt)


def test_openai(prompt, agent_replay):
    from openai import OpenAI

    stream = OpenAI().chat.completions.create(**chat(prompt), stream=True)
    text = "".join(each.choices[0].delta.content or "" for each in stream if each.choices)
    assert text.endswith(prompt)
    assert agent_replay.calls[0].text == text


def test_anthropic(prompt):
    from anthropic import Anthropic

    client = Anthropic(default_headers={"anthropic-version": "2026-10-21"})  # As it was recorded.
    with client.messages.stream(**chat(prompt), max_tokens=9) as stream:
        assert stream.get_final_text().endswith(prompt)


def test_websockets():
    from websockets.sync.client import connect

    with connect(f"ws://127.0.0.1:{os.environ.get('ECHO_PORT', 1)}/v1/realtime") as socket:
        socket.send("ping")
        assert socket.recv() == "ping"


def test_proxy(agent_replay):
    source = (
        "import os, sys, urllib.request as r; url = os.environ['OPENAI_BASE_URL']; "
        "print(r.urlopen(url + '/chat/completions', sys.argv[1].encode()).read().decode())"
    )
    with agent_replay.proxy() as proxy:
        command = [sys.executable, "-c", source, json.dumps(chat("From a child"))]
        output = subprocess.check_output(command, env={**os.environ, **proxy.env})
    assert said(json.loads(output)) == "From a child"


def test_recorded_function(prompt):
    import httpx2

    @recorded(name="ask")
    def ask(text: str) -> str:
        return said(httpx2.post(URL, json=chat(text)).json())

    assert ask(prompt) == prompt


def test_values_that_the_first_release_let_differ():
    import httpx2

    number, token = random.randrange(1000, 9999), "Tk9" + os.urandom(12).hex()
    text = f"localhost:{number} sk-hynix-q3-{number}-earnings-call https://a.test/?token={token}"
    how = {"params": {"key": f"product:{number}:keyboard"}, "headers": {"x-tenant-id": str(number)}}
    body = chat(text) | {"tool": {"api_key": f"word{number}"}}
    reply = httpx2.post("https://shop.example.test/cache", json=body, **how)
    assert (
        f"localhost:{number} __REDACTED__ https://a.test/?token=" in reply.text
        or token in reply.text
    )
