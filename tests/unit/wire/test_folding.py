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


def test_short_or_unrepetitive_text_is_not_folded():
    assert fold(f"data: {chunk('a')}\n\n" * 3) is None
    assert fold("".join(random.Random(n).randbytes(40).hex() + "\n" for n in range(99))) is None


def test_random_streams_unfold_to_the_same_bytes():
    rng, bits = random.Random(7), ["\n", "\r", '"', "\\", ",", "é", "a", "aa", ""]
    for _ in range(300):
        middles = ["".join(rng.choices(bits, k=rng.randrange(3))) for _ in range(60)]
        middles = [middle * (rng.random() < 0.3) for middle in middles]
        text = "".join(f"data: {'a' * 200}{middle}a\n\n" for middle in middles)
        text = text[: -rng.randrange(1, 9)]
        assert unfold(json.loads(json.dumps(fold(text)))) == text.encode()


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
    ],
)
def test_malformed_segments_are_refused(segments):
    with pytest.raises(ValueError, match=r"folded body|surrogates"):
        unfold(segments)


def test_a_bomb_is_refused_and_no_items_are_no_text():
    with pytest.raises(LimitError):
        unfold([{"prefix": "x" * 2**20, "each": [""] * 2**20, "suffix": ""}])
    assert unfold([{"prefix": "a", "each": [], "suffix": "b"}]) == b""
