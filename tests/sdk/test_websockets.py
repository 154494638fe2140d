import asyncio
import contextlib
import json
import socket
import threading
import uuid

import openai
import pytest
from websockets.asyncio.client import connect as async_connect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

from pytest_agentreplay import CassetteMiss, use_cassette
from tests.support import seams
from tests.support.network import PORT_VARIABLE, Network

KEY = "sk-proj-dummyRea1time7Qm2Vb9Zt5Lw8Rc3"
URL = "wss://live.example.test/talk"

pytestmark = pytest.mark.usefixtures("blocked")


def realtime(connection):
    """Enough of OpenAI's Realtime API. It answers in pieces of five characters."""

    def say(kind, **fields):
        connection.send(json.dumps({"type": kind, "event_id": "event_1", **fields}))

    say("session.created", session={"auth": connection.request.headers.get("Authorization")})
    for event in map(json.loads, connection):
        if event["type"] == "conversation.item.create":
            answer = "You said: " + event["item"]["content"][0]["text"]
        elif event["type"] == "response.create":
            for at in range(0, len(answer), 5):
                say("response.output_text.delta", item_id="item_1", delta=answer[at : at + 5])
            say("response.done", response={"status": "completed"})


def echo(connection):
    for message in connection:
        if message == "close":
            connection.close(4001, "Goodbye")
        elif message == "drop":
            connection.socket.shutdown(socket.SHUT_RDWR)
        elif message != "quiet":
            connection.send(message)


class Server:
    def __init__(self):
        self.connections = 0
        self.refusal = None

    def admit(self, connection, request):
        self.connections += 1
        return self.refusal and connection.respond(self.refusal, "Not for you")

    def talk(self, connection):
        with contextlib.suppress(ConnectionClosed):
            (realtime if "/realtime" in connection.request.path else echo)(connection)


@pytest.fixture
def server(monkeypatch, caplog, authority):
    """On loopback, over TLS, under every host name."""
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.file))
    state = Server()
    options = {"process_request": state.admit, "max_size": None, "ssl": authority.server_context}
    options["select_subprotocol"] = lambda _, offered: offered[-1] if offered else None
    with serve(state.talk, "127.0.0.1", 0, **options) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        state.port = server.socket.getsockname()[1]
        state.network = Network(state.port)
        state.network.install(monkeypatch.setattr)
        yield state
    # The library only logs what goes wrong while it reads.
    logged = [each for each in caplog.get_records("call") if each.name != "websockets.server"]
    assert not [each for each in logged if each.exc_info]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "talk.jsonl"


def lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def item(text):
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}


def realtime_session(client):
    realtime = client.realtime if hasattr(client, "realtime") else client.beta.realtime
    return realtime.connect(model="gpt-realtime")


def ask(*texts, key=KEY, at_turn_end=lambda: None):
    client = openai.OpenAI(api_key=key)
    answers = []
    with realtime_session(client) as connection:
        for text in texts:
            connection.conversation.item.create(item=item(text))
            connection.response.create()
            answers.append("")
            while (event := connection.recv()).type != "response.done":
                answers[-1] += getattr(event, "delta", "")
            at_turn_end()
    return answers


def ask_async(*texts, key=KEY):
    async def main():
        client = openai.AsyncOpenAI(api_key=key)
        answers = []
        async with realtime_session(client) as connection:
            for text in texts:
                await connection.conversation.item.create(item=item(text))
                await connection.response.create()
                answers.append("")
                while (event := await connection.recv()).type != "response.done":
                    answers[-1] += getattr(event, "delta", "")
        return answers

    return asyncio.run(main())


def exchange(*messages, url=URL, **options):
    with connect(url, **options) as connection:
        return [connection.send(message) or connection.recv(10) for message in messages]


def exchange_async(*messages, url=URL, **options):
    async def main():
        async with async_connect(url, **options) as connection:
            return [await connection.send(each) or await connection.recv() for each in messages]

    return asyncio.run(main())


both_clients = pytest.mark.parametrize("exchange", [exchange, exchange_async])


