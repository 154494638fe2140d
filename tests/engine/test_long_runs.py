"""A long conversation keeps every promise, although each of its turns is looked at only once."""

import gc
import hashlib
import json
import pickle
import random
import tempfile
import tracemalloc

import pytest

from tests.engine.conftest import CHAT
from tests.support.command import shown
from tests.support.provider import Raw

PROMPT = "You help a shop's customers. " * 400
URL = "http://api.example.test/things"
TOKEN = "Zq8Xw2Lp9Rt4Vb7Nm3Kd6Hs1"


def talk(bench, turns, change=lambda turn, messages: None):
    """Gives the bodies that it has sent."""
    messages, sent = [{"role": "system", "content": PROMPT}], []
    for turn in range(turns):
        messages.append({"role": "user", "content": f"Order {turn}?", "n": 1})
        change(turn, messages)
        reply = bench.client.post(CHAT, json={"model": "gpt-4o", "messages": messages})
        messages.append(reply.json()["choices"][0]["message"])
        sent.append(reply.request.content)
    return sent


@pytest.mark.parametrize("new", [{"content": "Order 9?"}, {"n": 1.0}, {"n": True}, {"m": None}])
def test_a_change_deep_in_a_history_that_has_hit_is_a_miss(bench, new):
    def change(turn, messages):
        if turn == 5:
            messages[1] |= new

    bench.record(lambda replay: talk(bench, 6))
    assert "messages[1]" in bench.misses(lambda replay: talk(bench, 6, change))


def test_each_call_shows_the_request_that_was_sent(bench):
    def shorten(turn, messages):
        if turn % 4 == 3:
            del messages[1:3]

    def script(replay):
        sent, calls = talk(bench, 9, shorten), replay.calls
        assert [call.request.body for call in calls] == sent
        assert [len(call.messages) for call in calls] == [
            len(json.loads(body)["messages"]) for body in sent
        ]
        assert pickle.loads(pickle.dumps(calls[-1].request)) == calls[-1].request
        return [(call.text, call.usage, call.model) for call in calls]

    assert bench.record(script) == bench.replay(script)


