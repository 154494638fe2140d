"""Text and paths as a terminal shows them. Recorded text stays text there."""

from __future__ import annotations

import os
import re
from pathlib import Path

from . import disk
from .tasks import is_on_a_loop

_UNSAFE = (
    "[\x00-\x08\x0b-\x1f\x7f-\x9f"  # Control codes, but for tab and newline.
    "\ud800-\udfff"  # Halves of surrogate pairs.
    "\u2028-\u202e\u2066-\u2069"  # Marks that reorder text.
    "\u200b\u2060-\u2064\ufeff\U000e0000-\U000e01ef]"  # What a model reads, and no eye sees.
)


def printable(text: str) -> str:
    if text.isascii() and text.isprintable():
        return text
    return re.sub(_UNSAFE, lambda match: ascii(match[0])[1:-1], text)


def shown(path: os.PathLike[str]) -> str:
    """A path, as short as it can be typed from here."""
    if is_on_a_loop():  # Suites that check for blocking calls count `getcwd` as one.
        return str(path)
    try:
        return str(Path(path).relative_to(disk.working_folder()))
    except (ValueError, OSError):
        return str(path)
