import asyncio
import itertools
import json
import urllib.request
import uuid
from unittest.mock import ANY

import aiohttp
import anthropic
import httpx
import httpx2
import openai
import pytest
import requests
import respx
from respx.patterns import M

from pytest_agentreplay import AgentReplayError, recorded

URL = "https://api.example.test/v1/thing"
HELLO = [{"role": "user", "content": "hello"}]


def by_aiohttp(url):
    async def get():
        async with aiohttp.ClientSession() as session, session.get(url) as response:
            return await response.read()

    return asyncio.run(get())


def by_async_httpx2(url):
    async def get():
        async with httpx2.AsyncClient(verify=False) as client:
            return (await client.get(url)).content

    return asyncio.run(get())


CLIENTS = {
    "httpx": (lambda url: httpx.get(url, verify=False).content, httpx.ReadTimeout),
    "httpx2": (lambda url: httpx2.get(url, verify=False).content, httpx2.ReadTimeout),
    "async httpx2": (by_async_httpx2, httpx2.ReadTimeout),
    "requests": (lambda url: requests.get(url).content, requests.Timeout),
    "urllib": (lambda url: urllib.request.urlopen(url).read(), TimeoutError),
    "aiohttp": (by_aiohttp, asyncio.TimeoutError),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_every_client_gets_a_routes_answer_and_its_own_kind_of_error(opened, cassette, client):
    get, timeout = CLIENTS[client]
    with opened("replay") as replay:
        route = replay.routes.get(URL)
        route.side_effect = [httpx.Response(200, json={"a": 1}), httpx.ReadTimeout]
        assert json.loads(get(URL)) == {"a": 1}
        with pytest.raises(timeout):
            get(URL)
        assert route.call_count == 2
        assert route.calls.last.request.url == URL
        assert not respx.mocks.HTTPCoreMocker.routers
    assert not cassette.exists()


def test_the_retry_after_a_fault_gets_the_cassettes_first_answer(opened, provider, cassette):
    client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="dummy")
    for mode in "record", "replay":
        with opened(mode) as replay:
            route = replay.routes.post(path="/v1/chat/completions")
            route.side_effect = [httpx.Response(429), httpx2.ConnectError("down")]
            reply = client.chat.completions.create(model="gpt-4o", messages=HELLO)
            assert reply.choices[0].message.content == "answer 1 to: hello"
            assert (route.call_count, len(replay.calls)) == (2, 1)
    lines = map(json.loads, cassette.read_text().splitlines())
    assert [line["key"]["occurrence"] for line in lines if line["type"] == "call"] == [0]


def test_an_overload_and_malformed_json_reach_the_sdk(opened):
    client = anthropic.Anthropic(api_key="dummy")
    with opened("replay") as replay:
        route = replay.routes.post(host="api.anthropic.com").respond(529)
        with pytest.raises(anthropic.APIStatusError) as caught:
            client.messages.create(model="m", messages=HELLO, max_tokens=9)
        assert (caught.value.status_code, route.call_count) == (529, 3)
        route.respond(content=b'{"id": ', content_type="application/json")
        with pytest.raises(json.JSONDecodeError):
            client.messages.create(model="m", messages=HELLO, max_tokens=9)


def cut():
    yield b"one"
    raise httpx.ReadError("cut")


async def cut_async():
    yield b"one"
    raise httpx.ReadError("cut")


@pytest.mark.parametrize("body", [cut, cut_async])
def test_a_stream_is_cut_midway_also_by_an_async_side_effect(opened, body):
    async def respond(request):
        await asyncio.sleep(0)
        return httpx.Response(200, content=body())

    with opened("replay") as replay:
        replay.routes.get(URL).side_effect = respond
        with httpx2.stream("GET", URL, verify=False) as response:
            chunks = response.iter_bytes()
            assert next(chunks) == b"one"
            with pytest.raises(httpx2.ReadError, match="cut"):
                next(chunks)


def test_a_route_that_passes_through_watches_the_cassette(twice, ask):
    def body(replay):
        route = replay.routes.post(json__model="gpt-4o").pass_through()
        return ask("one"), ask("two", model="other"), route.call_count

    assert twice(body) == (("answer 1 to: one", "answer 2 to: two", 1),) * 2


def test_a_route_that_cannot_answer_is_not_taken_for_a_broken_connection(opened):
    client = openai.OpenAI(api_key="dummy")
    with pytest.raises(AgentReplayError, match="A route cannot"), opened("replay") as replay:  # noqa: PT012
        replay.routes.route().side_effect = lambda request: httpx2.Response(200)
        client.models.list()


