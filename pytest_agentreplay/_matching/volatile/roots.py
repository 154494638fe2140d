"""The folders of a recording machine, where a request of today's spells them out.

Without a settings file, pytest's root is the folder in which it was started. So one project can
have another root today, which is above or below the recorded one.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..._support.model import Content, apply_edits, without_overlaps
from ..walk import Walker
from .home import FIRST_HOME, HOME, named_again, other_spellings
from .places import ROOT, folder_edits


def under_root(content: Content, folder: str) -> Content:
    """The request with the root's marker for `folder`. It is the same object if it has none."""

    def change(text: str, found: list[None]) -> str:
        return apply_edits(text, without_overlaps(folder_edits(text, folder, ROOT)))

    changed = Walker(change).content(content)[0]
    return content if changed == content else changed


class RecordedFolders:
    """Fixed text such as `/app` may have been the root or the home of that machine by chance."""

    def __init__(self) -> None:
        self._markers: dict[str, str] = {}
        self._homes: dict[str, None] = {FIRST_HOME: None}
        """The other spellings of a home's marker."""
        self.named: dict[str, str] = {}
        """The real folder for each unnamed one that today's requests have spelt out."""

    def take_in(self, places: Mapping[str, Sequence[str]]) -> None:
        for marker in ROOT, HOME, FIRST_HOME:
            for folder in places.get(marker, ()):
                self._markers.setdefault(folder, marker)
        self.learn(places)

    def learn(self, places: Mapping[str, Sequence[str]]) -> bool:
        """Note where the home is among the places of a run. True if that is news."""
        known = len(self._homes)
        self._homes |= dict.fromkeys(other_spellings(places))
        return len(self._homes) > known

    def with_markers(self, text: str) -> str:
        if "/" not in text and "\\" not in text and "%" not in text and "<" not in text:
            return text
        edits = []
        for folder, marker in self._markers.items():
            if real := named_again(folder, text):
                self.named[folder] = real
            edits += folder_edits(text, real or folder, marker)
        text = apply_edits(text, without_overlaps(edits))
        for spelling in self._homes:
            text = text.replace(spelling, HOME)
        return text
