"""The matcher, which hands out a cassette's lines: each once, an exact match first.

Its steps go from cheap to dear, and most requests end at the first: the request as it was sent,
then with the next line's values in it, then its stored form, then its shape.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from .._cassette.lines import VERSION, Key, Line
from .._cassette.reading import Cassette
from .._secrets.looks import is_a_dummy
from .._secrets.secrets import is_in_a_secrets_variable
from .._support.blocking import about_to_block
from .._support.generated import Ids
from .._support.model import CallKind, Content, Editor
from .._support.settings import Settings
from .content import Parsed
from .repeats import Hasher
from .stored import StoredRequest
from .ties import Obstacle, Sent, Ties
from .versions import Versions
from .volatile.renaming import PLACE
from .walk import Walker

if TYPE_CHECKING:
    from .loose import LooseMatcher
    from .shapes import Normalize, Shape


class Unmatched(NamedTuple):
    """A request that no line answers."""

    kind: CallKind
    key: Key
    """Reserved for this call, should it be recorded."""
    stored: StoredRequest
    sent: Sent
    obstacle: Obstacle | None = None
    """What ruled out a line whose request is equal."""


class _Form(NamedTuple):
    """Today's request as one format version stores it."""

    version: int
    stored: StoredRequest
    hash: str


def _unveiled(content: Content, texts: dict[str, str]) -> Content:
    """The request as it was sent when the code had the real claims and cookies."""

    def change(text: str, found: list[None]) -> str:
        for stand_in in filter(text.__contains__, texts):
            text = text.replace(stand_in, texts[stand_in])
        return text

    return Walker(change).content(content)[0]


