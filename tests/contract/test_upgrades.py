"""A WebSocket of httpx is not recorded. It works while recording, and is refused on replay."""

import asyncio
import threading

import httpx2
import pytest
from websockets.sync.server import serve

from pytest_agentreplay import AgentReplayWarning, CassetteMiss, use_cassette

HANDSHAKE = {
    "connection": "upgrade",
    "upgrade": "websocket",
    "sec-websocket-key": "dGhlIHNhbXBsZSBub25jZQ==",
    "sec-websocket-version": "13",
}


@pytest.fixture
def server():
    def greet(connection):
        server.paths.append(connection.request.path)
        connection.recv()
        connection.send("hello")

    with serve(greet, "127.0.0.1", 0, close_timeout=0) as server:
        server.paths, server.port = [], server.socket.getsockname()[1]
        threading.Thread(target=server.serve_forever).start()
        yield server


def by_hand(url):
    """As httpx-ws does it, which needs no other package."""
    with httpx2.Client() as client, client.stream("GET", url, headers=HANDSHAKE) as response:
        stream = response.extensions["network_stream"]
        stream.write(b"\x81\x80mask")
        return stream.read(7)[2:].decode()


def by_hand_on_a_loop(url):
    async def main():
        async with client, client.stream("GET", url, headers=HANDSHAKE) as response:
            stream = response.extensions["network_stream"]
            await stream.write(b"\x81\x80mask")
            return (await stream.read(7))[2:].decode()

    client = httpx2.AsyncClient()
    return asyncio.run(main())


def by_its_method(url):
    with httpx2.Client() as client, client.websocket(url) as connection:
        connection.send_text("")
        return connection.receive_text()


@pytest.fixture(params=[by_hand, by_hand_on_a_loop, by_its_method])
def talk(request):
    if request.param is by_its_method:
        pytest.importorskip("wsproto")
    return request.param


@pytest.mark.parametrize("address", ["api.example.com:{}/feed", "127.0.0.1:{}/v1/realtime"])
def test_it_works_while_recording_and_is_refused_on_replay(tape, server, talk, address):
    url = f"ws://{address.format(server.port)}"
    with pytest.warns(AgentReplayWarning, match="Replay will refuse"), tape.recording():
        assert talk(url) == "hello"
    assert not tape.calls
    with pytest.raises(CassetteMiss, match="WebSocket"), use_cassette(tape.path, "replay"):
        talk(url)
    assert len(server.paths) == 1


def test_the_tests_own_server_and_a_live_host_are_reached_on_replay(tape, server, talk):
    with use_cassette(tape.path, "replay", live_hosts=["api.example.com"]):
        assert talk(f"ws://127.0.0.1:{server.port}/chat") == "hello"
        assert talk(f"ws://api.example.com:{server.port}/feed") == "hello"


def test_an_offer_of_http_2_is_an_ordinary_call(tape):
    def act():
        return httpx2.get("http://api.example.com/", headers={"upgrade": "h2c"}).json()["answer"]

    assert tape.both(act) == 1
