"""The index that tells which files may hold a secret, so that few are read for each new one."""

from __future__ import annotations

import binascii
import re
import string
from collections.abc import Iterator

_WINDOW, _STEP = 6, 3
_SHORTEST = _WINDOW + _STEP - 1
"""Wherever a word of this length stands in a run, it covers a window that was filed."""
_ENOUGH = 24
"""So much of a word tells it from others."""
_WORD = re.compile(rb"[\w.-]{%d,}" % _SHORTEST)
"""A part of a secret that no escape changes."""
_RUN = re.compile(rb"[\w.+/-]{%d,}" % _SHORTEST)
_END = 1024
"""Of a long run, such as an image in base64, only its ends and what it decodes to are filed."""
_SHELVES = 256

_DIGITS = (string.ascii_letters + string.digits + "+/").encode()
_OTHERS = bytes(range(256)).translate(None, _DIGITS + b"-_")
_AS_BASE64 = bytes.maketrans(b"-_" + _OTHERS, b"+/" + b"A" * len(_OTHERS))


class SecretIndex:
    """Windows of the files' text. They are packed, since they grow with every test of a run."""

    def __init__(self) -> None:
        self._shelves = [bytearray() for _ in range(_SHELVES)]
        self.size = 0
        """How many files it has. They are numbered from 0."""

    def add(self, data: bytes) -> None:
        runs = {run for text in (data, *_decoded(data)) for run in _RUN.findall(text)}
        ends = {end for run in runs for end in (run[:_END], run[-_END:])}
        for window in {each for end in ends for each in _windows(end)}:
            self._shelves[hash(window) % _SHELVES] += b"%b:%d " % (window, self.size)
        self.size += 1

    def files_with(self, word: bytes) -> set[int]:
        """Those with all windows of its start or of its end, however they are in step."""
        found: set[int] = set()
        for piece in {word[:_ENOUGH], word[-_ENOUGH:]}:
            for skipped in range(_STEP):
                first, *others = _windows(piece[skipped:])
                if files := self._filed_under(first):
                    found |= files.intersection(*map(self._filed_under, others))
        return found

    def _filed_under(self, window: bytes) -> set[int]:
        _, *entries = self._shelves[hash(window) % _SHELVES].split(window + b":")
        return {int(entry.partition(b" ")[0]) for entry in entries}


def word_of(secret: str) -> bytes:
    """What to look the secret up by. It is empty if any file may hold it."""
    return max(_WORD.findall(secret.encode(errors="replace")), key=len, default=b"")


def _windows(run: bytes) -> list[bytes]:
    return [run[start : start + _WINDOW] for start in range(0, len(run) - _WINDOW + 1, _STEP)]


def _decoded(data: bytes) -> Iterator[bytes]:
    """All of it read as base64, four times. One of those is in step with any piece that is."""
    digits = data.translate(_AS_BASE64)
    for skipped in range(4):
        rest = digits[skipped:]
        yield binascii.a2b_base64(rest + b"A" * (-len(rest) % 4))
