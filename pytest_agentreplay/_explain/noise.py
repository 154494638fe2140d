"""The rules that would let a request match, where the same code has sent the recorded one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from .._matching.matcher import Matcher, Unmatched
from . import remedies, what_if
from .diagnosis import Reason, diagnose
from .differences import Difference, Kind, is_long_text
from .remedies import Remedy

_WORD = re.compile(r"(\w+(?:[.-]\w+)*)")
_ANCHOR, _MOST = 24, 4
_QUESTIONS = "model", "input", "prompt", "query", "system", "instructions"


def rules_for(matcher: Matcher, unmatched: Unmatched) -> list[tuple[str, str]]:
    """Each as a setting and its entry."""
    try:
        return [(each.setting, each.entry) for each in _remedies(matcher, unmatched)]
    except Exception:  # A hook may fail on a recorded request, which the miss will tell.
        return []


def _remedies(matcher: Matcher, unmatched: Unmatched) -> Sequence[Remedy]:
    diagnosis = diagnose(matcher, unmatched)

    def works(tried: Sequence[Remedy]) -> bool:
        line = diagnosis.line
        return line is not None and what_if.would_match(matcher, unmatched, line, tried)

    if diagnosis.reason in (Reason.FIXED_ID, Reason.NOT_ONE_TO_ONE):
        return remedies.for_values(*diagnosis.values, works)
    if diagnosis.reason is not Reason.CHANGED:
        return ()
    if known := remedies.for_differences(diagnosis.differences, works):
        return known
    found = list(dict.fromkeys(rule for each in diagnosis.differences for rule in _narrowest(each)))
    return found if 0 < len(found) <= _MOST and works(found) else ()


def _narrowest(difference: Difference) -> Iterator[Remedy]:
    if _is_a_field(difference) and not is_long_text(difference):
        yield Remedy(difference.where, "ignore", difference.where)
    elif difference.is_of_text:
        # A number or a random word, which is known by the text before it.
        old, new, before = _WORD.split(difference.old), _WORD.split(difference.new), ""
        for one, other in zip(old, new, strict=False):
            if one != other and before.strip() and re.search(r"\d", one + other):
                anchor = re.escape(before.rpartition("\n")[2][-_ANCHOR:]).replace("\\ ", " ")
                if re.search(r"\w", anchor):
                    yield Remedy("a value", "volatile", f"(?<={anchor}){_WORD.pattern}")
            before = before + one if one == other else ""


def _is_a_field(difference: Difference) -> bool:
    """A plain value beside the question, such as a seed, and never a part of the question."""
    path = difference.path
    is_plain = len(path) > (not difference.in_body) and all(isinstance(s, str) for s in path)
    is_question = difference.in_body and is_plain and path[0] in _QUESTIONS
    return difference.kind is Kind.CHANGED and is_plain and not is_question
