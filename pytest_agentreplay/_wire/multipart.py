"""Multipart bodies. Two that parse to equal parts mean the same; in doubt, nothing is parsed."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from .._support.limits import MAX_ITEMS
from .._support.model import Headers

_PARAMETER = re.compile(r';\s*([^\s;=]+)\s*=\s*(?:"([^"]*)"|([^\s;"]*))')
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+):([^\r\n]*)", re.ASCII)
_END_OF_DELIMITER = re.compile(rb"(--\s*\Z)|[ \t]*\r\n")


@dataclass(frozen=True, slots=True)
class Part:
    """One field or file of a multipart body."""

    headers: Headers
    body: bytes


def parse(body: bytes, content_type: str) -> list[Part] | None:
    """None unless the body is well-formed, with no text before or after its parts."""
    boundary = _boundary(content_type)
    if not boundary:
        return None
    opening = b"--" + boundary.encode()
    delimiter = b"\r\n" + opening
    position = body.find(opening)
    if position < 0 or body[:position].strip():
        return None
    position += len(opening)
    parts: list[Part] = []
    while len(parts) <= MAX_ITEMS and (after := _END_OF_DELIMITER.match(body, position)):
        if after[1]:
            return parts
        end = body.find(delimiter, after.end())
        part = _part(body, after.end(), end) if end >= 0 else None
        if part is None:
            return None
        parts.append(part)
        position = end + len(delimiter)
    return None


def build(parts: Iterable[Part], boundary: str) -> bytes:
    pieces: list[bytes] = []
    for part in parts:
        headers = "".join(f"{name}: {value}\r\n" for name, value in part.headers)
        pieces += f"--{boundary}\r\n{headers}\r\n".encode(), part.body, b"\r\n"
    return b"".join([*pieces, f"--{boundary}--\r\n".encode()])


def _boundary(content_type: str) -> str:
    if not content_type.lstrip().lower().startswith("multipart/"):
        return ""
    found = [
        quoted or bare
        for name, quoted, bare in _PARAMETER.findall(content_type)
        if name.lower() == "boundary"
    ]
    return found[0] if len(found) == 1 and found[0].isascii() else ""


def _part(body: bytes, start: int, end: int) -> Part | None:
    # From the delimiter's own line break, so that a part without headers is found too.
    blank_line = body.find(b"\r\n\r\n", start - 2, end)
    if blank_line < 0:
        return None
    try:
        lines = body[start - 2 : blank_line].decode().split("\r\n")[1:]
    except UnicodeDecodeError:
        return None
    headers = []
    for line in lines:
        header = _HEADER.fullmatch(line)
        if header is None:
            return None
        headers.append((header[1].lower(), header[2].strip(" \t")))
    return Part(tuple(headers), body[blank_line + 4 : end])
