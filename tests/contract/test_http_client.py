"""The ways in which `http.client` is used by hand, beyond one `request`."""

import http.client
import json
import socket
import xmlrpc.client
from contextlib import closing
from pathlib import Path

import pytest
import urllib3

from pytest_agentreplay import AgentReplayWarning, CassetteMiss, use_cassette
from tests.support.provider import Raw

HOST = "api.example.com"


def answer(connection, path="/", **details):
    connection.request("POST", path, **details)
    return json.load(connection.getresponse())


def test_one_connection_carries_many_calls_after_an_early_connect(tape, network):
    def act():
        with closing(http.client.HTTPSConnection(HOST)) as connection:
            connection.connect()
            connection.sock.settimeout(20)
            return [answer(connection)["answer"] for _ in range(3)]

    assert tape.both(act) == [1, 2, 3]
    assert network.lookups == [HOST]


@pytest.mark.parametrize(
    ("header", "pieces"),
    [
        (("Content-Length", 6), [b"one", b"two"]),
        (
            ("Transfer-Encoding", "chunked"),
            [b"3\r", b"\non", b"e\r\n3;x=y\r\ntwo\r\n0\r\n", b"\r\n"],
        ),
    ],
)
def test_a_request_that_is_sent_piece_by_piece_is_one_call(tape, header, pieces):
    def act():
        with closing(http.client.HTTPConnection(HOST)) as connection:
            connection.putrequest("POST", "/")
            connection.putheader(*header)
            connection.endheaders()
            for piece in pieces:
                connection.send(piece)
            return json.load(connection.getresponse())["body"]

    assert tape.both(act) == "onetwo"
    with tape.replaying(), closing(http.client.HTTPConnection(HOST)) as connection:
        assert answer(connection, body="onetwo")["body"] == "onetwo"


def test_an_unread_answer_of_a_server_that_hangs_up_does_not_hold_up_the_next(tape, provider):
    provider.queue(Raw(201, b"unread", {"connection": "close"}), Raw(202))

    def act():
        with closing(http.client.HTTPConnection(HOST)) as connection:
            connection.request("GET", "/")
            with connection.getresponse() as first:
                connection.request("GET", "/")
                return first.status, connection.getresponse().status, first.read()

    assert tape.both(act) == (201, 202, b"unread")


def test_a_request_is_sent_even_if_its_answer_is_never_asked_for(tape, provider):
    def act():
        with closing(http.client.HTTPConnection(HOST)) as connection:
            connection.request("POST", "/", b"note")
            provider.wait_for(1)

    tape.both(act)
    assert len(tape.calls) == 1


def test_a_connection_that_carries_no_call_is_guarded(tape, provider):
    def probe():
        with closing(http.client.HTTPConnection(HOST)) as connection:
            connection.connect()

    with pytest.warns(AgentReplayWarning, match=HOST), tape.recording():
        probe()
    with pytest.raises(CassetteMiss, match=f"{HOST}:80"), use_cassette(tape.path, "replay"):
        probe()


def test_a_library_on_top_of_it_replays(tape, provider):
    provider.queue(Raw(body=xmlrpc.client.dumps((5,), methodresponse=True), encoding="gzip"))

    def act():
        with xmlrpc.client.ServerProxy(f"https://{HOST}/rpc") as server:
            return server.add(2, 3)

    assert tape.both(act) == 5


def test_a_connection_of_urllib3_replays_without_a_pool(tape):
    def act():
        with closing(urllib3.connection.HTTPConnection(HOST, 80)) as connection:
            connection.request("GET", "/")
            return connection.getresponse().json()["answer"]

    assert tape.both(act) == 1


def test_a_model_on_loopback_is_not_called_by_a_test_that_was_never_recorded(tape, provider):
    def ask(text):
        body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]})
        with closing(http.client.HTTPConnection("127.0.0.1", provider.port)) as connection:
            return answer(connection, "/v1/chat/completions", body=body)

    with pytest.raises(CassetteMiss), use_cassette(tape.path, "replay"):
        ask("hi")
    with tape.recording():
        ask("hi")
    with pytest.raises(CassetteMiss), tape.replaying():
        ask("ho")


def test_only_a_cassette_of_format_1_lets_a_server_of_this_process_answer(tape, provider):
    def ask(host, port):
        with closing(http.client.HTTPConnection(host, port)) as connection:
            return answer(connection, "/v1/chat/completions", body=body)

    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "hi"}]})
    with socket.create_server(("127.0.0.1", 0)) as closed:
        port_of_another = closed.getsockname()[1]
    with tape.recording():
        ask(HOST, 80)
    with pytest.raises(CassetteMiss), use_cassette(tape.path, "replay"):
        ask("127.0.0.1", provider.port)
    old = Path(__file__).parents[1] / "format" / "v1" / "methods.jsonl"
    with use_cassette(old, "replay"):
        assert ask("127.0.0.1", provider.port)["choices"]
    with pytest.raises(CassetteMiss), use_cassette(old, "replay"):
        ask("127.0.0.1", port_of_another)


def test_a_head_that_is_not_http_is_never_sent_on_replay(tape, provider):
    with (
        pytest.raises(CassetteMiss, match=f"{HOST}:80"),
        use_cassette(tape.path, "replay"),
        closing(http.client.HTTPConnection(HOST)) as connection,
    ):
        answer(connection, headers={"no name": "value"})
    assert not provider.requests


def test_a_request_needs_no_host_header(tape):
    def act():
        with closing(http.client.HTTPConnection(HOST)) as connection:
            connection.putrequest("GET", "/", skip_host=True)
            connection.endheaders()
            return json.load(connection.getresponse())["answer"]

    assert tape.both(act) == 1