@pytest.mark.parametrize(("records", "replays"), [(ask, ask_async), (ask_async, ask)])
def test_the_realtime_client_replays_with_todays_ids_and_no_key(server, path, records, replays):
    with use_cassette(path, "record"):
        old = f"Order {uuid.uuid4()}"
        assert records("Hello", old) == ["You said: Hello", f"You said: {old}"]
    recorded = path.read_bytes()
    assert KEY.encode() not in recorded
    assert b"Hello" in recorded
    server.network.unplug()
    with use_cassette(path, "replay", all_used=True):
        new = f"Order {uuid.uuid4()}"
        assert replays("Hello", new, key="another") == ["You said: Hello", f"You said: {new}"]
    assert (server.connections, path.read_bytes()) == (1, recorded)


@pytest.mark.parametrize("mode", ["replay", "record"])
@pytest.mark.parametrize("ask", [ask, ask_async])
def test_a_changed_message_is_a_miss_that_shows_the_word(server, path, ask, mode):
    with use_cassette(path, "record"):
        ask("Hello", "Say yes")
    with pytest.raises(CassetteMiss) as caught, use_cassette(path, mode):
        ask("Hello", "Say no")
    assert "item.content[0].text: Say [-yes-]{+no+}" in str(caught.value)
    assert 'mode="fresh"' in str(caught.value)
    assert server.connections == 1


@pytest.mark.parametrize("sent", [["b", "a"], ["b"], ["a", "b", "b"], [b"a"]])
def test_messages_match_only_in_their_order_and_kind(server, path, sent):
    with use_cassette(path, "record"):
        exchange("a", "b")
    with pytest.raises(CassetteMiss), use_cassette(path, "replay"):
        exchange(*sent)


def test_a_turn_is_on_disk_when_its_end_is_seen(server, path):
    counts = []
    with use_cassette(path, "record"):
        ask("a", "b", at_turn_end=lambda: counts.append(path.read_text().count("response.done")))
    assert counts == [1, 2]


@both_clients
def test_every_kind_of_message_comes_back_as_it_was(server, path, exchange):
    sent = ["", b"", " é\n\ndata: x\n", "a\r\nb\0", b'{\n "in": "binary"\n}', b"\xff\0", "[DONE]"]
    sent += ["\u2028\x0b\x85", "x" * 3_000_000]
    for mode in "record", "replay":
        with use_cassette(path, mode):
            assert exchange(*sent, ["frag", "ments"], max_size=None) == [*sent, "fragments"]
    assert server.connections == 1
    assert 'data:  \\"in\\": \\"binary\\"' in path.read_text("utf-8")
    assert max(len(line.get("key", {}).get("parent", "")) for line in lines(path)) < 20


def test_a_message_waits_for_the_sends_before_it(server, path):
    for mode in "record", "replay":
        with use_cassette(path, mode), connect(URL, subprotocols=["v1", "v2"]) as connection:
            connection.send("quiet")
            assert connection.ping().wait(10)
            with pytest.raises(TimeoutError):
                connection.recv(0.05)
            connection.send("now")
            assert (connection.recv(10), connection.subprotocol) == ("now", "v2")


@both_clients
@pytest.mark.parametrize(("last", "words"), [("close", "4001.*Goodbye"), ("drop", "no close")])
def test_the_way_that_a_server_ended_it_replays(server, path, exchange, last, words):
    for mode in "record", "replay":
        with use_cassette(path, mode), pytest.raises(ConnectionClosed, match=words):
            exchange("a", last)
    assert server.connections == 1


@both_clients
def test_a_refused_handshake_and_a_failed_connection_replay(server, path, exchange):
    server.refusal = 403
    for mode in "record", "replay":
        with use_cassette(path, mode):
            with pytest.raises(InvalidStatus) as refused:
                exchange()
            server.network.unplug()
            with pytest.raises(OSError, match=r"\w"):
                exchange()
        assert refused.value.response.status_code == 403
        assert refused.value.response.body == b"Not for you"


