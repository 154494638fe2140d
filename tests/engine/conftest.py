import functools
import json

import httpx2
import pytest

from pytest_agentreplay import CassetteMiss, use_cassette
from tests.support import seams
from tests.support.command import bodies_in, shown
from tests.support.notices import noticed
from tests.support.provider import Raw

CHAT = "http://api.example.test/v1/chat/completions"
URL = "http://api.example.test/things"


class Bench:
    """One cassette, a real client, and the provider behind every host name."""

    def __init__(self, path, client, provider):
        self.path, self.client, self.provider = path, client, provider

    def open(self, mode, **settings):
        return use_cassette(self.path, mode, **settings)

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

    def notices(self, script, **settings):
        with noticed() as notices:
            self.replay(script, **settings)
        return notices

    def bodies(self):
        """The JSON of each request as it is read back, or `None` if it cannot be."""
        return bodies_in(shown(self.path))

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
    return functools.partial(seams.set_folders, monkeypatch)


@pytest.fixture
def new_process(monkeypatch):
    """Forgets which ids were generated."""
    return lambda: seams.forget_generated_ids(monkeypatch)


@pytest.fixture
def echo(bench, provider):
    """Sends the fields to a service that repeats them, and checks that they come back."""
    provider.routes["/things"] = lambda request: Raw(body=request.json)

    def echo(user="", **fields):
        reply = bench.client.post(URL, params={"user": user}, json=fields)
        assert reply.json() == fields

    return echo


@pytest.fixture
def keys(bench, provider):
    """Records `Request`s into an empty cassette, and gives their hashes.

    The provider is the client's proxy, so it is all that is reached, whatever a URL's port.
    """

    def keys(*requests):
        bench.path.unlink(missing_ok=True)
        with bench.open("record", record_hosts=["127.0.0.1"]):
            for each in requests:
                provider.queue(Raw(204))
                sent = httpx2.Request(
                    each.method, each.url, headers=each.headers, content=each.body
                )
                client.send(sent)
        return [line["key"]["content_hash"] for line in bench.lines()]

    with httpx2.Client(verify=False, proxy=provider.url, timeout=20) as client:
        yield keys


@pytest.fixture
def own_ports(monkeypatch):
    """Every port from 32768 up counts as bound here. To bind a given one could fail."""
    seams.own_high_ports(monkeypatch)
