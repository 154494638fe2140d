"""How an answer ends: whole, cut off, abandoned or still open, live and on replay."""

import asyncio
import contextlib
import gzip
import json
import struct
import sys
import threading
import time
import urllib.request
import zlib

import aiohttp
import httpcore2
import httpx2
import pytest
import requests
import trio
import zstandard

from pytest_agentreplay import AgentReplayError, CassetteMiss
from tests.support import seams
from tests.support.provider import DROP, Raw
from tests.support.stand_ins import stand_in

URL = "http://api.example.test/things"
SSE, NDJSON = {"content-type": "text/event-stream"}, {"content-type": "application/x-ndjson"}
SECRET = "q7Zp2mVx9LkT4wRb"


def stream(bench, method="POST"):
    return bench.client.stream(method, URL)


def frames(*kinds, payload=b"{}"):
    """An AWS event stream."""
    body = b""
    for kind in kinds:
        head = b"\x0d:message-type\x07" + struct.pack(">H", len(kind)) + kind.encode()
        frame = struct.pack(">II", 16 + len(head) + len(payload), len(head))
        frame += struct.pack(">I", zlib.crc32(frame)) + head + payload
        body += frame + struct.pack(">I", zlib.crc32(frame))
    return body


def edit_call(bench, **fields):
    lines = [{**bench.lines()[0], **fields}, *bench.lines()[1:], *bench.lines("finished")]
    bench.path.write_text("\n".join(map(json.dumps, lines)))


@pytest.fixture
def pauses(monkeypatch):
    """Replay's waits, on a clock that moves a second with each."""
    return seams.count_pauses(monkeypatch)


@pytest.fixture
def below_the_client(monkeypatch):
    """Has httpx's connection pools take these steps: one before the head, and one for each chunk.

    So a test can act at the very moment at which the caller waits for the provider.
    """

    def take(step):
        return step if isinstance(step, bytes) else step()

    def answer_by(before_head, *steps):
        async def achunks():
            for step in steps:
                yield take(step)

        def handle(pool, request):
            before_head()
            return httpcore2.Response(200, content=map(take, steps))

        async def ahandle(pool, request):
            before_head()
            return httpcore2.Response(200, content=achunks())

        monkeypatch.setattr(httpcore2.ConnectionPool, "handle_request", handle)
        monkeypatch.setattr(httpcore2.AsyncConnectionPool, "handle_async_request", ahandle)

    return answer_by


@pytest.fixture(params=["sync", "async"])
def read(request, bench):
    """Gets the URL, and calls `each(chunk)` until that gives something true."""

    def read(each):
        with stream(bench, "GET") as reply:
            any(map(each, reply.iter_raw()))

    async def aread(each):
        async with httpx2.AsyncClient(verify=False) as client, client.stream("GET", URL) as reply:
            async for chunk in reply.aiter_raw():
                if each(chunk):
                    break

    return read if request.param == "sync" else lambda each: asyncio.run(aread(each))


@pytest.mark.parametrize(
    ("reply", "is_kept"),
    [
        (Raw(400, "Bad field"), True),
        (Raw(400, "Bad API key"), False),
        (Raw(404, "No page on the API key"), True),
        (Raw(400, " " * 1017 + "API key"), False),
        (Raw(400, " " * 1018 + "API key"), True),
        (Raw(400, headers={"x-should-retry": "true"}), False),
        (Raw(200, headers={"x-should-retry": "true"}), True),
        (Raw(body=frames("event", "event", "exception")), False),
        (Raw(body=frames("exception", "event")), True),
        (Raw(body=frames("event")[:-1]), True),
        (Raw(499), True),
        (Raw(500), False),
        (Raw(body=b'data: {"a":1}\n\n', headers=SSE), True),
        (Raw(body=b'event: error\ndata: {"error":{"code":500}}\n\n', headers=SSE), False),
        (Raw(body=b'A manual:\n\nevent: error\ndata: {"error":{"code":500}}\n\n'), True),
        (DROP, False),
        (Raw(chunks=[b"a", DROP]), False),
    ],
)
def test_a_failed_run_keeps_only_what_tells_of_the_request(bench, provider, reply, is_kept):
    def script(_):
        with contextlib.suppress(httpx2.TransportError):
            bench.client.post(URL)

    provider.queue(reply)
    with pytest.raises(ZeroDivisionError):
        bench.record(lambda replay: script(replay) or 1 / 0)
    (bench.replay if is_kept else bench.misses)(script)


