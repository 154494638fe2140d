"""The user's mocks and unix sockets are not ours, and neither is a client that we don't know."""

import asyncio
import http.client
import socket
import socketserver
import tempfile
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler

import aiohttp
import httpx
import pytest
import requests
import respx
import urllib3
from botocore.stub import Stubber

from pytest_agentreplay import use_cassette
from pytest_agentreplay._support.errors import AgentReplayError
from tests.contract.sdks import aws

URL = "http://api.example.com/v1/chat/completions"
SEAMS = [
    (httpx.HTTPTransport, "handle_request"),
    (urllib3.HTTPConnectionPool, "_make_request"),
    (urllib3.HTTPSConnectionPool, "_prepare_proxy"),
    (urllib.request.AbstractHTTPHandler, "do_open"),
    (http.client.HTTPConnection, "putrequest"),
    (aiohttp.BaseConnector, "connect"),
]


@pytest.fixture(params=["record", "replay"])
def unused_cassette(request, tape, network):
    with use_cassette(tape.path, request.param):
        yield
    assert not tape.path.exists()
    assert not network.lookups


def test_respx(unused_cassette):
    with respx.mock:
        route = respx.post(URL).respond(text="mocked")
        assert (httpx.post(URL).text, route.call_count) == ("mocked", 1)


def test_what_respx_passes_through_is_recorded(tape):
    def act():
        with respx.mock:
            route = respx.get(URL).pass_through()
            return httpx.get(URL).json()["answer"], route.called

    assert tape.both(act) == (1, True)


def test_responses(unused_cassette):
    with pytest.importorskip("responses").RequestsMock() as mock:
        mock.post(URL, body="mocked")
        assert requests.post(URL).text == "mocked"


def test_what_responses_passes_through_is_recorded(tape):
    def act():
        with pytest.importorskip("responses").RequestsMock() as mock:
            mock.add_passthru(URL)
            return requests.get(URL).json()["answer"]

    assert tape.both(act) == 1


def test_requests_mock(unused_cassette):
    with pytest.importorskip("requests_mock").Mocker() as mock:
        mock.post(URL, text="mocked")
        assert requests.post(URL).text == "mocked"


def test_aioresponses(unused_cassette):
    async def main():
        async with aiohttp.ClientSession() as session:
            await session.post(URL)

    with pytest.importorskip("aioresponses").aioresponses() as mock:
        mock.post(URL, exception=LookupError("mocked"))
        with pytest.raises(LookupError, match="mocked"):
            asyncio.run(main())


def test_botocores_stubber(unused_cassette):
    client = aws("dynamodb")
    with Stubber(client) as stubber:
        stubber.add_response("list_tables", {"TableNames": ["mocked"]})
        assert client.list_tables()["TableNames"] == ["mocked"]


def test_moto(unused_cassette):
    with pytest.importorskip("moto").mock_aws():
        client = aws("sqs")
        url = client.create_queue(QueueName="mocked")["QueueUrl"]
        assert client.list_queues()["QueueUrls"] == [url]


@pytest.fixture
def unix_socket():
    if not hasattr(socket, "AF_UNIX"):
        pytest.skip("there are no unix sockets here")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nlocal")

    # pytest's own folders have names too long for a socket.
    with (
        tempfile.TemporaryDirectory() as folder,
        socketserver.UnixStreamServer(f"{folder}/s", Handler) as server,
    ):
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server.server_address
        server.shutdown()


def test_unix_sockets(unused_cassette, unix_socket):
    class UnixConnection(urllib3.connection.HTTPConnection):
        def connect(self):
            self.sock = socket.socket(socket.AF_UNIX)
            self.sock.connect(unix_socket)

    class UnixHandler(urllib.request.HTTPHandler):
        def http_open(self, request):
            return self.do_open(connection_class, request)

    async def with_aiohttp():
        async with aiohttp.ClientSession(connector=aiohttp.UnixConnector(unix_socket)) as session:
            return await (await session.get(URL)).read()

    connection_class = type(
        "UnixConnection", (http.client.HTTPConnection,), {"connect": UnixConnection.connect}
    )
    pool = urllib3.HTTPConnectionPool("api.example.com")
    pool.ConnectionCls = UnixConnection
    with httpx.Client(transport=httpx.HTTPTransport(uds=unix_socket)) as client:
        assert client.get(URL).content == b"local"
    assert pool.request("GET", "/v1/chat/completions").data == b"local"
    assert urllib.request.build_opener(UnixHandler).open(URL).read() == b"local"
    assert asyncio.run(with_aiohttp()) == b"local"


@pytest.mark.parametrize(("owner", "name"), SEAMS)
def test_a_client_without_the_expected_seam_is_refused(tape, monkeypatch, owner, name):
    for base in owner.__mro__:
        if name in vars(base):
            monkeypatch.delattr(base, name)
    package = owner.__module__.partition(".")[0]
    with (
        pytest.raises(AgentReplayError, match=f"Cannot intercept {package}.*{name}"),
        tape.recording(),
    ):
        pass


def test_patches_are_undone(tape):
    def seams():
        return [getattr(owner, name) for owner, name in SEAMS[:-1]] + [aiohttp.TCPConnector.connect]

    before = seams()
    with tape.recording():
        assert not set(seams()) & set(before)
    assert seams() == before
