"""A request that is read after others gives just what it would give alone."""

import hashlib
import json
import random

import pytest

from pytest_agentreplay._wire.canonical import canonical
from pytest_agentreplay._wire.histories import SHORTEST, Histories, read

PROMPT = {"role": "system", "content": "Be brief. " * (SHORTEST // 10)}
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
    lists, style = [[PROMPT], [PROMPT, ITEMS[0]]], rng.choice(STYLES)
    for _ in range(40):
        items = rng.choice(lists)
        items += rng.choices(ITEMS, k=rng.randrange(3))
        if rng.random() < 0.2:
            items[rng.randrange(len(items))] = rng.choice([PROMPT, *ITEMS])
        fields = [("messages", items), ("seed", rng.randrange(1000)), ("tools", ITEMS[:2])]
        if rng.random() < 0.2:
            decoys = [("a", {"messages": items}), ("b", "messages"), ("c", items), ("d", ITEMS)]
            fields.insert(rng.randrange(2), rng.choice(decoys))
        yield json.dumps(dict(fields), **style).encode()


@pytest.mark.parametrize("seed", range(25))
def test_the_value_the_text_and_the_hash_are_those_of_a_whole_parse(seed):
    histories, continued = Histories(), 0
    for body in bodies(random.Random(seed)):
        document, whole = histories.read(body), read(body)
        assert repr(document.value) == repr(whole.value)
        assert document.text == whole.text == canonical(whole.value)
        head = b"head %d" % (len(body) % 7 == 0)
        assert histories.sha256(head, document) == hashlib.sha256(head + whole.text).hexdigest()
        start, end = document.repeated
        assert json.loads(body[:start] + body[end:]).keys() == whole.value.keys()
        continued += start < end
    assert continued


def test_a_turn_shares_the_items_of_the_one_before():
    histories, items = Histories(), [PROMPT, *ITEMS[:3]]
    first, second = (
        histories.read(json.dumps({"messages": items * times}).encode()).value["messages"]
        for times in (1, 2)
    )
    assert second[0] is first[0]


@pytest.mark.parametrize("end", [b"]}", b'1],"messages":[]}', b"1]} 2", b'{"a":1,"a":2}]}'])
def test_what_is_wrong_after_a_known_history_is_still_found(end):
    histories = Histories()
    body = json.dumps({"messages": [PROMPT, 7, 8, 9]}).encode()
    histories.read(body)
    with pytest.raises(ValueError, match=r"JSON is malformed|repeats a key"):
        histories.read(body.removesuffix(b"8, 9]}") + end)
