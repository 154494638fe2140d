"""Matching by shape, for a request that no line matches exactly."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Sequence

from .._cassette.lines import Key, Line
from .._cassette.reading import Cassette
from .._secrets.secrets import fingerprint
from .._secrets.stand_ins import REDACTED
from .._support.generated import GeneratedIds, Ids
from .._support.model import Content
from .._support.settings import Settings
from . import unknowns
from .shapes import Masks, Normalize, Shape, declared_mask
from .shortcut import Shortcut
from .stored import StoredForms
from .volatile.locations import Locations
from .volatile.places import ROOT
from .volatile.renaming import ID, Renaming, Value

_SECRET_HOLE = re.compile(f"({REDACTED})")


class LooseMatcher:
    """The shapes of a cassette's lines, and the renaming under which they are today's."""

    def __init__(
        self,
        cassette: Cassette,
        forms: StoredForms,
        generated: GeneratedIds,
        normalize: Normalize,
        used: set[Line],
    ) -> None:
        self._cassette = cassette
        self._forms = forms
        self._normalize = normalize
        self._generated = generated
        self._used = used
        self.ids = Ids()
        self._declared: dict[str, dict[int, str]] = {}
        self._roots: dict[str, None] = {}
        self._locations = Locations()
        self.renaming = Renaming()
        self._settings: Settings | None = None
        self._state: object = None
        self._masks: Masks
        self._shapes: dict[Line, Shape | None] = {}
        self._by_shape: dict[tuple[str, str], deque[Line]] = {}
        self.take_in([*cassette.superseded, *cassette.answers.values()])
        self.shortcut = Shortcut(cassette.calls, forms, self.renaming, generated, self.ids)

    def take_in(self, lines: Iterable[Line]) -> None:
        """Read the volatile values that the recording runs wrote down."""
        self._settings = None
        for line in lines:
            if line.volatile:
                for digits in line.volatile.ids:
                    self.ids.add(digits)
                self._declared.setdefault(line.run, {}).update(line.volatile.declared)
                self._roots |= dict.fromkeys(line.volatile.places.get(ROOT, ()))
                self._locations.take_in(line.volatile.env)
                self.renaming.tie(line.run, line.volatile.renamed)

    def prepare(self, settings: Settings, exact_hits: list[Line]) -> None:
        """Bring the recorded shapes up to today's rules, and note what exact hits have fixed."""
        if settings is not self._settings:
            self._settings, self._state = settings, None
            self._masks = Masks(
                settings, self._normalize, self._generated, self.ids, list(self._roots)
            )
        if self._state != self._forms.state:
            self._shapes, self._by_shape = {}, {}
            for line in self._cassette.calls:
                if line not in self._used and line.key and (shape := self.recorded(line)):
                    self._by_shape.setdefault((line.key.parent, shape.hash), deque()).append(line)
            self._state = self._forms.state
        while exact_hits:
            line = exact_hits.pop(0)
            if shape := self.recorded(line):
                self.renaming.bind(
                    line.run, shape.values, self.shortcut.as_sent(line, shape.values)
                )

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
            content = self._locations.recorded(self._forms.of(content).content)
            self._shapes[line] = self._masks.shape(content, self._declared.get(line.run, {}))
        return self._shapes[line]

    def find(self, shape: Shape, key: Key, *, own_key_too: bool) -> Line | None:
        """The first line sent that has this shape, and whose values can be today's."""
        lines = self._by_shape.get((key.parent, shape.hash), deque())
        while lines and lines[0] in self._used:
            lines.popleft()
        for line in lines:
            # A later occurrence of this very request is not an answer to this one.
            assert line.key
            if line in self._used or (
                line.key.content_hash == key.content_hash and not own_key_too
            ):
                continue
            recorded = self._shapes[line]
            assert recorded
            if not self.conflict(line, recorded.values, shape.values):
                self.renaming.bind(line.run, recorded.values, shape.values)
                return line
        return None

    def conflict(
        self, line: Line, recorded: Sequence[Value], today: Sequence[Value]
    ) -> tuple[str, str] | None:
        for (kind, old), (_, new) in zip(recorded, today, strict=False):
            # Only an id that was generated then may stand for one that was generated today.
            if kind == ID and old != new and (old not in self.ids.all or new in self.ids.all):
                return old, new
        return self.renaming.conflict(line.run, recorded, today)

    def infer(self, shape: Shape, declared: Sequence[str], lines: Iterable[Line]) -> bool:
        """Learn a value that one side lacks. True if matching should be tried again."""
        for line in lines:
            has_secrets = line.volatile is not None and bool(line.volatile.secrets)
            if (has_secrets or declared) and (recorded := self.recorded(line)):
                if has_secrets and self._infer_secrets(line, recorded, shape):
                    return True
                if self._infer_declared(line, recorded, shape, declared):
                    return True
        return False

    def _infer_secrets(self, line: Line, recorded: Shape, today: Shape) -> bool:
        """The recording machine knew a secret that this one takes for plain text."""
        assert line.volatile
        filled = unknowns.fill(recorded.content, _SECRET_HOLE, today.content) or ()
        values = [value for _, value in filled if value != REDACTED]
        secrets, version = self._forms.secrets, self._forms.secrets.version
        known = line.volatile.secrets
        if not all(fingerprint(value) in known or secrets.is_a_dummy(value) for value in values):
            return False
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
        filled = unknowns.fill(
            today.content, re.compile(f"({'|'.join(missing)})"), recorded.content
        )
        if not filled or not all(
            unknowns.same_build(old, declared[missing[mask]]) for mask, old in filled
        ):
            return False
        known.update({missing[mask]: old for mask, old in filled})
        self._state = None
        return True
