"""Which requests are the same, and which are not."""

import gzip
import json
import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pytest_agentreplay import AgentReplayError, Request

URL = "https://api.example.test/v1/things"
JSON = {"content-type": "application/json"}
FORM = {"content-type": "application/x-www-form-urlencoded"}
SEEDED = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=200,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def post(body=b"", url=URL, headers=JSON, method="POST"):
    return Request(method, url, headers, body if isinstance(body, bytes) else body.encode())


def multipart(boundary, *parts):
    body = "".join(
        f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"{more}\r\n\r\n{value}\r\n'
        for name, more, value in parts
    )
    headers = {"content-type": f"multipart/form-data; boundary={boundary}"}
    return post(f"{body}--{boundary}--\r\n", headers=headers)


def test_no_two_different_requests_share_a_hash(keys):
    values = """18446744073709551617 18446744073709551618 true 1 1.0 "1" [1] false 0 null "" [] {}
        0.1 0.1000000000000000000001 1e400 2e400 1e-400 -0.0 0.0 NaN Infinity [1,2] [2,1] [[1],2]
        "\\ud800" "\\ud801" "\\u00e9" "e\\u0301" {"b":1,"b":2} {"b":3,"b":2} {"b":2} {"b":null}
        {"b":1,"b":"\\u003a"} {"b":":"} 10.0 1e1 100.0""".split()
    requests = [post(f'{{"a":{value}}}') for value in values]
    requests += [
        post(),
        post("null"),
        post('"x"'),
        post("x", headers={}),
        post("x", headers={"content-type": "text/csv"}),
        post(b"\xff", headers={}),
        post(b"\xfe", headers={}),
        post('{"a":"1"} ', headers={"content-type": "text/plain"}),
        post("a=1", headers=FORM),
        post("a=1&a=2", headers=FORM),
        post("a=2&a=1", headers=FORM),
        post(method="PUT"),
        multipart("b", ("a", "", "1")),
        multipart("b", ("a", '; filename="x.txt"', "1")),
        multipart("b", ("a", '; filename="y.txt"', "1")),
        multipart("b", ("a", '; filename="y.txt"\r\nContent-Type: image/png', "1")),
    ]
    urls = """/ /a/b /a%2Fb /A/b /a/b/ ?a ?a= ?a=1 ?a=1&b=2 ?a=1%26b%3D2 ?a=1&a=2 ?a=2&a=1 ?a=%E9
        ?a=%C3%A9 ?a=%25E9 ?a=+ ?a=%2B ?key=colour ?key=size""".split()
    requests += [post(url=URL + rest) for rest in urls]
    hosts = "https://other.test", "https://api.example.test:8443", "http://api.example.test"
    requests += [post(url=f"{host}/v1/things") for host in hosts]
    by_key = {}
    for request, key in zip(requests, keys(*requests), strict=True):
        assert by_key.setdefault(key, request) is request


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (post('{"a":1,"b":{"c":2,"d":3}}'), post('{ "b": {"d": 3, "c": 2},\n"a": 1 }')),
        (post('{"a":"é/"}'), post('{"a":"\\u00e9\\/"}')),
        (post('{"a":1e-07,"b":0.50}'), post('{"a":1E-7,"b":0.5}')),
        (post("{}"), post("{}", headers={"content-type": "application/json; charset=utf-8"})),
        (post("{}"), post(gzip.compress(b"{}"), headers={**JSON, "content-encoding": "gzip"})),
        (post("{}"), post('{"api_key":"tvly-1"}')),
        (post("{}"), post("{}", headers={**JSON, "authorization": "x", "user-agent": "y"})),
        (post(), post(headers={"x-stainless-retry-count": "2", "accept": "*/*"})),
        (post(headers={"anthropic-beta": "a,b"}), post(headers={"anthropic-beta": "b, a"})),
        (post(url=f"{URL}?a=1&b=x+y"), post(url=f"{URL}?b=x%20y&api_key=1&a=1")),
        (post(url=f"{URL}/m:0"), post(url="https://u:p@API.example.test:443/v1/things/m%3A0")),
        (post(url=f"{URL}:generateContent?key=x"), post(url=f"{URL}:generateContent")),
        (post(url="http://127.0.0.1:1/a"), post(url="http://127.0.0.1:2/a")),
        (post("a=1&b=2", headers=FORM), post("b=2&a=1", headers=FORM)),
        (
            post("grant_type=jwt&assertion=1", headers=FORM),
            post("grant_type=jwt&assertion=2", headers=FORM),
        ),
        (
            multipart("one", ("a", "", "1"), ("f", '; filename="x.txt"', "2")),
            multipart(
                "2", ("f", '; filename="x.txt"\r\nContent-Type: text/plain', "2"), ("a", "", "1")
            ),
        ),
    ],
)
def test_what_does_not_change_the_meaning_is_not_hashed(keys, one, other):
    first, second = keys(one, other)
    assert first == second


