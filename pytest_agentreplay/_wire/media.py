"""Large media in a request, for which a marker with its type, size and hash stands.

An upload is never sent again from a cassette, so nothing more of it is needed.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from .._support.errors import LimitError
from .._support.hashing import sha256
from .._support.limits import MAX_NESTING
from .canonical import TOO_DEEP

SMALLEST = 100_000
"""Characters of base64. Anything up to this size is stored."""

_BASE64 = r"(?<![\w+/-])(?:[\w+/-]{200,}|(?:[\w+/-]{64,76}\r?\n){3}[\w+/\r\n-]+)={0,2}"
"""In one line, or wrapped."""
_DECLARED = r"data:([\w.+-]+/[\w.+-]+)(?:;[\w=-]+)*;base64,\Z"
_MARKER = r"(?:data:[^,]*,)?<replay:media:([\w.+/-]{1,100}):(\d{1,12}):\w{64}>"
_TYPES = {
    "iVBORw": "image/png",
    "/9j/": "image/jpeg",
    "_9j_": "image/jpeg",
    "R0lGOD": "image/gif",
    "JVBER": "application/pdf",
    "SUQz": "audio/mpeg",
}
_SAMPLE = 256


def may_hold_media(data: bytes) -> bool:
    """By a few samples, one of which any media must cover. A prompt has spaces or quotes there."""
    samples = (data[at : at + _SAMPLE] for at in range(0, len(data), SMALLEST - _SAMPLE))
    return len(data) > SMALLEST and any(b" " not in each and b'"' not in each for each in samples)


def with_markers(value: Any) -> Any:
    return _changed(value, _marked)


def described(text: str) -> tuple[str, int] | None:
    """The type and the size, if the text is just a marker, or a `data:` URL with one."""
    marker = re.fullmatch(_MARKER, text, re.ASCII) if "<replay:media:" in text[:200] else None
    return marker and (marker[1], int(marker[2]))


def type_of(encoded: str) -> str:
    """The media type by which some base64 begins. It is empty if that is none that we know."""
    return next((kind for magic, kind in _TYPES.items() if encoded.startswith(magic)), "")


def _changed(value: Any, change: Callable[[str], str], depth: int = 0) -> Any:
    if isinstance(value, str):
        return change(value)
    if not value or not isinstance(value, list | dict):
        return value
    if depth >= MAX_NESTING:
        raise LimitError(TOO_DEEP)
    if isinstance(value, list):
        return [_changed(each, change, depth + 1) for each in value]
    return {name: _changed(each, change, depth + 1) for name, each in value.items()}


def _marked(text: str) -> str:
    def marker_for(run: re.Match[str]) -> str:
        encoded, start = run[0], run.start()
        if len(encoded) <= SMALLEST:
            return encoded
        declared = re.search(_DECLARED, text[max(0, start - 200) : start], re.ASCII)
        # A long run of one case, such as a genome, is text that a report can compare.
        if not (declared or all(re.search(kind, encoded[:4096]) for kind in ("[a-z]", "[A-Z]"))):
            return encoded
        kind = declared[1] if declared else type_of(encoded) or "application/octet-stream"
        return f"<replay:media:{kind}:{_size(encoded)}:{_digest(encoded)}>"

    return re.sub(_BASE64, marker_for, text, flags=re.ASCII) if len(text) > SMALLEST else text


def _size(encoded: str) -> int:
    return (len(encoded) - sum(map(encoded.count, "\r\n="))) * 3 // 4


def _digest(encoded: str) -> str:
    digest = sha256()
    for at in range(0, len(encoded), 2**20):  # Without a second copy of it.
        digest.update(encoded[at : at + 2**20].encode())
    return digest.hexdigest()
