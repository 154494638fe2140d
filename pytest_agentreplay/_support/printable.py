"""Recorded text stays text in a terminal."""

from __future__ import annotations

import re

# Control codes but for tab and newline, halves of surrogate pairs, and marks that reorder text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)
