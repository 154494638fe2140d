"""A quick hit for the usual case: calls in their recorded order, with other places and ids.

In the very text that is hashed, today's places become markers and today's ids the next line's.
The result must have that line's stored key. So neither request is walked or put together.
"""

from __future__ import annotations

import hashlib
from collections import Counter, deque
from collections.abc import Callable, Iterable

from .._cassette.lines import Key, Line
from .._support.generated import GeneratedIds, Ids
from .._support.model import Edit, apply_edits
from .._wire.canonical import canonical
from .content import Parsed, canonical_head
from .shapes import never_renamed
from .stored import StoredForms
from .volatile.ids import mentions, moved_id_edits
from .volatile.renaming import ID, Renaming, Value

_BETWEEN_OBJECTS = b"},{"


class _OtherId(Exception):
    """An id that cannot stand for one of the line's."""


class Shortcut:
    """The search for a line by its stored key, while calls come in their recorded order."""

    def __init__(
        self,
        lines: Iterable[Line],
        forms: StoredForms,
        renaming: Renaming,
        generated: GeneratedIds,
        recorded_ids: Ids,
    ) -> None:
        self._lines = deque(lines)
        self._count = len(self._lines)
        self._forms = forms
        self._renaming = renaming
        self._generated = generated
        self._recorded_ids = recorded_ids
        self._run = self._lines[0].run if self._lines else ""
        self._recorded: dict[str, str] = {}
        """The recorded id for each of today's."""
        self._today: dict[str, str] = {}
        """The other way round."""
        self._hits: set[Line] = set()
        self._unpaired: deque[str] = deque()
        """The ids that are new in the next line, and have not been met in today's request."""
        self._sent: Counter[tuple[str, str]] = Counter()
        self._hasher = _Hasher(self._as_recorded)

    def find(
        self, parsed: Parsed, parent: str, used: set[Line], is_best: Callable[[Line], bool]
    ) -> Line | None:
        """After one failure it finds nothing more, so it never meets a renaming but its own."""
        while self._lines and self._lines[0] in used:
            self._lines.popleft()
        if not self._lines:
            return None
        line, places = self._lines[0], self._forms.places
        # A hit on a later line may have fixed one of this line's ids.
        in_order = len(used) + len(self._lines) == self._count
        self._forms.places = places.copy()  # A wrong guess must not number any place.
        if in_order and is_best(line) and self._fits(line, parsed, parent):
            self._hits.add(line)
            return line
        self._forms.places = places
        self._lines.clear()
        return None

    def as_sent(self, line: Line, values: list[Value]) -> list[Value]:
        """A line's values as today's request had them. A rule's match may hold a renamed id."""
        if line not in self._hits:
            return values
        return [(kind, self._as_today(value)) for kind, value in values]

    def _fits(self, line: Line, parsed: Parsed, parent: str) -> bool:
        fixed = repr(never_renamed(parsed.content))
        if line.run != self._run or any(mentions(fixed, self._generated.generations)):
            return False
        old, known = line.volatile.ids if line.volatile else [], len(self._recorded)
        self._unpaired = deque(old)
        try:
            digest = self._hasher.hash(
                canonical_head(parsed.content), parsed.text or canonical(parsed.content.body)
            )
        except _OtherId:
            return False
        if line.key != Key(digest, self._sent[digest, parent], parent) or self._unpaired:
            return False
        self._sent[digest, parent] += 1
        new = list(self._recorded)[known:]
        self._renaming.bind(line.run, [(ID, each) for each in old], [(ID, each) for each in new])
        self._today.update(zip(old, new, strict=True))
        return True

    def _as_today(self, text: str) -> str:
        return apply_edits(text, moved_id_edits(text, self._recorded_ids, self._today))

    def _as_recorded(self, text: str) -> str:
        text = self._forms.with_markers(text)
        edits = []
        for each in mentions(text, [self._recorded_ids, *self._generated.generations]):
            if each.digits not in self._recorded:
                if not self._unpaired or each.digits in self._recorded_ids.all:
                    raise _OtherId
                self._recorded[each.digits] = self._unpaired.popleft()
            edits.append(Edit(each.start, each.end, each.spell(self._recorded[each.digits])))
        return apply_edits(text, edits)


class _Hasher:
    """A hasher of requests as `change` makes them, each from where it leaves the last one."""

    def __init__(self, change: Callable[[str], str]) -> None:
        self._change = change
        self._changed: dict[bytes, bytes] = {}
        self._head = b""
        self._shared = b""
        """The start that the latest bodies had in common."""
        self._digest = hashlib.sha256()
        """Of the head and that start."""
        self._rest: list[bytes] = []
        """The pieces of the last body after it."""

    def hash(self, head: bytes, body: bytes) -> str:
        if head != self._head or not body.startswith(self._shared):
            self._head, self._shared, self._rest = head, b"", []
            self._digest = hashlib.sha256(self._piece(head))
        *pieces, last = body[len(self._shared) :].split(_BETWEEN_OBJECTS)
        same = 0
        while same < min(len(pieces), len(self._rest)) and pieces[same] == self._rest[same]:
            self._digest.update(self._piece(pieces[same]) + _BETWEEN_OBJECTS)
            same += 1
        self._shared += _BETWEEN_OBJECTS.join([*pieces[:same], b""])
        self._rest = pieces[same:]
        digest = self._digest.copy()
        digest.update(_BETWEEN_OBJECTS.join(map(self._piece, [*self._rest, last])))
        return digest.hexdigest()

    def _piece(self, piece: bytes) -> bytes:
        if piece not in self._changed:
            self._changed[piece] = self._change(piece.decode()).encode()
        return self._changed[piece]
