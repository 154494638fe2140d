"""The matcher, which hands out a cassette's lines: each once, an exact match first.

Its steps go from cheap to dear, and most requests end at the first: the request as it was sent,
then with the next line's values in it, then its stored form, then its shape.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from .._cassette.lines import Key, Line
from .._cassette.reading import Cassette
from .._support.generated import Ids
from .._support.model import CallKind, Editor
from .._support.settings import Settings
from .content import Parsed, content_hash
from .stored import StoredForms, StoredRequest
from .volatile.machine import Machine

if TYPE_CHECKING:
    from .loose import LooseMatcher
    from .shapes import Normalize, Shape


class Unmatched(NamedTuple):
    """A request that no line answers."""

    kind: CallKind
    key: Key
    """Reserved for this call, should it be recorded."""
    stored: StoredRequest


class Matcher:
    """One test's way through a cassette. Of lines that tie, the one sent first wins."""

    def __init__(
        self,
        cassette: Cassette,
        settings: Settings,
        forms: StoredForms,
        machine: Machine,
        normalize: Normalize,
    ) -> None:
        self.cassette = cassette
        self.settings = settings
        self.forms = forms
        self.declared: list[str] = []
        self.used: set[Line] = set()
        self._machine = machine
        self._normalize = normalize
        self._next: dict[tuple[str, str], int] = {}
        self._exact: set[Line] = set()
        self._exact_hits: list[Line] = []
        """Those whose values the renaming has not yet been told of."""
        self._loose: LooseMatcher | None = None

    def afresh(self, cassette: Cassette, settings: Settings) -> Matcher:
        """A matcher for the same test, which has used no line yet."""
        matcher = Matcher(cassette, settings, self.forms, self._machine, self._normalize)
        matcher.declared = self.declared
        return matcher

    def as_sent(self, parsed: Parsed, parent: str) -> Line | None:
        """The line for a request that holds nothing to redact or rename."""
        if parsed.kind is CallKind.WINDOW:
            return None
        occurrence = self._next.get((parsed.hash, parent), 0)
        key = Key(parsed.hash, occurrence, parent)
        line = self.cassette.answers.get(key)
        if line is None or line in self.used or not self.cassette.stands(line):
            return None
        return self._take_exact(line, key)

    def find(self, parsed: Parsed, parent: str) -> Line | Unmatched:
        if parsed.kind is CallKind.WINDOW:
            return self._window(parsed, parent)
        if found := self._by_shortcut(parsed, parent):
            return found
        while True:
            stored = self.forms.of(parsed.content)
            key, line = self._next_key(content_hash(stored.content), parent)
            shape = self.shape(stored) if line and self._places_swapped else None
            # Markers that were renamed no longer mean what they say, so they cannot match exactly.
            swapped = shape is not None and any(kind == "place" for kind, _ in shape.values)
            if line and not swapped:
                return self._take_exact(line, key)
            if not any(self.unused()):
                break
            shape = self.shape(stored)
            if found := self.loose.find(shape, key, own_key_too=swapped):
                return self._take(found, None if line and found is not line else key)
            if not self.loose.infer(shape, self._declared(), self.unused()):
                break
        while key in self.cassette.answers and self.cassette.stands(self.cassette.answers[key]):
            key = Key(key.content_hash, key.occurrence + 1, parent)
        self._next[key.content_hash, parent] = key.occurrence + 1
        return Unmatched(parsed.kind, key, stored)

    def _window(self, parsed: Parsed, parent: str) -> Line | Unmatched:
        """A window has no occurrence and no renaming, and answers as often as it is asked."""
        stored = self.forms.of(parsed.content)
        key = Key(content_hash(stored.content), 0, parent)
        line = self.cassette.answers.get(key)
        return self._take(line, None) if line else Unmatched(parsed.kind, key, stored)

    def give_back(self, key: Key) -> None:
        """Free a reserved key, unless a later one has been handed out."""
        if self._next.get((key.content_hash, key.parent)) == key.occurrence + 1:
            self._next[key.content_hash, key.parent] = key.occurrence

    def extend(self, newer: Cassette, own_run: str) -> None:
        lines = [
            line
            for key, line in newer.answers.items()
            if key not in self.cassette.answers and line.run != own_run
        ]
        self.cassette.extend(lines, newer)
        vars(self).pop("_last_standing", None)
        if self._loose:
            self._loose.take_in(lines)

    def editor(self, line: Line, port: int) -> Editor | None:
        moved = self._loose.renaming.moved.get(line.run, {}) if self._loose else {}
        volatile = line.volatile
        if not moved and not (volatile and (volatile.places or volatile.port not in (0, port))):
            return None
        from .volatile.rebind import editor_for, without_those_in

        if line in self._exact and (content := moved and self.cassette.content(line)):
            moved = without_those_in(content, moved)
        places = self.forms.places.seen
        if line.result or (line.key and line.key.parent):
            places = self.forms.fixed_places() | places
        return editor_for(line, moved, places, port, self._loose.ids if self._loose else Ids())

    def unused(self) -> Iterator[Line]:
        if len(self.used) < len(self.cassette.calls):
            yield from (line for line in reversed(self.cassette.calls) if line not in self.used)

    def shape(self, stored: StoredRequest) -> Shape:
        return self.loose.today(stored.content, self._declared())

    def renamed(self) -> list[tuple[str, str, str, str]]:
        return self._loose.renaming.pairs() if self._loose else []

    @property
    def loose(self) -> LooseMatcher:
        loose = self._unprepared()
        loose.prepare(self.settings, self._exact_hits)
        return loose

    def _unprepared(self) -> LooseMatcher:
        if self._loose is None:
            from .loose import LooseMatcher

            self._loose = LooseMatcher(
                self.cassette, self.forms, self._machine.generated, self._normalize, self.used
            )
        return self._loose

    def _by_shortcut(self, parsed: Parsed, parent: str) -> Line | None:
        if len(self.used) >= len(self.cassette.calls):
            return None
        line = self._unprepared().shortcut.find(parsed, parent, self.used)
        if line:
            self._exact_hits.append(line)  # Its ids aside, it is one.
        return line and self._take(line, None)

    def _declared(self) -> list[str]:
        return [self.forms.text(value) for value in self.declared]

    @property
    def _places_swapped(self) -> bool:
        moved = self._loose.renaming.moved.values() if self._loose else ()
        return any("place" in kinds for kinds in moved)

    def _take_exact(self, line: Line, key: Key) -> Line:
        self._exact_hits.append(line)
        self._exact.add(line)
        return self._take(line, key)

    def _take(self, line: Line, key: Key | None) -> Line:
        self.used.add(line)
        if key:
            self._next[key.content_hash, key.parent] = key.occurrence + 1
        return line

    def _next_key(self, digest: str, parent: str) -> tuple[Key, Line | None]:
        occurrence = self._next.get((digest, parent), 0)
        while True:
            key = Key(digest, occurrence, parent)
            line = self.cassette.answers.get(key)
            if line is None:
                return key, None
            if not self.cassette.stands(line):
                # An error that was never confirmed: step on to its retry, or else take its place.
                if occurrence > self._last_standing.get((digest, parent), -1):
                    return key, None
            elif line not in self.used:
                return key, line
            occurrence += 1

    @cached_property
    def _last_standing(self) -> dict[tuple[str, str], int]:
        keys = sorted(
            (line.key for line in self.cassette.calls if line.key), key=lambda key: key.occurrence
        )
        return {(key.content_hash, key.parent): key.occurrence for key in keys}
