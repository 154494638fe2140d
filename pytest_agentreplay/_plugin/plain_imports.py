"""Plain imports for our own modules, whose assertions pytest would rewrite as any plugin's.

Where bytecode is not written, as in most containers, that would parse them again in every run.
"""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

_OURS = __name__.partition(".")[0] + "."


class _Finder:
    """A finder for our modules alone, which goes before pytest's."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith(_OURS) else None


def begin() -> None:
    end()
    sys.meta_path.insert(0, _Finder)


def end() -> None:
    if _Finder in sys.meta_path:
        sys.meta_path.remove(_Finder)


begin()
