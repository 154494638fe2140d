"""The owner of a cassette, which is the test or fixture that its `finished` lines name."""

from __future__ import annotations

from pathlib import Path

import msgspec

from .._support import disk
from .lines import FinishedLine
from .reading import as_utf8, rows


def owner_of(path: Path) -> str:
    """Empty if it names none, or cannot be read. Its calls are not parsed."""
    try:
        texts = as_utf8(disk.read(path)).splitlines()
    except OSError:
        return ""
    finishes = filter(None, map(_as_finished, reversed(texts)))
    return next((line.owner for line in finishes), "")


def with_owner(data: bytes, owner: str) -> bytes:
    """The text with another owner. All else stays as it is, so that git sees a rename."""

    def changed(text: bytes) -> bytes:
        line = _as_finished(text)
        if line is None or line.owner == owner:
            return text
        fields = msgspec.json.decode(text) | {"owner": owner}
        return msgspec.json.encode(fields) + text[len(text.rstrip()) :]

    return b"".join(map(changed, as_utf8(data).splitlines(keepends=True)))


def _as_finished(text: bytes) -> FinishedLine | None:
    if b'"finished"' not in text or b'"content_hash"' in text:
        return None
    return next((row.line for row in rows(text) if isinstance(row.line, FinishedLine)), None)