def test_a_stream_that_a_failed_run_abandoned_is_recorded_again(bench, provider):
    provider.queue(Raw(chunks=[b"one", threading.Event()]), Raw(body=b"whole"))
    with pytest.raises(ZeroDivisionError), bench.open("record"), stream(bench) as reply:
        next(reply.iter_raw()) and 1 / 0
    assert bench.record(lambda _: bench.client.post(URL).content) == b"whole"


def test_a_binary_answer_loses_its_secret_and_keeps_its_length(bench, provider):
    provider.queue(Raw(body=b"\xff" + SECRET.encode()))
    bench.record(lambda replay: [replay.secret(SECRET), bench.client.get(URL)])
    assert bench.replay(lambda _: bench.client.get(URL).content) == b"\xff" + b"X" * len(SECRET)


@pytest.mark.parametrize(
    ("method", "reply", "length"),
    [
        ("GET", Raw(body=SECRET), str(len(stand_in(SECRET)))),
        ("GET", Raw(chunks=[SECRET]), None),
        ("HEAD", Raw(body="12345"), "5"),
        ("GET", Raw(304, headers={"content-length": 5}), "5"),
        ("GET", Raw(body="123", headers={"content-length": 5, "connection": "close"}), "5"),
    ],
)
def test_the_length_is_corrected_only_for_a_whole_body(bench, provider, method, reply, length):
    def script(replay):
        replay.secret(SECRET)
        with stream(bench, method) as response, contextlib.suppress(httpx2.TransportError):
            response.read()
        listed = replay.calls[0].response.header("content-length")
        assert not replay.calls[0].replayed or listed == (length or "")
        return response.headers

    provider.queue(reply)
    live, replayed = bench.record(script), bench.replay(script)
    assert replayed.get("content-length") == length
    assert replayed.get("content-type") == live.get("content-type")


@pytest.mark.parametrize(
    ("method", "reply"),
    [("HEAD", Raw(body="a", encoding="gzip")), ("GET", Raw(204)), ("GET", Raw(body=b""))],
)
def test_an_answer_with_no_body_is_on_disk_with_its_head(bench, provider, method, reply):
    provider.queue(reply)
    with bench.open("record"), stream(bench, method) as response:
        assert response.headers.get("content-encoding") == reply.encoding
        assert "ending" not in bench.lines()[0]
    assert len(bench.lines()) == 1


@pytest.mark.parametrize("status", [204, 304])
def test_a_status_that_has_no_body_is_whole_whatever_its_length_says(bench, provider, status):
    provider.queue(Raw(status, headers={"content-length": 5}))
    with bench.open("record"), stream(bench):
        pass
    assert "ending" not in bench.lines()[0]


def test_a_head_is_stored_without_what_is_usual_or_belongs_to_the_connection(bench, provider):
    headers = {"b": ["2", "1"], "a": "1", "keep-alive": "5", "x-amz-crc32": "1"}
    provider.queue(Raw(body=b"one", headers=headers, encoding="gzip"))
    bench.record(lambda _: bench.client.post(URL))
    (line,) = bench.lines()
    assert line["response"]["headers"] == {"a": "1", "b": ["2", "1"]}
    assert sorted(line["response"]) == ["headers", "status", "text"]
    assert "chunks" not in line
    assert bench.replay(lambda _: bench.client.post(URL).headers.get_list("b")) == ["2", "1"]


