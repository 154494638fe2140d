"""The removal of a secret from events, which is the one change made to them once written."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._support import disk, files
from . import stream

Clean = Callable[[dict[str, Any]], dict[str, Any]]


def scrub(path: Path, clean: Clean) -> None:
    if not disk.is_file(path):
        return
    with files.locked(path) as file:
        file.seek(0)
        files.replace(path, b"".join(_cleaned(line, clean) for line in file.readlines()))


def _cleaned(line: bytes, clean: Clean) -> bytes:
    try:
        event = dict(json.loads(line))
        version, offset = event.pop("v"), event.pop("offset")
    except (ValueError, TypeError, KeyError, RecursionError):
        return line
    if version != stream.VERSION or type(offset) is not int or (cleaned := clean(event)) == event:
        return line
    return stream.event_line(offset, stream.encode(cleaned))
