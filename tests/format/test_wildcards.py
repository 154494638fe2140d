"""What an older release did not store is a wildcard. What it did store is matched.

The samples were recorded by the functions below, with their defaults, from the scripted provider of
`tests/support`: those in `v1` by commit 32f8c16, and those in `v2` by commit c83893d.
"""

import socket
from functools import partial
from pathlib import Path

import httpx2
import pytest

from pytest_agentreplay import CassetteMiss, recorded, use_cassette

SAMPLES = Path(__file__).parent
API = "http://api.example.test"
KEY = "Zq8Xw2Lp9Rt4Vb7Nm3Kd6Hs1"


def ask(text):
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": text}]}
    reply = httpx2.post(f"{API}/v1/chat/completions", json=body)
    return reply.json()["choices"][0]["message"]["content"].partition("to: ")[2]


def ports(first=5432, second=8080):
    return [ask(f"What listens on localhost:{port}") for port in (first, second)]


def hidden(key=KEY, slug="sk-hynix-q3-2026-earnings-call", word="Read", tenant="north", **query):
    how = {"params": {"key": key, "nonce": "1", **query}, "headers": {"x-tenant-id": tenant}}
    body = {"text": f"{word} {slug}.", "tool": {"api_key": tenant}}
    return httpx2.post(f"{API}/things", json=body, **how).status_code


def signed(nonce="a1", page="1"):
    query = {"page": page, "oauth_nonce": nonce, "oauth_timestamp": nonce, "oauth_signature": nonce}
    return httpx2.get(f"{API}/things", params=query).status_code


class Wallet:
    def __init__(self, token, key, chain):
        self.token, self.key, self.chain = token, key, chain

    @recorded(name="balance")
    def balance(self):
        return "17"


def attributes(token="ERC20-USDC", key="customer_1001_profile", chain="main"):
    return Wallet(token, key, chain).balance()


class Part:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Wheel(Part):
    pass


PROMPT = "Sum up"


class Agent:
    def __init__(self, model, region):
        self.region, self.model, self._memory = region, Part(name=model, agent=self), Part(turns=[])
        self.tools, self._spare = {Wheel(size=1), Part(size=2)}, {"first": [Part(size=3)]}
        self.public_key, self.github_pat, self.openai_key = KEY[::-1], "abc", "ollama"
        self.options = {"routing_key": None, "secret_value": None}
        self.url = "https://example.test/?client_secret=abc&password=def"

    @recorded(name="answer")
    def answer(self, question):
        self._memory.turns.append(question)
        return ask(f"{PROMPT} {len(self._memory.turns)}")


def objects(model="gpt-4o-mini", region="eu"):
    agent = Agent(model, region)
    name_of = recorded(partial(lambda part: part.name, agent.model), name="name_of")
    return [agent.answer("a"), agent.answer("b"), name_of()]


def replayed(version, script, **changes):
    with use_cassette(SAMPLES / version / f"wildcards_{script.__name__}.jsonl", "replay"):
        return script(**changes)


@pytest.fixture(autouse=True)
def _unplugged(network):
    network.unplug()


@pytest.mark.parametrize(
    ("version", "script", "changes"),
    [
        ("v1", ports, {}),
        ("v1", ports, {"first": 8080, "second": 5432}),
        ("v1", hidden, {}),
        ("v1", hidden, {"key": "dummy", "slug": "sk-hynix-q4-2026-earnings-call"}),
        ("v1", hidden, {"tenant": "south"}),
        ("v1", signed, {"nonce": "b2"}),
        ("v1", attributes, {}),
        ("v2", attributes, {}),
        ("v2", attributes, {"token": None}),
        ("v1", objects, {"model": "gpt-4o"}),
        ("v2", objects, {"model": "gpt-4o"}),
    ],
)
def test_a_line_answers_whatever_stands_in_its_wildcards(version, script, changes):
    assert replayed(version, script, **changes)


@pytest.mark.parametrize(
    ("version", "script", "changes"),
    [
        ("v1", ports, {"first": 6379}),
        ("v1", ports, {"first": 8080, "second": 8080}),
        ("v1", hidden, {"word": "Delete"}),
        ("v1", hidden, {"slug": "nothing"}),
        ("v1", hidden, {"slug": f"this and {KEY}"}),
        ("v1", hidden, {"key": "colour"}),
        ("v1", hidden, {"nonce": "2"}),
        ("v1", signed, {"page": "2"}),
        ("v1", attributes, {"chain": "test"}),
        ("v2", attributes, {"chain": "test"}),
        ("v2", attributes, {"key": "customer_1002_profile"}),
        ("v1", objects, {"region": "us"}),
        ("v2", objects, {"region": "us"}),
    ],
)
def test_all_that_a_line_has_is_matched(version, script, changes):
    with pytest.raises(CassetteMiss):
        replayed(version, script, **changes)


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("prompt", [PROMPT, "Patched"])
def test_a_method_without_its_source_and_inner_objects_replays(version, prompt, monkeypatch):
    monkeypatch.setitem(globals(), "PROMPT", prompt)
    assert replayed(version, objects) == ["Sum up 1", "Sum up 2", "gpt-4o-mini"]


def test_each_fixed_port_gets_its_own_answer():
    answers = replayed("v1", ports, first=8080, second=5432)
    assert answers == ["What listens on localhost:8080", "What listens on localhost:5432"]


def test_a_port_of_this_process_is_still_renamed():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert replayed("v1", ports, first=port)[0] == f"What listens on localhost:{port}"


def test_a_new_line_has_no_wildcard(tmp_path):
    path = tmp_path / "cassette.jsonl"
    with use_cassette(path, "record"):
        attributes()
    assert "ERC20" not in path.read_text()
    with use_cassette(path, "replay"):
        attributes()
    with pytest.raises(CassetteMiss), use_cassette(path, "replay"):
        attributes(token="ERC20-WETH")
