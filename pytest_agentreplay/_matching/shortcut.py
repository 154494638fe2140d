"""A quick hit for the usual case: the calls come in their recorded order, with other ids.

Today's ids are spelt as the next line's, and the result must have that line's stored key. So no
recorded request has to be put together.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

from .._cassette.lines import Line
from .._generated import Ids
from .._model import Edit, apply_edits
from .content import content_hash
from .ids import mentions
from .masks import ID
from .renaming import Renaming
from .stable import Stable
from .walk import Walker


class Shortcut:
    def __init__(self, lines: Iterable[Line], renaming: Renaming, recorded_ids: Ids) -> None:
        self._lines = deque(lines)
        self._count = len(self._lines)
        self._renaming = renaming
        self._recorded_ids = recorded_ids
        self._run = self._lines[0].run if self._lines else ""
        self._today = Ids()
        self._recorded: dict[str, str] = {}
        self._walker: Walker[None] = Walker(self._as_recorded)

    def find(self, stable: Stable, parent: str, used: set[Line]) -> Line | None:
        """After one failure it finds nothing more, since it has taken in a wrong guess."""
        while self._lines and self._lines[0] in used:
            self._lines.popleft()
        line = self._lines[0] if self._lines else None
        # A hit on a later line may have fixed one of this line's ids.
        in_order = len(used) + len(self._lines) == self._count
        if line is None or not in_order or not self._fits(line, stable, parent):
            self._lines.clear()
            return None
        return line

    def _fits(self, line: Line, stable: Stable, parent: str) -> bool:
        new = [each for each in stable.ids if each not in self._recorded]
        old = line.volatile.ids if line.volatile else []
        if not line.key or (line.run, line.key.parent, len(old)) != (self._run, parent, len(new)):
            return False
        pairs = line.run, [(ID, each) for each in old], [(ID, each) for each in new]
        if not self._recorded_ids.all.isdisjoint(new) or self._renaming.conflict(*pairs):
            return False
        for today, recorded in zip(new, old, strict=True):
            self._today.add(today)
            self._recorded[today] = recorded
        if content_hash(self._walker.content(stable.content)[0]) != line.key.content_hash:
            return False
        self._renaming.bind(*pairs)
        return True

    def _as_recorded(self, text: str, found: list[None]) -> str:
        edits = [
            Edit(each.start, each.end, each.spell(self._recorded[each.digits]))
            for each in mentions(text, [self._today])
        ]
        return apply_edits(text, edits)
