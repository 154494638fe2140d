"""The strays: cassettes that no collected test owns. One may be a test's, under its old name."""

from __future__ import annotations

from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

import pytest

from .._explain.index import WordIndex
from .._support import disk
from . import names
from .options import COLLECTED

_TRIED = 20
"""For one test, since each must be read."""


class Strays:
    """Each folder is listed once, since all the tests of a large module may miss."""

    def __init__(self, config: pytest.Config, setting: str) -> None:
        self._owned = {names.of_test(item, setting) for item in config.stash.get(COLLECTED, [])}
        self._in = cache(self._listed)

    def named_like(self, path: Path) -> list[Path]:
        """Some of those beside `path`, the most alike first."""

        def likeness(other: Path) -> float:
            return SequenceMatcher(None, other.stem, path.stem).quick_ratio()

        strays, index = self._in(path.parent)
        some = dict.fromkeys([*index.like(path.stem)[:_TRIED], *strays[:_TRIED]])
        some.pop(path, None)
        return sorted(some, key=likeness, reverse=True)[:_TRIED]

    def _listed(self, folder: Path) -> tuple[list[Path], WordIndex[Path]]:
        of_tests = (path for path in disk.paths_in(folder, ".jsonl") if "@" not in path.name)
        strays = sorted(path for path in of_tests if path not in self._owned)
        return strays, WordIndex((path, path.stem) for path in strays)
