"""Format version 2 is frozen: these files must open, and these calls must hit, in every release.

They were recorded from the scripted provider of `tests/support`, by the functions below and those
of `test_v1`. The first lines of `mixed.jsonl` are a copy of a sample of version 1.
`mcp_server.jsonl` comes from the plain server of `tests/mcp`, and `websocket.jsonl` from an echo
server. A pytest run wrote `under_pytest.jsonl`, for a test whose fixture made the second call
during teardown. Never record them again or edit them.
"""

import asyncio
import base64
import json
import shutil
from pathlib import Path

import httpx2
import pytest

from pytest_agentreplay import CassetteMiss, recorded, use_cassette
from tests.engine.test_apps import chat, in_http_server
from tests.format import test_v1 as v1
from tests.format.test_v1 import API, ask, conversation
from tests.mcp.plain_client import PlainClient
from tests.support import seams
from tests.support.command import main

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


def parts(replay):
    """A message and a list within a field grow, beside a long field that stays."""
    notes = [f"Note {n}: the parcel for order {n}0 left on día {n}. 📦 " * 9 for n in range(7)]

    def send(count):
        text = "\n".join(notes[:count])
        body = {
            "system": v1.SYSTEM["content"],
            "prompt": f"Turn {count}. {text}",
            "messages": [v1.SYSTEM, {"role": "user", "content": text}],
            "state": {"a/b~": notes[: count + 3]},
        }
        return httpx2.post(f"{API}/grow", json=body).json()["answer"]

    return list(map(send, range(1, 5)))


def events(event):
    return "".join(f"data: {json.dumps(event(n) | {'id': 'one and all'})}\n\n" for n in range(30))


ANSWER = {"z": 1.0, "a": ["é", {}]}
BODIES = [
    json.dumps(ANSWER, separators=(",", ":"), ensure_ascii=False).encode(),
    json.dumps(ANSWER).encode(),
    json.dumps(ANSWER, indent=2).encode() + b"\n",
    json.dumps(ANSWER, indent="\t").encode(),
    events(lambda n: {"type": "delta", "text": f"word {n}"}).encode(),
    events(lambda n: {"sequence_number": n, "type": "delta", "text": f"word {n}"}).encode(),
    b"\0\xff",
]


def responses(replay):
    replies = [httpx2.get(f"{API}/body?{n}") for n in range(len(BODIES))]
    chosen = "x-policy", "vary", "x-request-id"
    return [(each.content, *map(each.headers.get, chosen)) for each in replies]


def volatile(replay):
    """The recording had another user, other folders and the port 47001."""
    return v1.volatile(replay, port=47002)


def under_pytest(replay):
    return [ask("Begin"), ask("Tidy up")]


POLICY = "The same in each response. " * 6 + "Really."
SCRIPTS_OF_VERSION_1 = v1.bodies, v1.media, v1.trouble, v1.steps, v1.websocket
EXPECTED = {
    **{script: v1.EXPECTED[script] for script in SCRIPTS_OF_VERSION_1},
    volatile: [True, "answer 2 to: The password is correct-horse-42."],
    parts: [1, 2, 3, 4],
    responses: [
        (body, POLICY, "origin, accept", None if n == 1 else f"req_{n}")
        for n, body in enumerate(BODIES)
    ],
    under_pytest: ["answer 1 to: Begin", "answer 2 to: Tidy up"],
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
        "answer 3 to: Use Zk81",
    ],
    headers: [2, 1],
    mixed: ["answer 3 to: Again", "answer 4 to: Again", "answer 1 to: Again"],
}


@pytest.mark.parametrize("script", EXPECTED, ids=lambda script: script.__name__)
def test_a_released_cassette_still_replays(script, tmp_path, network, monkeypatch):
    network.unplug()
    seams.set_folders(monkeypatch, *v1.FOLDERS)
    seams.own_high_ports(monkeypatch)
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


def test_the_samples_hold_every_type_of_line_and_every_stored_form():
    text = "".join(path.read_text("utf-8") for path in SAMPLES.glob("*.jsonl"))
    lines = [line for line in map(json.loads, text.splitlines()) if line["v"] == 2]
    types = {"call", "part", "headers", "step", "window", "app", "finished"}
    assert {line["type"] for line in lines} == types
    requests = {field for line in lines for field in line.get("request", ())}
    assert requests >= {"json", "form", "multipart", "text", "binary"}
    answers = {field for line in lines for field in line.get("response", ())}
    assert answers >= {"json", "indent", "end", "stream", "text", "base64", "headers", "shared"}
    forms = '["list",', '["value",', '["text",', '"copy":', '"prefix":', '"template":', ":media:"
    assert [form for form in forms if form not in text] == []
