"""Format version 3 is frozen: these files must open, and these calls must hit, in every release.

All but `grpc.jsonl` were recorded from the scripted provider of `tests/support`, by the functions
below, and hold what version 2 did not. Never record them again or edit them, or the recorded
functions here.
"""

import base64
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from pathlib import Path
from uuid import uuid4

import httpx2
import pytest

from pytest_agentreplay import CassetteMiss, recorded, use_cassette
from tests.format.test_v1 import API, SYSTEM, ask, chat
from tests.support.command import main

SAMPLES = Path(__file__).parent / "v3"
STYLE = "briefly"
TOKEN = "ghp_Zk81vTq4Lm93XbWn7Hs26PdYc50JrEu8Ga1f"
pytestmark = pytest.mark.filterwarnings("error::pytest_agentreplay.AgentReplayWarning")


def fingerprints(user="alice", currency="EUR", org="acme", order="ab", token=TOKEN):
    headers = {
        "authorization": f"Bearer {user}",
        "cookie": f"currency={currency}",
        "x-org": org,
        "x-job": f"job-{uuid4()}",
    }
    body = {
        "model": "gpt-4o",
        "messages": [{"role": "user", "content": f"Is {token} valid?"}],
        "tools": [{"properties": {name: {} for name in order}}],
    }
    reply = httpx2.post(f"{API}/v1/chat/completions", headers=headers, json=body)
    return reply.json()["choices"][0]["message"]["content"]


def shared_values():
    """Each call has the same id in a part that they share."""
    system = SYSTEM | {"content": f"{SYSTEM['content']} {uuid4()}"}
    replies = [chat(system, {"role": "user", "content": text}) for text in "abc"]
    return [reply.json()["choices"][0]["message"]["content"] for reply in replies]


class Model:
    def __init__(self, name):
        self.name = name


class Writer:
    def __init__(self, model):
        self.model = model

    @recorded(name="sum_up")
    def sum_up(self, text):
        return ask(f"Sum up {STYLE}: {text}")


def functions(model="gpt-4o-mini", version="1"):
    translate = recorded(name="translate", version=version)(ask)
    return [Writer(Model(model)).sum_up("A tale"), translate("Bonjour")]


def clock_and_home(due="2020-02-02"):
    prompt = f"It is {datetime.now():%A, %F %T}. Read {Path.home()}/notes, due {due}."
    return ask(prompt).replace(prompt, "the prompt")


def service(writes=True):
    """A read that follows a write."""
    if writes:
        httpx2.put("https://store.example.com/note", json={"text": "Hello"})
    return httpx2.get("https://store.example.com/note").json()["method"]


def jobs():
    """Identical calls from a pool."""
    with ThreadPoolExecutor(3) as pool:
        return [answer.split()[1] for answer in pool.map(ask, ["Vote"] * 3)]


def spelt_by_a_child(ticket="Zq8Xw2Lp9Rt4Vb7Nm3Kd6Hs1"):
    """The recording knew the ticket to be a secret, and a replay does not."""
    url = f"https://store.example.com/{base64.b64encode(ticket.encode()).decode()}/note"
    source = f"import urllib.request as it; print(it.urlopen({url!r}).status)"
    return subprocess.run([sys.executable, "-c", source], capture_output=True).stdout.strip()


EXPECTED = {
    spelt_by_a_child: b"200",
    clock_and_home: "answer 1 to: the prompt",
    service: "GET",
    jobs: ["2", "1", "3"],
    fingerprints: f"answer 1 to: Is {TOKEN} valid?",
    shared_values: ["answer 1 to: a", "answer 2 to: b", "answer 3 to: c"],
    functions: ["answer 1 to: Sum up briefly: A tale", "answer 2 to: Bonjour"],
}


def replaying(script):
    return use_cassette(SAMPLES / f"{script.__name__}.jsonl", "replay", all_used=True)


@pytest.mark.parametrize("script", EXPECTED, ids=lambda script: script.__name__)
def test_a_released_cassette_still_replays(script, network):
    network.unplug()
    with replaying(script):
        assert script() == EXPECTED[script]


@pytest.mark.parametrize(
    ("script", "change"),
    [
        (fingerprints, {"user": "bob"}),
        (fingerprints, {"currency": "USD"}),
        (fingerprints, {"org": "globex"}),
        (fingerprints, {"order": "ba"}),
        (fingerprints, {"token": TOKEN.replace("Zk81", "Qa27")}),
        (functions, {"model": "gpt-4o"}),
        (functions, {"version": "2"}),
        (clock_and_home, {"due": "2020-02-03"}),
        (service, {"writes": False}),
        (spelt_by_a_child, {"ticket": "Ab3Xw2Lp9Rt4Vb7Nm3Kd6Hs1"}),
    ],
)
def test_a_released_cassette_still_tells_a_change(script, change, network):
    with pytest.raises(CassetteMiss), replaying(script):
        script(**change)


def test_a_released_cassette_still_knows_when_it_was_first_recorded():
    with use_cassette(SAMPLES / "clock_and_home.jsonl", "replay") as replay:
        assert replay.now == datetime.fromtimestamp(1798782946.756, timezone.utc)


def test_the_samples_are_sound(capsys):
    paths = sorted(SAMPLES.glob("*.jsonl"))
    lines = [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]
    assert {line["v"] for line in lines} == {3}
    assert main(["check", *map(str, paths)]) == 0, capsys.readouterr()