def test_an_unusual_reason_and_version_replay(bench, provider, monkeypatch):
    handler = "tests.support.provider.server._Handler"
    monkeypatch.setattr(f"{handler}.responses", {200: ("Fine", "")})
    monkeypatch.setattr(f"{handler}.protocol_version", "HTTP/1.0")

    def script(_):
        reply = bench.client.get(URL)
        return reply.reason_phrase, reply.http_version

    assert bench.record(script) == bench.replay(script) == ("Fine", "HTTP/1.0")


@pytest.mark.parametrize(
    ("headers", "chunks"),
    [
        (SSE, [b'data: {"a":1}\n\n', b"data: [DONE]\n\n"]),
        (NDJSON, [b'{"done":false}\n', b'{"done": true}', b"\n"]),
        (NDJSON, [b'{"a":1}\n{"done":true}\n{"a":2}\n', b'{"done":true}\n']),
    ],
)
def test_a_stream_is_whole_at_its_last_event_and_no_sooner(bench, provider, headers, chunks):
    provider.queue(Raw(chunks=[*chunks, threading.Event()], headers=headers))
    with bench.open("record"), stream(bench) as reply:
        arriving = reply.iter_raw()
        for _ in chunks:
            assert not bench.path.exists()
            next(arriving)
        assert bench.path.exists()
    assert [line.get("ending") for line in bench.lines()] == [None]


@pytest.mark.parametrize(
    ("rest", "endings"),
    [([], [None]), ([DROP], [None]), ([b": more"], [None, None])],
)
@pytest.mark.parametrize("encoding", [None, "gzip"])
def test_a_whole_stream_is_written_again_only_if_more_comes(
    bench, provider, rest, endings, encoding
):
    provider.queue(Raw(chunks=[b"data: [DONE]\n\n", *rest], headers=SSE, encoding=encoding))
    with bench.open("record"), contextlib.suppress(httpx2.TransportError):
        bench.client.post(URL)
    assert [line.get("ending") for line in bench.lines()] == endings


def test_a_whole_stream_that_is_left_open_stays_whole(bench, provider):
    provider.queue(Raw(chunks=[b"data: [DONE]\n\n", threading.Event()], headers=SSE))
    with contextlib.ExitStack() as later, bench.open("record"):
        arriving = later.enter_context(stream(bench)).iter_raw()
        next(arriving)
    assert [line.get("ending") for line in bench.lines()] == [None]


@pytest.mark.parametrize(
    ("rest", "reads_on", "endings"),
    [
        ([], False, ["abandoned"]),
        ([], True, ["abandoned", None]),
        ([b"two"], True, ["abandoned", None]),
        ([DROP], True, ["abandoned", "failed"]),
    ],
)
def test_a_stream_that_outlives_its_test_is_written_again_if_there_is_news(
    bench, provider, rest, reads_on, endings
):
    provider.queue(Raw(chunks=[b"one", *rest]))
    with contextlib.ExitStack() as later, contextlib.suppress(httpx2.TransportError):
        with bench.open("record"):
            arriving = later.enter_context(stream(bench)).iter_raw()
            next(arriving)
        if reads_on:
            list(arriving)
    assert [line.get("ending") for line in bench.lines()] == endings
    assert json.loads(bench.text().splitlines()[-1])["type"] == "finished"


def test_a_stream_that_is_closed_unread_was_abandoned(bench, provider):
    provider.queue(Raw(chunks=[b"one"]))
    with bench.open("record"), stream(bench):
        pass
    assert bench.lines()[0]["ending"] == "abandoned"


def test_a_stream_that_is_closed_after_a_chunk_was_abandoned(bench, provider, read):
    provider.queue(Raw(chunks=[b"one", threading.Event()]))
    bench.record(lambda _: read(bool))
    assert [(line["ending"], line["chunks"]) for line in bench.lines()] == [("abandoned", [3])]


