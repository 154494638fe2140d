"""What requests repeat is stored once, and every request comes back exactly as it was."""

import copy
import json
import random
import tracemalloc
from pathlib import Path

import pytest

from pytest_agentreplay._cassette import packing, parts, reading, splitting
from pytest_agentreplay._cassette.lines import Key, Line, StoredResponse
from pytest_agentreplay._cassette.packing import Packer
from pytest_agentreplay._cassette.reading import parse
from pytest_agentreplay._cassette.rebuilding import calls_of, rebuild
from pytest_agentreplay._cassette.writing import Appender
from pytest_agentreplay._cli import main
from pytest_agentreplay._support.errors import LimitError
from pytest_agentreplay._support.model import Content, Response

PATH = Path("cassette.jsonl")


def words(rng, size, between=" "):
    return "".join(f"w{rng.randrange(10**8):08}{between}" for _ in range(size // 10))


def call(body, number, version=2, response=None):
    stored = StoredResponse.of(response or Response(200), version)
    line = Line(v=version, type="call", key=Key(str(number), 0), response=stored, seq=number)
    return line, Content("POST", "u", {}, {}, "json", body)


def packed(bodies, data=b"", version=2):
    cassette = parse(data, PATH)
    packer, numbered = Packer(cassette), enumerate(bodies, len(cassette.calls))
    return data + b"".join(packer.pack(*call(body, n, version)) for n, body in numbered)


def check(data, bodies, rng=None):
    """As JSON texts, which tell 1 from True, and one order of keys from another."""
    cassette = parse(data, PATH)
    pairs = list(zip(cassette.calls, bodies, strict=True))
    for line, body in rng.sample(pairs, len(pairs)) if rng else pairs:
        assert json.dumps(cassette.content(line).body) == json.dumps(body)


PLACES = {
    "prompt": lambda text: {"prompt": text},
    "whole body": lambda text: text,
    "content": lambda text: {"messages": [{"role": "user", "content": text}]},
    "block": lambda text: {"messages": [{"content": [{"type": "text", "text": text}]}]},
    "odd keys": lambda text: {"a/b": {"~1/": {"0": [text]}}},
}
GROWTH = {
    "at the end": lambda text, turn: text,
    "before a suffix": lambda text, turn: text + "Now think, and answer. " * 30,
    "after a clock": lambda text, turn: f"It is {turn * 7919}. {text} That was turn {turn}.",
    "in a window": lambda text, turn: text[-5000:],
}


@pytest.mark.parametrize("between", [" ", "\n", ""], ids=["words", "lines", "no breaks"])
@pytest.mark.parametrize("growth", GROWTH)
@pytest.mark.parametrize("place", PLACES)
def test_a_message_that_grows_is_stored_once(place, growth, between):
    rng, text, bodies = random.Random(1), "", []
    for turn in range(40):
        text += words(rng, 500, between)
        bodies.append(PLACES[place](GROWTH[growth](text, turn)))
    data = packed(bodies[20:], packed(bodies[:20]))
    check(data, bodies)
    assert len(data) < 40 * (500 + 600)
    assert data.count(text[10_200:10_208].strip().encode()) == 1


def test_a_list_that_grows_within_a_field_is_stored_once():
    rng = random.Random(2)
    turns = [{"text": words(rng, 300)} for _ in range(100)]
    bodies = [{"input": {"state": {"turns": turns[:n]}}} for n in range(1, 101)]
    check(data := packed(bodies), bodies)
    assert len(data) < 100 * (300 + 550)


def test_a_cache_mark_that_moves_stores_no_message_twice():
    rng = random.Random(3)
    texts = [words(rng, 600) for _ in range(20)]
    plain = [{"content": [{"text": text}]} for text in texts]
    marked = [{"content": [{"text": text, "cache_control": {}}]} for text in texts]
    bodies = [{"messages": [*plain[:n], marked[n]]} for n in range(20)]
    check(data := packed(bodies), bodies)
    assert [data.count(text.encode()) for text in texts] == [1] * 20


def test_conversations_that_take_turns_each_copy_their_own_history():
    rng = random.Random(4)
    histories, bodies = [[words(rng, 500)] * 1 for _ in range(3)], []
    for turn in range(150):
        histories[turn % 3].append(words(rng, 100))
        bodies.append({"messages": ["system " * 20, *histories[turn % 3]]})
    check(data := packed(bodies), bodies)
    assert len(data) < 150 * (100 + 450)


def changed(rng, value, pool):
    if isinstance(value, str) and rng.random() < 0.8:
        start, stop = sorted(rng.choices(range(len(value) + 1), k=2))
        stop = rng.choice([start, start, stop])
        return value[:start] + rng.choice(pool) + value[stop:]
    if isinstance(value, dict) and value and rng.random() < 0.9:
        key = rng.choice(list(value))
        return {**value, key: changed(rng, value[key], pool)}
    if isinstance(value, list) and value and rng.random() < 0.9:
        at = rng.randrange(len(value))
        return rng.choice(
            [
                [*value, changed(rng, None, pool)],
                [*value[:at], changed(rng, value[at], pool), *value[at + 1 :]],
                value[at:] + value[: at + 1],
                value[1:],
            ]
        )
    text = rng.choice(pool)
    return rng.choice([1, True, 1.0, None, text, {"a/~0": text, "": 1}, [text, *pool[:4]]])


@pytest.mark.parametrize("seed", range(30))
def test_random_histories_come_back_exactly_also_after_a_rewrite(seed):
    rng = random.Random(seed)
    pool = [words(rng, rng.choice([20, 450, 900]), rng.choice(' \né"🙂')) for _ in range(9)]
    pool += ["a" * 700, "ab " * 200]
    bodies = [{"list": [{"text": pool[0], "inner": pool[:6]}, 1, True], "text": pool[1] * 3}]
    for _ in range(60):
        body = changed(rng, rng.choice(bodies[-3:]), pool)
        bodies.append(copy.deepcopy(body) if rng.random() < 0.2 else body)
    cut = rng.randrange(60)
    data = packed(bodies[cut:], packed(bodies[:cut], version=rng.choice([1, 2])))
    check(data, bodies, rng)
    check(rebuild(data, PATH, calls_of(parse(data, PATH))), bodies, rng)


def test_values_that_python_takes_for_equal_stay_apart():
    bodies = [[{"n": value, "text": "x" * 400}] for value in (1, True, 1.0, 1)]
    check(packed(bodies), bodies)


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("format/v1/*.jsonl")))
def test_a_rewrite_keeps_the_lines_of_version_1_in_their_forms(path):
    def stored(data):
        lines = map(json.loads, data.splitlines())
        return [
            {name: value for name, value in each.items() if name != "volatile"} for each in lines
        ]

    cassette = parse(data := path.read_bytes(), path)
    if not (cassette.superseded or cassette.skipped):
        assert stored(rebuild(data, path, calls_of(cassette))) == stored(data)


