"""Format version 2 is frozen: these files must open, and these calls must hit, in every release.

They were recorded from the scripted provider of `tests/support`, by the functions below. The first
lines of `mixed.jsonl` are a copy of a sample of version 1. `mcp_server.jsonl` comes from the plain
server of `tests/mcp`. Never record them again or edit them.
"""

import base64
import json
import shutil
from pathlib import Path

import httpx2
import pytest

from pytest_agentreplay import CassetteMiss, use_cassette
from pytest_agentreplay._cli import main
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


EXPECTED = {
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


def test_the_samples_are_sound_and_one_file_holds_both_versions(capsys):
    lines = (SAMPLES / "mixed.jsonl").read_bytes().splitlines()
    assert {json.loads(line)["v"] for line in lines} == {1, 2}
    assert main(["check", *map(str, SAMPLES.glob("*.jsonl"))]) == 0, capsys.readouterr()
