"""A JSON body without its white space, and the way back to its very bytes."""

from __future__ import annotations

import re
from itertools import accumulate
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.json import format as reformat

_DEEPEST = 40
_WIDEST = 16
"""How many times as long indenting may make a body, so that a small file stays a small job."""
_SMALL = 2**16
_STRING = rb'"[^"\\]*(?:\\.[^"\\]*)*"'
_LINE_ENDS = tuple(character.encode() for character in "\x85\u2028\u2029")


def layout_of(body: bytes) -> tuple[Raw, Any, str] | None:
    """The arguments from which `laid_out` gives `body`, if there are any."""
    if not body.startswith((b"{", b"[")) or _is_deep(body):
        return None
    if not body.isascii() and any(each in body for each in _LINE_ENDS):
        return None  # A line holds these only as escapes.
    document = body.rstrip()
    end, start = body[len(document) :].decode(), document[1:7]
    try:
        compact = Raw(reformat(document, indent=-1))
        indent = len(start) - len(start.lstrip()) - 1 if start.startswith(b"\n") else 0
        layout = compact, None if len(compact) == len(document) else indent, end
        return layout if indent <= 4 and laid_out(*layout) == body else None
    except (msgspec.MsgspecError, ValueError):
        return None


def laid_out(compact: Raw, indent: int | None, end: str) -> bytes:
    """Strings and numbers keep their spelling. `ValueError` for what `layout_of` never gives."""
    size = len(compact)
    if indent and size > _SMALL and _is_deep(bytes(compact)):
        raise ValueError(f"An indented body is nested more than {_DEEPEST} levels deep.")
    body: bytes = reformat(compact, indent=-1 if indent is None else indent)
    if len(body) > size * _WIDEST:
        raise ValueError(f"Indenting makes a body more than {_WIDEST} times as long.")
    return body + end.encode() if end else body


def _is_deep(document: bytes) -> bool:
    if document.count(b"[") + document.count(b"{") <= _DEEPEST:
        return False
    brackets = re.sub(_STRING, b"", document).translate(None, _NO_BRACKETS)
    return max(accumulate(map(_STEPS.__getitem__, brackets)), default=0) > _DEEPEST


_STEPS = dict(zip(b"[{]}", (1, 1, -1, -1), strict=True))
_NO_BRACKETS = bytes(byte for byte in range(256) if byte not in _STEPS)
