"""Format version 1 is frozen: these files must open, and these calls must hit, in every release.

They were recorded from the scripted provider of `tests/support`, by the functions below. Never
record them again or edit them. A new format version gets a folder of its own.
"""

import json
import re
import shutil
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from uuid import uuid4

import httpx2
import pytest
from websockets.sync.client import connect

from pytest_agentreplay import AgentReplayError, Journal, ToolCall, Usage, recorded, use_cassette
from tests.support import seams
from tests.support.command import main, shown

SAMPLES = Path(__file__).parent / "v1"
API = "http://api.example.test"
SYSTEM = {"role": "system", "content": "You help a shop's customers. " * 20}
FOLDERS = "/ci/shop", "/ci/temp", "test_b1"
pytestmark = pytest.mark.filterwarnings("error::pytest_agentreplay.AgentReplayWarning")


def chat(*messages, **fields):
    body = {"model": "gpt-4o", "messages": messages, **fields}
    return httpx2.post(f"{API}/v1/chat/completions", json=body)


def ask(text):
    return chat({"role": "user", "content": text}).json()["choices"][0]["message"]["content"]


def conversation(replay):
    messages = [SYSTEM, {"role": "user", "content": "Où est la commande 17 ?"}]
    messages += [
        chat(*messages).json()["choices"][0]["message"],
        {"role": "user", "content": "And?"},
    ]
    chat(*messages, stream=True)
    ask("Again"), ask("Again")
    return [call.text for call in replay.calls]


def bodies(replay):
    numbers = b'{"big":18446744073709551617,"small":1e-07,"long":0.10000000000000000001,"one":1.0}'
    as_json, beta = {"content-type": "application/json"}, {"anthropic-beta": "b,a"}
    replies = [
        httpx2.get(f"{API}/a b?z=1&a=x+y&a=2&flag&api_key=hidden", headers=beta),
        httpx2.post(f"{API}/json", content=numbers, headers=as_json),
        httpx2.post(f"{API}/repeats", content=b'{"a":1,"a":2}', headers=as_json),
        httpx2.post(f"{API}/form", data={"b": "2", "a": "é"}),
        httpx2.post(f"{API}/upload", data={"a": "1"}, files={"file": ("a.bin", b"\0\xff")}),
        httpx2.put(f"{API}/text", content="A line of text.\n" * 40),
        httpx2.put(f"{API}/binary", content=b"\0\xff"),
    ]
    return [reply.content for reply in replies]


def media(replay):
    image = {"url": "data:image/png;base64," + "iVBORw0K" * 12_600}
    return [httpx2.post(f"{API}/image", json={"image": image}).content]


def trouble(replay):
    seen = [httpx2.get(f"{API}/busy").status_code]
    try:
        httpx2.get(f"{API}/dropped")
    except httpx2.TransportError as error:
        seen.append(type(error).__name__)
    with httpx2.stream("GET", f"{API}/endless") as reply:
        return [*seen, next(reply.iter_bytes())]


def volatile(replay, user="second-user", port=5001):
    replay.volatile(user)
    root, basetemp, tmp_path = FOLDERS
    prompt = f"{user} {uuid4()} {root}/a {basetemp}/{tmp_path}/b {basetemp}/data0 localhost:{port}"
    return [ask(prompt).endswith(prompt), ask("The password is correct-horse-42.")]


@recorded(name="look_up")
def look_up(order: int) -> tuple[str, bytes, datetime]:
    if order < 0:
        raise KeyError(order)
    return ask(f"Order {order}"), b"\0", datetime(2026, 1, 2, tzinfo=timezone.utc)


def steps(replay):
    with replay.phase("act", cycle=2):
        found = look_up(17)
    with pytest.raises(KeyError):
        look_up(-1)
    return [found, replay.window("2026-01-01", "2026-01-02", lambda: ask("Sum up"), name="daily")]


class Shop:
    def __init__(self, client):
        self.region, self.api_key, self.unset = "eu", "correct-horse-42", None
        self.client, self._client = client, client
        self.rules = {"sizes": {1, 2}, "pattern": re.compile("a+"), "password": "battery-staple"}
        self.rules["all"] = self.rules
        self.asked = 0

    @recorded(name="price")
    def price(self, item):
        self.asked += 1
        return f"{item} is price {self.asked}"


