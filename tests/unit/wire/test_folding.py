import json
import random

import pytest

from pytest_agentreplay._support.errors import LimitError
from pytest_agentreplay._wire.folding import fold, unfold

WORDS = [f"{n}é" if n % 5 else f'"{n}"' for n in range(200)]


def chunk(word, created=1):
    head = {"id": "chatcmpl-" + "x" * 29, "created": created, "model": "gpt-4o-mini-2024-07-18"}
    return json.dumps(head | {"choices": [{"delta": {"content": word}}]}, ensure_ascii=False)


@pytest.mark.parametrize("form", ["data: %s\n\n", "event: e\r\ndata: %s\r\n\r\n", "%s\n"])
def test_a_stream_folds_to_its_deltas(form):
    text = "".join(form % chunk(word) for word in WORDS) + form % "[DONE]"
    run, done = fold(text)
    assert [json.loads(f'"{item}"') for item in run["each"]] == WORDS
    assert unfold([run, done]) == text.encode()


def test_a_time_that_changes_now_and_then_does_not_spoil_the_fold():
    text = "".join(f"data: {chunk(word, n // 50)}\n\n" for n, word in enumerate(WORDS))
    assert [len(run["each"]) for run in fold(text)] == [50] * 4


def test_events_that_differ_in_several_places_fold_to_rows():
    events = (f'data: {{"n":{n},"chunk":{chunk(word)}}}\n\n' for n, word in enumerate(WORDS))
    (run,) = fold(text := "".join(events))
    assert [(int(n), json.loads(f'"{word}"')) for n, word in run["each"]] == [*enumerate(WORDS)]
    assert unfold([run]) == text.encode()


def test_no_word_is_cut_where_events_begin_or_end_alike():
    words = ["retracing", "retreating", "retrying"] * 9
    (run,) = fold("".join(f"data: {chunk(word)}\n\n" for word in words))
    assert run["each"] == words


def test_short_or_unrepetitive_text_is_not_folded():
    assert fold(f"data: {chunk('a')}\n\n" * 3) is None
    assert fold("".join(random.Random(n).randbytes(40).hex() + "\n" for n in range(99))) is None


def test_random_streams_unfold_to_the_same_bytes():
    rng, bits = random.Random(7), ["\n", "\r", '"', "\\", ",", "é", "a", "aa", ""]
    stored = []
    for _ in range(300):
        some = rng.sample(bits, 4)
        middles = ["".join(rng.choices(some, k=rng.randrange(3))) for _ in range(60)]
        middles = [middle * (rng.random() < 0.3) for middle in middles]
        between = rng.choice(["", '","and another field of each event":"', '\\"' * 9])
        pairs = zip(middles, reversed(middles), strict=True)
        text = "".join(f"data: {'a' * 200}{one}{between}{two}a\n\n" for one, two in pairs)
        text = text[: -rng.randrange(1, 9)]
        stored.append(json.dumps(fold(text) or [text]))
        assert unfold(json.loads(stored[-1])) == text.encode()
    assert all(sum(form in each for each in stored) > 50 for form in ("prefix", "template"))


@pytest.mark.parametrize(
    "segments",
    [
        "text",
        [1],
        ["\ud800"],
        [{"prefix": "", "each": ["a"]}],
        [{"prefix": "", "each": "ab", "suffix": ""}],
        [{"prefix": "", "each": [1], "suffix": ""}],
        [{"prefix": None, "each": [], "suffix": ""}],
        [{"prefix": "", "each": [], "suffix": "", "times": 2}],
        [{"template": ["a", "b"], "each": ["c"]}],
        [{"template": ["a", "b"], "each": [["c", "d"]]}],
        [{"template": ["a", "b"], "each": [[1]]}],
        [{"template": ["a", 1], "each": [["c"]]}],
        [{"template": [], "each": [[]]}],
    ],
)
def test_malformed_segments_are_refused(segments):
    with pytest.raises(ValueError, match=r"folded body|surrogates"):
        unfold(segments)


def test_a_bomb_is_refused_and_no_items_are_no_text():
    with pytest.raises(LimitError):
        unfold([{"prefix": "x" * 2**20, "each": [""] * 2**20, "suffix": ""}])
    with pytest.raises(LimitError):
        unfold([{"template": ["x" * 2**20, ""], "each": [[""]] * 2**20}])
    assert unfold([{"template": ["a", "b"], "each": []}]) == b""
    assert unfold([{"prefix": "a", "each": [], "suffix": "b"}]) == b""
