"""Responses are stored so that a person can read and edit them, and come back byte for byte."""

import json
import random

import pytest

from pytest_agentreplay import AgentReplayWarning
from tests.support.provider import Raw

URL = "http://api.example.test/things"
DOCUMENT = {"z": [1, 1.0, True, {}], "a": {"text": 'Où, "ça": [\n', "none": []}}
USUAL = {f"x-usual-{n}": f"the same in each, {n}" for n in range(9)}


@pytest.fixture
def record(bench, provider, bare_answers):
    """Records each reply as the answer to a request of its own, counted from `start`."""

    def record(replies, start=0):
        provider.queue(*replies)
        bench.record(lambda _: get_all(bench, range(start, start + len(replies))))
        return bench.path.read_bytes()

    return record


def get_all(bench, numbers):
    return [bench.client.get(f"{URL}?{number}") for number in numbers]


def replayed(bench, count):
    return bench.replay(lambda _: get_all(bench, range(count)))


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
def test_an_answer_is_stored_as_json_if_its_bytes_can_be_made_from_that(
    bench, record, text, is_json
):
    record([Raw(body=text.encode())])
    assert ("json" in bench.lines()[0]["response"]) == is_json
    assert replayed(bench, 1)[0].content == text.encode()


def test_json_with_any_damage_comes_back_byte_for_byte(bench, record):
    rng, bodies = random.Random(1), []
    for _ in range(2000):
        text = json.dumps(DOCUMENT, indent=rng.choice([None, 1, 2]), ensure_ascii=False)
        at = rng.randrange(len(text) + 1)
        put = rng.choice([*' \n\r\t"\\,0\x7f\x85\ufeff', "", "\\ud800"])
        bodies.append((text[:at] + put + text[at + rng.randrange(2) :]).encode())
    record([Raw(body=body) for body in bodies])
    assert [reply.content for reply in replayed(bench, len(bodies))] == bodies


def test_an_answer_that_was_saved_in_another_encoding_is_skipped(bench, record):
    data = record([Raw(body='{"a":"é"}'.encode())])
    bench.path.write_bytes(data.decode().encode("cp1252"))
    with pytest.warns(AgentReplayWarning, match="not UTF-8"):
        bench.misses(lambda _: get_all(bench, [0]))


@pytest.mark.parametrize("seed", range(10))
def test_random_headers_come_back_exactly(bench, record, seed):
    rng, replies = random.Random(seed), []
    for _ in range(60):
        pairs = [pair for pair in USUAL.items() if rng.random() < 0.97]
        names = rng.choices(["date", "set-cookie", "vary", "x-usual-1"], k=rng.randrange(5))
        pairs += [(name, rng.choice(["", "a", "b", USUAL["x-usual-1"]])) for name in names]
        rng.shuffle(pairs)
        headers = {name: [v for n, v in pairs if n == name] for name, _ in pairs}
        replies.append(Raw(headers=headers))
    record(replies[:30])
    record(replies[30:], start=30)
    for sent, reply in zip(replies, replayed(bench, 60), strict=True):
        names = set(reply.headers) - {"content-length"}
        assert {name: reply.headers.get_list(name) for name in names} == sent.headers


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


def test_headers_that_repeat_are_stored_twice_so_that_one_line_may_be_lost(bench, answers):
    assert len(bench.lines()) > 2
    assert bench.text().count(USUAL["x-usual-0"]) == 2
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


def test_joined_files_that_use_one_id_for_other_headers_keep_them_apart(bench, record):
    first = record([Raw(headers=USUAL)]).replace(b"in each", b"by hand")
    bench.path.unlink()
    bench.path.write_bytes(first + record([Raw(headers=USUAL)], start=1))
    assert len({line["id"] for line in bench.lines("headers")}) == 1
    values = [reply.headers["x-usual-0"] for reply in replayed(bench, 2)]
    assert values == ["the same by hand, 0", "the same in each, 0"]


def test_a_late_secret_leaves_the_shared_headers(bench, provider):
    secret = "Zk81vTq4Lm93XbWn7"
    headers = USUAL | {"x-usual-0": secret, "age": f"for {secret}"}
    provider.routes["/things"] = Raw(body={"say": secret}, headers=headers)
    bench.record(lambda replay: (fetch(bench), replay.secret(secret)))
    assert secret not in bench.text()
    assert bench.text().count(USUAL["x-usual-1"]) == 2
    (stand_in, *others), *_ = bench.replay(lambda _: fetch(bench))
    assert others == [stand_in, f"for {stand_in}"]
