"""What a client does above one hop still runs for real, and shows the same both times."""

import asyncio
import gc
import http.cookiejar
import io
import ssl
import threading
import urllib.error
import urllib.request
import warnings
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import httpx
import pytest
import requests
import urllib3

from tests.support.provider import Raw, error

URL = "https://api.example.com"
NEVER = threading.Event()


@pytest.fixture
def login(provider):
    headers = {"location": "/home", "set-cookie": ["a=1", "b=2"]}
    provider.routes["/login"] = Raw(302, b"see home", headers)
    provider.routes["/home"] = error(404)


def in_session(act, **options):
    async def main():
        async with aiohttp.ClientSession(**options) as session:
            return await act(session)

    return lambda: asyncio.run(main())


def test_requests_keeps_history_cookies_hooks_and_status_errors(tape, login):
    def act():
        hooked = []
        with requests.Session() as session:
            session.hooks["response"].append(lambda response, **_: hooked.append(response.url))
            response = session.get(f"{URL}/login")
        with pytest.raises(requests.HTTPError, match="404 Client Error: Not Found"):
            response.raise_for_status()
        return hooked, [each.text for each in response.history], sorted(session.cookies.keys())

    assert tape.both(act) == ([f"{URL}/login", f"{URL}/home"], ["see home"], ["a", "b"])


def test_requests_reads_by_line_and_raw(tape, provider):
    provider.queue(Raw(chunks=["one\ntw", "o\n"], encoding="gzip"), Raw(body=b"abcdef"))

    def act():
        lines = list(requests.get(URL, stream=True).iter_lines())
        raw = requests.get(URL, stream=True).raw
        return lines, raw.read(2), raw.read()

    assert tape.both(act) == ([b"one", b"two"], b"ab", b"cdef")


def test_an_upload_replays_through_each_clients_own_multipart_writer(tape, provider):
    def with_aiohttp(session):
        form = aiohttp.FormData({"model": "m"})
        form.add_field("file", io.BytesIO(b"\xff\x00"), filename="a.bin")
        return read(session.post(URL, data=form))

    async def read(call):
        async with call as response:
            return await response.read()

    upload = {"data": {"model": "m"}, "files": {"file": ("a.bin", b"\xff\x00")}}
    recorded = tape.both(in_session(with_aiohttp))
    assert b"\xff\x00" in provider.requests[0].body
    for post in requests.post, httpx.post:
        with tape.replaying():
            assert post(URL, **upload).content == recorded


def test_a_blocking_pool_gets_its_connection_back(tape, provider):
    provider.queue(
        Raw(body=b"sized"), Raw(chunks=[b"chunked"]), Raw(204), Raw(chunks=[b"a", NEVER])
    )

    def act():
        with urllib3.PoolManager(maxsize=1, block=True) as pools:
            options = {"pool_timeout": 5, "retries": False}
            bodies = [pools.request("GET", URL, **options).data for _ in range(3)]
            abandoned = pools.request("GET", URL, preload_content=False, **options)
            bodies.append(abandoned.read(1))
            abandoned.close()
            abandoned.release_conn()
            status = pools.request("GET", URL, **options).status
            return bodies, status, pools.connection_from_url(URL).num_requests

    assert tape.both(act) == ([b"sized", b"chunked", b"", b"a"], 200, 5)


def test_recording_keeps_a_connection_alive(tape, provider, network):
    provider.queue(Raw(body=b"sized"), Raw(chunks=[b"chunked"]), Raw(204))
    with tape.recording(), requests.Session() as session:
        for _ in range(4):
            session.get(URL)
    assert network.lookups == ["api.example.com"]


def test_urllib_keeps_its_handlers(tape, login):
    def act():
        jar = http.cookiejar.CookieJar()
        opener = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(jar))
        with pytest.raises(urllib.error.HTTPError) as raised:
            opener.open(f"{URL}/login#top")
        with raised.value as response:
            return response.url, response.reason, response.read(7), [each.name for each in jar]

    assert tape.both(act) == (f"{URL}/home", "Not Found", b'{"type"', ["a", "b"])


def test_an_untrusted_certificate_is_the_same_error(tape):
    distrust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    async def act(session):
        with pytest.raises(aiohttp.ClientConnectorCertificateError):
            await session.get(URL, ssl=distrust)
        return await asyncio.to_thread(with_blocking_clients)

    def with_blocking_clients():
        with pytest.raises(urllib3.exceptions.SSLError, match="CERTIFICATE_VERIFY_FAILED"):
            urllib3.PoolManager(
                ssl_context=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ca_certs=requests.certs.where()
            ).request("GET", URL, retries=False)
        with pytest.raises(urllib.error.URLError) as raised:
            urllib.request.urlopen(URL, context=distrust)
        return type(raised.value.reason)

    assert tape.both(in_session(act)) is ssl.SSLCertVerificationError