def hash_of(body):
    """That of a POST to `URL`, worked out as the page on the format says."""
    texts = (
        json.dumps(each, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        for each in (["POST", URL, {}, {}, "json"], body)
    )
    return hashlib.sha256("\n".join(texts).replace("1e+22", "1e22").encode()).hexdigest()


def post_all(bench, bodies):
    return [bench.client.post(URL, content=body).text for body in bodies]


@pytest.fixture
def numbered(provider, bare_answers):
    provider.routes["/things"] = lambda request: Raw(body=str(len(provider.requests)))


@pytest.mark.usefixtures("numbered")
@pytest.mark.parametrize("seed", range(10))
def test_a_stored_form_has_the_same_hash_whatever_was_hashed_before(bench, move, seed):
    rng, items, texts = random.Random(seed), [], []
    for _ in range(60):
        items = items[: rng.choice([None] * 6 + [-1, -4, -5, -6])]
        items += [{"n": rng.choice([1, 1.0, True])} for _ in range(rng.randrange(4))]
        if items and rng.random() < 0.1:
            items[rng.randrange(len(items))] = {"n": rng.choice([1, 1.0, True])}
        others = dict.fromkeys(rng.choice(["", "", "", "a", "z", "az"]), rng.choice([[], [], 1]))
        texts.append(json.dumps({"messages": items, "folder": "<replay:root>", **others}))

    def script(root):
        move(root=root)
        return post_all(bench, [text.replace("<replay:root>", root) for text in texts])

    answers = bench.record(lambda _: script("/home/ann"))
    hashes = [line["key"]["content_hash"] for line in bench.lines()]
    assert hashes == [hash_of(json.loads(text)) for text in texts]
    assert bench.replay(lambda _: script("/srv/bob")) == answers


SYSTEM = {"role": "system", "content": "Be brief. " * 819}
ITEMS = [
    {"role": "user", "content": "Où est-elle ?"},
    {"content": [{"n": 1}, {"n": 1.0}, {"n": True}], "role": "tool"},
    {"messages": [1, 2], "content": '"messages":[ ],{'},
    *({"n": each} for each in (1, 1.0, True, 1e22)),
    *("<replay:history>", "]", 1, 11, None, [], {}),
]
STYLES = [{}, {"separators": (",", ":")}, {"indent": 1}, {"ensure_ascii": False}]


def bodies(rng):
    """Turns of conversations that mostly grow, and now and then change in any other way."""
    lists, style = [[SYSTEM], [SYSTEM, ITEMS[0]]], rng.choice(STYLES)
    for _ in range(40):
        items = rng.choice(lists)
        items += rng.choices(ITEMS, k=rng.randrange(3))
        if rng.random() < 0.2:
            items[rng.randrange(len(items))] = rng.choice([SYSTEM, *ITEMS])
        fields = [("messages", items), ("seed", rng.randrange(1000)), ("tools", ITEMS[:2])]
        if rng.random() < 0.2:
            decoys = [("a", {"messages": items}), ("b", "messages"), ("c", items), ("d", ITEMS)]
            fields.insert(rng.randrange(2), rng.choice(decoys))
        yield json.dumps(dict(fields), **style).encode()


@pytest.mark.usefixtures("numbered")
@pytest.mark.parametrize("seed", range(25))
def test_a_request_after_others_is_stored_and_hashed_as_it_would_be_alone(bench, seed):
    def script(replay):
        answers = post_all(bench, sent)
        assert [call.request.body for call in replay.calls] == sent
        return answers

    sent = list(bodies(random.Random(seed)))
    assert bench.record(script) == bench.replay(script)
    values = list(map(json.loads, sent))
    assert repr(bench.bodies()) == repr(values)
    assert [line["key"]["content_hash"] for line in bench.lines()] == list(map(hash_of, values))


@pytest.mark.usefixtures("numbered")
@pytest.mark.parametrize("end", ["]}", '1],"messages":[]}', "1]} 2", '{"a":1,"a":2}]}'])
def test_what_is_wrong_after_a_known_history_is_still_found(bench, end):
    body = json.dumps({"messages": [SYSTEM, 7, 8, 9]})
    wrong = body.removesuffix("8, 9]}") + end
    bench.record(lambda _: post_all(bench, [body, wrong]))
    assert ["text" in line["request"] for line in bench.lines()] == [False, True]
    assert shown(bench.path)[1]["request"] == wrong


def test_each_line_names_the_temporary_files_in_its_history(bench):
    def change(turn, messages):
        if turn == 1:
            with tempfile.NamedTemporaryFile() as file:
                messages[-1]["content"] += f" See {file.name}"

    bench.record(lambda replay: talk(bench, 8, change))
    names = [line.get("volatile", {}).get("temporary", {}) for line in bench.lines()]
    assert list(map(len, names)) == [0] + [1] * 7
    bench.replay(lambda replay: talk(bench, 8, change))


def test_a_secret_that_is_learnt_late_leaves_the_whole_history(bench):
    def change(turn, messages):
        messages[-1]["content"] += f" It is {TOKEN}." * (turn == 1)
        if turn == 4:
            bench.ask("Hello", headers={"x-api-key": TOKEN})

    recorded = bench.record(lambda replay: len(talk(bench, 7, change)))
    assert TOKEN not in bench.text()
    assert bench.replay(lambda replay: len(talk(bench, 7, change))) == recorded


def test_a_secret_that_only_the_first_answer_gives_away_leaves_its_request(bench, provider):
    provider.routes["/v1/login"] = Raw(body={"access_token": TOKEN})
    url = CHAT.replace("chat/completions", "login")
    bench.record(lambda replay: bench.client.post(url, json={"note": f"It was {TOKEN}."}))
    assert "It was " in bench.text()
    assert TOKEN not in bench.text()


def test_a_session_holds_a_history_once(bench, provider):
    """Without the garbage collector, which comes round too seldom to count on."""
    provider.routes["/v1/chat/completions"] = Raw(body={"choices": []})
    turns, messages = 40, [{"role": "system", "content": PROMPT * 10}]

    def held(replay):
        gc.disable()
        tracemalloc.start()
        try:
            for turn in range(turns):
                messages[1:] = [{"role": "user", "content": f"{n}?"} for n in range(turn + 3)]
                bench.client.post(CHAT, json={"model": "gpt-4o", "messages": messages})
            ours = tracemalloc.Filter(True, "*/pytest_agentreplay/*")
            return sum(it.size for it in tracemalloc.take_snapshot().filter_traces([ours]).traces)
        finally:
            tracemalloc.stop()
            gc.enable()

    for run in bench.record, bench.replay:
        assert run(held) < turns * len(PROMPT * 10) / 2