def test_a_conversation_of_a_failed_run_is_recorded_again_from_its_start(server, path):
    with contextlib.suppress(KeyError), use_cassette(path, "record"):
        exchange("a", "b")
        raise KeyError
    with pytest.raises(CassetteMiss, match="may be cut off"), use_cassette(path, "replay"):
        exchange("a", "b")
    for mode in "record", "replay":
        with use_cassette(path, mode, all_used=True):
            assert exchange("a", "c", "d") == ["a", "c", "d"]
    with pytest.raises(CassetteMiss), use_cassette(path, "replay"):
        exchange("a", "b")
    assert server.connections == 2


def test_waiting_for_what_was_never_recorded_is_a_miss(server, path, monkeypatch):
    seams.set_patience(monkeypatch, "WebSocket message", 0.0)
    with use_cassette(path, "record"), connect(URL) as connection:
        connection.send("quiet")
    with pytest.raises(CassetteMiss, match="waits for a message"), use_cassette(path, "replay"):
        exchange_async("quiet")


def test_a_miss_in_the_sending_task_frees_the_reading_one(server, path):
    async def main(message):
        async with async_connect(URL) as connection:
            reading = asyncio.create_task(connection.recv())
            with contextlib.suppress(CassetteMiss):
                await connection.send(message)
            return await reading

    with use_cassette(path, "record"):
        assert asyncio.run(main("a")) == "a"
    with pytest.raises(CassetteMiss, match='"a" → "b"'), use_cassette(path, "replay"):
        asyncio.run(main("b"))


def test_a_connection_that_is_left_open_is_saved_with_its_test(server, path):
    for mode in "record", "replay":
        with contextlib.ExitStack() as later, use_cassette(path, mode):
            connection = later.enter_context(connect(URL))
            connection.send("a")
            assert connection.recv(10) == "a"
    assert (server.connections, lines(path)[-1]["type"]) == (1, "finished")


def test_keys_in_the_address_and_in_messages_are_not_written(server, path):
    key = "dummyG3mini5Lw8Rc3Xe7Tq1Vb9"
    with use_cassette(path, "record"):
        exchange(f"It is {key}", b"\xff" + key.encode(), url=f"{URL}?key={key}")
    with use_cassette(path, "replay"):
        answers = exchange(f"It is {key}", b"\xff" + key.encode(), url=f"{URL}?key={key}")
    assert key not in path.read_text()
    assert answers[0] == f"It is {key}"  # Code that sent a guessed secret gets it back.


def test_on_loopback_only_a_model_api_is_recorded(server, path):
    with use_cassette(path, "replay"):
        assert exchange("a", url=f"wss://localhost:{server.port}/mine") == ["a"]
    with pytest.raises(CassetteMiss), use_cassette(path, "replay"):
        exchange(url=f"wss://localhost:{server.port}/v1/realtime")


def test_a_plain_run_replays_a_client_that_was_imported_by_name(server, suite):
    suite.write(
        "test_x.py",
        f"""
        import pytest
        from websockets.sync.client import connect

        @pytest.mark.agent_replay
        def test_a():
            with connect("{URL}") as connection:
                connection.send("Hello")
                assert connection.recv(10) == "Hello"
        """,
    )
    suite.run("--record", env={PORT_VARIABLE: server.port}).assert_outcomes(passed=1)
    assert not suite.run_unplugged().assert_outcomes(passed=1).lookups


@both_clients
@pytest.mark.parametrize(
    "change", [{"subprotocols": ["v2"]}, {"subprotocols": None}, {"origin": "https://b.test"}]
)
def test_subprotocols_and_the_origin_are_matched(server, path, exchange, change):
    options = {"subprotocols": ["v1"], "origin": "https://a.test"}
    for mode in "record", "replay":
        with use_cassette(path, mode):
            assert exchange("hi", **options) == ["hi"]
    with pytest.raises(CassetteMiss, match="the header"), use_cassette(path, "replay"):
        exchange("hi", **options | change)


@pytest.mark.parametrize("start", ["", "openai-insecure-api-key."])
def test_a_key_from_the_environment_may_differ_in_a_subprotocol(server, path, monkeypatch, start):
    for mode, key in ("record", KEY), ("replay", "dummy"):
        monkeypatch.setenv("ACME_API_KEY", key)
        with use_cassette(path, mode):
            assert exchange("hi", subprotocols=[start + key, "v1"]) == ["hi"]
    assert KEY not in path.read_text("utf-8")
