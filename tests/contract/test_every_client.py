"""What every client must do. A new adapter needs only a driver in `drivers.py`."""

import io
import json
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_agentreplay import CassetteMiss, use_cassette
from tests.contract.drivers import DRIVERS
from tests.support.provider import DROP, Raw, error

URL = "https://api.example.com/v1/things"
JSON = {"content-type": "application/json"}
EVENTS = {"content-type": "text/event-stream"}
NEVER = threading.Event()
BRIEF = 0.3


def fault(name, provider):
    """Arranges it, and gives the call that meets it."""
    if name == "refused":
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            return {"url": f"http://api.example.com:{unused.getsockname()[1]}/", "body": b"x"}
    replies = {
        "dropped": DROP,
        "silent": NEVER,
        "cut": Raw(chunks=[b"half", DROP]),
        "stalled": Raw(chunks=[b"half", NEVER]),
    }
    provider.routes["/v1/things"] = replies[name]
    return {"url": URL, "body": b"x", "timeout": BRIEF if name in ("silent", "stalled") else 20}


def test_a_call_is_one_line_and_replays(client, tape, provider):
    provider.queue(Raw(201, {"word": "café"}, {"x-trace": "7"}))
    seen = tape.both(lambda: client(f"{URL}?b=2&a=1", body=b'{"n": 1}', headers=JSON))
    assert (seen.status, json.loads(seen.body), seen.headers["x-trace"]) == (
        201,
        {"word": "café"},
        "7",
    )
    assert [(each.query, each.body) for each in provider.requests] == [("b=2&a=1", b'{"n": 1}')]
    assert len(tape.calls) == 1


def test_identical_calls_get_their_own_answers_in_order(client, tape):
    seen = tape.both(lambda: [client(URL, method="GET") for _ in range(3)])
    assert [json.loads(each.body)["answer"] for each in seen] == [1, 2, 3]


def test_a_changed_body_is_a_miss(client, tape):
    with tape.recording():
        client(URL, body=b"one")
    with pytest.raises(CassetteMiss, match="two"), tape.replaying():
        client(URL, body=b"two")


@pytest.mark.parametrize("encoding", [None, "gzip"])
@pytest.mark.usefixtures("_streams")
def test_chunks_arrive_while_the_server_is_still_sending(client, tape, provider, encoding):
    first_seen = threading.Event()
    chunks = ["data: 1\n\n", first_seen, "data: 2\n\n"]
    provider.queue(Raw(chunks=chunks, headers=EVENTS, encoding=encoding))
    seen = tape.both(lambda: client(URL, on_chunk=lambda body: first_seen.set()))
    assert (seen.body, seen.error) == (b"data: 1\n\ndata: 2\n\n", None)


@pytest.mark.usefixtures("_streams")
def test_a_stream_replays_one_event_a_chunk(client, tape, provider):
    events = [b"data: %d\n\n" % number for number in range(5)]
    provider.queue(Raw(chunks=events, headers=EVENTS))
    with tape.recording():
        client(URL)
    with tape.replaying():
        assert client(URL).chunks == events


@pytest.mark.parametrize(
    "reply",
    [
        Raw(body=b"all of it"),
        Raw(chunks=["data: 1\n\n", "data: [DONE]\n\n", NEVER], headers=EVENTS),
    ],
    ids=["sized", "events"],
)
@pytest.mark.usefixtures("_streams")
def test_the_line_is_on_disk_before_the_caller_sees_the_end(client, tape, provider, reply):
    provider.queue(reply)
    written = []

    def at_the_end(body):
        if body.endswith((b"of it", b"[DONE]\n\n")):
            written.append(len(tape.calls))
        return written

    with tape.recording():
        client(URL, on_chunk=at_the_end)
    assert written == [1]
    assert len(tape.calls) == 1


@pytest.mark.usefixtures("_streams")
def test_an_abandoned_stream_replays_as_far_as_it_was_read(client, tape, provider):
    provider.queue(Raw(chunks=[b"first", NEVER]))
    seen = tape.both(lambda: client(URL, on_chunk=bool))
    assert (seen.body, seen.error, len(tape.calls)) == (b"first", None, 1)
    with pytest.raises(CassetteMiss, match="abandoned after 5 bytes"), tape.replaying():
        client(URL)


@pytest.mark.parametrize(
    "name", [name for name in DRIVERS if DRIVERS[name].is_async and not DRIVERS[name].framework]
)
@pytest.mark.parametrize("reply", [NEVER, Raw(chunks=[b"first", NEVER])], ids=["head", "body"])
def test_a_cancelled_call_waits_to_be_cancelled_again(name, tape, provider, reply):
    DRIVERS[name](provider.url)  # Imports must not use up the caller's patience.
    provider.queue(reply)
    seen = tape.both(lambda: DRIVERS[name](URL, patience=BRIEF))
    assert seen.error.__name__ in ("TimeoutError", "TooSlowError")
    assert [line["ending"] for line in tape.calls] == ["cancelled"]


