"""Format version 2 is frozen: these files must open, and these calls must hit, in every release.

They were recorded from the scripted provider of `tests/support`, by the functions below. The first
lines of `mixed.jsonl` are a copy of a sample of version 1. `mcp_server.jsonl` comes from the plain
server of `tests/mcp`. Never record them again or edit them.
"""

import asyncio
import base64
import json
import shutil
from pathlib import Path

import httpx2
import pytest

from pytest_agentreplay import CassetteMiss, recorded, use_cassette
from pytest_agentreplay._cli import main
from tests.engine.test_apps import chat, in_http_server
from tests.format.test_v1 import API, ask, conversation
from tests.mcp.plain_client import PlainClient

SAMPLES = Path(__file__).parent / "v2"
pytestmark = pytest.mark.filterwarnings("error::pytest_agentreplay.AgentReplayWarning")


def secrets(replay, key="Zk81vTq4Lm93XbWn7"):
    replay.secret(key)
    login = httpx2.post(f"{API}/login", params={"appid": key}).json()
    bearer = {"authorization": f"Bearer {login['jwt']}"}
    page = httpx2.get(API + login["next"], headers=bearer).json()
    claims = json.loads(base64.urlsafe_b64decode(login["jwt"].split(".")[1] + "=="))
    return [claims["exp"], login["arn"], page["query"], ask(f"Use {key} on {login['arn']}")[:21]]


def headers(replay, regions=("south", "north"), tenant="acme", port=47002):
    def get(region):
        chosen = {"x-tenant-id": tenant, "x-region": region}
        body = {
            "tools": [{"properties": {"b": {}, "a": {}}}],
            "at": f"localhost:5432 localhost:{port}",
        }
        return httpx2.post(f"{API}/orders", headers=chosen, json=body).json()["answer"]

    return list(map(get, regions))


def mixed(replay):
    return [*conversation(replay)[2:4], ask("Again")]


def mcp_server(replay):
    with PlainClient(replay.mcp(["python", "plain_server.py"]), first_id=7) as client:
        client.begin("work", token="today")
        said = [client.said() for _ in range(3)]
        client.begin("ask")
        client.send(id=client.read()["id"], result={"content": {"name": "Ada"}})
        return [*said, client.read()["id"], client.call("count")]


class Notebook:
    def __init__(self):
        self.history = []

    @recorded
    def ask(self, question):
        self.history.append(question)
        return ask(" ".join(self.history))


def app_and_order(replay, version="old", questions=("One", "Two")):
    """When this was recorded, the provider held "Slow" back until "Fast" had been answered."""

    async def race():
        async def one(prompt):
            await client.post(f"{API}/v1/chat/completions", json=chat(prompt))
            ended.append(prompt)

        async with httpx2.AsyncClient() as client:
            await asyncio.gather(one("Slow"), one("Fast"))

    with in_http_server(lambda body: f"{version} {ask('Inner')}") as port:
        served = httpx2.post(f"http://127.0.0.1:{port}/api/chat", json=chat("Outer")).text
    ended = []
    asyncio.run(race())
    return [served, *ended, *map(Notebook().ask, questions)]


EXPECTED = {
    app_and_order: [
        "old answer 1 to: Inner",
        "Fast",
        "Slow",
        "answer 4 to: One",
        "answer 5 to: One Two",
    ],
    mcp_server: ["starting", "today", "work", 9, "1"],
    secrets: [
        1767225600,
        "arn:aws:iam::889333143683:role/a",
        "token=__REDACTED__bb0b3c2f",
        "answer 3 to: Use __RE",
    ],
    headers: [2, 1],
    mixed: ["answer 3 to: Again", "answer 4 to: Again", "answer 1 to: Again"],
}


@pytest.mark.parametrize("script", EXPECTED, ids=lambda script: script.__name__)
def test_a_released_cassette_still_replays(script, tmp_path, network):
    network.unplug()
    path = shutil.copy(SAMPLES / f"{script.__name__}.jsonl", tmp_path)
    with use_cassette(path, "replay", all_used=True) as replay:
        assert script(replay) == EXPECTED[script]


def test_a_released_cassette_still_tells_tenants_apart(network):
    with pytest.raises(CassetteMiss), use_cassette(SAMPLES / "headers.jsonl", "replay") as replay:
        headers(replay, tenant="globex")


def test_a_released_cassette_still_runs_the_app_and_knows_what_a_method_changed(network):
    path = SAMPLES / "app_and_order.jsonl"
    with use_cassette(path, "replay") as replay:
        assert app_and_order(replay, "new")[0] == "new answer 1 to: Inner"
    with pytest.raises(CassetteMiss), use_cassette(path, "replay") as replay:
        app_and_order(replay, questions=["Two"])


def test_the_samples_are_sound_and_one_file_holds_both_versions(capsys):
    lines = (SAMPLES / "mixed.jsonl").read_bytes().splitlines()
    assert {json.loads(line)["v"] for line in lines} == {1, 2}
    assert main(["check", *map(str, SAMPLES.glob("*.jsonl"))]) == 0, capsys.readouterr()
