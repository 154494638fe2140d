"""The comparison of two recordings, without the noise of ids and timestamps."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import TypeVar

from .._explain.differences import Kind, between
from .._providers.meaning import Message
from .._support.model import Content
from . import display
from .history import HISTORY_FIELDS
from .recorded import RecordedCall, ReviewedCassette

Item = TypeVar("Item")

_NOISE = re.compile(
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    r"|\b(?:chatcmpl|call|toolu|tooluse|msg|resp|req|fc|rs)[-_](?=[\w-]{0,80}[\dA-Z])[\w-]{8,}"
    r"|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?"
    r'|(?:(?<="created": )|(?<=_at": )|(?<="timestamp": ))\d{10,}(?:\.\d+)?'
)
_ISSUED = re.compile(_NOISE.pattern + r'|"(?:request_?[iI]d|event_id|id)": ?"[\w-]{12,}"')
"""In an answer, also the ids that a server makes anew for each call."""


@dataclass(frozen=True, slots=True)
class Change:
    """A text of a call that differs between the recordings."""

    where: str
    """A role, `answer`, `tool calls`, `status`, `response`, or a path in the request."""
    old: str
    new: str
    """Empty on the side that does not have it."""


@dataclass(frozen=True, slots=True)
class Pair:
    """A call in both recordings, or one that was removed or added."""

    old: RecordedCall | None
    new: RecordedCall | None
    changes: tuple[Change, ...]

    @property
    def state(self) -> str:
        if self.old and self.new:
            return "changed" if self.changes else "same"
        return "added" if self.new else "removed"


@dataclass(frozen=True, slots=True)
class Comparison:
    """Two recordings, with every call of both in order."""

    old: ReviewedCassette
    new: ReviewedCassette
    pairs: tuple[Pair, ...]

    @property
    def differs(self) -> bool:
        return any(pair.state != "same" for pair in self.pairs) or (
            self.old.totals.usage != self.new.totals.usage
        )


def compare(old: ReviewedCassette, new: ReviewedCassette) -> Comparison:
    pairs = _aligned(old.calls, new.calls, [_question, _endpoint])
    return Comparison(old, new, tuple(Pair(a, b, tuple(_changes(a, b))) for a, b in pairs))


def _aligned(
    old: Sequence[Item], new: Sequence[Item], likenesses: Sequence[Callable[[Item], Hashable]]
) -> Iterator[tuple[Item | None, Item | None]]:
    """Pair what is alike by the first measure, and what lies between those by the next."""
    if not likenesses:
        yield from ((item, None) for item in old)
        yield from ((None, item) for item in new)
        return
    likeness, *rest = likenesses
    ours, theirs = list(map(likeness, old)), list(map(likeness, new))
    if ours == theirs:
        yield from zip(old, new, strict=True)
        return
    for tag, a, b, c, d in SequenceMatcher(None, ours, theirs, len(theirs) > 2000).get_opcodes():
        if tag == "equal":
            yield from zip_longest(old[a:b], new[c:d])
        else:
            yield from _aligned(old[a:b], new[c:d], rest)


def _question(call: RecordedCall) -> Hashable:
    if call.meaning:
        return tuple(map(_said, call.new_messages))
    return _quiet(
        f"{call.title} {call.content and call.content.query} {display.request_text(call)}"
    )


def _endpoint(call: RecordedCall) -> Hashable:
    return "model" if call.meaning else _quiet(call.title)


def _said(message: Message) -> Hashable:
    return message.role, _quiet(display.turn_text(message.text, message.tool_calls))


def _quiet(text: str) -> str:
    return _NOISE.sub("", text)


def _changes(old: RecordedCall | None, new: RecordedCall | None) -> Iterator[Change]:
    if old and new and old.content and new.content:
        yield from _differing({"model": old.model or ""}, {"model": new.model or ""})
        yield from _between(old.settings, new.settings)
    else:
        yield from _differing(_request(old), _request(new))
    before, after = (call.new_messages if call else () for call in (old, new))
    said = [
        change
        for one, other in _aligned(before, after, [_said, lambda message: message.role])
        for change in _differing(_turn(one), _turn(other))
    ]
    yield from said
    if old and new and not said:
        # Images and files have no words, so only the request itself shows that they changed.
        for change in _between(_last_turn(old), _last_turn(new)):
            if not re.search(r"(?i)(?:^|[._]|use)id$|signature$", change.where):
                yield change
    yield from _differing(_answer(old), _answer(new), _ISSUED)


def _differing(
    old: dict[str, str], new: dict[str, str], noise: re.Pattern[str] = _NOISE
) -> Iterator[Change]:
    for where in old | new:
        before, after = old.get(where, ""), new.get(where, "")
        if before != after and noise.sub("", before) != noise.sub("", after):
            yield Change(where, before, after)


def _between(old: Content | None, new: Content | None) -> Iterator[Change]:
    for each in between(old, new) if old and new else ():
        as_text = str if each.is_of_text else display.as_json
        before = "" if each.kind is Kind.ADDED else as_text(each.old)
        after = "" if each.kind is Kind.REMOVED else as_text(each.new)
        yield from _differing({each.where: before}, {each.where: after})


def _request(call: RecordedCall | None) -> dict[str, str]:
    return display.labelled_request(call) if call and not call.meaning else {}


def _turn(message: Message | None) -> dict[str, str]:
    return {message.role: display.turn_text(message.text, message.tool_calls)} if message else {}


def _last_turn(call: RecordedCall) -> Content | None:
    body = call.content.body if call.content and call.meaning else None
    for field in HISTORY_FIELDS if isinstance(body, dict) else ():
        if body and isinstance(items := body.get(field), list) and items:
            return Content("", "", {}, {}, "json", {"last_message": items[-1]})
    return None


def _answer(call: RecordedCall | None) -> dict[str, str]:
    if call is None:
        return {}
    status = display.outcome(call)
    found = {"status": "" if status == "200" else status, "marks": ", ".join(call.marks)}
    if call.has_answer:
        tools = display.turn_text("", call.tool_calls)
        return found | {"answer": call.text, "tool calls": tools}
    return found | display.labelled_answer(call)