def test_aiohttp_keeps_history_cookies_and_status_errors(tape, login):
    async def act(session):
        with pytest.raises(aiohttp.ClientResponseError) as raised:
            await session.get(f"{URL}/login", raise_for_status=True)
        return raised.value.status, [cookie.key for cookie in session.cookie_jar]

    assert tape.both(in_session(act)) == (404, ["a", "b"])


def test_aiohttp_traces_a_call_once(tape):
    events, tracing = [], aiohttp.TraceConfig()
    names = "request_start request_headers_sent request_chunk_sent request_end".split()
    for name in names:

        async def note(session, context, details, name=name):
            events.append(name)

        getattr(tracing, f"on_{name}").append(note)

    async def act(session):
        events.clear()
        async with session.post(URL, json={"n": 1}) as response:
            return (await response.json())["body"], events.copy()

    assert tape.both(in_session(act, trace_configs=[tracing])) == ('{"n": 1}', names)


@pytest.mark.parametrize(
    "option", [{"expect100": True}, {"compress": "deflate"}, {"chunked": True}]
)
def test_how_aiohttp_sends_a_body_is_no_part_of_the_key(tape, option):
    async def act(session):
        async with session.post(URL, json={"n": 1}, **option) as response:
            return await response.read()

    recorded = tape.both(in_session(act))
    with tape.replaying():
        assert requests.post(URL, json={"n": 1}).content == recorded


def test_aiohttp_reads_in_every_way(tape, provider):
    provider.queue(Raw(chunks=["one\ntw", "o\nthree", "\nrest"]))

    async def act(session):
        async with session.get(URL) as response:
            content = response.content
            return await content.readline(), await content.readexactly(4), await content.read()

    assert tape.both(in_session(act)) == (b"one\n", b"two\n", b"three\nrest")


def test_aiohttp_reads_on_after_a_wait_that_timed_out(tape, provider):
    later = threading.Event()
    provider.queue(Raw(chunks=[later, b"late"]))

    async def act(session):
        async with session.get(URL) as response:
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(response.content.readany(), 0.05)
            later.set()
            return await response.read()

    with tape.recording():
        assert in_session(act)() == b"late"
    assert tape.calls[0]["response"]["status"] == 200


def test_aiohttps_total_timeout_fires_again(tape, provider):
    provider.queue(NEVER, Raw(chunks=[b"half", NEVER]))

    async def act(session):
        kinds = []
        for _ in range(2):
            with pytest.raises(asyncio.TimeoutError) as raised:
                await (await session.get(URL, timeout=aiohttp.ClientTimeout(total=0.3))).read()
            kinds.append(raised.type)
        return kinds

    assert tape.both(in_session(act)) == [asyncio.TimeoutError] * 2


def test_aiohttp_leaves_nothing_behind_for_responses_that_are_never_closed(tape, provider, caplog):
    provider.queue(Raw(chunks=[b"open", NEVER]))

    async def act():
        async with aiohttp.ClientSession() as session:
            stream = await session.get(URL)
            first = await stream.content.readany()
            statuses = [(await session.get(URL)).status for _ in range(3)]
            await asyncio.sleep(0.05)
        stream.close()
        await asyncio.sleep(0.01)
        return first, statuses, len(asyncio.all_tasks())

    gc.collect()  # What other tests left.
    caplog.clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ResourceWarning)
        assert tape.both(lambda: asyncio.run(act())) == (b"open", [200] * 3, 1)
        gc.collect()
    assert not caught
    assert not caplog.records


def test_identical_aiohttp_tasks_share_a_small_pool_and_keep_their_answers(tape):
    async def ask(session):
        async with session.post(URL, json={}) as response:
            return (await response.json())["answer"]

    async def act():
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=2)) as session:
            return await asyncio.gather(*(ask(session) for _ in range(30)))

    assert sorted(tape.both(lambda: asyncio.run(act()))) == list(range(1, 31))


def test_many_threads_share_an_httpx_client_with_a_response_hook(tape):
    def act():
        hooks = {"response": [lambda response: response.read()]}
        with httpx.Client(event_hooks=hooks) as client, ThreadPoolExecutor(16) as pool:
            return list(pool.map(lambda n: client.post(URL, json=n).json()["body"], range(64)))

    assert tape.both(act) == [str(n) for n in range(64)]


def test_a_long_stream_replays_in_one_piece(tape, provider):
    body = b"data: word\n\n" * 10_000
    provider.queue(Raw(chunks=[body], headers={"content-type": "text/event-stream"}))
    with tape.recording():
        httpx.get(URL)
    with tape.replaying(), httpx.stream("GET", URL) as response:
        assert list(response.iter_raw()) == [body]


def test_a_stream_that_outlives_its_cassette_is_written_once(tape, provider):
    provider.queue(Raw(chunks=[b"open", NEVER]))
    with tape.recording():
        response = requests.get(URL, stream=True)
        assert response.raw.read(4) == b"open"
    written = tape.path.read_bytes()
    response.close()
    assert len(tape.calls) == 1
    assert tape.path.read_bytes() == written
