import json

import httpx2
import pytest

from pytest_agentreplay import CassetteMiss, use_cassette
from pytest_agentreplay._engine.runtime import runtime
from pytest_agentreplay._support.folders import Folders
from pytest_agentreplay._support.generated import Ids
from tests.support.provider import Raw
from tests.support.sessions import open_with

CHAT = "http://api.example.test/v1/chat/completions"
URL = "http://api.example.test/things"


class Bench:
    """One cassette, a real client, and the provider behind every host name."""

    def __init__(self, path, client, provider):
        self.path, self.client, self.provider = path, client, provider

    def open(self, mode, **settings):
        return use_cassette(self.path, mode, **settings)

    def open_with(self, mode, settings=None, **parts):
        """As `open`, with more in the session's `Setup`, such as its observers."""
        return open_with(self.path, mode, settings, **parts)

    def ask(self, *prompts, url=CHAT, headers=None, **fields):
        messages = [{"role": "user", "content": prompt} for prompt in prompts]
        body = {"model": "gpt-4o", "messages": messages, **fields}
        reply = self.client.post(url, json=body, headers=headers).raise_for_status()
        return reply.json()["choices"][0]["message"]["content"]

    def record(self, script, **settings):
        with self.open("record", **settings) as replay:
            return script(replay)

    def replay(self, script, **settings):
        heard = len(self.provider.requests)
        try:
            with self.open("replay", **settings) as replay:
                return script(replay)
        finally:
            assert len(self.provider.requests) == heard

    def misses(self, script, **settings):
        with pytest.raises(CassetteMiss) as caught:
            self.replay(script, **settings)
        return str(caught.value)

    def lines(self, type="call"):
        lines = map(json.loads, self.path.read_bytes().splitlines())
        return [line for line in lines if line["type"] == type]

    def text(self):
        return self.path.read_text(encoding="utf-8")


@pytest.fixture
def bench(tmp_path, provider, network):
    with httpx2.Client(verify=False, timeout=20) as client:
        yield Bench(tmp_path / "cassette.jsonl", client, provider)


@pytest.fixture
def move(monkeypatch):
    """Sets the folders that a pytest run on some machine would have."""

    def to(root="", basetemp="", tmp_path=""):
        monkeypatch.setattr(runtime, "folders", Folders(root, basetemp, tmp_path))

    return to


@pytest.fixture
def new_process(monkeypatch):
    """Forgets which ids were generated."""
    return lambda: monkeypatch.setattr(runtime.generated, "generations", [Ids()])


@pytest.fixture
def echo(bench, provider):
    """Sends the fields to a service that repeats them, and checks that they come back."""
    provider.routes["/things"] = lambda request: Raw(body=request.json)

    def echo(user="", **fields):
        reply = bench.client.post(URL, params={"user": user}, json=fields)
        assert reply.json() == fields

    return echo
