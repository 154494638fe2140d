"""JSON paths, fuzzed: any text is parsed or refused, and `without` takes out just what is named."""

import copy
import random

import pytest

from pytest_agentreplay._support.jsonpath import Wildcard, format_path, parse_path, without

PIECES = [
    *".[]*\"'\\$- \n\0é\ud800٣",
    *'** [*] [0] [-1] [9999999999] ["a"] [""] [\'\'] ["\\u00"] ["\\x"] $. $[ a b.c .a'.split(),
]


def text(rng):
    return "".join(rng.choices(PIECES, k=rng.randrange(6)))


def path_of(rng, step):
    steps = [step() for _ in range(rng.randint(1, 3))]
    if rng.random() < 0.3:
        steps.insert(rng.randrange(len(steps)), Wildcard.ANY_DEPTH)
    return tuple(steps)


def document(rng, depth=4):
    kind = rng.randrange(3) if depth else 0
    if kind == 1:
        return [document(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 2:
        return {key: document(rng, depth - 1) for key in rng.sample("ab0", rng.randrange(4))}
    return rng.choice([1, "a", None])


def test_any_text_is_refused_or_gives_a_path_that_can_be_written_and_used():
    rng, parsed = random.Random(1), 0
    for _ in range(10_000):
        try:
            path = parse_path(text(rng))
        except ValueError:
            continue
        parsed += 1
        assert parse_path(format_path(path)) == path
        without(document(rng), path)
    assert 500 < parsed < 9_000


def test_a_path_that_was_written_parses_as_itself():
    rng = random.Random(2)

    def step():
        return rng.choice([text(rng), rng.randint(-3, 10**6), Wildcard.ONE])

    for _ in range(3_000):
        path = path_of(rng, step)
        assert parse_path(format_path(path)) == path


def named(value, path, at=()):
    """The places that `path` names, found the slow way."""
    if not path:
        yield at
        return
    step = path[0]
    if step is Wildcard.ANY_DEPTH:
        yield from named(value, path[1:], at)
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            from_the_end = isinstance(value, list) and step == key - len(value)
            if step is Wildcard.ANY_DEPTH:
                yield from named(value[key], path, (*at, key))
            elif step in (key, Wildcard.ONE) or from_the_end:
                yield from named(value[key], path[1:], (*at, key))


def test_without_takes_out_what_is_named_and_leaves_its_input_alone():
    rng, changed = random.Random(3), 0
    for _ in range(3_000):
        value = document(rng)
        path = path_of(rng, lambda: rng.choice(["a", "b", "0", 0, 1, -1, Wildcard.ONE]))
        before, expected = copy.deepcopy(value), copy.deepcopy(value)
        for *parents, last in sorted(set(named(value, path)), key=len, reverse=True):
            holder = expected
            for key in parents:
                holder = holder[key]
            if isinstance(holder, dict):
                del holder[last]
            else:
                holder[last] = None
        assert (without(value, path), value) == (expected, before), path
        changed += expected != before
    assert changed > 300


@pytest.mark.parametrize("unit", ["[", '["\\', "['", "a.", "**.", " ", "[0", '["a'])
def test_a_very_long_text_is_refused(unit):
    with pytest.raises(ValueError, match="is not a JSON path"):
        parse_path(unit * 50_000 + "]]")