@pytest.mark.parametrize("chunks", [None, [], [b"one"]])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_call_that_still_waits_when_its_test_ends_is_open(
    bench, below_the_client, chunks, is_async
):
    waits, gate = threading.Event(), threading.Event()

    def wait():
        waits.set()
        gate.wait(20)
        return b""

    if chunks is None:
        below_the_client(wait)
    else:
        below_the_client(lambda: None, *chunks, wait)

    async def get():
        async with httpx2.AsyncClient(verify=False) as client:
            await client.get(URL)

    thread = threading.Thread(
        target=lambda: asyncio.run(get()) if is_async else bench.client.get(URL)
    )
    with bench.open("record"):
        thread.start()
        assert waits.wait(20)
    endings = [line["ending"] for line in bench.lines()]
    gate.set()
    thread.join()
    assert endings == ["open"]


def test_a_call_that_the_client_refuses_to_send_leaves_no_line(bench):
    with bench.open("record"), pytest.raises(TypeError):
        bench.client.get(URL, timeout="soon")
    assert not bench.path.exists() or not bench.lines()


@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
def test_a_corrupt_or_cut_body_is_written_once_as_a_failure(bench, provider, encoding):
    body = zstandard.compress(b"one" * 99)[:-2]
    provider.queue(Raw(chunks=[body], headers={"content-encoding": encoding}))
    for mode in "record", "replay":
        with bench.open(mode), pytest.raises(httpx2.DecodingError):
            bench.client.get(URL)
    assert [line["ending"] for line in bench.lines()] == ["failed"]


def test_the_caller_never_gets_an_empty_chunk(bench, provider, read):
    data, chunks = gzip.compress(b"one"), []
    provider.queue(Raw(chunks=[data[:3], data[3:], DROP], headers={"content-encoding": "gzip"}))
    with bench.open("record"), pytest.raises(httpx2.TransportError):
        read(chunks.append)
    plain = list(map(zlib.decompressobj(wbits=31).decompress, chunks))
    assert (plain, bench.lines()[0]["chunks"]) == ([b"one"], [3])


def test_an_answer_past_the_size_limit_is_refused_and_not_written(bench, provider, monkeypatch):
    seams.set_limit(monkeypatch, "response", 2**20)
    provider.queue(Raw(chunks=[b"a" * 2**20]), Raw(body=b"a" * (2**20 + 1)))
    bench.record(lambda _: bench.client.get(URL))
    with pytest.raises(AgentReplayError, match="limit of 1 MiB"):
        bench.record(lambda _: bench.client.post(URL))
    assert len(bench.lines()) == 1


@pytest.mark.parametrize(
    ("method", "headers", "gates"),
    [("GET", SSE, [[3, 2], [9, 3]]), ("POST", SSE, None), ("GET", NDJSON, None)],
)
def test_only_a_subscription_notes_which_calls_came_before_its_events(
    bench, provider, method, headers, gates
):
    provider.routes["/things"] = Raw(
        chunks=[b"1\n\n", b"2\n\n", b"3\n\n", b"4\n\n"], headers=headers
    )
    with bench.open("record"), stream(bench, method) as reply:
        for chunk in reply.iter_raw():
            if chunk[:1] in b"13":
                bench.ask("a")
    assert bench.lines()[-1].get("gates") == gates


@pytest.mark.parametrize("chunks", [[], [b"1\n\n"]], ids=["no event", "an event"])
@pytest.mark.parametrize("end", [[], [DROP]], ids=["ended", "broken"])
def test_a_subscription_lasts_until_the_calls_that_it_outlived(
    bench, provider, monkeypatch, chunks, end
):
    """As that of an MCP client, which would subscribe again. Each call takes it four seconds."""
    provider.routes["/things"] = Raw(chunks=[*chunks, *end], headers=SSE)
    to_ask = ["a", "b", "c"]
    with bench.open("record"), stream(bench, "GET") as reply:
        events = reply.iter_raw()
        assert [next(events) for _ in chunks] == chunks
        for text in to_ask:
            bench.ask(text)
        with pytest.raises(httpx2.TransportError if end else StopIteration):
            next(events)

    def meanwhile(seconds):
        if seconds % 4 == 0:
            bench.ask(to_ask.pop(0))

    seams.count_pauses(monkeypatch, meanwhile)
    outcome = pytest.raises(httpx2.TransportError) if end else contextlib.nullcontext()
    with bench.open("replay"), stream(bench, "GET") as reply, outcome:
        reply.read()
    assert to_ask == []