documents = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3)
    ),
    max_leaves=8,
)


def shuffled(value, rng):
    if isinstance(value, dict):
        return {name: shuffled(value[name], rng) for name in rng.sample(list(value), len(value))}
    return [shuffled(item, rng) for item in value] if isinstance(value, list) else value


@SEEDED
@given(documents, st.integers(0, 99))
def test_the_hash_ignores_key_order_and_spelling(keys, document, seed):
    respelt = json.dumps(
        shuffled(document, random.Random(seed)), ensure_ascii=False, indent=seed % 3
    )
    first, second = keys(post(json.dumps(document)), post(respelt))
    assert first == second


@SEEDED
@given(st.lists(documents, min_size=2, max_size=8))
def test_documents_share_a_hash_only_if_they_are_equal(keys, some):
    texts = {json.dumps(document, sort_keys=True) for document in some}
    assert len(set(keys(*map(post, texts)))) == len(texts)


def test_calls_hit_in_any_order_and_identical_ones_in_theirs(bench):
    a1, b, a2 = bench.record(lambda _: [bench.ask(prompt) for prompt in "aba"])
    assert len({a1, b, a2}) == 3
    assert [line["key"]["occurrence"] for line in bench.lines()] == [0, 0, 1]
    assert bench.replay(lambda _: [bench.ask(prompt) for prompt in "baa"]) == [b, a1, a2]
    assert bench.replay(lambda _: bench.ask("b")) == b
    bench.misses(lambda _: [bench.ask(prompt) for prompt in "aaa"])
    bench.misses(lambda _: bench.ask("a", model="gpt-4o-mini"))
    third = bench.record(lambda _: [bench.ask("a") for _ in range(3)])[2]
    assert bench.replay(lambda _: [bench.ask("a") for _ in range(3)]) == [a1, a2, third]


def test_a_lost_line_does_not_shift_the_answers_of_identical_calls(bench):
    answers = bench.record(lambda _: [bench.ask("a"), bench.ask("a")])
    bench.path.write_text(bench.text().partition("\n")[2])
    bench.misses(lambda _: bench.ask("a"))
    again = bench.record(lambda _: [bench.ask("a"), bench.ask("a")])
    assert again[0] not in answers
    assert again[1] == answers[1]


@pytest.mark.parametrize("depth", [201, 100_000])
def test_json_past_the_nesting_limit_is_refused_before_it_is_paid_for(bench, provider, depth):
    with pytest.raises(AgentReplayError, match="nested more than 200"):
        bench.record(lambda _: bench.client.post(URL, content=b"[" * depth + b"1" + b"]" * depth))
    assert provider.requests == []


def test_json_at_the_nesting_limit_replays(bench):
    def script(_):
        return bench.client.post(URL, content=b"[" * 200 + b"1" + b"]" * 200).text

    assert bench.record(script) == bench.replay(script)
