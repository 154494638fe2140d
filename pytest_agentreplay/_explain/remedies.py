"""The settings that would make a request match, where what differs looks like noise."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, islice
from typing import Literal, NamedTuple

from .._support.jsonpath import Wildcard, format_path
from .._support.settings import NAMED_PATTERNS, ORDER_OF
from .differences import Difference, Kind
from .words import changes, unequal_parts

_TRIALS = 16
_DIFFERENCES = 200
_LONGEST = 1_000_000


class Remedy(NamedTuple):
    """An entry for a setting, and the kind of noise that it deals with."""

    what: str
    setting: Literal["volatile", "ignore"]
    entry: str

    @property
    def pattern(self) -> str:
        if self.setting == "ignore":
            return self.entry[1:-1]
        return NAMED_PATTERNS.get(self.entry, self.entry)


_IN_TEXT = (
    Remedy("a date", "volatile", "date"),
    Remedy("a time", "volatile", "datetime"),
    Remedy("an id", "volatile", "uuid"),
    Remedy("a time", "ignore", r"/\b\d\d?:\d\d(?::\d\d(?:\.\d+)?)?/"),
    Remedy("a time", "ignore", r"/\b1\d{9}(?:\d{3}|\.\d+)?\b/"),
    Remedy("a duration", "ignore", r"/\b\d+(?:\.\d+)? ?(?:[mnu]?s|secs?|seconds?)\b/"),
    Remedy("an address", "ignore", r"/\b0x[0-9a-fA-F]{6,}/"),
    Remedy("whitespace", "ignore", r"/\s+/"),
)
_ANY_ISO_DATE = Remedy("a date", "ignore", r"/\d{4}-\d\d-\d\d/")
_NOISY_FIELD = re.compile(
    r"(?:^|[_.-])(?:time(?:stamp)?|ts|at|duration|elapsed|latency|ms|nonce|metadata"
    r"|(?:request|trace|span|session|run|correlation)_?id)(?:$|[_.-])",
    re.IGNORECASE,
)
_CONVERSATIONS = ("messages", "input", "contents", "chat_history", "texts", "documents", "requests")
"""Their order has a meaning, or an answer refers to their items by position."""
_RANDOM = re.compile(r"([A-Za-z]+[_-])?((?=\w*\d)(?=\w*[A-Za-z])[0-9A-Za-z]{8,})")


def for_differences(
    differences: Sequence[Difference], works: Callable[[Sequence[Remedy]], bool]
) -> Sequence[Remedy]:
    """The fewest that `works` confirms. None where any difference looks like a real change."""
    candidates: dict[Remedy, None] = {}
    for difference in differences[:_DIFFERENCES]:
        if not (own := list(_candidates(difference))):
            return ()
        candidates |= dict.fromkeys(own)
    sets = (each for size in (1, 2, 3, 4) for each in combinations(candidates, size))
    # A date that cannot be renamed one to one can still be ignored.
    last_resort = [_ANY_ISO_DATE if each.entry == "date" else each for each in candidates]
    trials = dict.fromkeys([*islice(sets, _TRIALS), tuple(candidates), tuple(last_resort)])
    return next(filter(works, trials), ())


def for_values(old: str, new: str, works: Callable[[Sequence[Remedy]], bool]) -> Sequence[Remedy]:
    """For two values that may not be renamed into each other."""
    digits = re.sub(r"\d+", r"\\d+", re.escape(old)).replace("\\-", "-").replace("\\ ", " ")
    candidates = [Remedy("an id", "volatile", "uuid")]
    if re.fullmatch(digits, new):
        candidates.append(Remedy("such a value", "ignore", f"/{digits}/"))
    candidates += [
        Remedy("such a value", "ignore", f"/{pattern}/")
        for pattern in NAMED_PATTERNS.values()
        if re.fullmatch(pattern, old)
    ]
    return next(filter(works, ([each] for each in candidates)), ())


def _candidates(difference: Difference) -> Iterator[Remedy]:
    old, new = unequal_parts(difference.old, difference.new) if difference.is_of_text else ("", "")
    if len(old) + len(new) < _LONGEST:
        for remedy in _IN_TEXT:
            if re.findall(remedy.pattern, old) != re.findall(remedy.pattern, new):
                yield remedy
        for change in changes(old, new):
            yield from _random_id(change.old, change.new)
    names = ".".join(step for step in difference.path if isinstance(step, str))
    path = tuple(Wildcard.ONE if isinstance(step, int) else step for step in difference.path)
    if difference.kind is Kind.REORDERED and path and names not in _CONVERSATIONS:
        yield Remedy("the order of a list", "ignore", ORDER_OF + format_path(path))
    elif _NOISY_FIELD.search(names):
        yield Remedy(format_path(path), "ignore", format_path(path))


def _random_id(old: str, new: str) -> Iterator[Remedy]:
    one, other = _RANDOM.fullmatch(old), _RANDOM.fullmatch(new)
    if one and other and one[1] == other[1] and len(old) == len(new):
        is_hex = re.fullmatch("[0-9a-f]+", one[2] + other[2])
        if is_hex or one[1]:  # Or else the pattern would take ordinary words too.
            letters = "[0-9a-f]" if is_hex else "[0-9A-Za-z]"
            yield Remedy("an id", "volatile", rf"\b{one[1] or ''}{letters}{{{len(one[2])}}}\b")
