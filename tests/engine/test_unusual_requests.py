"""What is kept of an unusual request, and which of them are the same."""

import gzip
import hashlib
import json
import urllib.request

import pytest

from pytest_agentreplay import AgentReplayError
from tests.support import seams

URL = "http://api.example.test/things"
JSON, FORM = "application/json", "application/x-www-form-urlencoded"
PARTS = "multipart/form-data; boundary=b"
FIELD = b'Content-Disposition: form-data; name="a"'
BINARY = {"sha256": hashlib.sha256(b"\xff").hexdigest(), "size": 1}


def part(head, body=b"1"):
    return b"--b\r\n%b\r\n\r\n%b\r\n--b--\r\n" % (head, body)


@pytest.mark.parametrize(
    ("media_type", "body", "kept"),
    [
        ("", b"[1]", {"json": [1]}),
        (FORM, b'{"a":1}', {"json": {"a": 1}}),
        ("", b"1", {"text": "1"}),
        ("", b"a=1", {"text": "a=1"}),
        (FORM, b"a=1 2", {"text": "a=1 2"}),
        (FORM, b"a=1&b&a=%E9", {"form": {"a": ["1", {"encoded": "a=%E9"}], "b": None}}),
        ("application/octet-stream", b"\xff", {"binary": BINARY}),
        (JSON, b'{"api_key":null,"code":"a"}', {"json": {"code": "a"}}),
        (JSON, b'{"api_key":{"a":1}}', {"json": {"api_key": {"a": 1}}}),
        (JSON, b'["api_key"]', {"json": ["api_key"]}),
        (JSON, b'{"a": "\\u003a", "b": "\\u003A"}', {"json": {"a": ":", "b": ":"}}),
        (JSON, b'{"a": "\\\\u003a", "b": []}', {"json": {"a": "\\u003a", "b": []}}),
        (
            PARTS,
            part(FIELD.replace(b'"a"', b'"apikey"')),
            {"multipart": {}},
        ),
        (PARTS, part(FIELD), {"multipart": {"a": "1"}}),
        (PARTS, part(FIELD + b"\r\nContent-Length: 1"), {"multipart": {"a": "1"}}),
        (PARTS, part(FIELD + b"\r\nContent-Type: text/plain"), {"multipart": {"a": "1"}}),
        (PARTS, part(FIELD, b"\xff"), {"multipart": {"a": {"@body": BINARY}}}),
        (
            PARTS,
            part(FIELD + b'; filename="x"\r\nContent-Type: text/plain'),
            {"multipart": {"a": {"filename": "x", "content-type": "text/plain", "@body": "1"}}},
        ),
        (
            PARTS,
            part(b"Content-Disposition: inline"),
            {"multipart": {"": {"content-disposition": "inline", "@body": "1"}}},
        ),
    ],
)
def test_a_body_is_stored_by_what_it_means(bench, media_type, body, kept):
    headers = {"content-type": media_type} if media_type else {}
    bench.record(lambda _: bench.client.post(URL, content=body, headers=headers))
    assert bench.lines()[0]["request"] == {"method": "POST", "url": URL, **kept}


@pytest.mark.parametrize(
    ("media_type", "body", "kept"),
    [
        ("application/merge-patch+json", b"{}", {"json": {}}),
        ("text/plain", b"{}", {"text": "{}"}),
        (PARTS, b"no parts", {"text": "no parts"}),
        ("text/plain; boundary=b", part(FIELD), {"text": part(FIELD).decode()}),
    ],
)
def test_an_unusual_media_type_is_stored_with_the_body(bench, media_type, body, kept):
    bench.record(
        lambda _: bench.client.post(URL, content=body, headers={"content-type": media_type})
    )
    headers = {"content-type": media_type.partition(";")[0]}
    assert bench.lines()[0]["request"] == {"method": "POST", "url": URL, "headers": headers, **kept}


