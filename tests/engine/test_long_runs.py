"""A long conversation keeps every promise, although each of its turns is looked at only once."""

import gc
import json
import pickle
import random
import tempfile
import tracemalloc

import pytest

from pytest_agentreplay._matching.content import content_hash
from pytest_agentreplay._matching.repeats import Hasher
from pytest_agentreplay._secrets.spellings import Spellings, spellings
from pytest_agentreplay._support.model import Content
from tests.engine.conftest import CHAT
from tests.support.provider import Raw

PROMPT = "You help a shop's customers. " * 400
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


@pytest.mark.parametrize("seed", range(10))
def test_a_stored_form_has_the_same_hash_whatever_was_hashed_before(seed):
    rng, hasher, items = random.Random(seed), Hasher(), []
    for _ in range(60):
        items = items[: rng.choice([None] * 6 + [-1, -4, -5, -6])]
        items += [{"n": rng.choice([1, 1.0, True])} for _ in range(rng.randrange(4))]
        if items and rng.random() < 0.1:
            items[rng.randrange(len(items))] = {"n": rng.choice([1, 1.0, True])}
        others = dict.fromkeys(rng.choice(["", "", "", "a", "z", "az"]), rng.choice([[], [], 1]))
        content = Content("POST", CHAT, {}, {}, "json", {"messages": items, **others})
        assert hasher.of(content) == content_hash(content)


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


def test_each_spelling_of_many_secrets_is_found_wherever_it_starts():
    rng, known = random.Random(0), Spellings()
    secrets = [rng.randbytes(rng.randrange(4, 20)).hex() + "/+" for _ in range(60)]
    for secret in secrets:
        known.add(secret)
    for secret in secrets:
        for spelling in spellings(secret):
            text = "." * rng.randrange(20) + spelling + "." * rng.randrange(3)
            assert known.found_in(text)[spelling] == secret
    assert known.found_in("Nothing is hidden in this sentence.") == {}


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
