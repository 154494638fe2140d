"""A response as its line holds it, and the way back to its very bytes."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Raw, Struct
from msgspec.json import format as reformat

from .._support.model import Headers, Response, as_text
from .._wire.folding import fold, unfold

ABSENT = Raw()
if TYPE_CHECKING:
    _SharedValue = Any
else:
    _SharedValue = str | None  # What the file may hold.

_DEEPEST = 40
_WIDEST = 16
"""How many times as long indenting may make a body, so that a small file stays a small job."""
_SMALL = 2**16
_STRING = rb'"[^"\\]*(?:\\.[^"\\]*)*"'
_LINE_ENDS = tuple(character.encode() for character in "\x85\u2028\u2029")


class StoredResponse(Struct, omit_defaults=True, gc=False):
    """A response as its line holds it."""

    status: Annotated[int, msgspec.Meta(ge=100, le=999)]
    text: str | None = None
    json: Raw = ABSENT
    indent: Literal[0, 1, 2, 3, 4] | None = None
    """How `json` was laid out. With 0 it had one line with spaces, and with none no spaces."""
    end: str = ""
    """The white space after `json`."""
    stream: list[Any] | None = None
    base64: str | None = None
    headers: dict[str, str | list[str]] = {}
    shared: tuple[_SharedValue, ...] = ()
    """In the file, the `id` of a `headers` line and this response's values for its open places.

    The reader puts the headers themselves here, so a line in memory needs no other line.
    """
    reason: str = ""
    http_version: str = "HTTP/1.1"

    @classmethod
    def of(cls, response: Response) -> StoredResponse:
        stored = cls(response.status, headers=as_map(response.headers), reason=response.reason)
        if response.http_version != stored.http_version:
            stored.http_version = response.http_version  # An equal string would be written out.
        text = as_text(response.body)
        if text is None:
            stored.base64 = base64.b64encode(response.body).decode()
        elif layout := _layout_of(response.body):
            stored.json, stored.indent, stored.end = layout
        elif segments := fold(text):
            stored.stream = segments
        else:
            stored.text = text
        return stored

    def restore(self) -> Response:
        """`ValueError` if the body is malformed."""
        if self.stream is not None:
            body = unfold(self.stream)
        elif self.base64 is not None:
            body = base64.b64decode(self.base64, validate=True)
        elif self.text is None and self.json:
            body = _laid_out(self.json, self.indent, self.end)
        else:
            body = (self.text or "").encode()
        return Response(self.status, self.all_headers(), body, self.reason, self.http_version)

    @property
    def has_its_shared_headers(self) -> bool:
        """Whether `shared` holds the headers themselves, and not the id of their line."""
        return bool(self.shared) and isinstance(self.shared[0], tuple)

    def all_headers(self) -> Headers:
        if not self.headers:
            return self.shared
        return as_pairs(as_map(self.shared) | self.headers if self.shared else self.headers)


def as_map(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    headers = dict(pairs)
    if len(headers) < len(pairs):
        lists: dict[str, list[Any]] = {}
        for name, value in pairs:
            lists.setdefault(name, []).append(value)
        headers.update(item for item in lists.items() if len(item[1]) > 1)
    return headers


def as_pairs(headers: Mapping[str, Any]) -> Headers:
    pairs = sorted(headers.items())
    if list in map(type, headers.values()):
        pairs = [
            (name, each)
            for name, value in pairs
            for each in (value if isinstance(value, list) else [value])
        ]
    return tuple(pairs)


def _layout_of(body: bytes) -> tuple[Raw, Any, str] | None:
    """The arguments from which `_laid_out` gives `body`, if there are any."""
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
        return layout if indent <= 4 and _laid_out(*layout) == body else None
    except (msgspec.MsgspecError, ValueError):
        return None


def _laid_out(compact: Raw, indent: int | None, end: str) -> bytes:
    """Strings and numbers keep their spelling. `ValueError` for what `_layout_of` never gives."""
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
