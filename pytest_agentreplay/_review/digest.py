"""The digest of many comparisons, in which a change that tests share stands once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from .._explain import words
from .._support.figures import counted
from . import display
from .change import Change, Topic, readable
from .comparison import Comparison, Pair
from .recorded import ReviewedCassette, Totals

_MOST_EDITS = 24
"""A request with more edits than this in one text has had that text rewritten."""
_MOST_ANSWER_EDITS = 3


@dataclass
class SharedChange:
    """Edits at one place, with the cassettes that have them all."""

    where: str
    edits: list[words.Change]
    """With the text around them in the first of those cassettes."""
    paths: dict[Path, None] = field(default_factory=dict)
    is_trivial: bool = False


class Digest:
    """What changed in a suite. It takes one comparison at a time, and keeps no cassette."""

    def __init__(self) -> None:
        self.compared = 0
        self.changed: list[Path] = []
        self.added: list[Path] = []
        self.removed: list[Path] = []
        self.renamed: dict[Path, Path] = {}
        """The old path for each new one."""
        self.unfinished: list[Path] = []
        self.faulty: list[Path] = []
        self.retried: dict[Path, int] = {}
        """The attempts that each new recording took, where one was not enough."""
        self.old = self.new = Totals()
        self.costs: dict[Path, tuple[Totals, Totals]] = {}
        self._shared: dict[Topic, dict[Hashable, SharedChange]] = {topic: {} for topic in Topic}

    @property
    def differs(self) -> bool:
        return bool(self.changed or self.added or self.removed)

    @property
    def summary(self) -> str:
        """How many cassettes changed, of those that there are now. A renamed one counts once."""
        present = counted(self.compared - len(self.removed), "cassette")
        sentences = [f"{len(self.changed) or 'None'} of {present} changed."]
        for count, one, many in [
            (len(self.renamed), "was renamed", "were renamed"),
            (len(self.added), "is new", "are new"),
            (len(self.removed), "other was removed", "others were removed"),
        ]:
            if count:
                sentences.append(f"{count:,} {one if count == 1 else many}.")
        return " ".join(sentences)

    def add(self, comparison: Comparison) -> None:
        old, new, path = comparison.old, comparison.new, comparison.new.path
        self.compared += 1
        self.old, self.new = self.old + old.totals, self.new + new.totals
        if comparison.was:
            self.renamed[path] = comparison.was
        if new.attempts > 1 and _last_run(new) != _last_run(old):
            self.retried[path] = new.attempts
        if new.warnings:
            self.faulty.append(path)
        if comparison.is_left_unfinished:
            self.unfinished.append(path)
        if bool(old.totals.size) != bool(new.totals.size):
            (self.added if new.totals.size else self.removed).append(path)
        elif comparison.differs:
            self.changed.append(path)
            self._share(comparison)
        if display.cost_of(old.totals) != display.cost_of(new.totals):
            self.costs[path] = old.totals, new.totals

    def changes(self, topic: Topic, *, least: int = 1) -> list[SharedChange]:
        """Those that at `least` so many cassettes have. The most widely shared come first."""
        joined: dict[Hashable, SharedChange] = {}
        for each in self._shared[topic].values():
            if len(each.paths) >= least:
                key = each.where, *each.paths
                joined.setdefault(key, replace(each, edits=[])).edits += each.edits
        return sorted(joined.values(), key=lambda each: (each.is_trivial, -len(each.paths)))

    def unshared(self, change: Change) -> list[words.Change]:
        """Those of its edits that only one cassette has."""
        shared = self._shared[change.topic]
        own = (
            edits
            for key, edits in _keyed(change)
            if key not in shared or not _is_shared(shared[key])
        )
        return [edit for edits in own for edit in edits]

    def _share(self, comparison: Comparison) -> None:
        for pair in comparison.pairs:
            for change in told_of(pair, comparison):
                for key, edits in _keyed(change):
                    new = SharedChange(change.where, edits, is_trivial=change.is_trivial)
                    shared = self._shared[change.topic].setdefault(key, new)
                    shared.paths[comparison.new.path] = None


def told_of(pair: Pair, comparison: Comparison) -> list[Change]:
    """Its changes in a digest. The request of an added or removed call is one, the first."""
    if pair.old and pair.new:
        details = pair.details
        if details and comparison.has_only_details:
            details = tuple(replace(each, topic=Topic.ANSWERS) for each in details)
        return [*pair.changes, *details]
    call = pair.old or pair.new
    assert call
    messages = call.new_messages
    said = messages[-1].text if messages else " ".join(display.labelled_request(call).values())
    said = readable(said or call.address)
    texts = ("", said) if pair.new else (said, "")
    answer = [each for each in pair.changes if each.topic is not Topic.CALLS]
    return [Change(call.model or call.title, *texts, Topic.CALLS), *answer]


def _last_run(recording: ReviewedCassette) -> list[str]:
    return [line.run for line in recording.cassette.finishes[-1:]]


def _is_shared(change: SharedChange) -> bool:
    return len(change.paths) > 1


def _keyed(change: Change) -> Iterator[tuple[Hashable, list[words.Change]]]:
    """Each edit of a request by itself, since a test may have its own beside a shared one."""
    edits = edits_of(change)
    if change.topic is not Topic.REQUESTS:
        yield (change.place, *((edit.old, edit.new) for edit in edits)), edits
        return
    seen: Counter[tuple[str, str]] = Counter()  # One edit may be made at several places of a text.
    for edit in edits:
        seen[edit.old, edit.new] += 1
        yield (change.place, edit.old, edit.new, seen[edit.old, edit.new]), [edit]


@lru_cache(maxsize=256)
def edits_of(change: Change) -> list[words.Change]:
    """Edits that cover all of a change. If they are too many, one from where the texts part."""
    most = _MOST_EDITS if change.topic is Topic.REQUESTS else _MOST_ANSWER_EDITS
    old, new = display.both_unescaped(change.old, change.new)
    found = words.all_changes(old, new, most) if old and new else []
    if 0 < len(found) <= most:
        return found
    same = words.common_start(old, new)
    start = max(old.rfind(" ", 0, same) + 1, same - 32)
    before = old[:start] if start <= 32 else "…" + old[start - 32 : start]
    return [words.Change(before, old[start:], new[start:], "")]