def test_compressed_bodies_are_decoded_once_and_stored_as_text(client, tape, provider):
    encodings = client.encodings
    provider.queue(*(Raw(body=f"plain {name}", encoding=name) for name in encodings))
    seen = tape.both(lambda: [client(URL).body.decode() for _ in encodings])
    assert seen == [f"plain {name}" for name in encodings]
    assert all(text in tape.path.read_text() for text in seen)


def test_a_corrupt_compressed_body_fails_alike(client, tape, provider):
    provider.queue(Raw(body=b"not gzip at all", headers={"content-encoding": "gzip"}))
    assert client.corrupt_body in tape.both(lambda: client(URL)).message


def test_each_hop_of_a_redirect_is_a_call(client, tape, provider):
    if not client.follows_redirects:
        pytest.skip("this client leaves redirects to its caller")
    provider.queue(Raw(302, headers={"location": "https://other.example.com/moved"}))
    seen = tape.both(lambda: client(URL, method="GET"))
    assert json.loads(seen.body)["path"] == "/moved"
    assert len(tape.calls) == 2


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_is_used_live_and_is_no_part_of_the_key(client, tape, provider, scheme):
    url = f"{scheme}://api.example.com/v1/things"
    seen = tape.both(lambda: client(url, body=b"x", proxy=provider.url))
    assert (seen.status, [each.proxied for each in provider.requests]) == (200, [True])
    with tape.replaying():
        assert client(url, body=b"x") == seen


@pytest.mark.parametrize(
    "form", [list, lambda pieces: io.BytesIO(b"".join(pieces))], ids=["generator", "file"]
)
def test_a_streamed_request_body_is_keyed_and_sent_whole(client, tape, provider, form):
    seen = tape.both(lambda: client(URL, body=form([b"one\n", b"two\n"])))
    assert [each.body for each in provider.requests] == [b"one\ntwo\n"]
    with tape.replaying():
        assert client(URL, body=b"one\ntwo\n") == seen
    with pytest.raises(CassetteMiss), tape.replaying():
        client(URL, body=form([b"one\n", b"six\n"]))


def test_a_multipart_body_matches_under_another_boundary(client, tape):
    boundaries = iter(["first", "second"])
    part = 'Content-Disposition: form-data; name="a"\r\n\r\n1'

    def upload():
        boundary = next(boundaries)
        body = f"--{boundary}\r\n{part}\r\n--{boundary}--\r\n"
        headers = {"content-type": f"multipart/form-data; boundary={boundary}"}
        return client(URL, body=body.encode(), headers=headers)

    assert tape.both(upload).status == 200


def test_large_binary_bodies_come_back_byte_for_byte(client, tape, provider):
    data = bytes(range(256)) * 4096
    provider.queue(Raw(body=data), Raw(chunks=[data, data]))
    seen = tape.both(lambda: [client(URL, body=data).body for _ in range(2)])
    assert seen == [data, data * 2]
    assert provider.requests[0].body == data


def test_error_statuses_and_empty_bodies_replay(client, tape, provider):
    provider.queue(error(404), error(429), error(500), Raw(204), Raw(200), Raw(body=b"unsent"))
    methods = ["POST"] * 5 + ["HEAD"]
    seen = tape.both(lambda: [client(URL, method=method) for method in methods])
    assert [each.status for each in seen] == [404, 429, 500, 204, 200, 200]
    assert [bool(each.body) for each in seen] == [True] * 3 + [False] * 3
    assert [each.error for each in seen] == [None] * 6
    assert seen[-1].headers["content-length"] == "6"


@pytest.mark.parametrize("name", ["refused", "dropped", "silent", "cut", "stalled"])
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_transport_error_is_the_clients_own(client, tape, provider, name):
    call = fault(name, provider)
    assert client(**call).error is client.errors[name], "the driver is wrong about its client"
    with tape.recording():
        recorded = client(**call)
    with tape.replaying():
        replayed = client(**call)
    assert recorded.error is replayed.error is client.errors[name]
    assert recorded.body == replayed.body
    assert without_addresses(recorded.message) == without_addresses(replayed.message)
    assert len(tape.calls) == (client.tries_a_dropped_call if name == "dropped" else 1)


@pytest.mark.parametrize("trouble", ["name", "handshake", "proxy", "short body"])
def test_a_rarer_error_has_the_class_that_it_has_live(
    client, tape, provider, network, monkeypatch, trouble
):
    call = {"url": URL, "body": b"x"}
    if trouble == "name":
        network.unplug()
    elif trouble == "handshake":
        denied = ssl.ALERT_DESCRIPTION_ACCESS_DENIED
        monkeypatch.setattr(provider.tls_context, "sni_callback", lambda *details: denied)
    elif trouble == "proxy":
        call["proxy"] = fault("refused", provider)["url"]
    else:
        provider.routes["/v1/things"] = Raw(
            body=b"half", headers={"content-length": 9, "connection": "close"}
        )
    live = client(**call)
    with tape.recording():
        recorded = client(**call)
    with tape.replaying():
        replayed = client(**call)
    assert live.error or live.body == b"half"
    assert live.error is recorded.error is replayed.error


