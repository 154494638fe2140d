"""The matcher, which hands out a cassette's lines: each once, an exact match first.

It compares a request as it was sent, then in its stored form, and then by its shape. Most requests
end at the first step. Nothing but the matcher marks a line as used.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, count, islice
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct, structs

from .._cassette.lines import Key, Line, Unstored, Volatile
from .._cassette.reading import Cassette
from .._secrets.looks import is_a_dummy
from .._secrets.secrets import is_in_a_secrets_variable
from .._support.generated import Ids
from .._support.model import CallKind, Content, Editor
from .._support.settings import Settings
from .._wire.canonical import content_hash
from .._wire.history import Histories
from .content import Parsed
from .fingerprints import Sent, fingerprinted, with_headers
from .stored import StoredRequest
from .surroundings import Surroundings
from .ties import Obstacle, Ties, in_doubt
from .treatment import unequal
from .volatile.home import HOME, is_unnamed, unnamed
from .volatile.places import ROOT, other_port
from .volatile.renaming import PLACE, Pairs
from .walk import Walker

if TYPE_CHECKING:
    from .leeway import Leeway
    from .loose import LooseMatcher
    from .shapes import Shape

_WORTH_SHARING = 4096
"""Bytes in a request whose history is compared with earlier ones."""
_MOST_LOST = 50
"""Lines without a request that one call is tried against. Calls mostly keep their order."""
Veto = Callable[[Line], Obstacle | None]
"""Tells whether a line that has the right request is ruled out by what came before."""


class Unmatched(Struct, frozen=True):
    """A request that no line answers."""

    kind: CallKind
    key: Key
    """Reserved for this call, should it be recorded."""
    stored: StoredRequest
    sent: Sent
    obstacle: Obstacle | None = None
    """What ruled out a line whose request is equal."""


class _Form(NamedTuple):
    """Today's request in its stored form, and the hash of that."""

    stored: StoredRequest
    hash: str


def _unveiled(content: Content, texts: dict[str, str]) -> Content:
    """The request as it was sent when the code had the real claims and cookies."""

    def change(text: str, found: list[None]) -> str:
        for stand_in in filter(text.__contains__, texts):
            text = text.replace(stand_in, texts[stand_in])
        return text

    return Walker(change).content(content)[0]


def _of_other_runs(runs: Set[str], veto: Veto | None, line: Line) -> Obstacle | None:
    """A veto on the lines of all but these runs, on top of another."""
    if line.run not in runs:
        return Obstacle(line, "another root folder", "Its paths began in another folder.")
    return veto(line) if veto else None


