"""The comparison of two recordings, without the noise of ids and timestamps."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import TypeVar

from .._explain.differences import Kind, between
from .._providers.meaning import Message
from .._support.model import Content
from .._wire.history import history_of
from . import display
from .recorded import RecordedCall, ReviewedCassette

Item = TypeVar("Item")

_NOISE = re.compile(
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    r"|\b(?:chatcmpl|call|toolu|tooluse|msg|resp|req|fc|rs)[-_](?=[\w-]{0,80}[\dA-Z])[\w-]{8,}"
    r"|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?"
    r"|__REDACTED__(?:[0-9a-f]{2}){0,4}"
    r'|(?:(?<="created": )|(?<=_at": )|(?<="timestamp": ))\d{10,}(?:\.\d+)?'
)
_ISSUED = re.compile(_NOISE.pattern + r'|"(?:request_?[iI]d|event_id|id)": ?"[\w-]{12,}"')
"""In an answer, also the ids that a server makes anew for each call."""
_VOLATILE = "<volatile>"


@dataclass(frozen=True, slots=True)
class Change:
    """A text of a call that differs between the recordings."""

    where: str
    """A role, `answer`, `tool calls`, `status`, `response`, or a path in the request."""
    old: str
    new: str
    """Empty on the side that does not have it."""
    in_answer: bool = False

    @property
    def steady(self) -> tuple[str, str]:
        """Both texts, with one word in the place of every id and timestamp."""
        noise = _ISSUED if self.in_answer else _NOISE
        return noise.sub(_VOLATILE, self.old), noise.sub(_VOLATILE, self.new)

    @property
    def is_volatile(self) -> bool:
        old, new = self.steady
        return old == new


@dataclass(frozen=True, slots=True)
class Pair:
    """A call in both recordings, or one that was removed or added."""

    old: RecordedCall | None
    new: RecordedCall | None
    changes: tuple[Change, ...]
    volatile: tuple[Change, ...]
    """The texts in which only ids and timestamps differ. They do not count as changes."""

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

    @property
    def is_left_unfinished(self) -> bool:
        """Whether the new side comes from a run that did not pass, and is not just the old one."""
        old, new = self.old, self.new
        is_same_file = not old.cassette.finished and old.totals == new.totals and not self.differs
        return bool(new.totals.size) and not (new.cassette.finished or is_same_file)


def compare(old: ReviewedCassette, new: ReviewedCassette) -> Comparison:
    pairs = _aligned(old.calls, new.calls, [_question, _endpoint])
    return Comparison(old, new, tuple(_pair(a, b) for a, b in pairs))


def _pair(old: RecordedCall | None, new: RecordedCall | None) -> Pair:
    changes: list[Change] = []
    volatile: list[Change] = []
    for change in _changes(old, new):
        (volatile if change.is_volatile else changes).append(change)
    return Pair(old, new, tuple(changes), tuple(volatile))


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
    if old and new and all(change.is_volatile for change in said):
        # Images and files have no words, so only the request itself shows that they changed.
        for change in _between(_last_turn(old), _last_turn(new)):
            is_id = re.search(r"(?i)(?:^|[._]|use)id$|signature$", change.where)
            if not (is_id or (said and change.is_volatile)):
                yield change
    for change in _differing(_answer(old), _answer(new)):
        yield replace(change, in_answer=True)


def _differing(old: dict[str, str], new: dict[str, str]) -> Iterator[Change]:
    for where in old | new:
        if (before := old.get(where, "")) != (after := new.get(where, "")):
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
    _, items = history_of(body)
    return Content("", "", {}, {}, "json", {"last_message": items[-1]}) if items else None


def _answer(call: RecordedCall | None) -> dict[str, str]:
    if call is None:
        return {}
    status = display.outcome(call)
    found = {"status": "" if status == "200" else status, "marks": ", ".join(call.marks)}
    for number, choice in enumerate(call.choices, 1):
        which = f" of choice {number}" if number > 1 else ""
        found[f"answer{which}"] = choice.text
        found[f"tool calls{which}"] = display.turn_text("", choice.tool_calls)
    return found if call.has_answer else found | display.labelled_answer(call)
