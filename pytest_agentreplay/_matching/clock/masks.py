"""A request with a mask in the place of everything that looks like a date or a time."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..._wire.canonical import encode
from ..volatile.literals import in_a_models_name
from ..walk import Walker
from .spellings import EPOCH, times

AROUND = 80
"""Characters that are kept on either side of a time."""


class Time(NamedTuple):
    """A date or a time, with the text around it."""

    text: str
    before: str = ""
    after: str = ""

    @property
    def words(self) -> str:
        """The last two before it."""
        before = self.before[-32:].replace("\\n", " ")
        # A number among them may be another time.
        return " ".join(re.findall(r"[^\W\d]+", re.split(r"\d", before)[-1])[-2:]).lower()


def walker() -> Walker[Time]:
    return Walker(_masked, number=_masked_number, sorts_keys=True)


def times_in(text: str) -> Iterator[re.Match[str]]:
    if len(text) > 2:
        yield from (it for it in times().finditer(text) if not in_a_models_name(text, it.start()))


def time_at(match: re.Match[str]) -> Time:
    text, (start, end) = match.string, match.span()
    return Time(match[0], text[max(0, start - AROUND) : start], text[end : end + AROUND])


def epoch_in(number: Any) -> str:
    """A JSON number as text, if it may be a time."""
    if isinstance(number, int | float) and number < 10**9:
        return ""
    text = encode(number).decode()
    return text if EPOCH.fullmatch(text) else ""


def _masked(text: str, found: list[Time]) -> str:
    pieces: list[str] = []
    end = 0
    for match in times_in(text):
        found.append(time_at(match))
        pieces += text[end : match.start()], "<replay:time>"
        end = match.end()
    return "".join([*pieces, text[end:]]) if pieces else text


def _masked_number(number: Any, found: list[Time]) -> Any:
    if epoch := epoch_in(number):
        found.append(Time(epoch))
        return "<replay:epoch>"
    return number