def without_addresses(message):
    return [word for word in message.split() if not word.startswith("0x")]


@pytest.mark.parametrize("recorder", ["httpx", "requests", "urllib", "aiohttp"])
@pytest.mark.parametrize("name", ["refused", "dropped", "silent", "cut", "stalled"])
def test_a_transport_error_replays_through_every_other_client(tape, provider, recorder, name):
    call = fault(name, provider)
    with tape.recording():
        DRIVERS[recorder](**call)
    for other, driver in DRIVERS.items():
        if not driver.framework and (name != "dropped" or driver.tries_a_dropped_call == 1):
            with tape.replaying():
                assert driver(**call).error is driver.errors[name], other


def test_a_cassette_replays_through_every_other_client(client, tape, provider):
    provider.queue(Raw(body="zipped", encoding="gzip"), Raw(chunks=["data: 1\n\n"], headers=EVENTS))

    def calls(driver):
        seen = [
            driver(f"{URL}/a%20b?q=x%2Fy", method="GET"),
            driver(URL, body=b'{"stream": true}', headers=JSON),
            driver(URL, body=b"\xff untyped"),
            driver(URL),
        ]
        return [(each.status, each.body, each.error) for each in seen]

    with tape.recording():
        recorded = calls(client)
    for other in "httpx2", "requests", "urllib", "aiohttp", "botocore":
        with tape.replaying():
            assert calls(DRIVERS[other]) == recorded, other


def test_credentials_and_cookies_reach_both_ends_but_not_the_disk(client, tape, provider):
    key, cookie = "k3y-Zx81Qm47Lp02Vb95", "c00kie-Hd73Ns16Tf48"
    provider.queue(Raw(headers={"set-cookie": f"session={cookie}"}))
    with tape.recording():
        seen = client(URL, headers={"Authorization": f"Bearer {key}"})
    assert key in provider.requests[0].headers["authorization"]
    assert cookie in seen.credentials["set-cookie"]
    assert key not in tape.path.read_text()
    assert cookie not in tape.path.read_text()


def test_threads_at_once_are_all_recorded_and_get_their_own_answers(client, tape):
    def ask(number):
        return json.loads(client(URL, body=b"%d" % number).body)["body"]

    def ask_all():
        with ThreadPoolExecutor(6) as pool:
            return list(pool.map(ask, range(6)))

    assert tape.both(ask_all) == list("012345")
    assert len(tape.calls) == 6


@pytest.mark.usefixtures("_streams")
def test_an_event_of_an_open_stream_waits_for_the_call_that_caused_it(client, tape, provider):
    posted = threading.Event()
    chunks = ["data: hello\n\n", posted, "data: result\n\n", NEVER]
    provider.routes["/events"] = Raw(chunks=chunks, headers=EVENTS)
    provider.routes["/messages"] = lambda request: posted.set()

    def converse():
        greeted, answered = threading.Event(), threading.Event()

        def listen(body):
            greeted.set()
            if b"result" in body:
                answered.set()
            return answered.is_set()

        with ThreadPoolExecutor(1) as pool:
            url = "https://mcp.example.com"
            stream = pool.submit(client, f"{url}/events", method="GET", on_chunk=listen)
            assert greeted.wait(20)
            assert not answered.wait(0.05)
            client(f"{url}/messages", body=b"call")
            return stream.result().body

    assert tape.both(converse) == b"data: hello\n\ndata: result\n\n"


def test_the_users_own_loopback_server_is_left_alone(client, tape, provider):
    with tape.recording():
        bodies = [
            client(f"{provider.url}{path}", body=[b"a", b"b"]).body for path in ("/db", "/chat")
        ]
    assert [json.loads(body)["body"] for body in bodies] == ["ab", "ab"]
    assert not tape.path.exists()


def test_a_model_on_loopback_is_recorded(client, tape, provider):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "hi"}]}).encode()
    seen = tape.both(lambda: client(f"{provider.url}/v1/chat/completions", body=body, headers=JSON))
    assert b"answer 1 to: hi" in seen.body


def test_a_live_host_is_reached_on_replay(client, tape):
    with use_cassette(tape.path, "replay", live_hosts=["api.example.com"]):
        assert json.loads(client(URL, body=[b"a", b"b"]).body)["body"] == "ab"


def test_a_replayed_cookie_that_no_server_needs_is_not_sent_live(client, tape, provider):
    with tape.recording():
        client(URL, body=b"x", headers={"Cookie": "__cf_bm=__REDACTED__0123abcd; theme=dark"})
    assert provider.requests[0].headers.get_all("cookie") == ["theme=dark"]
