"""What is captured, what is left alone, and what is refused."""

import asyncio
import contextlib
import socket

import httpx2
import pytest

from pytest_agentreplay import AgentReplayWarning, CassetteMiss


@pytest.mark.parametrize(
    ("url", "body", "settings", "captured"),
    [
        ("http://tools.example.test/weather", {}, {}, True),
        ("https://tools.example.test/weather", {}, {}, True),
        ("LOCAL/gateway/v1/embeddings", {"model": "m", "input": "a"}, {}, True),
        ("LOCAL/api/chat", {"model": "m", "messages": []}, {}, True),
        ("LOCAL/api/chat", {"room": 1, "messages": []}, {}, False),
        ("LOCAL/db/query", {"model": "m"}, {}, False),
        ("LOCAL/db/query", {}, {"record_hosts": ["localhost/db"]}, True),
        ("LOCAL/dbx", {}, {"record_hosts": ["localhost/db"]}, False),
        ("LOCAL/db", {}, {"record_hosts": ["localhost:1"]}, False),
        ("LOCAL/v1/embeddings", {"model": "m", "input": "a"}, {"live_hosts": "127.0.0.1"}, False),
        ("http://a.example.test/x", {}, {"live_hosts": ["*.example.test"]}, False),
        ("http://a.example.test/x", {}, {"live_hosts": ["a.example.test/y"]}, True),
        ("http://a.test/x", {}, {"live_hosts": ["a.test"], "record_hosts": ["a.test/x"]}, True),
        ("http://a.test/x", {}, {"live_hosts": ["a.test/x"], "record_hosts": ["a.test"]}, False),
        ("https://openaipublic.blob.core.windows.net/encodings/a.tiktoken", {}, {}, True),
    ],
)
def test_a_call_is_replayed_or_else_live_in_every_mode(
    bench, provider, url, body, settings, captured
):
    for mode in "record", "replay":
        with bench.open(mode, **settings):
            bench.client.post(url.replace("LOCAL", provider.url), json=body)
    assert (bench.path.exists(), len(provider.requests)) == (captured, 2 - captured)


def test_telemetry_is_neither_recorded_nor_missed(bench, provider):
    def script(_):
        return bench.client.post("https://api.openai.com/v1/traces/ingest", json={}).status_code

    assert bench.record(script) == bench.replay(script) == 200
    assert (bench.path.exists(), len(provider.requests)) == (False, 1)


def test_mock_transports_are_left_alone(bench):
    client = httpx2.Client(transport=httpx2.MockTransport(lambda request: httpx2.Response(418)))
    assert bench.replay(lambda _: client.get("https://api.example.test/").status_code) == 418


def connect(port):
    socket.create_connection(("db.example.test", port)).close()


def connect_async(port):
    async def main():
        (await asyncio.open_connection("db.example.test", port))[1].close()

    asyncio.run(main())


def connect_by_name(port):
    with socket.socket() as sock:
        sock.connect_ex(("db.example.test", port))


@pytest.mark.parametrize("reach", [connect, connect_async, connect_by_name])
def test_replay_refuses_other_connections_before_any_look_up(bench, provider, network, reach):
    def swallowed(_):
        with contextlib.suppress(BaseException):
            reach(provider.port)

    with pytest.raises(CassetteMiss, match=r"(?s)db\.example\.test.*agent_replay_live_hosts"):
        bench.replay(swallowed)
    assert network.lookups == []
    with pytest.warns(
        AgentReplayWarning, match=r"Replay will refuse the connection to db\.example"
    ):
        bench.record(lambda _: reach(provider.port))
    bench.replay(lambda _: reach(provider.port), live_hosts=["db.example.test"])


@pytest.mark.filterwarnings("error")
def test_recorded_and_loopback_connections_raise_no_warning(bench, provider):
    async def main():
        async with httpx2.AsyncClient(verify=False) as client:
            return await client.get("https://api.example.test/a")

    with bench.open("record"):
        assert asyncio.run(main()).is_success
    with bench.open("replay"):
        socket.create_connection(("localhost", provider.port)).close()