def methods(replay):
    def count(start, step):
        yield from range(start, 5, step)

    with httpx2.Client() as client:
        shop = Shop(client)
        prices = [shop.price("pen"), shop.price("pen")]
    return [*prices, *recorded(partial(count, 1), name="count")(2)]


@recorded(name="run_tool")
def run_tool(call: ToolCall) -> Usage:
    if not call.arguments:
        raise AgentReplayError("No arguments.")
    return Usage(1, 2)


def our_classes(replay):
    with pytest.raises(AgentReplayError):
        run_tool(ToolCall("find", {}))
    return [run_tool(ToolCall("find", {"id": 17}))]


def websocket(replay, port=1):
    with connect(f"ws://127.0.0.1:{port}/v1/realtime") as socket:
        socket.send('{"type":"ping"}')
        socket.send(b"\0")
        return [socket.recv(), socket.recv()]


EXPECTED = {
    conversation: [
        "answer 1 to: Où est la commande 17 ?",
        "It left the warehouse on Monday. " * 8,
        "answer 3 to: Again",
        "answer 4 to: Again",
    ],
    bodies: [b"query", b"json", b"repeats", b"form", b"upload", b"text", b"\0\xff"],
    media: [b"image"],
    trouble: [429, "RemoteProtocolError", b"first"],
    volatile: [True, "answer 2 to: The password is __REDACTED__."],
    steps: [
        ("answer 1 to: Order 17", b"\0", datetime(2026, 1, 2, tzinfo=timezone.utc)),
        "answer 2 to: Sum up",
    ],
    methods: ["pen is price 1", "pen is price 2", 1, 3],
    our_classes: [Usage(1, 2)],
    websocket: ['{"type":"ping"}', b"\0"],
}


@pytest.mark.parametrize("script", EXPECTED, ids=lambda script: script.__name__)
def test_a_released_cassette_still_replays(script, tmp_path, network, monkeypatch):
    network.unplug()
    seams.set_folders(monkeypatch, *FOLDERS)
    path = shutil.copy(SAMPLES / f"{script.__name__}.jsonl", tmp_path)
    with use_cassette(path, "replay", all_used=True, journal=tmp_path / "journal") as replay:
        assert script(replay) == EXPECTED[script]


@pytest.mark.parametrize("script", EXPECTED, ids=lambda script: script.__name__)
def test_a_released_cassette_is_none_the_worse_for_a_rewrite(
    script, tmp_path, network, monkeypatch
):
    sample = SAMPLES / f"{script.__name__}.jsonl"
    path = Path(shutil.copy(sample, tmp_path))
    added = {"v": 2, "type": "finished", "run": "later", "owner": "Wilhelmina-von-Quux"}
    with path.open("a") as file:
        file.write(json.dumps(added) + "\n")
    monkeypatch.setenv("WHO", added["owner"])
    assert main(["scrub", path, "--env", "WHO"]) == 0
    assert added["owner"] not in path.read_text("utf-8")
    assert shown(path) == shown(sample)
    network.unplug()
    seams.set_folders(monkeypatch, *FOLDERS)
    with use_cassette(path, "replay", all_used=True, journal=tmp_path / "journal") as replay:
        assert script(replay) == EXPECTED[script]


def test_the_samples_hold_every_type_of_line_and_their_keys_fit_their_requests(capsys):
    lines = [
        json.loads(line)
        for path in SAMPLES.glob("*.jsonl")
        for line in path.read_bytes().splitlines()
    ]
    assert {line["type"] for line in lines} == {"call", "part", "step", "window", "finished"}
    assert main(["check", *map(str, SAMPLES.glob("*.jsonl"))]) == 0, capsys.readouterr()


def test_a_released_journal_still_reads():
    events = Journal(SAMPLES / "journal").read_from("steps", 0)
    assert [event["offset"] for event in events] == list(range(len(events)))
    assert {event["kind"] for event in events} == {"phase", "recorded"}
    phases = [(event["step"], event["status"]) for event in events if event["kind"] == "phase"]
    assert phases == [("act_002", "executing"), ("act_002", "completed")]
