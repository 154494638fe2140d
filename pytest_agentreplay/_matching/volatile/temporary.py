"""The names that `tempfile` made, as they stand in a text: alone, or in the system's folder."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from ..._support.model import Edit
from .literals import spellings
from .renaming import PATTERN, Value

_LONGEST = 300
_START = re.compile(r"(?<!\\)\w*\Z", re.ASCII)  # Not the letter of an escape.
_REST = re.compile(r"\w*", re.ASCII)


def masks(text: str, names: Mapping[str, str]) -> Iterator[tuple[Edit, Value]]:
    """`names` has the folder for each. A prefix or a suffix is the caller's own, and stays."""
    for name, folder in list(names.items()):
        for match in re.finditer(name, text) if name in text else ():
            reach = max(0, match.start() - _LONGEST)
            first, rest = _START.search(text, reach, match.start()), _REST.match(text, match.end())
            start, end = first.start() if first else match.start(), rest.end() if rest else 0
            yield Edit(*match.span(), "<replay:temp-name>"), (PATTERN, text[start:end])
            for spelling in spellings(folder) if folder else ():
                at = text.rfind(spelling, reach, match.start())
                after = at + len(spelling)
                if at >= 0 and re.fullmatch(r"[\w.-]*", text[after : match.start()]):
                    yield Edit(at, after, "<replay:temp-folder>"), (PATTERN, text[at:end])
