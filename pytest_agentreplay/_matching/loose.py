"""Matching by shape, for a request that no line matches exactly."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from .._cassette.lines import Line
from .._cassette.reading import Cassette
from .._secrets.looks import is_a_dummy
from .._secrets.secrets import Certainty, Secrets, is_in_a_secrets_variable
from .._secrets.stand_ins import REDACTED, STAND_IN, stand_in_for, stand_ins_in
from .._support.generated import Ids
from .._support.model import Content
from .._support.settings import Settings
from .._wire.canonical import canonical
from . import unknowns
from .content import canonical_head
from .shapes import SECRET_MASK, Masks, Normalize, Shape, declared_mask
from .shortcut import Shortcut
from .versions import Versions
from .volatile.locations import Locations
from .volatile.places import ROOT
from .volatile.renaming import ID, SECRET, Renaming, Value


class LooseMatcher:
    """The shapes of a cassette's lines, and the renaming under which they are today's."""

    def __init__(
        self,
        cassette: Cassette,
        versions: Versions,
        normalize: Normalize,
        used: set[Line],
    ) -> None:
        self._cassette = cassette
        self._versions = versions
        self._secrets: Secrets = versions.secrets
        self._normalize = normalize
        self._generated = generated = versions.machine.generated
        self._used = used
        self.ids = Ids()
        self._declared: dict[str, dict[int, str]] = {}
        self._may_differ: set[str] = set()
        """The recorded stand-ins whose secrets may be others today."""
        self._formats: set[int] = set()
        self._roots: dict[str, None] = {}
        self._temporary: dict[str, str] = {}
        self._locations = Locations()
        self.renaming = Renaming()
        self._settings: Settings | None = None
        self._state: object = None
        self._masks: Masks
        self._shapes: dict[Line, Shape | None] = {}
        self._unhashed: dict[tuple[int, str, object], list[Line]] = {}
        """By their outlines. Hashing every turn of a long conversation would take long."""
        self._by_shape: dict[tuple[int, str, str], deque[Line]] = {}
        self.take_in([*cassette.superseded, *cassette.answers.values()])
        forms = versions.forms(cassette.calls[0].v) if cassette.calls else versions.current
        self.shortcut = Shortcut(cassette.calls, forms, self.renaming, generated, self.ids)

    def take_in(self, lines: Iterable[Line]) -> None:
        """Read the volatile values that the recording runs wrote down."""
        self._settings = None
        for line in lines:
            self._formats.add(line.v)
            if line.volatile:
                self._may_differ.update(line.volatile.secrets)
                for digits in line.volatile.ids:
                    self.ids.add(digits)
                self._declared.setdefault(line.run, {}).update(line.volatile.declared)
                self._roots |= dict.fromkeys(line.volatile.places.get(ROOT, ()))
                self._temporary |= line.volatile.temporary
                self._locations.take_in(line.volatile.env)
                self.renaming.tie(line.run, line.volatile.renamed)

    def prepare(self, settings: Settings, exact_hits: list[Line]) -> None:
        """Bring the recorded shapes up to today's rules, and note what exact hits have fixed."""
        if settings is not self._settings:
            self._settings, self._state = settings, None
            self._masks = Masks(
                settings,
                self._normalize,
                self._generated,
                self.ids,
                list(self._roots),
                self._secrets.numbers,
                self._temporary,
            )
        if self._state != self._forms_state:
            self._shapes, self._unhashed, self._by_shape = {}, {}, {}
            for line in self._cassette.calls:
                if line not in self._used and line.key and (shape := self.recorded(line)):
                    group = line.v, line.key.parent, shape.outline
                    self._unhashed.setdefault(group, []).append(line)
            self._state = self._forms_state
        while exact_hits:
            line = exact_hits.pop(0)
            if (shape := self.recorded(line)) and shape.values:
                self.bind(line, shape.values, self.shortcut.as_sent(line, shape.values))

    @property
    def _forms_state(self) -> object:
        return [self._versions.forms(version).state for version in self._formats]

    def today(self, content: Content, declared: Sequence[str]) -> Shape:
        if self._locations.learn(content) and self._settings:
            self._state = None
            self.prepare(self._settings, [])
        return self._masks.shape(self._locations.today(content), dict(enumerate(declared)))

    def recorded(self, line: Line) -> Shape | None:
        if line not in self._shapes:
            content = self._cassette.content(line)
            if content is None:
                self._shapes[line] = None
                return None
            content = self._locations.recorded(self._versions.forms(line.v).of(content).content)
            self._shapes[line] = self._masks.shape(content, self._declared.get(line.run, {}))
        return self._shapes[line]

    def candidates(self, version: int, shape: Shape, parent: str) -> Iterator[Line]:
        """The unused lines of this shape whose values can be today's, in the order sent."""
        for line in self._unhashed.pop((version, parent, shape.outline), ()):
            if recorded := self._shapes[line]:
                self._by_shape.setdefault((version, parent, recorded.hash), deque()).append(line)
        lines = self._by_shape.get((version, parent, shape.hash), deque())
        while lines and lines[0] in self._used:
            lines.popleft()
        for line in lines:
            recorded = None if line in self._used else self._shapes[line]
            if recorded and not self.conflict(line, recorded.values, shape.values):
                yield line

    def bind(self, line: Line, recorded: Sequence[Value], today: Sequence[Value]) -> None:
        self.renaming.bind(line.run, *self._to_pair(recorded, today))

    def conflict(
        self, line: Line, recorded: Sequence[Value], today: Sequence[Value]
    ) -> tuple[str, str] | None:
        for (kind, old), (_, new) in zip(recorded, today, strict=False):
            if old == new:
                continue
            # Only an id that was generated then may stand for one that was generated today.
            if kind == ID and (old not in self.ids.all or new in self.ids.all):
                return old, new
            # A guessed secret may name what is asked for, and a replayed one is what it was.
            certainty = self._secrets.certainty_of(new) if kind == SECRET else Certainty.OWN
            if certainty is not Certainty.OWN and not (certainty and old in self._may_differ):
                return old, new
        return self.renaming.conflict(line.run, *self._to_pair(recorded, today))

    def _to_pair(
        self, recorded: Sequence[Value], today: Sequence[Value]
    ) -> tuple[Sequence[Value], Sequence[Value]]:
        """Not a stand-in that an answer gave and the code sent on: its secret may be here too."""
        if SECRET not in dict(today):
            return recorded, today
        pairs = [
            (old, new)
            for old, new in zip(recorded, today, strict=False)
            if new[0] != SECRET or self._secrets.secret_of(new[1])
        ]
        return [old for old, _ in pairs], [new for _, new in pairs]

    def differs_only_in_secrets(self, line: Line, recorded: Content, today: Content) -> bool:
        """For a window, to which no other rule applies."""
        texts = [(canonical_head(e) + canonical(e.body)).decode() for e in (recorded, today)]
        if len({STAND_IN.sub(REDACTED, text) for text in texts}) > 1:
            return False
        old, new = ([(SECRET, match[0]) for match in stand_ins_in(text)] for text in texts)
        if self.conflict(line, old, new):
            return False
        self.bind(line, old, new)
        return True

    def infer(self, shape: Shape, declared: Sequence[str], lines: Iterable[Line]) -> bool:
        """Learn a value that one side lacks. True if matching should be tried again."""
        for line in lines:
            if recorded := self.recorded(line):
                infer_secrets = self._infer_words if line.v == 1 else self._infer_secrets
                if infer_secrets(line, recorded, shape):
                    return True
                if declared and self._infer_declared(line, recorded, shape, declared):
                    return True
        return False

    def _infer_secrets(self, line: Line, recorded: Shape, today: Shape) -> bool:
        """The recording machine knew a secret that is plain text here, or a dummy."""
        stand_ins = [value for kind, value in recorded.values if kind == SECRET]
        filled = stand_ins and unknowns.fill(recorded.content, SECRET_MASK, today.content)
        if not filled or len(filled) != len(stand_ins):
            return False
        unknown = [
            (old, new)
            for old, (_, new) in zip(stand_ins, filled, strict=True)
            if new != SECRET_MASK
        ]
        for old, new in unknown:
            is_dummy = is_in_a_secrets_variable(new) or is_a_dummy(new)
            if stand_in_for(new) != old and not (is_dummy and old in self._may_differ):
                return False
        version = self._secrets.version
        for old, new in unknown:
            (self._secrets.declare if old in self._may_differ else self._secrets.guess)(new)
        return self._secrets.version != version

    def _infer_words(self, line: Line, recorded: Shape, today: Shape) -> bool:
        """The same for a line of version 1, which has its fingerprints apart from its request."""
        from .._secrets.v1 import fingerprint

        known, secrets = line.volatile.secrets if line.volatile else [], self._versions.one_word
        filled = known and unknowns.fill(recorded.content, REDACTED, today.content)
        values, version = [value for _, value in filled or () if value != REDACTED], secrets.version
        if all(fingerprint(each) in known or is_in_a_secrets_variable(each) for each in values):
            for value in values:
                secrets.declare(value)
        return secrets.version != version

    def _infer_declared(
        self, line: Line, recorded: Shape, today: Shape, declared: Sequence[str]
    ) -> bool:
        """The line was recorded before the test declared this value."""
        known = self._declared.setdefault(line.run, {})
        missing = {
            declared_mask(index): index for index in range(len(declared)) if index not in known
        }
        if not missing:
            return False
        filled = unknowns.fill(today.content, "|".join(missing), recorded.content)
        if not filled or not all(
            unknowns.same_build(old, declared[missing[mask]]) for mask, old in filled
        ):
            return False
        known.update({missing[mask]: old for mask, old in filled})
        self._state = None
        return True