def test_a_part_that_was_edited_by_hand_is_not_taken_for_its_first_content():
    bodies = [["a" * 400]]
    data = packed(bodies, packed(bodies).replace(b"aaaa", b"bbbb"))
    check(data, [["b" * 400], *bodies])


def conversation(turns, size):
    history = []
    for turn in range(turns):
        history += {"content": f"{turn}".ljust(size // 2)}, {"content": f"{turn}".rjust(size // 2)}
        yield {"messages": history[:]}


def test_only_the_new_items_of_a_request_are_encoded(monkeypatch):
    sizes, encode = [], splitting.encode
    monkeypatch.setattr(splitting, "encode", lambda v: sizes.append(len(encode(v))) or encode(v))
    packed(conversation(300, 600))
    assert sum(sizes) < 300 * 600 * 10


def test_a_conversation_of_5000_turns_is_within_the_limit_and_its_last_request_is_cheap():
    data = packed(conversation(5000, 1000))
    assert len(data) < 5000 * 1500
    cassette = parse(data, PATH)
    tracemalloc.start()
    try:
        assert len(cassette.content(cassette.calls[-1]).body["messages"]) == 10_000
        assert tracemalloc.get_traced_memory()[1] < 3 * 5000 * 1000
    finally:
        tracemalloc.stop()


@pytest.fixture
def low_limit(monkeypatch):
    for module in packing, parts, reading:
        monkeypatch.setattr(module, "MAX_UNFOLDED", 40_000)


@pytest.mark.usefixtures("low_limit")
@pytest.mark.parametrize("writers", [1, 2])
def test_past_the_limit_calls_are_spelt_out_so_that_the_file_stays_readable(tmp_path, writers):
    rng, path = random.Random(5), tmp_path / PATH
    text = words(rng, 9000)
    bodies = [{"prompt": text[: 300 * n]} for n in range(1, 31)]
    stream = b"".join(b'data: {"id":"the same in each","n":%d}\n\n' % n for n in range(99))
    response = Response(200, (("server", "s" * 200),), stream)
    appenders = [Appender(path) for _ in range(writers)]
    for number, body in enumerate(bodies):
        appenders[number % writers].append(*call(body, number, response=response))
    for appender in appenders:
        appender.close()
    check(data := path.read_bytes(), bodies)
    assert {line.response.restore() for line in parse(data, path).calls} == {response}
    assert b'"text",' in data
    assert text.encode() in data.splitlines()[-1]


@pytest.mark.parametrize(("count", "is_refused"), [(100, False), (101, True)])
def test_the_limit_is_on_the_total(monkeypatch, count, is_refused):
    data = packed([["x" * 3198]] * count)
    for module in parts, reading:
        monkeypatch.setattr(module, "MAX_UNFOLDED", 8 + 100 * 3200 // 32)
    if is_refused:
        with pytest.raises(LimitError, match=r"cassette\.jsonl: .*limit"):
            parse(data, PATH)
    else:
        assert len(parse(data, PATH).calls) == count


@pytest.mark.parametrize(
    ("part", "form"),
    [
        ({"text": [["list", 0, 1]]}, "text"),
        ({"text": [["list/9", 0, 1]]}, "text"),
        ({"text": [["list/0/absent", 0, 1]]}, "text"),
        ({"text": [["list/0", 0, 1]]}, "text"),
        ({"text": [["list/x", 0, 1]]}, "text"),
        ({"text": [["bad/0", 0, 1]]}, "text"),
        ({"text": [7]}, "text"),
        ({"text": ["a"]}, "list"),
        ({"items": [{"add": ["a"]}]}, "text"),
        ({"items": [{"copy": ["list/0/a", 0, 1]}]}, "list"),
        ({"items": [{"add": [None], "parts": {"0": ["list", "bad"]}}]}, "list"),
        ({"items": [{"add": [None], "parts": {"1": ["list", "list"]}}]}, "list"),
        ({"items": [{"add": [None], "parts": {"0/a": ["list", "list"]}}]}, "list"),
    ],
)
def test_a_malformed_part_costs_only_the_reading_of_its_request(part, form):
    lines = [
        {"type": "part", "id": "list", "items": [{"add": [{"a": "text"}]}]},
        {"type": "part", "id": "bad", **part},
        {
            "type": "call",
            "key": {"content_hash": "a", "occurrence": 0},
            "request": {"method": "POST", "url": "u", "json": None, "parts": {"": [form, "bad"]}},
            "response": {"status": 200},
        },
    ]
    cassette = parse("\n".join(json.dumps({"v": 2, **line}) for line in lines).encode(), PATH)
    assert [cassette.content(line) for line in cassette.calls] == [None]


FIRST, SECOND = "correct horse", "battery staple"


def straddling():
    """Two texts, of which the second completes a secret that the first ends in."""
    text = words(random.Random(6), 600) + FIRST
    return text, f"{text} {SECOND} and so on"


def test_a_late_secret_that_straddles_a_copy_is_scrubbed(bench):
    def script(replay):
        for text in straddling():
            bench.ask("Go on", text, "Well?")

    def record(replay):
        script(replay)
        assert f"{FIRST} {SECOND}" not in bench.text()
        assert SECOND in bench.text()
        replay.secret(f"{FIRST} {SECOND}")

    bench.record(record)
    assert SECOND not in bench.text()
    bench.replay(lambda replay: (replay.secret(f"{FIRST} {SECOND}"), script(replay)))


@pytest.mark.parametrize("rest", [b"", b'{"v":99}\n'], ids=["alone", "kept for an unknown line"])
def test_a_secret_that_straddles_a_copy_in_no_call_is_scrubbed(tmp_path, monkeypatch, rest):
    *lines, _ = packed(straddling()).splitlines(keepends=True)
    (path := tmp_path / PATH).write_bytes(b"".join(lines) + rest)
    monkeypatch.setenv("PHRASE", f"{FIRST} {SECOND}")
    assert SECOND in path.read_text()
    assert main(["scrub", str(path), "--env", "PHRASE"]) == 0
    assert SECOND not in path.read_text()


def test_a_piece_that_only_looks_like_a_secret_is_left_alone(tmp_path):
    text = words(random.Random(7), 600, "") + "ta"
    data = packed([text, text + "sk-Zk81vTq4Lm93XbWn7Zk81vTq4Lm93XbWn7"])
    assert b'"sk-' in data
    (path := tmp_path / PATH).write_bytes(data)
    assert main(["scrub", str(path)]) == 0
    assert path.read_bytes() == data