@pytest.mark.parametrize(("calls", "waits"), [(0, 7), (1, 0)])
def test_an_event_waits_for_its_call_but_not_for_ever(bench, provider, read, pauses, calls, waits):
    provider.queue(Raw(body=b"onetwo"))
    bench.record(lambda _: [bench.client.get(URL), bench.ask("a")])
    edit_call(bench, gates=[[3, 2]], seconds=2)
    seen = []

    def each(chunk):
        seen.append((chunk, len(pauses)))
        if chunk == b"one" and calls:
            bench.ask("a")

    bench.replay(lambda _: read(each))
    assert seen == [(b"one", 0), (b"two", waits)]


@pytest.mark.parametrize(
    ("fields", "waits", "size"),
    [
        ({"ending": "abandoned"}, 0, 3),
        ({"ending": "cancelled"}, 9, 3),
        ({"ending": "open", "response": None}, 9, 0),
    ],
)
def test_reading_past_a_recording_is_a_miss_once_the_caller_had_time_to_give_up(
    bench, provider, read, pauses, fields, waits, size
):
    provider.queue(Raw(body=b"one"))
    bench.record(lambda _: bench.client.get(URL))
    edit_call(bench, seconds=2, **fields)
    report = bench.misses(lambda _: read(lambda chunk: None))
    assert f"{fields['ending']} after {size} bytes" in report
    assert len(pauses) == waits


@pytest.mark.parametrize("closes", ["response", "cassette"])
def test_closing_ends_the_wait_of_an_open_stream_with_no_miss(bench, provider, pauses, closes):
    provider.queue(Raw(body=b"one"))
    bench.record(lambda _: bench.client.post(URL))
    edit_call(bench, ending="open")
    with contextlib.ExitStack() as cassette:
        cassette.enter_context(bench.open("replay"))
        with stream(bench) as reply:
            arriving = reply.iter_raw()
            next(arriving)
            (reply if closes == "response" else cassette).close()
            with pytest.raises(httpx2.ReadError):
                next(arriving)
    assert pauses == []


@pytest.mark.parametrize(
    ("headers", "fields", "chunks"),
    [
        ({"content-type": "Text/Event-Stream ; a=b"}, {}, [b"a\n\n", b"b\nc\n\n"]),
        (NDJSON, {}, [b"a\n", b"\n", b"b\n", b"c\n", b"\n"]),
        ({}, {}, [b"a\n\nb\nc\n\n"]),
        (SSE, {"ending": "abandoned", "chunks": [1, 0, 7, 5]}, [b"a", b"\n\nb\nc\n\n"]),
    ],
)
def test_a_body_replays_in_its_events_or_as_it_came(bench, provider, read, headers, fields, chunks):
    provider.queue(Raw(body=b"a\n\nb\nc\n\n", headers=headers))
    bench.record(lambda _: bench.client.get(URL))
    edit_call(bench, **fields)
    seen = []
    with pytest.raises(CassetteMiss) if fields else contextlib.nullcontext():
        bench.replay(lambda _: read(seen.append))
    assert seen == chunks


def test_a_replayed_call_lets_other_tasks_run(bench, monkeypatch):
    async def main():
        async with httpx2.AsyncClient(verify=False) as client:
            other = asyncio.create_task(nothing())
            await client.get(URL)
            return other.done()

    async def nothing():
        pass

    assert bench.record(lambda _: asyncio.run(main()))
    monkeypatch.delitem(sys.modules, "trio")
    assert bench.replay(lambda _: asyncio.run(main()))


def test_a_replayed_call_lets_other_tasks_run_under_trio(bench):
    async def main():
        async with httpx2.AsyncClient(verify=False) as client, trio.open_nursery() as nursery:
            nursery.start_soon(other)
            await client.get(URL)
            return list(ran)

    async def other():
        ran.append(True)

    ran = []
    bench.record(lambda _: bench.client.get(URL))
    assert bench.replay(lambda _: trio.run(main)) == [True]


