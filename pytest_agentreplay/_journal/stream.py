"""The stream of one run's events. Offsets rise through its file, so that is searched by halving.

An event is the line `{"v": 1, "offset": N, "kind": ...}`. Readers step over any other line.
"""

from __future__ import annotations

import codecs
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from .._support import files
from .._support.clock import clock
from .._support.errors import AgentReplayError, LimitError
from .._support.limits import MAX_NESTING, is_too_deep
from .._support.locks import native_lock

VERSION = 1
_BLOCK = 2048
_HELD_SECONDS = 1.0
_TOO_DEEP = f"An event may be nested {MAX_NESTING} levels deep at most."


def _as_dict(value: object) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a value of type {type(value).__name__} is not JSON")


_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_as_dict).encode


class Stream:
    """One run's file, as it is added to. It has a `title` if its name cannot spell the run's id."""

    def __init__(self, path: Path, title: str) -> None:
        self.path = path
        self._title = title
        self._held: list[Mapping[str, Any]] = []
        self._next_write = 0.0
        self._lock = native_lock()

    def extend(self, events: Iterable[Mapping[str, Any]] = ()) -> range:
        """Add events in one write and return their offsets. If one is invalid, none is added.

        Those that are held go before them.
        """
        new = [encode(event) for event in events]
        with self._lock:
            held, self._held = self._held, []
            encoded = [*map(encode, held), *new]
            if not encoded:
                return range(0)
            self._next_write = clock() + _HELD_SECONDS
            with files.locked(self.path) as file:
                first = next_offset(file)
                offsets = range(first, first + len(encoded))
                title = title_line(self._title) if self._title and not first else b""
                files.append(file, title + b"".join(map(event_line, offsets, encoded)))
        return offsets[len(held) :]

    def hold(self, events: Iterable[Mapping[str, Any]]) -> None:
        """Add events that a kill may take with it. They are written about once a second."""
        with self._lock:
            self._held += events
        if clock() >= self._next_write:
            self.extend()


def encode(event: Mapping[str, Any]) -> bytes:
    """The event as JSON, yet without an offset."""
    if not isinstance(event, Mapping) or not isinstance(event.get("kind"), str):
        raise AgentReplayError('An event is a mapping with a string "kind": {"kind": "started"}.')
    for reserved in "v", "offset":
        if reserved in event:
            raise AgentReplayError(
                f'The journal sets "{reserved}". Rename that field of the event.'
            )
    try:
        text = _to_json(event)
    except RecursionError:
        raise LimitError(_TOO_DEEP) from None
    except (TypeError, ValueError) as error:
        raise AgentReplayError(f"The {event['kind']!r} event cannot be stored: {error}.") from None
    if text.count("{") + text.count("[") > MAX_NESTING and is_too_deep(event):
        raise LimitError(_TOO_DEEP)
    # A lone surrogate has no UTF-8, and its Python escape is also its JSON escape.
    return text.encode("utf-8", "backslashreplace")


def event_line(offset: int, encoded: bytes) -> bytes:
    return b'{"v": %d, "offset": %d, %b\n' % (VERSION, offset, encoded[1:])


def title_line(run_id: str) -> bytes:
    """Opens a stream whose file name cannot spell its run id."""
    return json.dumps({"v": VERSION, "run": run_id}).encode() + b"\n"


def title(file: BinaryIO) -> str | None:
    for fields in map(_parse, file):
        if "offset" in fields:
            break
        if isinstance(run_id := fields.get("run"), str):
            return run_id
    return None


def next_offset(file: BinaryIO) -> int:
    size, span = file.seek(0, os.SEEK_END), _BLOCK
    while True:
        start = file.seek(max(size - span, 0))
        lines = file.read(size - start).split(b"\n")
        for line in reversed(lines[1:] if start else lines):
            if (offset := _offset(_parse(line))) is not None:
                return offset + 1
        if not start:
            _require_lines(file)
            return 0
        span *= 4


def events(file: BinaryIO, offset: int) -> Iterator[dict[str, Any]]:
    _require_lines(file)
    file.seek(_position_before(file, offset))
    for line in file:
        fields = _parse(line)
        found = _offset(fields)
        known = fields.pop("v", None) == VERSION and isinstance(fields.get("kind"), str)
        if known and found is not None and found >= offset:
            yield fields
        if not line.endswith(b"\n"):
            # It may be half written. Reading on would lose it, yet return those after it.
            return


def _position_before(file: BinaryIO, offset: int) -> int:
    """The start of a line, not far from the event at `offset` and never after it."""
    low, high = 0, file.seek(0, os.SEEK_END)
    while offset and high - low > _BLOCK:
        middle = file.seek((low + high) // 2)
        file.readline(high - middle)
        start, found = high, None
        while found is None and (start := file.tell()) < high and (line := file.readline()):
            found = _offset(_parse(line))
        if found is not None and found <= offset:
            low = start
        else:
            high = middle
    return low


def _parse(line: bytes) -> dict[str, Any]:
    if not line:
        return {}
    try:
        fields = json.loads(line.removeprefix(codecs.BOM_UTF8).decode())
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


def _offset(fields: dict[str, Any]) -> int | None:
    offset = fields.get("offset")
    return offset if type(offset) is int and offset >= 0 else None


def _require_lines(file: BinaryIO) -> None:
    file.seek(0)
    start = file.read(_BLOCK)
    if json.detect_encoding(start) == "utf-16":
        raise AgentReplayError(f"{file.name} was saved as UTF-16. Save it as UTF-8.")
    if b"}\r{" in start:
        raise AgentReplayError(f"{file.name} was saved with CR line ends. Save it with LF.")
    if re.match(rb"\s*\[\s*\{\s*\"|\{\r?\n\s+\"", start):
        raise AgentReplayError(f"{file.name} was reformatted. A journal has one event a line.")