@recorded
def status_of(url):
    try:
        return httpx.post(url, json={"a": 1}, verify=False).status_code
    except Exception:
        return 0


def status_under(route, url, **mock):
    route.mock(**mock)
    return status_of(url)


FAULTS = [httpx.Response(503), httpx.ReadTimeout, ValueError("no")]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_result_that_came_from_a_route_is_not_recorded(opened, cassette, fault):
    with pytest.raises(AgentReplayError, match="__wrapped__"), opened("record") as replay:
        status_under(replay.routes.post(URL), URL, side_effect=[fault])
    assert not cassette.exists()
    with opened("replay") as replay:
        replay.routes.post(URL).side_effect = [fault]
        assert status_of.__wrapped__(URL) in (503, 0)


@pytest.mark.parametrize("mock", [{"return_value": FAULTS[0]}, {"side_effect": FAULTS}])
def test_a_function_is_not_replayed_past_a_route_that_was_added_later(opened, provider, mock):
    url = f"{provider.url}/v1/embeddings?b=2"
    with opened("record"):
        status_of(url)
    with pytest.raises(AgentReplayError, match="__wrapped__"), opened("replay") as replay:
        status_under(replay.routes.post(url, json={"a": 1}), url, **mock)


def test_routes_that_leave_a_functions_calls_alone_do_not_stop_it(twice, network):
    def body(replay):
        replay.routes.get(URL).respond(503)
        replay.routes.post(host="api.example.test").side_effect = [httpx.Response(429)]
        replay.routes.post(URL).pass_through()
        return httpx.post(URL, verify=False).status_code, status_of(URL)

    assert twice(body) == ((429, 200),) * 2


@recorded
def status_for(tenant):
    headers = {"x-tenant": tenant, "authorization": "Bearer dummy", "cookie": "plan=free"}
    return httpx.post(URL, data={"a": "1"}, headers=headers, verify=False).status_code


def down_for_acme(request):
    return httpx.Response(503) if request.headers["x-tenant"] == "acme" else None


ROUTES = {
    "header": lambda it: it.post(URL, headers={"X-Tenant": "acme"}).respond(503),
    "any value": lambda it: it.post(URL, headers={"X-Tenant": str(ANY)}).respond(503),
    "not a header": lambda it: it.route(~M(headers={"x-tenant": "other"})).respond(503),
    "either": lambda it: it.route(M(host="a.test") | M(headers={"x-tenant": "acme"})).respond(503),
    "key": lambda it: it.post(URL, headers={"authorization": "Bearer dummy"}).respond(503),
    "cookie": lambda it: it.post(URL, cookies={"plan": "free"}).respond(503),
    "form": lambda it: it.post(URL, data={"a": "1"}).respond(503),
    "bytes": lambda it: it.post(URL, content=b"a=1").respond(503),
    "function": lambda it: it.post(URL).mock(side_effect=down_for_acme),
    "endless": lambda it: it.post(URL).mock(side_effect=itertools.cycle([httpx.Response(503)])),
}


@pytest.mark.parametrize("add", ROUTES.values(), ids=ROUTES)
def test_nor_past_one_that_decides_by_more_than_the_address(opened, network, add):
    with opened("record"):
        status_for("acme")
    with pytest.raises(AgentReplayError, match="__wrapped__"), opened("replay") as replay:  # noqa: PT012
        add(replay.routes)
        assert status_for.__wrapped__("acme") == 503
        status_for("acme")


def test_a_route_for_another_header_or_address_stops_no_function(twice, network):
    def body(replay):
        replay.routes.post(URL, headers={"x-tenant": "other"}).respond(503)
        replay.routes.post(URL, headers={"x-debug": "1"}, cookies={"plan": "free"}).respond(503)
        replay.routes.route(~M(headers={"x-tenant": "acme"})).respond(503)
        replay.routes.get(URL).side_effect = down_for_acme
        return status_for("acme")

    assert twice(body) == (200, 200)


def test_a_route_that_no_replay_could_judge_fails_before_the_call_is_paid(
    opened, network, provider
):
    with pytest.raises(AgentReplayError, match="__wrapped__"), opened("record") as replay:  # noqa: PT012
        replay.routes.post(URL).side_effect = down_for_acme
        status_for("other")
    assert not provider.requests


def test_nor_past_a_route_for_an_id_that_is_new_in_each_run(opened, network):
    with opened("record"):
        status_of(f"{URL}/{uuid.uuid4()}")
    url = f"{URL}/{uuid.uuid4()}"
    with pytest.raises(AgentReplayError, match="__wrapped__"), opened("replay") as replay:
        status_under(replay.routes.post(url), url, return_value=FAULTS[0])
