"""What a value looks like: made by a generator, or words, a slug, a path or markup."""

from __future__ import annotations

import re
from functools import lru_cache

from .._providers.variables import PLACEHOLDER
from .stand_ins import has_stand_in

_RUN = re.compile(r"[A-Za-z0-9]+")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_HEX = re.compile(r"(?i)[0-9a-f]{16}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_FRACTION = re.compile(r"(?i)-?\d{1,3}\.\d+(?:e[-+]?\d+)?")
"""Such as the price in `cost_per_token: 2.9999900000000002e-06`, whose digits pass for hex."""
_PATH_OR_MARKUP = re.compile(
    r"(?:[A-Za-z]:\\|[~.]*/[a-z_.-]{2,}\d*/|[~.]+/).*|[^:+=]*/[^/+=]*\.[A-Za-z]\w{0,5}"
    r"|<.*>|\[.*\]|\$?\{.*\}|\$\(?[A-Z_]+\)?|%\w+%"
)
_EXAMPLE = re.compile(r"(?i)your.|example|x{4}|\.\.\.|\*{3}")
_DUMMY = re.compile(
    r"(?i)(?:(?:sk|no|not|none|null|my|a|api|key|token|secret|test|testing|dummy|fake|mock|set"
    r"|needed|change|me|placeholder|x|\d{1,6}(?!\d))[ _-]?){0,24}"
)


def looks_generated(value: str) -> bool:
    if not _could_be_one(value) or " " in value or _FRACTION.fullmatch(value):
        return False
    runs = _RUN.findall(value[:400])
    mixed = [run for run in runs if len(run) > 3 and len(_PIECE.findall(run)) > 1]
    groups = [run for run in mixed if not run.isalpha()]
    # As in AB12-CD34-EF56. A slug has plain words among them.
    has_words = any(run.isalpha() and run.islower() and _is_a_word(run) for run in runs[1:])
    has_groups = len(groups) >= 3 and not has_words
    is_cut_up = len(re.findall(r"[a-z][A-Z]", value[:400])) > 1 and _is_random("".join(runs))
    return has_groups or is_cut_up or any(map(_is_random, runs)) or _HEX.search(value) is not None


def could_be_credential(value: str) -> bool:
    """Whether it may be one that a person chose. Ask only where nothing else belongs."""
    if PLACEHOLDER in value or looks_generated(value):
        return True
    has_more_than_words = re.search(r"\d.*[^\W\d]|[^\W\d].*\d|[^\w. /:-]|\d{8}", value[:400])
    return _could_be_one(value) and has_more_than_words is not None


@lru_cache(maxsize=64)  # Each test sends the same key.
def is_credential(value: str) -> bool:
    """For a value that was sent as one. There even words are a secret, if they are long enough."""
    is_long = len(value) >= 16 and " " not in value and _could_be_one(value)
    return could_be_credential(value) or (is_long and not is_a_dummy(value))


def is_made_of_words(value: str) -> bool:
    """As a name in code is, such as `AutoModelForSequenceClassification`."""
    words = list(filter(_is_a_word, re.findall(r"[A-Z]?[a-z]+", value[:400])))
    return len(words) > 2 and sum(map(len, words)) > 0.85 * len(value)


def is_an_example(value: str) -> bool:
    """As documentation and models write them."""
    return len(value) < 99 and _EXAMPLE.search(value) is not None


def is_a_dummy(value: str) -> bool:
    """As people write them where a key is needed and none is at hand."""
    return PLACEHOLDER in value or (len(value) < 40 and _DUMMY.fullmatch(value) is not None)


def _could_be_one(value: str) -> bool:
    return (
        len(value) >= 8 and not has_stand_in(value) and not _PATH_OR_MARKUP.fullmatch(value[:400])
    )


def _is_random(run: str) -> bool:
    if len(run) < 10:
        return False
    pieces = _PIECE.findall(run)
    words = list(filter(_is_a_word, pieces))
    in_words = sum(map(len, words))
    # A name in code, such as `ERC20TokenV2Upgradeable`, is mostly long words with capitals.
    if sum(len(word) for word in words if len(word) > 4 and word.istitle()) > 0.6 * len(run):
        return False
    if len(run) >= 16:
        is_strewn = len(re.findall(r"[A-Za-z]\d+(?=[A-Za-z])", run)) > 1 and in_words < 0.85 * len(
            run
        )
        return is_strewn or in_words < 0.6 * len(run) or len(pieces) > len(run) / 3
    return len(pieces) >= 4 and in_words < 0.5 * len(run)


def _is_a_word(piece: str) -> bool:
    vowels = len(re.findall("(?i)[aeiouy]", piece))
    is_sayable = 0.2 <= vowels / len(piece) <= 0.7 and not re.search("(?i)[^aeiouy]{5}", piece)
    return is_sayable and 3 <= len(piece) <= 20
