"""What the project has written down that may go into a prompt: its code and its prompt files."""

from __future__ import annotations

import contextlib
import os
import re
import stat
import sys
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from types import ModuleType

from . import disk

_PROMPT_FILE = re.compile(
    r"(?i).*\.(?:ya?ml|toml|j2|jinja2?|mustache|prompty?)"
    r"|.*(?:prompt|template|instruction|system).*\.(?:txt|md|json|xml)"
)
"""Other text may be what an agent wrote earlier today, with the clock's own date in it."""
_NOT_OWN = re.compile(r"site-packages|dist-packages|node_modules|__pycache__|cassettes")
_PACKAGE = __name__.partition(".")[0]
_MOST_FOLDERS, _MOST_FILES_IN_A_FOLDER, _MOST_BYTES = 300, 100, 2**19


class ProjectTexts:
    """The modules under one root that have been imported, and the prompt files there."""

    def __init__(self, root: str) -> None:
        self._root = os.path.join(root, "") if root else ""
        self._texts: dict[str, str] = {}
        self._holding: dict[str, list[tuple[str, str]]] = {}
        self._modules = 0

    @property
    def are_read(self) -> bool:
        return self._modules == len(sys.modules) or not self._root

    def read(self) -> None:
        """Read the files that have not been read. Nothing else here touches the disk."""
        paths = [*self._imported(), *(() if self._modules else self._prompt_files())]
        self._modules = len(sys.modules)
        if new := {path: _text_of(path) for path in paths if path not in self._texts}:
            self._texts, self._holding = self._texts | new, {}

    def of(self, path: str) -> str:
        """The text of a file, by its path from the root. Empty if it is none of these."""
        return self._texts.get(os.path.normpath(self._root + path), "")

    def holding(self, words: str) -> list[tuple[str, str]]:
        """The path and the text of each file that has these words."""
        if words not in self._holding:
            self._holding[words] = [each for each in self._texts.items() if words in each[1]]
        return self._holding[words]

    def _imported(self) -> Iterator[str]:
        for name, module in sys.modules.copy().items():
            names = vars(module) if type(module) is ModuleType else {}  # A lazy one would load.
            path = str(names.get("__file__"))
            is_in_the_root = path.startswith(self._root) and path.endswith(".py")
            is_own = is_in_the_root and not _NOT_OWN.search(path, len(self._root))
            if is_own and name.partition(".")[0] != _PACKAGE:
                yield path

    def _prompt_files(self) -> Iterator[str]:
        """The nearest folders come first, since a root may hold any amount of data."""
        folders = [self._root]
        for folder in islice(folders, _MOST_FOLDERS):
            names = disk.names_in(folder)
            if "pyvenv.cfg" in names:
                continue
            folders += filter(_is_own_folder, disk.folders_in(folder))
            paths = (os.path.join(folder, name) for name in names)
            found = (path for path in paths if _PROMPT_FILE.fullmatch(path, len(self._root)))
            yield from islice(found, _MOST_FILES_IN_A_FOLDER)


@lru_cache(maxsize=4)
def texts_under(root: str) -> ProjectTexts:
    return ProjectTexts(root)


def _is_own_folder(path: str) -> bool:
    name = os.path.basename(path)
    return name[0] != "." and not _NOT_OWN.search(name)


def _text_of(path: str) -> str:
    with contextlib.suppress(OSError):
        status = disk.found_at(path)
        if status and stat.S_ISREG(status.st_mode) and status.st_size <= _MOST_BYTES:
            return disk.read(path).decode("utf-8-sig", errors="replace")
    return ""