def test_an_answer_that_no_cassette_gave_comes_at_once(bench, pauses):
    with bench.open("replay") as replay:
        assert bench.client.post("https://api.openai.com/v1/traces/ingest").content == b"{}"
        replay.routes.get(URL).respond(content=b"{}")
        assert bench.client.get(URL).content == b"{}"
    assert pauses == []


def test_a_body_of_a_known_length_is_on_disk_with_its_last_byte(bench, provider):
    provider.queue(Raw(body=b"one"))
    with bench.open("record"), stream(bench) as reply:
        arriving = reply.iter_raw()
        next(arriving)
        assert len(bench.lines()) == 1


def test_a_stream_that_is_read_to_its_end_is_whole_and_says_how_long_it_took(
    bench, provider, read, monkeypatch
):
    seams.time_live_call(monkeypatch, 1.0, 1.23456)
    provider.queue(Raw(chunks=[b"one"]))
    with bench.open("record"):
        read(lambda chunk: None)
        assert len(bench.lines()) == 1
    assert [(line.get("ending"), line["seconds"]) for line in bench.lines()] == [(None, 0.235)]


def test_an_object_from_s3_keeps_the_encoding_that_it_was_stored_with(bench, provider):
    provider.queue(Raw(body=b"one", encoding="gzip", headers={"x-amz-request-id": "1"}))
    bench.record(lambda _: bench.client.get(URL))
    assert bench.replay(lambda _: bench.client.get(URL)).headers["content-encoding"] == "gzip"


@pytest.mark.parametrize("fields", [{}, {"ending": "complete"}])
@pytest.mark.usefixtures("own_ports")
def test_a_transport_error_replays_for_a_request_that_was_renamed(bench, provider, fields):
    provider.queue(DROP)
    for mode, port in ("record", 40051), ("replay", 40071):
        with bench.open(mode), pytest.raises(httpx2.TransportError):
            bench.ask(f"localhost:{port}")
        edit_call(bench, **fields)


@pytest.fixture
def sdk_skips_its_sleep(monkeypatch):
    """Sleeps from a module that is named as an SDK, and tells whether that was skipped."""
    slept, sdk = [], {"__name__": "openai", "time": time}
    monkeypatch.setattr(time, "sleep", slept.append)
    exec("def back_off(): time.sleep(1)", sdk)

    def skips():
        slept.clear()
        sdk["back_off"]()
        return not any(slept)

    return skips


def test_an_sdk_may_skip_its_sleep_only_right_after_a_replayed_error(
    bench, provider, sdk_skips_its_sleep
):
    def script(count):
        for number in range(count):
            with contextlib.suppress(httpx2.TransportError):
                bench.client.get(URL, params={"n": number})  # Or the sleep is one between polls.
            yield sdk_skips_its_sleep()

    provider.queue(Raw(429), Raw(), Raw(chunks=[b"one", DROP]), Raw(), DROP)
    assert bench.record(lambda _: list(script(5))) == [False] * 5
    assert bench.record(lambda _: list(script(6))) == [True, False, True, False, True, False]


def test_a_call_that_got_no_head_is_no_error_to_retry(bench, provider, pauses, sdk_skips_its_sleep):
    def script(_):
        with contextlib.suppress(CassetteMiss):
            bench.client.get(URL)
        skipped.append(sdk_skips_its_sleep())

    skipped = []
    bench.record(lambda _: bench.client.get(URL))
    edit_call(bench, ending="cancelled", response=None)
    bench.misses(script)
    assert skipped == [False]


def endings(bench):
    return [line.get("ending") for line in bench.lines()] if bench.path.exists() else []


def test_closing_under_a_reader_is_a_cancellation_and_its_error_changes_nothing(
    bench, below_the_client
):
    def close_and_fail():
        reply.close()
        raise httpcore2.ReadError("reset")

    below_the_client(lambda: None, close_and_fail)
    with bench.open("record"), stream(bench) as reply, pytest.raises(httpx2.ReadError):
        reply.read()
    assert endings(bench) == ["cancelled"]


