"""The one comparison of two recordings, for `diff`, its Markdown and the page.

It sees the whole of each request and answer. What replay would miss is a change, and so is any
other answer. A change that a later call only sends again is counted there, and not told twice.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path

from .._support.settings import Settings
from . import answers, display
from .change import Change, Topic, readable
from .recorded import RecordedCall, ReviewedCassette
from .requests import Requests
from .rules import Rules

_Calls = tuple[RecordedCall | None, RecordedCall | None]
_MOST_ALIGNED_EXACTLY = 2000
_WITH_A_DIGIT = re.compile(r"\b[^\W\d]*\d[\w-]*")


@dataclass(frozen=True, slots=True)
class Pair:
    """A call in both recordings, or one that was removed or added."""

    old: RecordedCall | None
    new: RecordedCall | None
    changes: tuple[Change, ...] = ()
    details: tuple[Change, ...] = ()
    """Those of the answer that few want to read, such as its counts of tokens."""
    repeated: int = 0
    """How many changes of earlier calls its conversation holds."""
    volatile: tuple[Change, ...] = ()
    """The values that are first renamed in this call. They are no changes."""

    @property
    def state(self) -> str:
        if self.old and self.new:
            return "changed" if self.changes or self.details or self.repeated else "same"
        return "added" if self.new else "removed"


@dataclass(frozen=True)
class Comparison:
    """Two recordings, with every call of both in order."""

    old: ReviewedCassette
    new: ReviewedCassette
    pairs: tuple[Pair, ...]
    was: Path | None = None
    """The cassette's old path, if it was renamed."""

    @property
    def differs(self) -> bool:
        return any(pair.state != "same" for pair in self.pairs)

    @cached_property
    def has_only_details(self) -> bool:
        """Whether nothing but details differs. Those are then shown like any other change."""
        return not any(pair.changes or not (pair.old and pair.new) for pair in self.pairs)

    @property
    def is_left_unfinished(self) -> bool:
        """Whether the new side comes from a run that did not pass, and is not just the old one."""
        old, new = self.old, self.new
        is_same_file = not old.cassette.finished and old.totals == new.totals and not self.differs
        return bool(new.totals.size) and not (new.cassette.finished or is_same_file)


def compare(old: ReviewedCassette, new: ReviewedCassette, settings: Settings) -> Comparison:
    """Pair up the calls of two recordings. The project's `settings` say what may differ."""
    calls = list(_aligned(old.calls, new.calls, [_question, _gist, _endpoint]))
    issued: dict[str, str] = {}
    for one, other in calls:
        if one and other and one.response != other.response:
            issued |= answers.reissued(one, other)
    pairing = _Pairing(Rules(old.cassette, new.cassette, settings), issued)
    return Comparison(old, new, tuple(pairing.pair(*each) for each in calls))