class Matcher:
    """One test's way through a cassette. Of lines that tie, the one sent first wins."""

    def __init__(
        self, cassette: Cassette, settings: Settings, versions: Versions, normalize: Normalize
    ) -> None:
        self.cassette = cassette
        self.settings = settings
        self.versions = versions
        self.ties = Ties(cassette, versions.is_fixed)
        self.declared: list[str] = []
        self.used: set[Line] = set()
        self._normalize = normalize
        self._hasher = Hasher()
        self._formats: list[int] = []
        """The format versions of the lines, the oldest first."""
        self._next: dict[tuple[str, str], int] = {}
        self._reserved: dict[tuple[str, str], int] = {}
        self._exact: set[Line] = set()
        self._exact_hits: list[Line] = []
        """Those whose values the renaming has not yet been told of."""
        self._loose: LooseMatcher | None = None
        self._take_in([*cassette.superseded, *cassette.answers.values()])

    def afresh(self, cassette: Cassette, settings: Settings) -> Matcher:
        """A matcher for the same test, which has used no line yet."""
        matcher = Matcher(cassette, settings, self.versions, self._normalize)
        matcher.declared = self.declared
        return matcher

    def as_sent(self, parsed: Parsed, parent: str) -> Line | None:
        """The line for a request that holds nothing to redact or rename."""
        if parsed.kind is CallKind.WINDOW or len(self._formats) != 1:
            return None
        key = Key(parsed.hash, self._next.get((parsed.hash, parent), 0), parent)
        line = self.cassette.answers.get(key)
        if line is None or line in self.used or not self.cassette.stands(line):
            return None
        sent = self.ties.of(parsed, self.settings)
        return self._take(line, sent, exact=True) if self.ties.is_best(line, sent) else None

    def find(self, parsed: Parsed, parent: str) -> Line | Unmatched:
        sent = self.ties.of(parsed, self.settings)
        if parsed.kind is CallKind.WINDOW:
            return self._window(sent, parent)
        found = self._by_shortcut(sent, parent) or self._search(sent, parsed.content, parent)
        for content in self._other_spellings(parsed.content) if found is None else ():
            if found := self._search(sent, content, parent):
                break
        if isinstance(found, Line):
            return found
        about_to_block()  # A miss report and a live call both read files.
        _, stored, digest = self._form(parsed, parsed.content, VERSION)
        group = digest, parent
        occurrence = max(self._reserved.get(group, 0), self._first_free(*group))
        while (line := self.cassette.answers.get(Key(digest, occurrence, parent))) and (
            self.cassette.stands(line)
        ):
            occurrence += 1
        self._reserved[group] = occurrence + 1
        if not any(self._equal(*group)):  # One that was ruled out may answer a later call.
            self._next[group] = occurrence + 1
        return Unmatched(parsed.kind, Key(digest, occurrence, parent), stored, sent, found)

    def _search(self, sent: Sent, content: Content, parent: str) -> Line | Obstacle | None:
        """In each format version, an equal request goes before one of the same shape."""
        obstacle = None
        while any(self.unused()):
            forms = [self._form(sent.parsed, content, version) for version in self._formats]
            for form in forms:
                lines = () if self._has_swapped_places(form) else self._equal(form.hash, parent)
                found = self.ties.choose((line for line in lines if line.v == form.version), sent)
                if isinstance(found, Line):
                    return self._take(found, sent, exact=True)
                obstacle = obstacle or found
            shapes = [(form, self._shape(form.stored, form.version)) for form in forms]
            for form, shape in shapes:
                if isinstance(
                    found := self.ties.choose(self._alike(form, shape, parent), sent), Line
                ):
                    recorded = self.loose.recorded(found)
                    self.loose.bind(found, recorded.values if recorded else (), shape.values)
                    self._count(forms, sent.parsed, content, parent)
                    return self._take(found, sent)
                obstacle = obstacle or found
            if not any(self._infer(form.version, shape) for form, shape in shapes):
                break
        return obstacle

    def _form(self, parsed: Parsed, content: Content, version: int) -> _Form:
        stored = self.versions.of(content, version, parsed.media)
        is_as_sent = stored.content is parsed.content
        return _Form(
            version, stored, parsed.hash if is_as_sent else self._hasher.of(stored.content)
        )

    def _alike(self, form: _Form, shape: Shape, parent: str) -> Iterator[Line]:
        # A later occurrence of this very request is not an answer to this one.
        own = "" if self._has_swapped_places(form) else form.hash
        lines = self.loose.candidates(form.version, shape, parent)
        return (line for line in lines if line.key and line.key.content_hash != own)

    def _infer(self, version: int, shape: Shape) -> bool:
        lines = (line for line in self.unused() if line.v == version)
        return self.loose.infer(shape, self._declared(version), lines)

    def _count(self, forms: list[_Form], parsed: Parsed, content: Content, parent: str) -> None:
        """A call that a line of another hash answers still takes its own occurrence."""
        current = [] if VERSION in self._formats else [self._form(parsed, content, VERSION)]
        for digest in {form.hash for form in forms + current}:
            if not any(self._equal(digest, parent)):
                self._next[digest, parent] = self._first_free(digest, parent) + 1

    def _other_spellings(self, content: Content) -> Iterator[Content]:
        yield from self._with_recorded_keys(content)
        volatiles = filter(None, (line.volatile for line in self.unused()))
        texts = {stand_in: text for each in volatiles for stand_in, text in each.unveiled.items()}
        if texts and (unveiled := _unveiled(content, texts)) != content:
            yield unveiled
            yield from self._with_recorded_keys(unveiled)

    def _with_recorded_keys(self, content: Content) -> Iterator[Content]:
        """The request with the recording machine's key, where it has none or only a dummy."""
        lacking = (line.volatile.parameters for line in self.unused() if line.volatile)
        for keys in map(dict, dict.fromkeys(tuple(each.items()) for each in lacking if each)):
            given = [str(content.query.get(name) or "") for name in keys]
            if all(is_a_dummy(value) or is_in_a_secrets_variable(value) for value in given):
                yield replace(content, query=content.query | keys)

    def _window(self, sent: Sent, parent: str) -> Line | Unmatched:
        """A window has no occurrence and no rules, and answers as often as it is asked."""
        for version in dict.fromkeys([*self._formats, VERSION]):
            _, stored, digest = self._form(sent.parsed, sent.parsed.content, version)
            key = Key(digest, 0, parent)
            if (line := self.cassette.answers.get(key)) and (
                line.v == version or version == VERSION
            ):
                return self._take(line, sent)
        for line in self.cassette.calls if stored.secrets else ():
            content = (
                line.kind is CallKind.WINDOW
                and line.key
                and line.key.parent == parent
                and self.cassette.content(line)
            )
            if content and self.loose.differs_only_in_secrets(line, content, stored.content):
                return self._take(line, sent)
        return Unmatched(CallKind.WINDOW, key, stored, sent)

    def _take_in(self, lines: list[Line]) -> None:
        self._formats = sorted({*self._formats, *(line.v for line in lines)})
        for volatile in filter(None, (line.volatile for line in lines if line.v > 1)):
            if stand_ins := volatile.stand_ins + volatile.secrets:
                self.versions.secrets.know_stand_ins(stand_ins)
                self.versions.machine.replayed.update(volatile.stand_ins)
            for marker, forms in volatile.places.items():
                self.versions.recorded_ports.update(forms if "port-" in marker else ())

    def give_back(self, key: Key) -> None:
        """Free a reserved key, unless a later one has been handed out."""
        for counts in self._next, self._reserved:
            if counts.get((key.content_hash, key.parent)) == key.occurrence + 1:
                counts[key.content_hash, key.parent] = key.occurrence

    def extend(self, newer: Cassette, own_run: str) -> None:
        lines = [
            line
            for key, line in newer.answers.items()
            if key not in self.cassette.answers and line.run != own_run
        ]
        self.cassette.extend(lines, newer)
        self._take_in(lines)
        vars(self).pop("_last_standing", None)
        if self._loose:
            self._loose.take_in(lines)

    def editor(self, line: Line, port: int) -> Editor | None:
        moved = self._loose.renaming.moved.get(line.run, {}) if self._loose else {}
        volatile, guessed = line.volatile, self.versions.secrets.guessed if line.v > 1 else {}
        has_places = volatile and (volatile.places or volatile.port not in (0, port))
        if not (moved or has_places or guessed):
            return None
        from .volatile.rebind import editor_for, without_those_in

        if line in self._exact and (content := moved and self.cassette.content(line)):
            moved = without_those_in(content, moved)
        forms = self.versions.forms(line.v)
        places = forms.places.seen
        if line.result or (line.key and line.key.parent):
            places = forms.fixed_places() | places
        ids = self._loose.ids if self._loose else Ids()
        return editor_for(line, moved, places, port, ids, guessed)

    def unused(self) -> Iterator[Line]:
        if len(self.used) < len(self.cassette.calls):
            yield from (line for line in reversed(self.cassette.calls) if line not in self.used)

    def shape(self, unmatched: Unmatched) -> Shape:
        """To compare with those of the lines, so in the newest version that they have."""
        if self._formats == [1]:
            parsed = unmatched.sent.parsed
            return self._shape(self.versions.of(parsed.content, 1, parsed.media), 1)
        return self._shape(unmatched.stored, VERSION)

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

            self._loose = LooseMatcher(self.cassette, self.versions, self._normalize, self.used)
        return self._loose

    def _by_shortcut(self, sent: Sent, parent: str) -> Line | None:
        if len(self.used) >= len(self.cassette.calls):
            return None
        is_best = partial(self.ties.is_best, sent=sent)
        line = self._unprepared().shortcut.find(sent.parsed, parent, self.used, is_best)
        if line:
            self._exact_hits.append(line)  # Its ids aside, it is one.
        return line and self._take(line, sent)

    def _shape(self, stored: StoredRequest, version: int) -> Shape:
        return self.loose.today(stored.content, self._declared(version))

    def _declared(self, version: int) -> list[str]:
        return list(map(self.versions.forms(version).text, self.declared))

    def _has_swapped_places(self, form: _Form) -> bool:
        """Markers that were renamed no longer mean what they say, so they cannot match exactly."""
        moved = self._loose.renaming.moved.values() if self._loose else ()
        return any(PLACE in kinds for kinds in moved) and PLACE in dict(
            self._shape(form.stored, form.version).values
        )

    def _take(self, line: Line, sent: Sent, *, exact: bool = False) -> Line:
        self.used.add(line)
        self.ties.take(line, sent)
        if exact:
            self._exact_hits.append(line)
            self._exact.add(line)
        assert line.key
        if (
            self._next.get(group := (line.key.content_hash, line.key.parent), 0)
            == line.key.occurrence
        ):
            self._next[group] = line.key.occurrence + 1
        return line

    def _occurrences(self, digest: str, parent: str) -> Iterator[Line]:
        """The lines with this hash, from the first that is still to come."""
        group = digest, parent
        for occurrence in count(self._next.get(group, 0)):
            line = self.cassette.answers.get(Key(digest, occurrence, parent))
            if line is None:
                return
            # An error that was never confirmed: step on to its retry, or else take its place.
            if not self.cassette.stands(line) and occurrence > self._last_standing.get(group, -1):
                return
            is_spent = line in self.used or not self.cassette.stands(line)
            if is_spent and occurrence == self._next.get(group, 0):
                self._next[group] = occurrence + 1
            yield line

    def _equal(self, digest: str, parent: str) -> Iterator[Line]:
        lines = self._occurrences(digest, parent)
        return (line for line in lines if line not in self.used and self.cassette.stands(line))

    def _first_free(self, digest: str, parent: str) -> int:
        keys = [line.key for line in self._occurrences(digest, parent)]
        return keys[-1].occurrence + 1 if keys and keys[-1] else self._next.get((digest, parent), 0)

    @cached_property
    def _last_standing(self) -> dict[tuple[str, str], int]:
        keys = sorted(
            (line.key for line in self.cassette.calls if line.key), key=lambda key: key.occurrence
        )
        return {(key.content_hash, key.parent): key.occurrence for key in keys}
