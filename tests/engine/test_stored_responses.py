"""Responses are stored so that a person can read and edit them, and come back byte for byte."""

import json
import random

import pytest

from pytest_agentreplay import AgentReplayWarning
from pytest_agentreplay._cassette.lines import StoredResponse
from pytest_agentreplay._cassette.packing import Packer
from pytest_agentreplay._cassette.reading import parse
from pytest_agentreplay._support.model import Response
from tests.engine.test_parts import PATH, call
from tests.support.provider import Raw

URL = "http://api.example.test/things"
DOCUMENT = {"z": [1, 1.0, True, {}], "a": {"text": 'Où, "ça": [\n', "none": []}}
USUAL = {f"x-usual-{n}": f"the same in each, {n}" for n in range(9)}


def through_a_file(responses, data=b""):
    cassette = parse(data, PATH)
    packer, numbered = Packer(cassette), enumerate(responses, len(cassette.calls))
    return data + b"".join(packer.pack(*call(None, n, response=each)) for n, each in numbered)


def restored(data):
    return [line.response.restore() for line in parse(data, PATH).calls]


@pytest.mark.parametrize(
    ("text", "is_json"),
    [
        (json.dumps(DOCUMENT, separators=(",", ":")), True),
        (json.dumps(DOCUMENT), True),
        (json.dumps(DOCUMENT, indent=2) + "\n", True),
        (json.dumps([DOCUMENT], indent=4, ensure_ascii=False) + "\r\n", True),
        ('{"a":1.50,"a":1E+2,"big":18446744073709551617,"path":"\\/\\u00e9"}', True),
        (json.dumps(DOCUMENT, indent="\t"), False),
        (json.dumps(DOCUMENT, indent=2).replace("\n", "\r\n"), False),
        ('{"a": 1,"b":2}', False),
        ('{"a":1}\n{"a":2}\n', False),
        ('{"a":NaN}', False),
        ('{"a":"\u2028"}', False),
        ('{"cut":', False),
        pytest.param("[" * 2000 + "]" * 2000, False, id="deep"),
    ],
)
def test_an_answer_is_stored_as_json_if_its_bytes_can_be_made_from_that(text, is_json):
    data = through_a_file([response := Response(200, body=text.encode())])
    assert ("json" in json.loads(data)["response"]) == is_json
    assert restored(data) == [response]


def test_json_with_any_damage_comes_back_byte_for_byte():
    rng = random.Random(1)
    for _ in range(2000):
        text = json.dumps(DOCUMENT, indent=rng.choice([None, 1, 2]), ensure_ascii=False)
        at = rng.randrange(len(text) + 1)
        put = rng.choice([*' \n\r\t"\\,0\x7f\x85\ufeff', "", "\\ud800"])
        response = Response(200, body=(text[:at] + put + text[at + rng.randrange(2) :]).encode())
        assert restored(through_a_file([response])) == [response]


def test_an_answer_that_was_saved_in_another_encoding_is_skipped():
    data = through_a_file([Response(200, body='{"a":"é"}'.encode())])
    cassette = parse(data.decode().encode("cp1252"), PATH)
    assert not cassette.calls
    assert "not UTF-8" in cassette.warnings[0]


def test_version_1_gets_no_json_answer():
    assert StoredResponse.of(Response(200, body=b"{}"), 1).text == "{}"


@pytest.mark.parametrize("seed", range(10))
def test_random_headers_come_back_exactly(seed):
    rng, responses = random.Random(seed), []
    for _ in range(60):
        pairs = [pair for pair in USUAL.items() if rng.random() < 0.97]
        names = rng.choices(["date", "set-cookie", "vary", "x-usual-1"], k=rng.randrange(5))
        pairs += [(name, rng.choice(["", "a", "b", USUAL["x-usual-1"]])) for name in names]
        rng.shuffle(pairs)
        responses.append(Response(200, tuple(sorted(pairs, key=lambda pair: pair[0]))))
    assert restored(through_a_file(responses[30:], through_a_file(responses[:30]))) == responses


def fetch(bench):
    replies = [bench.client.get(URL, params={"n": n}) for n in range(3)]
    return [
        (each.json()["say"], each.headers["x-usual-0"], each.headers["age"]) for each in replies
    ]


@pytest.fixture
def answers(bench, provider):
    """Three answers that differ in one header."""
    provider.routes["/things"] = lambda request: Raw(
        body={"say": "yes"}, headers=USUAL | {"age": request.query}
    )
    return bench.record(lambda _: fetch(bench))


def test_headers_that_repeat_are_stored_once(bench, answers):
    assert bench.text().count(USUAL["x-usual-0"]) == 1
    assert bench.replay(lambda _: fetch(bench)) == answers


def test_an_edit_changes_its_own_answer_and_no_other(bench, answers):
    lines = [json.loads(line) for line in bench.text().splitlines()]
    lines[1]["response"] |= {"json": {"say": "not at all"}, "headers": {"x-usual-0": "edited"}}
    bench.path.write_text("\n".join(map(json.dumps, lines)))
    assert bench.replay(lambda _: fetch(bench)) == [("not at all", "edited", "n=0"), *answers[1:]]


@pytest.mark.usefixtures("answers")
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"id":"', '"id":"other', "lost the line"), ('"age":null,', "", "do not fit")],
)
def test_a_call_never_answers_without_its_headers(bench, old, new, cause):
    bench.path.write_text(bench.text().replace(old, new))
    with pytest.warns(AgentReplayWarning, match=cause):
        bench.misses(lambda _: fetch(bench))


def test_joined_files_that_use_one_id_for_other_headers_keep_them_apart():
    response = Response(200, tuple(USUAL.items()))
    first = through_a_file([response]).replace(b"in each", b"by hand")
    second = through_a_file([response]).replace(b'"content_hash":"0"', b'"content_hash":"1"')
    values = [each.header("x-usual-0") for each in restored(first + second)]
    assert values == ["the same by hand, 0", "the same in each, 0"]


def test_a_late_secret_leaves_the_shared_headers(bench, provider):
    secret = "Zk81vTq4Lm93XbWn7"
    headers = USUAL | {"x-usual-0": secret, "age": f"for {secret}"}
    provider.routes["/things"] = Raw(body={"say": secret}, headers=headers)
    bench.record(lambda replay: (fetch(bench), replay.secret(secret)))
    assert secret not in bench.text()
    assert bench.text().count(USUAL["x-usual-1"]) == 1
    (stand_in, *others), *_ = bench.replay(lambda _: fetch(bench))
    assert others == [stand_in, f"for {stand_in}"]