class _Pairing:
    """What has been told of two recordings so far. It takes their calls in order."""

    def __init__(self, rules: Rules, issued: dict[str, str]) -> None:
        self._rules = rules
        self._requests = Requests(rules, issued)
        self._told: set[tuple[str, str, str]] = set()
        self._quotable: set[tuple[str, str]] = set()
        self._renamed: set[str] = set()

    def pair(self, old: RecordedCall | None, new: RecordedCall | None) -> Pair:
        if old and new:
            return self._of_both(old, new)
        call = old or new
        assert call
        self._rules.note_answer(call.line)
        changes = [it if new else replace(it, old=it.new, new="") for it in _all_of(call)]
        self._told.update(_as_sent_again(each) for each in changes)
        return Pair(old, new, tuple(changes))

    def _of_both(self, old: RecordedCall, new: RecordedCall) -> Pair:
        asked, repeated = self._of_requests(old, new)
        self._rules.note_answer(old.line)
        self._rules.note_answer(new.line)
        answered = []
        if _outcome(old) != _outcome(new):
            answered = answers.changes(old, new, self._rules)
        if any(each.topic is not Topic.DETAILS for each in answered):
            self._quotable.update(answers.quotable(old, new))
            self._told.update(_as_sent_again(each) for each in answered)
        # The most serious come first, and the sort keeps the order of the rest.
        found = sorted(
            asked + answered, key=lambda it: (it.topic is not Topic.OUTCOMES, it.is_trivial)
        )
        changes = tuple(each for each in found if each.topic is not Topic.DETAILS)
        details = tuple(each for each in found if each.topic is Topic.DETAILS)
        return Pair(old, new, changes, details, repeated, self._newly_renamed(old, new))

    def _of_requests(self, old: RecordedCall, new: RecordedCall) -> tuple[list[Change], int]:
        """The changes that have not been told, and the number of those that have."""
        found = []
        if old.within != new.within:
            found.append(Change("made within", old.within, new.within))
        if not (old.content and new.content):
            if old.line.key.content_hash != new.line.key.content_hash:
                found.append(Change("request", _request(old), _request(new)))
            return found, 0
        settings, conversation, repeated = self._requests.compare(old, new)
        news = [each for each in conversation if not self._is_told(each)]
        self._told.update((each.place, each.old, each.new) for each in news)
        return found + settings + news, repeated + len(conversation) - len(news)

    def _is_told(self, change: Change) -> bool:
        if (change.place, change.old, change.new) in self._told:
            return True
        may_quote = change.where not in ("system", "user", "tool")
        return may_quote and (change.old, change.new) in self._quotable

    def _newly_renamed(self, old: RecordedCall, new: RecordedCall) -> tuple[Change, ...]:
        renamed = self._rules.renamed(old.line, new.line)
        news = [Change("value", it, renamed[it]) for it in renamed if it not in self._renamed]
        self._renamed.update(renamed)
        return tuple(news)


def _outcome(call: RecordedCall) -> object:
    return call.response, bytes(call.line.result), call.line.error, call.marks


def _as_sent_again(change: Change) -> tuple[str, str, str]:
    return "assistant" if change.where == "answer" else change.place, change.old, change.new


def _request(call: RecordedCall) -> str:
    if call.content is None:
        return f"<lost, {call.line.key.content_hash[:8]}>"
    return readable(display.request_text(call))


def _all_of(call: RecordedCall) -> Iterator[Change]:
    """A call that only one recording has, as if it were added."""
    for message in call.new_messages:
        text = display.turn_text(message.text, message.tool_calls)
        yield Change(message.role, "", readable(text), Topic.CALLS)
    texts = {} if call.new_messages else display.labelled_request(call)
    yield from (Change(label, "", readable(it), Topic.CALLS) for label, it in texts.items() if it)
    for label, text in answers.read(call).items():
        if text and (label, text) != ("status", "200"):
            yield answers.of_text(label, "", text)


def _aligned(
    old: Sequence[RecordedCall],
    new: Sequence[RecordedCall],
    likenesses: Sequence[Callable[[RecordedCall], Hashable]],
) -> Iterator[_Calls]:
    """Pair what is alike by the first measure, and what lies between those by the next.

    This only says which calls to compare. It forgives nothing.
    """
    if not likenesses:
        yield from ((item, None) for item in old)
        yield from ((None, item) for item in new)
        return
    likeness, *rest = likenesses
    ours, theirs = list(map(likeness, old)), list(map(likeness, new))
    if ours == theirs:
        yield from zip(old, new, strict=True)
        return
    matcher = SequenceMatcher(None, ours, theirs, autojunk=len(theirs) > _MOST_ALIGNED_EXACTLY)
    for tag, a, b, c, d in matcher.get_opcodes():
        if tag == "equal":
            yield from zip(old[a:b], new[c:d], strict=True)
        else:
            yield from _aligned(old[a:b], new[c:d], rest)


def _question(call: RecordedCall) -> str:
    if call.new_messages:
        return "\n".join(display.turn_text(it.text, it.tool_calls) for it in call.new_messages)
    return f"{call.title} {call.content and call.content.query} {display.request_text(call)}"


def _gist(call: RecordedCall) -> str:
    """Without the words that may be ids or times."""
    return _WITH_A_DIGIT.sub("", _question(call))


def _endpoint(call: RecordedCall) -> str:
    return "model" if call.meaning else _WITH_A_DIGIT.sub("", call.title)