@pytest.mark.parametrize(
    ("url", "address", "query", "port"),
    [
        ("https://a.test:443/x", "https://a.test/x", {}, 0),
        ("https://A.test/x", "https://a.test/x", {}, 0),
        ("http://[2001:db8::1]:81/x", "http://[2001:db8::1]:81/x", {}, 0),
        ("https://a.test/x?se=1", "https://a.test/x", {"se": "1"}, 0),
        ("https://a.test/x?sig=&se=1&a=2", "https://a.test/x", {"a": "2"}, 0),
        ("http://[::1]:81/x", "http://[::1]/x", {}, 81),
        ("https://a.test/v1/embeddings?key=colour", "https://a.test/v1/embeddings", {}, 0),
        ("https://maps.googleapis.com/x?key=colour", "https://maps.googleapis.com/x", {}, 0),
        ("https://a.test/x?password&key", "https://a.test/x", {"password": None, "key": None}, 0),
    ],
)
def test_a_url_is_spelt_in_one_way(bench, provider, url, address, query, port):
    """urllib sends a URL as it is given. Its proxy is the provider, so nothing else is reached."""
    proxies = urllib.request.ProxyHandler({"http": provider.url, "https": provider.url})
    with bench.open("record", record_hosts=["[::1]"]):
        urllib.request.build_opener(proxies).open(url).read()
    (line,) = bench.lines()
    assert (line["request"]["url"], line["request"].get("query", {})) == (address, query)
    assert line.get("volatile", {}).get("port", 0) == port


@pytest.mark.parametrize("name", ["accept", "accept-language", "prefer", "range", "x-acme"])
def test_the_order_of_a_list_in_a_header_counts_unless_it_is_one_of_betas(bench, name):
    def get(name, value):
        return lambda _: bench.client.get(URL, headers={name: value})

    bench.record(get(name, "b, a"))
    assert f"another value of the header {name}" in bench.misses(get(name, "a, b"))
    bench.record(get("acme-beta", "b, a"))
    bench.replay(get("acme-beta", "a,b"))


@pytest.mark.parametrize("encoding", ["identity", "unknown", "gzip"])
def test_a_body_that_cannot_be_decompressed_is_keyed_as_it_is(bench, encoding):
    def post(body):
        return bench.client.post(URL, content=body, headers={"content-encoding": encoding}).text

    assert bench.record(lambda _: post(b"one")) == bench.replay(lambda _: post(b"one"))
    bench.misses(lambda _: post(b"two"))


def test_a_request_past_the_size_limit_is_refused_before_it_is_paid_for(
    bench, provider, monkeypatch
):
    seams.set_limit(monkeypatch, "request", 2**20)
    body = gzip.compress(b"a").ljust(2**20, b"\xff")
    bench.record(lambda _: bench.client.post(URL, content=body))
    with pytest.raises(AgentReplayError, match=r"cassette\.jsonl: .* limit of 1 MiB"):
        bench.record(lambda _: bench.client.post(URL, content=body + b"\xff"))
    assert len(provider.requests) == 1


@pytest.mark.parametrize("colon", ["\\u003a", "\\u003A"])
def test_a_repeated_key_is_not_hidden_by_an_escaped_colon(bench, colon):
    def post(first):
        return bench.client.post(URL, content=f'{{"a":{first},"a":"{colon}"}}')

    bench.record(lambda _: post(1))
    bench.misses(lambda _: post(2))


def test_numbers_are_stored_in_their_shortest_spelling(bench):
    bench.record(lambda _: bench.client.post(URL, content="[1.50,1E+02,1.0e-07,1e-07,0.00001]"))
    assert '"json":[1.5,1e2,1.0e-7,1e-7,0.00001]' in bench.text()


@pytest.mark.parametrize("wrap", [lambda value: {"a": value}, lambda value: [value]])
@pytest.mark.parametrize("outer", [lambda value: {"a": value}, lambda value: [value]])
def test_the_nesting_limit_is_the_same_for_objects_and_lists(bench, wrap, outer):
    def post(depth):
        value = 1
        for _ in range(depth - 1):
            value = wrap(value)
        return bench.client.post(URL, content=json.dumps(outer(value)))

    bench.record(lambda _: post(200))
    with pytest.raises(AgentReplayError, match="nested more than 200"):
        bench.record(lambda _: post(201))


def test_hooks_see_an_ordinary_fraction_as_a_float(bench, pytestconfig):
    seen = []

    class Plugin:
        def pytest_agent_replay_normalize(self, request):
            seen.extend(request.body)

    bench.record(lambda _: bench.client.post(URL, content="[1]"))
    pytestconfig.pluginmanager.register(plugin := Plugin())
    try:
        bench.misses(lambda _: bench.client.post(URL, content="[0.50]"))
    finally:
        pytestconfig.pluginmanager.unregister(plugin)
    assert {(value, type(value)) for value in seen} == {(1, int), (0.5, float)}


def test_a_request_in_flight_is_not_changed_by_a_longer_one(bench):
    with bench.open("record"), bench.client.stream("POST", URL, json=[1]) as reply:
        bench.client.post(URL, json=[1, 2])
        reply.read()
    assert [line["request"]["json"] for line in bench.lines()] == [[1, 2], [1]]