class Matcher:
    """One test's way through a cassette. Of lines that tie, the one sent first wins."""

    def __init__(self, cassette: Cassette, settings: Settings, around: Surroundings) -> None:
        self.cassette = cassette
        self.settings = settings
        self.around = around
        self._ties = Ties(cassette)
        self._pairs: dict[Line, Pairs] = {}
        """Those of the lines that the search under way has found by their shapes."""
        self._last_keyed: tuple[Parsed, Parsed] | None = None
        self._used: set[Line] = set()
        self.used: Set[Line] = self._used
        self._histories = Histories()
        self._next: dict[tuple[str, str], int] = {}
        self._reserved: dict[tuple[str, str], int] = {}
        self._exact: set[Line] = set()
        self._exact_hits: deque[Line] = deque()
        """Those whose values the renaming has not yet been told of."""
        self._former_names: dict[str, str] = {}
        """By the name of a function that runs today, that under which its calls were recorded."""
        self._roots: dict[str, str] = {}
        """The root of each run whose lines have answered only under that, and not under today's."""
        self._loose: LooseMatcher | None = None
        self._veto: Veto | None = None
        self._take_in(cassette.lines)

    def afresh(self, cassette: Cassette, settings: Settings) -> Matcher:
        """A matcher for the same test, which has used no line yet."""
        return Matcher(cassette, settings, self.around)

    def would_find(self, lines: Iterable[Line], parsed: Parsed, parent: str) -> bool:
        """Whether one of these lines is unused and answers the request. None is marked as used."""
        unused = {line.key: line for line in lines if line not in self._used}
        if not unused:
            return False
        trial = self.afresh(replace(self.cassette, answers=unused), self.settings)
        return isinstance(trial.find(parsed, parent), Line)

    def as_sent(self, parsed: Parsed, parent: str) -> Line | None:
        """The next line that has the hash of the request, just as that was sent."""
        digest = self._keyed(parsed).hash
        return self.cassette.answers.get(Key(digest, self._next.get((digest, parent), 0), parent))

    def find(self, parsed: Parsed, parent: str, veto: Veto | None = None) -> Line | Unmatched:
        """The line that answers a request, which is used from now on."""
        self._veto = veto
        former = self._former_names.get(parent)
        if former and isinstance(line := self._find(parsed, former), Line):
            return line
        found = self._find(parsed, parent)
        if isinstance(found, Unmatched) and found.kind is CallKind.FUNCTION:
            self._adopt_orphans(found, former or parent)
        return found

    def _adopt_orphans(self, function: Unmatched, parent: str) -> None:
        """Its line may be lost, or was never written, in a run that had other volatile values."""
        if self._orphans.pop(function.key.name, None):
            return
        beside = [name for name in self._orphans if name.rpartition("/")[0] == parent]
        for name in beside[:_MOST_LOST]:
            from .lost import outline_of, recovered

            line = outline_of(name, self._orphans[name])
            if recovered(line, function.stored, self._declared(), self.loose, self.around.machine):
                self._former_names[function.key.name] = name
                del self._orphans[name]
                return

    @cached_property
    def _orphans(self) -> dict[str, list[Line]]:
        return self.cassette.orphans()

    def _find(self, parsed: Parsed, parent: str) -> Line | Unmatched:
        self.around.clock.read()
        parsed = self._keyed(parsed)
        sent = fingerprinted(parsed, self.settings, self.around.machine)
        if parsed.kind is CallKind.WINDOW:
            return self._window(sent, parent)
        found = (
            self._choose(self._equal(parsed.hash, parent), sent) if self.cassette.answers else None
        )
        if isinstance(found, Line):
            return self._take(found, sent, exact=True)
        self.around.secrets.up_to_date()
        if len(parsed.text) > _WORTH_SHARING:
            self._histories.share(parsed.content.body)
        form, found = self._search(sent, parsed.content, parent)
        if found is None:
            for content in self._other_spellings(parsed):
                _, found = self._search(sent, content, parent)
                if found:
                    break
        if found is None:
            found = self._under_recorded_roots(sent, parent)
        if isinstance(found, Line):
            return found
        stored = form.stored
        if sent.values:
            sent, ids = self._leeway.as_stored(sent)
            stored = structs.replace(stored, ids=stored.ids + ids)
        return Unmatched(parsed.kind, self._reserve(form.hash, parent), stored, sent, found)

    def _under_recorded_roots(self, sent: Sent, parent: str) -> Line | Obstacle | None:
        """The line for a request that names the same paths as under a former root of pytest's."""
        for folder, runs in self._other_roots.items():
            from .volatile.roots import under_root

            content = under_root(sent.parsed.content, folder)
            if content is sent.parsed.content:
                continue
            veto = self._veto
            self._veto = partial(_of_other_runs, runs, veto)
            _, found = self._search(sent, content, parent)
            self._veto = veto
            if isinstance(found, Line):
                self._roots[found.run] = folder
                return found
            if found and found.line.run in runs:
                return found
        return None

    @cached_property
    def _other_roots(self) -> dict[str, set[str]]:
        """The folders above the cassette that were the root and are not today, with their runs."""
        recorded: dict[str, set[str]] = {}
        for line in self.cassette.calls:
            for form in line.volatile.places.get(ROOT, ()) if line.volatile else ():
                recorded.setdefault(form, set()).add(line.run)
        if not recorded:
            return {}
        homes, root = self.around.forms.users_homes(), self.around.machine.folders().root
        folders = (str(each) for each in self.cassette.path.parents if str(each) != root)
        # Format 2 has the user's name in a folder, and format 3 a fingerprint.
        found = {it: recorded.get(unnamed(it, homes)) or recorded.get(it) for it in folders}
        return {folder: runs for folder, runs in found.items() if runs}

    def obstacle_to(self, line: Line, sent: Sent) -> Obstacle | None:
        """What would rule the line out, even if its request were equal."""
        found = self._choose([line], sent)
        return found if isinstance(found, Obstacle) else None

    def lets_differ(self, line: Line, names: list[str], sent: Sent) -> bool:
        """Whether the line could answer, as far as these fingerprints go."""
        different = unequal(line.fingerprints, sent.fingerprints, sent.settings)
        doubtful = in_doubt([name for name in different if name in names], sent)
        return not isinstance(self._leeway.judge(line, doubtful, sent), Obstacle)

    def mark_used(self, lines: Iterable[Line]) -> None:
        """Count lines as used that have answered in another way, or that need never answer."""
        self._used.update(lines)

    def _search(
        self, sent: Sent, content: Content, parent: str
    ) -> tuple[_Form, Line | Obstacle | None]:
        """The request's stored form, with its line or with what rules out one like it."""
        while True:
            form = self._form(sent.parsed, content)
            if not any(self.unused()):
                return form, None
            obstacle = None
            is_exact = not self._has_moved_places(form, parent)
            if is_exact:
                found = self._choose(self._equal(form.hash, parent), sent)
                if isinstance(found, Line):
                    return form, self._take(found, sent, exact=True)
                obstacle = found
            shape = self._shape(form.stored.content)
            # A later occurrence of this very request is not an answer to this one.
            own = form.hash if is_exact else ""
            found = self._choose(self._alike(form, sent, shape, parent, own), sent)
            if isinstance(found, Line):
                self._count(form.hash, parent)
                self.loose.bind_times(found, shape)
                return form, self._take(found, sent)
            # The search begins again if a line shows a value that today's run lacks.
            if not self.loose.infer(shape, self._declared(), self.unused()):
                return form, obstacle or found

    def _form(self, parsed: Parsed, content: Content) -> _Form:
        stored = self.around.forms.of(content)
        self.around.secrets.note_sent(stored.secrets)
        is_as_sent = stored.content is parsed.content
        return _Form(stored, parsed.hash if is_as_sent else content_hash(stored.content))

    def _keyed(self, parsed: Parsed) -> Parsed:
        """With the headers in its content that the lines of this cassette have in their keys."""
        names = self.cassette.spelt_out_headers
        if not names and parsed.content.headers.keys() <= {"content-type"}:
            return parsed
        if self._last_keyed is None or self._last_keyed[0] is not parsed:
            self._last_keyed = parsed, with_headers(parsed, names)
        return self._last_keyed[1]

    def _choose(self, lines: Iterable[Line], sent: Sent) -> Line | Obstacle | None:
        """The one whose fingerprints agree best. `_pairs` then has what it would rename."""
        self._pairs.clear()
        if (veto := self._veto) is None:
            return self._ties.choose(lines, sent, self._obstacle)
        vetoed: list[Obstacle] = []

        def allowed() -> Iterator[Line]:
            for line in lines:
                if obstacle := veto(line):
                    vetoed.append(obstacle)
                else:
                    yield line

        return self._ties.choose(allowed(), sent, self._obstacle) or next(iter(vetoed), None)

    def _obstacle(self, line: Line, names: list[str], sent: Sent) -> Obstacle | None:
        """Why the line is no answer, given that these of its fingerprints differ."""
        found = self._leeway.judge(line, names, sent)
        if isinstance(found, Obstacle):
            return found
        if not found[0]:
            return None
        old, new = self._pairs.get(line, ([], []))
        self._pairs[line] = old + found[0], new + found[1]
        if self.loose.conflict(line, *self._pairs[line]):
            rule = "Its volatile values are renamed one to one, and these do not pair up."
            return Obstacle(line, "another value in a header or a cookie", rule)
        return None

    @cached_property
    def _leeway(self) -> Leeway:
        from .leeway import Leeway

        return Leeway(self.around, self._shapes_for)

    def _shapes_for(self, line: Line, sent: Sent) -> tuple[Shape | None, Shape]:
        stored = self.around.forms.of(sent.parsed.content)
        return self.loose.recorded(line), self._shape(stored.content)

    def _alike(
        self, form: _Form, sent: Sent, shape: Shape, parent: str, own: str
    ) -> Iterator[Line]:
        """The unused lines that differ only where they may. Their values go into `_pairs`."""
        loose, pairs = self.loose, self._pairs
        for line in loose.candidates(shape, parent):
            if line.key.content_hash != own and (recorded := loose.recorded(line)):
                pairs[line] = recorded.values, shape.values
                yield line
        others = chain(self._by_wildcards(form, sent, parent), self._lost(form, shape, parent))
        for line, values in others:
            is_new = line.key.content_hash != own and line not in pairs
            if is_new and not loose.conflict(line, *values):
                pairs[line] = values
                yield line

    def _by_wildcards(self, form: _Form, sent: Sent, parent: str) -> Iterator[tuple[Line, Pairs]]:
        if lines := self._waiting(self._with_wildcards, parent):
            from .wildcards import Wildcards

            wildcards = Wildcards(
                form.stored.content, sent.values, self._shape, self.loose, self.around.secrets
            )
            for line in lines:
                if pairs := wildcards.pairs(line):
                    yield line, pairs

    def _lost(self, form: _Form, shape: Shape, parent: str) -> Iterator[tuple[Line, Pairs]]:
        for line in islice(self._waiting(self.loose.lost, parent), _MOST_LOST):
            from .lost import recovered

            machine = self.around.machine
            if content := recovered(line, form.stored, self._declared(), self.loose, machine):
                yield line, (self.loose.mend(line, content).values, shape.values)

    def _waiting(self, lines: list[Line], parent: str) -> list[Line]:
        return [line for line in lines if line.key.parent == parent and line not in self._used]

    @cached_property
    def _with_wildcards(self) -> list[Line]:
        return [
            line for line in self.cassette.calls if set(line.unstored) - {Unstored.SOME_HEADERS}
        ]

    def _reserve(self, digest: str, parent: str) -> Key:
        """The key for a call that no line answers, should it be recorded."""
        group = digest, parent
        occurrence = max(self._reserved.get(group, 0), self._first_free(*group))
        while self._is_taken(Key(digest, occurrence, parent)):
            occurrence += 1
        self._reserved[group] = occurrence + 1
        if not any(self._equal(*group)):  # One that was ruled out may answer a later call.
            self._next[group] = occurrence + 1
        return Key(digest, occurrence, parent)

    def _is_taken(self, key: Key) -> bool:
        line = self.cassette.answers.get(key)
        return line is not None and self.cassette.stands(line)

    def _count(self, digest: str, parent: str) -> None:
        """A call that a line of another hash answers still takes its own occurrence."""
        if not any(self._equal(digest, parent)):
            self._next[digest, parent] = self._first_free(digest, parent) + 1

    def _other_spellings(self, parsed: Parsed) -> Iterator[Content]:
        content = parsed.content
        if parsed.dated_body is not None:  # A fixed time is "now" under a clock that stands still.
            yield replace(content, body=parsed.dated_body)
        yield from self._with_recorded_keys(content)
        texts = {
            stand_in: text
            for each in self._spelt_otherwise()
            for stand_in, text in each.unveiled.items()
        }
        if texts and (unveiled := _unveiled(content, texts)) != content:
            yield unveiled
            yield from self._with_recorded_keys(unveiled)

    def _with_recorded_keys(self, content: Content) -> Iterator[Content]:
        """The request with the recording machine's key, where it has none or only a dummy."""
        lacking = (each.parameters for each in self._spelt_otherwise())
        for keys in map(dict, dict.fromkeys(tuple(each.items()) for each in lacking if each)):
            given = [str(content.query.get(name) or "") for name in keys]
            if all(is_a_dummy(value) or is_in_a_secrets_variable(value) for value in given):
                yield replace(content, query=content.query | keys)

    def _spelt_otherwise(self) -> list[Volatile]:
        """Those of the unused lines whose requests had what today's cannot have."""
        return [volatile for line, volatile in self._with_spellings if line not in self._used]

    @cached_property
    def _with_spellings(self) -> list[tuple[Line, Volatile]]:
        return [
            (line, line.volatile)
            for line in reversed(self.cassette.calls)
            if line.volatile and (line.volatile.parameters or line.volatile.unveiled)
        ]

    def _window(self, sent: Sent, parent: str) -> Line | Unmatched:
        """A window has no occurrence and no rules, and answers as often as it is asked."""
        self.around.secrets.up_to_date()
        stored, digest = self._form(sent.parsed, sent.parsed.content)
        key = Key(digest, 0, parent)
        as_sent = Key(sent.parsed.hash, 0, parent)  # A home folder had no marker in version 2.
        if line := self.cassette.answers.get(key) or self.cassette.answers.get(as_sent):
            return self._take(line, sent)
        for line in self.cassette.calls if stored.secrets else ():
            if line.kind is not CallKind.WINDOW or line.key.parent != parent:
                continue
            content = self.cassette.content(line)
            if content and self.loose.differs_only_in_secrets(line, content, stored.content):
                return self._take(line, sent)
        return Unmatched(CallKind.WINDOW, key, stored, sent)

    def _take_in(self, lines: list[Line]) -> None:
        machine = self.around.machine
        for volatile in filter(None, (line.volatile for line in lines)):
            if stand_ins := volatile.stand_ins + volatile.secrets:
                self.around.secrets.know_stand_ins(stand_ins)
                machine.replayed.update(volatile.stand_ins)
            machine.replayed.update(volatile.cookies)
            for marker, forms in volatile.places.items():
                if marker.startswith("<replay:port-"):
                    machine.ports.note_recorded(map(int, filter(str.isdecimal, forms)))

    def key_of_edited(self, unmatched: Unmatched) -> Key:
        """An edited function takes the key of its old line, so that the calls within answer."""
        key, obstacle = unmatched.key, unmatched.obstacle
        if not (obstacle and obstacle.is_of_source):
            return key
        line = obstacle.line
        # The function could not run on an object whose changes are replayed.
        has_changes = any(b'"changes"' in bytes(each.result) for each in self.cassette.within(line))
        if has_changes or line.key.content_hash != key.content_hash:
            return key
        self._used.add(line)
        return line.key

    def key_beside(self, key: Key, taken: Set[Key]) -> Key:
        """A reserved key, or a later one if a rewrite of the file has given it to another line."""
        while key in taken:
            key = self._reserve(key.content_hash, key.parent)
        return key

    def key_instead(self, key: Key, digest: str) -> Key:
        """Exchange a reserved key for one with another hash."""
        self.give_back(key)
        return self._reserve(digest, key.parent)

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
        for cached in "_last_standing", "_with_wildcards", "_with_spellings", "_other_roots":
            vars(self).pop(cached, None)
        if self._loose:
            self._loose.take_in(lines)

    def editor(self, line: Line, port: int) -> Editor | None:
        moved = self._loose.renaming.moved.get(line.run, {}) if self._loose else {}
        volatile, sent = line.volatile, self.around.secrets.sent
        has_places = volatile and (volatile.places or volatile.port not in (0, port))
        times = self.loose.times.editor(line) if self._loose else None
        if not (moved or has_places or sent):
            return times
        from .volatile.rebind import editor_for, without_those_in

        if line in self._exact and (content := moved and self.cassette.content(line)):
            moved = without_those_in(content, moved)
        forms = self.around.forms
        places = forms.places.seen
        if line.result or line.key.parent:
            places = forms.fixed_places() | places
        elif volatile and volatile.places.keys() - places.keys():
            places = self._for_the_unnamed(line, volatile.places) | places
        if line.run in self._roots:
            places = places | {ROOT: [self._roots[line.run]]}
        ids = self._loose.ids if self._loose else Ids()
        names = self._loose.temporary if self._loose else {}
        return editor_for(line, moved, places, port, ids, sent, times, names)

    def _for_the_unnamed(self, line: Line, recorded: dict[str, list[str]]) -> dict[str, list[str]]:
        """What stands for each folder without its user's name, where no request names today's."""
        named, places = self._loose.folders.named if self._loose else {}, {}
        for marker, todays in self.around.forms.fixed_places().items():
            forms = recorded.get(marker, [])
            if any(form in named for form in forms):
                places[marker] = [named[form] for form in forms if form in named]
            elif any(map(is_unnamed, forms)) or (marker == HOME and line.kind is CallKind.MCP):
                places[marker] = todays
        return places

    def unused(self) -> Iterator[Line]:
        if len(self.used) < len(self.cassette.calls):
            yield from (line for line in reversed(self.cassette.calls) if line not in self.used)

    def shape(self, unmatched: Unmatched) -> Shape:
        return self._shape(unmatched.stored.content)

    def renamed(self) -> list[tuple[str, str, str, str]]:
        return self._loose.renaming.pairs() if self._loose else []

    @property
    def loose(self) -> LooseMatcher:
        if self._loose is None:
            from .loose import LooseMatcher

            self._loose = LooseMatcher(self.cassette, self.around, self.used)
        self._loose.prepare(self.settings, self._exact_hits)
        return self._loose

    def _shape(self, content: Content) -> Shape:
        return self.loose.today(content, self._declared())

    def _declared(self) -> list[str]:
        return list(map(self.around.forms.text, self.around.declared))

    def _has_moved_places(self, form: _Form, parent: str) -> bool:
        """Whether a marker may stand for another place today than in a line of this hash."""
        moved = self._loose.renaming.moved.values() if self._loose else ()
        is_in_doubt = any(PLACE in kinds for kinds in moved)
        line = next(self._equal(form.hash, parent), None)
        if line and not is_in_doubt:
            places, ports = self.around.forms.places, self.around.machine.ports
            is_in_doubt = any(other_port(line, each, each, places, ports) for each in places.seen)
        return is_in_doubt and PLACE in dict(self._shape(form.stored.content).values)

    def _take(self, line: Line, sent: Sent, *, exact: bool = False) -> Line:
        self._used.add(line)
        self._ties.take(line, sent)
        if pairs := self._pairs.pop(line, None):
            self.loose.bind(line, *pairs)
        if exact:
            self._exact_hits.append(line)
            self._exact.add(line)
        group = line.key.content_hash, line.key.parent
        if self._next.get(group, 0) == line.key.occurrence:
            self._next[group] = line.key.occurrence + 1
        return line

    def _occurrences(self, digest: str, parent: str) -> Iterator[Line]:
        """The lines with this hash, from the first that is still to come."""
        group = digest, parent
        for occurrence in count(self._next.get(group, 0)):
            line = self.cassette.answers.get(Key(digest, occurrence, parent))
            if line is None:
                return
            is_unconfirmed = line.provisional and not self.cassette.stands(line)
            # An error that was never confirmed: step on to its retry, or else take its place.
            if is_unconfirmed and occurrence > self._last_standing.get(group, -1):
                return
            is_spent = line in self._used or is_unconfirmed
            if is_spent and occurrence == self._next.get(group, 0):
                self._next[group] = occurrence + 1
            yield line

    def _equal(self, digest: str, parent: str) -> Iterator[Line]:
        for line in self._occurrences(digest, parent):
            if line not in self._used and (not line.provisional or self.cassette.stands(line)):
                yield line

    def _first_free(self, digest: str, parent: str) -> int:
        keys = [line.key for line in self._occurrences(digest, parent)]
        return keys[-1].occurrence + 1 if keys else self._next.get((digest, parent), 0)

    @cached_property
    def _last_standing(self) -> dict[tuple[str, str], int]:
        keys = sorted((line.key for line in self.cassette.calls), key=lambda key: key.occurrence)
        return {(key.content_hash, key.parent): key.occurrence for key in keys}
