import contextlib
import importlib.util
import json
import socket

import pytest

from pytest_agentreplay import use_cassette
from tests.contract.drivers import DRIVERS


@pytest.fixture(autouse=True)
def _under_blockbuster(blocked):
    """Whichever client calls, in recording and in replay."""


@pytest.fixture(params=DRIVERS)
def client(request, network, monkeypatch):
    if package := DRIVERS[request.param].framework:
        if not importlib.util.find_spec(package):
            pytest.skip(f"{package} is not installed")
        monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "true")
    return DRIVERS[request.param]


@pytest.fixture
def _streams(client):
    if not client.streams:
        pytest.skip("this client reads a whole body before its caller sees any")


class Tape:
    def __init__(self, path, network):
        self.path = path
        self._network = network

    def recording(self, **settings):
        return use_cassette(self.path, "record", **settings)

    @contextlib.contextmanager
    def replaying(self, **settings):
        """Also checks that nothing connects, no name is looked up and no byte changes."""
        attempts, before = [], self.path.read_bytes()

        def refuse(*args, **keywords):
            attempts.append(args)
            raise OSError("replay used the network")

        with (
            use_cassette(self.path, "replay", **settings) as replay,
            pytest.MonkeyPatch.context() as patch,
        ):
            patch.setattr(socket, "getaddrinfo", refuse)
            patch.setattr(socket.socket, "connect", refuse)
            yield replay
        assert not attempts
        assert self.path.read_bytes() == before

    def both(self, act):
        """What `act` gives while it is recorded, having checked that replay gives the same."""
        with self.recording():
            recorded = act()
        with self.replaying(all_used=True):
            assert act() == recorded
        return recorded

    @property
    def calls(self):
        lines = self.path.read_bytes().splitlines() if self.path.exists() else []
        return [line for line in map(json.loads, lines) if line["type"] == "call"]


@pytest.fixture
def tape(tmp_path, network):
    return Tape(tmp_path / "calls.jsonl", network)
