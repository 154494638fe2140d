"""AWS's binary event stream. Encoding what was decoded gives the same bytes."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from zlib import crc32

_PRELUDE = struct.Struct(">III")  # The frame's length, the headers' length, their checksum.
_CHECKSUM_SIZE = 4
_BYTES, _STRING = 6, 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


@dataclass(frozen=True, slots=True)
class Frame:
    """One message of an event stream."""

    headers: bytes
    """As they were on the wire."""
    payload: bytes

    def header(self, name: str) -> str:
        """The value of a string header such as `:event-type`, or an empty string."""
        raw, position, wanted = self.headers, 0, name.encode()
        while position < len(raw):
            name_end = position + 1 + raw[position]
            if name_end >= len(raw):
                break
            kind, start = raw[name_end], name_end + 1
            if kind in (_BYTES, _STRING):
                end = start + 2 + int.from_bytes(raw[start : start + 2], "big")
            elif kind in _FIXED_SIZES:
                end = start + _FIXED_SIZES[kind]
            else:
                break
            if kind == _STRING and raw[position + 1 : name_end] == wanted:
                return raw[start + 2 : end].decode(errors="replace")
            position = end
        return ""


def event(kind: str, payload: bytes) -> Frame:
    """The frame of an event whose payload is JSON."""
    fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = (
        bytes([len(name)]) + name.encode() + struct.pack(">BH", _STRING, len(text)) + text.encode()
        for name, text in fields.items()
    )
    return Frame(b"".join(headers), payload)


def is_stream(body: bytes) -> bool:
    """Whether the body starts as a frame does."""
    return _lengths(body, 0) is not None


def decode(body: bytes) -> tuple[list[Frame], bytes]:
    """The frames up to the first that is cut off or fails a checksum, and the bytes from there."""
    frames, start = [], 0
    while lengths := _lengths(body, start):
        end = start + lengths[0]
        headers_start, payload_end = start + _PRELUDE.size, end - _CHECKSUM_SIZE
        if body[payload_end:end] != _checksum(body[start:payload_end]):
            break
        headers_end = headers_start + lengths[1]
        frames.append(Frame(body[headers_start:headers_end], body[headers_end:payload_end]))
        start = end
    return frames, body[start:]


def encode(frames: Iterable[Frame]) -> bytes:
    pieces: list[bytes] = []
    for frame in frames:
        total = _PRELUDE.size + len(frame.headers) + len(frame.payload) + _CHECKSUM_SIZE
        message = _prelude(total, len(frame.headers)) + frame.headers + frame.payload
        pieces += message, _checksum(message)
    return b"".join(pieces)


def split_broken(rest: bytes) -> tuple[bytes, bytes, bytes]:
    """What `decode` left over, as the bytes before the payload, the payload, and those after."""
    lengths = _lengths(rest, 0)
    if lengths is None:
        return b"", b"", rest
    start, end = _PRELUDE.size + lengths[1], lengths[0] - _CHECKSUM_SIZE
    return rest[:start], rest[start:end], rest[end:]


def resized(head: bytes, growth: int) -> bytes:
    """The start of a broken frame whose payload grew, so that it lacks just what it lacked."""
    if not growth:
        return head
    total, headers, _ = _PRELUDE.unpack_from(head)
    return _prelude(min(total + growth, 2**32 - 1), headers) + head[_PRELUDE.size :]


def _prelude(total: int, headers: int) -> bytes:
    return _PRELUDE.pack(total, headers, crc32(struct.pack(">II", total, headers)))


def _lengths(body: bytes, start: int) -> tuple[int, int] | None:
    if len(body) - start < _PRELUDE.size:
        return None
    total, headers, checksum = _PRELUDE.unpack_from(body, start)
    fits = _PRELUDE.size + headers + _CHECKSUM_SIZE <= total
    return (total, headers) if fits and checksum == crc32(body[start : start + 8]) else None


def _checksum(data: bytes) -> bytes:
    return crc32(data).to_bytes(_CHECKSUM_SIZE, "big")