def test_what_came_after_the_test_ended_is_kept_when_the_stream_is_closed(bench, provider):
    provider.queue(Raw(chunks=[b"one", threading.Event()]))
    with contextlib.ExitStack() as later:
        with bench.open("record"):
            reply = later.enter_context(stream(bench))
        assert (reply.http_version, next(reply.iter_raw())) == ("HTTP/1.1", b"one")
    assert [line["response"]["text"] for line in bench.lines()] == ["", "one"]


@pytest.mark.parametrize(
    ("error", "has_head", "expected"),
    [
        (ValueError, False, []),
        (ValueError, True, ["abandoned"]),
        (SystemExit, False, ["cancelled"]),
    ],
)
def test_only_a_call_that_was_never_sent_leaves_no_line(
    bench, below_the_client, error, has_head, expected
):
    def fail():
        raise error

    below_the_client((lambda: None) if has_head else fail, b"one")
    with bench.open("record"):
        with pytest.raises(error), stream(bench):
            fail()
        assert endings(bench) == expected
    assert endings(bench) == expected


@pytest.mark.parametrize("get", [urllib.request.urlopen, requests.get])
def test_a_transport_error_is_raised_live_as_replay_will_raise_it(bench, provider, get):
    def script(_):
        with pytest.raises(OSError, match="closed connection") as caught:
            get(URL)
        return repr(caught.value)

    provider.queue(DROP)
    assert bench.record(script) == bench.replay(script)
    assert endings(bench) == ["failed"]


def test_a_cancellation_reaches_its_caller_as_it_is(bench, provider):
    async def main():
        async with aiohttp.ClientSession() as client:
            call = asyncio.ensure_future(client.get(URL))
            await asyncio.to_thread(provider.wait_for, 1)
            call.cancel()
            await asyncio.wait([call])
            return call.cancelled()

    provider.queue(threading.Event())
    assert bench.record(lambda _: asyncio.run(main()))
    assert endings(bench) == ["cancelled"]


@pytest.mark.parametrize(
    ("size", "fields", "count"),
    [(2**15, {}, 2), (2**15 + 1, {}, 1), (2**15 + 1, {"gates": [[0, 0]]}, 2)],
)
def test_a_long_stream_replays_in_one_piece(bench, provider, size, fields, count):
    provider.queue(
        Raw(body=b"a" * (size - 2) + b"\n\n" + b"b" * (2**15 - 2) + b"\n\n", headers=SSE)
    )
    bench.record(lambda _: bench.client.post(URL))
    edit_call(bench, **fields)
    with bench.open("replay"), stream(bench) as reply:
        assert len(list(reply.iter_raw())) == count


def test_an_aws_stream_loses_a_secret_in_a_header_or_a_binary_payload(bench, provider):
    def stream_of(value):
        return frames(value, payload=b"\xff" + value.encode())

    provider.queue(Raw(body=stream_of(SECRET)))
    bench.record(lambda replay: [replay.secret(SECRET), bench.client.get(URL)])
    assert bench.replay(lambda _: bench.client.get(URL).content) == stream_of("X" * len(SECRET))


@pytest.mark.parametrize("ending", ["complete", "abandoned"])
def test_a_client_that_reads_ahead_is_held_only_at_an_end_that_is_not_whole(
    bench, provider, ending
):
    async def main():
        async with aiohttp.ClientSession() as client, client.get(URL) as reply:
            body = await reply.content.readexactly(3)
            for _ in range(100):  # Reading on past an abandoned stream would be a miss.
                await asyncio.sleep(0)
            return body, reply.content.at_eof()

    provider.queue(Raw(chunks=[b"one"]))
    bench.record(lambda _: bench.client.get(URL))
    edit_call(bench, ending=ending, chunks=[0, 3, 5])
    assert bench.replay(lambda _: asyncio.run(main())) == (b"one", ending == "complete")
