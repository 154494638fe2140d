"""Comparisons as a terminal shows them: what cassettes share, and then what each has of its own."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from .._explain import words
from .._explain.words import one_line, shortened
from .._review import display
from .._review.change import Change, Topic
from .._review.comparison import Comparison, Pair
from .._review.digest import Digest, SharedChange, edits_of, told_of
from .._review.recorded import ReviewedCassette
from .._support.figures import counted
from .terminal import Piece, say

_EDITS, _NAMES, _PLACES = 5, 3, 4
_SHORT, _WHOLE = 80, 300
_RANKS = {topic: rank for rank, topic in enumerate(Topic)}


class _Call(NamedTuple):
    """What is printed of a pair of calls."""

    heading: list[Piece]
    changes: Sequence[Change]
    details: Sequence[Change]
    repeated: int
    as_a_whole: Change | None
    """What the digest has for the request of a call that was added or removed."""


class _Entry(NamedTuple):
    """What is printed of a comparison. It waits for the last one, so it holds no cassette."""

    path: Path
    titles: list[Piece]
    calls: list[_Call]
    figures: tuple[dict[str, str], dict[str, str]]
    rank: int


class PlainDiff:
    """The output of `diff`. With `full`, each cassette is told whole, whatever it shares."""

    def __init__(self, *, full: bool) -> None:
        self._full = full
        self._entries: list[_Entry] = []
        self._notes: list[str] = []

    def add(self, comparison: Comparison) -> None:
        old, new = comparison.old, comparison.new
        if not comparison.differs:
            if comparison.is_left_unfinished:
                self._notes.append(f"{new.path} is unfinished. Its calls so far are the same.")
            return
        pairs = [pair for pair in comparison.pairs if pair.state != "same"]
        topics = [each.topic for pair in pairs for each in told_of(pair, comparison)]
        shows_details = self._full or comparison.has_only_details
        calls = [_call(pair, comparison, shows_details) for pair in pairs]
        titles: list[Piece] = [_title("---", old, "bold red"), _title("+++", new, "bold green")]
        rank = min(map(_RANKS.__getitem__, topics), default=len(_RANKS))
        self._entries.append(_Entry(new.path, titles, calls, (_figures(old), _figures(new)), rank))

    def show(self, digest: Digest) -> None:
        entries = sorted(self._entries, key=lambda each: each.rank)
        if not self._full:
            for topic in Topic:
                for shared in digest.changes(topic, least=2) if topic is not Topic.DETAILS else ():
                    _show_shared(shared, topic)
        changed, untold = set(digest.changed), []
        for entry in entries:
            shares = entry.path in changed and not self._full
            if not self._show_own(entry, digest if shares else None):
                untold.append(entry)
        if details := [it for entry in untold for call in entry.calls for it in call.details]:
            say((f"Answers also differ in {_places(details)}, which --full shows.", "dim"))
        if len(entries) > 1:
            say(("All cassettes", "bold"))
            _show_figures(display.figures(digest.old), display.figures(digest.new))
        self._show_renames(digest.renamed)
        told = {entry.path for entry in entries} - {entry.path for entry in untold}
        unfinished = [path for path in digest.unfinished if path in changed and path not in told]
        if unfinished:
            say(f"Unfinished: {_names(unfinished)}")
        for path, attempts in digest.retried.items():
            say((f"{path} took {attempts} attempts to pass.", "yellow"))
        for note in self._notes:
            say(note)
        say(digest.summary)

    def _show_own(self, entry: _Entry, digest: Digest | None) -> bool:
        """Whether it has anything that was not told as shared."""
        seen: set[Hashable] = set()
        calls = [(call, self._own(call, digest, seen)) for call in entry.calls]
        if digest and not any(own for _, own in calls):
            return False
        for title in entry.titles:
            say(title)
        for call, own in calls:
            say()
            say(*call.heading)
            for change, edits in own:
                _show_change(change, edits, full=self._full)
            if above := len(call.changes) - len(own) + call.repeated:
                say((f"  {counted(above, 'change')} shown above", "dim"))
            if call.details:
                say((f"  also {_places(call.details)}, which --full shows", "dim"))
        say()
        _show_figures(*entry.figures)
        return True

    def _own(
        self, call: _Call, digest: Digest | None, seen: set[Hashable]
    ) -> list[tuple[Change, list[words.Change]]]:
        """The changes that are yet to be told, each with those of its edits that are."""
        is_shared = bool(digest and call.as_a_whole and not digest.unshared(call.as_a_whole))
        if self._full or (call.as_a_whole and not is_shared):
            return [(each, edits_of(each)) for each in call.changes]
        own, told = [], set()
        for change in call.changes:
            edits = digest.unshared(change) if digest else edits_of(change)
            gist = change.place, *((edit.old, edit.new) for edit in edits)
            if edits and change.topic is not Topic.CALLS and gist not in seen:
                own.append((change, edits))
            if change.topic is Topic.REQUESTS:
                told.add(gist)
        seen |= told
        return own

    def _show_renames(self, renamed: dict[Path, Path]) -> None:
        most = len(renamed) if self._full else 2 * _EDITS
        for new, old in islice(renamed.items(), most):
            say(("renamed ", "bold"), f"{old} → {new}")
        if len(renamed) > most:
            say((f"and {len(renamed) - most:,} more, which --full shows", "dim"))


def _call(pair: Pair, comparison: Comparison, shows_details: bool) -> _Call:
    call = pair.new or pair.old
    assert call
    was = ""
    if pair.old and pair.new and pair.old.number != pair.new.number:
        was = f" (was #{pair.old.number})"
    name = call.model or call.address
    heading: list[Piece] = [(f"#{call.number}{was} {pair.state}", "bold"), (f"  {name}", "dim")]
    told = told_of(pair, comparison)
    if not (pair.old and pair.new):
        return _Call(heading, pair.changes, (), 0, told[0])
    if shows_details:
        return _Call(heading, told, (), pair.repeated, None)
    return _Call(heading, pair.changes, pair.details, pair.repeated, None)


def _title(sign: str, recording: ReviewedCassette, style: str) -> Piece:
    state = " [unfinished]" if recording.totals.size else " [absent]"
    return f"{sign} {recording.path}{'' if recording.cassette.finished else state}", style


def _figures(recording: ReviewedCassette) -> dict[str, str]:
    return {"tools": ", ".join(recording.tool_names) or "none", **display.figures(recording.totals)}


def _show_figures(olds: dict[str, str], news: dict[str, str]) -> None:
    for name, before in olds.items():
        after = news[name]
        if before != after:
            say((f"  {name:11}", "bold"), (before, "red"), " → ", (after, "green"))
        elif before not in ("none", "0", "-"):
            say((f"  {name:11}{before}", "dim"))
    say()


def _show_shared(shared: SharedChange, topic: Topic) -> None:
    count = counted(len(shared.paths), "cassette")
    say((f"In {count}", "bold"), (f": {_names(shared.paths)}", "dim"))
    say((f"  {'a call to ' if topic is Topic.CALLS else ''}{shared.where}", "cyan"))
    _show_edits(shared.edits)
    say()


def _show_change(change: Change, edits: list[words.Change], *, full: bool) -> None:
    old, new = change.old, change.new
    say((f"  {change.where}", "cyan"))
    is_short = max(len(old), len(new)) <= _SHORT or change.where == "url"
    is_rewritten = len(edits) == 1 and not (edits[0].before or edits[0].after)
    is_whole = full or is_rewritten or (is_short and len(edits) == len(edits_of(change)))
    # Whole lines would not show a change that lies in the white space alone.
    is_unseen = bool(old and new) and any(_is_unseen(edit) for edit in edits)
    if is_whole and (full or not is_unseen):
        for sign, text, style in ("-", old, "red"), ("+", new, "green"):
            for line in (text if full else _cut(text)).splitlines():
                say((f"    {sign} {line}", style))
    if is_unseen or not is_whole:
        _show_edits([*filter(_is_unseen, edits)] if full else edits, len(edits) if full else _EDITS)


def _is_unseen(edit: words.Change) -> bool:
    return display.looks_the_same(edit.old, edit.new)


def _show_edits(edits: list[words.Change], most: int = _EDITS) -> None:
    for each in edits[:most]:
        marked: list[Piece] = [
            (f"{opening}{display.spelt_out(_cut(text))}{closing}", style)
            for opening, text, closing, style in [
                ("[-", each.old, "-]", "red"),
                ("{+", each.new, "+}", "green"),
            ]
            if text
        ]
        say("    ", one_line(each.before), *marked, one_line(each.after))
    if len(edits) > most:
        say((f"    and {counted(len(edits) - most, 'more edit')}, which --full shows", "dim"))


def _cut(text: str) -> str:
    return text if len(text) <= _WHOLE else f"{shortened(text, _WHOLE)} ({len(text):,} characters)"


def _places(changes: Iterable[Change]) -> str:
    places = list(dict.fromkeys(each.place for each in changes))
    more = f" and {len(places) - _PLACES:,} more" if len(places) > _PLACES else ""
    return ", ".join(shortened(one_line(each), _SHORT) for each in places[:_PLACES]) + more


def _names(paths: Collection[Path]) -> str:
    more = f" and {len(paths) - _NAMES:,} more" if len(paths) > _NAMES else ""
    return ", ".join(map(str, islice(paths, _NAMES))) + more
