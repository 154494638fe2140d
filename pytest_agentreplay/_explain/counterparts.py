"""The counterpart of a changed call, which is the recorded call that it takes the place of."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from .._cassette.lines import Line
from .._matching.matcher import Matcher, Unmatched
from .diagnosis import is_another_call, ordered
from .differences import Difference, between, describe, is_long_text
from .nearest import nearest
from .words import changes, shortened

_LOOKED_AT = 12
"""Calls keep their order, so a long cassette need not be searched to its end for each."""


class Counterpart(NamedTuple):
    """A recorded call, and how today's differs from it."""

    line: Line
    differences: list[Difference]


class Wording(NamedTuple):
    """A change as a summary tells it."""

    gist: str
    """The same wherever this change was made, whatever surrounds it."""
    in_context: str = ""


def counterpart(matcher: Matcher, call: Unmatched, lines: Iterable[Line]) -> Counterpart | None:
    """`lines` are the candidates, in the order that they were sent."""
    today = matcher.shape(call).content
    alike = [line for line in lines if line.type == call.kind.line_type]
    same_key = [line for line in alike if line.key == call.key]
    shapes = {
        line: shape.content
        for line in same_key or islice(alike, _LOOKED_AT)
        if (shape := matcher.loose.recorded(line))
    }
    if (line := nearest(today, shapes.items())) is None:
        return None
    differences = ordered(between(shapes[line], today))
    return None if is_another_call(differences, call.kind) else Counterpart(line, differences)


def wording(difference: Difference) -> Wording:
    if not is_long_text(difference):
        return Wording(at_any_index(describe(difference)), describe(difference))
    spots = changes(difference.old, difference.new)
    gist = " … ".join(str(spot._replace(before="", after="")) for spot in spots)
    return Wording(
        gist, f"{shortened(difference.where, 80)}: {spots[0] if not spots[1:] else gist}"
    )


def at_any_index(description: str) -> str:
    """One change may be to the first message of one test, and to the third of another."""
    where, space, rest = description.partition(" ")
    return re.sub(r"\[\d+\]", "[*]", where) + space + rest
