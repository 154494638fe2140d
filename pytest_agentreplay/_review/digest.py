"""The digest of many comparisons, in which a change that tests share stands once."""

from __future__ import annotations

import enum
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from .._explain import words
from . import display
from .comparison import Change, Comparison, Pair
from .recorded import Totals

_MOST_EDITS = 12
"""A request with more edits than this in one text has had that text rewritten."""
_MOST_ANSWER_EDITS = 2


class Topic(enum.Enum):
    """A kind of change. They are told in this order."""

    REQUESTS = "Requests"
    CALLS = "Calls added or removed"
    TOOLS = "Tool calls"
    ANSWERS = "Answers"


@dataclass
class SharedChange:
    """Edits at one place, with the cassettes that have them all."""

    where: str
    edits: list[words.Change]
    """With the text around them in the first of those cassettes."""
    paths: dict[Path, None] = field(default_factory=dict)


class Digest:
    """What changed in a suite. It takes one comparison at a time, and keeps no cassette."""

    def __init__(self) -> None:
        self.compared = 0
        self.changed: list[Path] = []
        self.added: list[Path] = []
        self.removed: list[Path] = []
        self.unfinished: list[Path] = []
        self.faulty: list[Path] = []
        self.old = self.new = Totals()
        self.costs: dict[Path, tuple[Totals, Totals]] = {}
        self._shared: dict[Topic, dict[Hashable, SharedChange]] = {topic: {} for topic in Topic}

    def add(self, comparison: Comparison) -> None:
        old, new, path = comparison.old, comparison.new, comparison.new.path
        self.compared += 1
        self.old, self.new = self.old + old.totals, self.new + new.totals
        if new.warnings:
            self.faulty.append(path)
        if comparison.is_left_unfinished:
            self.unfinished.append(path)
        if not comparison.differs:
            return
        if display.cost_of(old.totals) != display.cost_of(new.totals):
            self.costs[path] = old.totals, new.totals
        if not (old.totals.size and new.totals.size):
            (self.added if new.totals.size else self.removed).append(path)
            return
        self.changed.append(path)
        for topic, where, edits in (each for pair in comparison.pairs for each in _edits(pair)):
            # The same tool or message has another index in another test.
            key = re.sub(r"\[\d+\]", "[]", where), *((edit.old, edit.new) for edit in edits)
            self._shared[topic].setdefault(key, SharedChange(where, edits)).paths[path] = None

    def changes(self, topic: Topic) -> list[SharedChange]:
        """The most widely shared first."""
        joined: dict[Hashable, SharedChange] = {}
        for each in self._shared[topic].values():
            key = each.where, *each.paths
            joined.setdefault(key, SharedChange(each.where, [], each.paths)).edits += each.edits
        return sorted(joined.values(), key=lambda each: -len(each.paths))


def _edits(pair: Pair) -> Iterator[tuple[Topic, str, list[words.Change]]]:
    """Each edit of a request by itself, since a test may have its own beside a shared one."""
    if pair.state in ("added", "removed"):
        call = pair.old or pair.new
        assert call
        messages = call.new_messages
        said = messages[-1].text if messages else " ".join(display.labelled_request(call).values())
        texts = ("", said or call.address) if pair.new else (said or call.address, "")
        yield Topic.CALLS, call.model or call.title, _in_texts(Change("", *texts), 1)
    for change in pair.changes:
        if change.in_answer:
            topic = Topic.TOOLS if change.where.startswith("tool calls") else Topic.ANSWERS
            yield topic, change.where, _in_texts(change, _MOST_ANSWER_EDITS)
        elif pair.state == "changed":
            for edit in _in_texts(change, _MOST_EDITS):
                yield Topic.REQUESTS, change.where, [edit]


@lru_cache(maxsize=256)
def _in_texts(change: Change, most: int) -> list[words.Change]:
    """The edits, or past `most` of them, a single one from where the texts part."""
    old, new = display.both_unescaped(*change.steady)
    found = words.changes(old, new, most + 1) if old and new else []
    if 0 < len(found) <= most:
        return found
    same = words.common_start(old, new)
    start = max(old.rfind(" ", 0, same) + 1, same - 32)
    before = old[:start] if start <= 32 else "…" + old[start - 32 : start]
    return [words.Change(before, old[start:], new[start:], "")]
