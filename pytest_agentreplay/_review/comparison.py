"""What changed between two recordings, without the noise of ids and timestamps."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import TypeVar

from .._dialects import Message
from . import words
from .calls import Call, Reviewed
from .history import HISTORY_FIELDS

Item = TypeVar("Item")

_CONVERSATION = (*HISTORY_FIELDS, "system", "systemInstruction", "instructions", "prompt")
_NOISE = re.compile(
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    r"|\b(?:chatcmpl|call|toolu|tooluse|msg|resp|req|fc|rs)[-_](?=[\w-]{0,80}[\dA-Z])[\w-]{8,}"
    r"|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?"
    r'|(?:(?<="created": )|(?<=_at": )|(?<="timestamp": ))\d{10,}(?:\.\d+)?'
)


@dataclass(frozen=True, slots=True)
class Change:
    where: str
    """A role, `answer`, `tool calls`, `status`, `response`, or a path in the request."""
    old: str
    new: str
    """Empty on the side that does not have it."""


@dataclass(frozen=True, slots=True)
class Pair:
    """A call in both recordings, or one that was removed or added."""

    old: Call | None
    new: Call | None
    changes: tuple[Change, ...]

    @property
    def state(self) -> str:
        if self.old and self.new:
            return "changed" if self.changes else "same"
        return "added" if self.new else "removed"


@dataclass(frozen=True, slots=True)
class Comparison:
    old: Reviewed
    new: Reviewed
    pairs: tuple[Pair, ...]
    """Every call of both, in order."""

    @property
    def differs(self) -> bool:
        return any(pair.state != "same" for pair in self.pairs) or (
            self.old.totals.usage != self.new.totals.usage
        )


def compare(old: Reviewed, new: Reviewed) -> Comparison:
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


def _question(call: Call) -> Hashable:
    if call.meaning:
        return tuple(map(_said, call.new_messages))
    return _quiet(f"{call.title} {call.content and call.content.query} {words.request_text(call)}")


def _endpoint(call: Call) -> Hashable:
    return "model" if call.meaning else _quiet(call.title)


def _said(message: Message) -> Hashable:
    return message.role, _quiet(words.turn_text(message.text, message.tool_calls))


def _quiet(text: str) -> str:
    return _NOISE.sub("", text)


def _changes(old: Call | None, new: Call | None) -> Iterator[Change]:
    def differences(before: dict[str, str], after: dict[str, str]) -> Iterator[Change]:
        for where in before | after:
            if _quiet(before.get(where, "")) != _quiet(after.get(where, "")):
                yield Change(where, before.get(where, ""), after.get(where, ""))

    if old and new:
        yield from differences(_settings(old), _settings(new))
    elif (only := old or new) and not only.meaning:
        yield from differences(
            *({"request": words.request_text(c)} if c else {} for c in (old, new))
        )
    before, after = (call.new_messages if call else () for call in (old, new))
    for pair in _aligned(before, after, [_said, lambda message: message.role]):
        yield from differences(
            *({m.role: words.turn_text(m.text, m.tool_calls)} if m else {} for m in pair)
        )
    yield from differences(_answer(old), _answer(new))


def _settings(call: Call) -> dict[str, str]:
    """All of the request but its conversation."""
    found = {"endpoint": call.title, "model": call.meaning.model if call.meaning else ""}
    if content := call.content:
        found |= {f"query.{name}": words.as_json(value) for name, value in content.query.items()}
        found |= {f"headers.{name}": value for name, value in content.headers.items()}
        if isinstance(content.body, dict):
            skipped = (*_CONVERSATION, "model") if call.meaning else ()
            body = content.body.items()
            found |= {name: words.as_json(value) for name, value in body if name not in skipped}
        else:
            found["request"] = words.request_text(call)
    return found


def _answer(call: Call | None) -> dict[str, str]:
    if call is None:
        return {}
    status = words.outcome(call)
    found = {"status": "" if status == "200" else status, "marks": ", ".join(call.marks)}
    if call.meaning and words.has_answer(call):
        tools = words.turn_text("", call.tool_calls)
        return found | {"answer": call.meaning.text, "tool calls": tools}
    return found | {"response" if call.kind == "call" else "result": words.answer_text(call)}
