"""Text and paths as a terminal shows them. Recorded text stays text there."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .tasks import is_on_a_loop

# Control codes but for tab and newline, halves of surrogate pairs, and marks that reorder text.
_UNSAFE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]"


def printable(text: str) -> str:
    return text if text.isprintable() else re.sub(_UNSAFE, lambda m: ascii(m[0])[1:-1], text)


def shown(path: os.PathLike[str]) -> str:
    """A path, as short as it can be typed from here."""
    if is_on_a_loop():  # Suites that check for blocking calls count `getcwd` as one.
        return str(path)
    try:
        return str(Path(path).relative_to(os.getcwd()))
    except (ValueError, OSError):
        return str(path)
