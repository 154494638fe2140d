"""The ids of lines that others refer to. Equal lines get equal ids, so that files can be merged."""

from __future__ import annotations

from collections.abc import Callable

from .._support.hashing import sha256


def free_name(data: bytes, digits: int, is_free: Callable[[str], bool]) -> str:
    """A line that was edited by hand keeps its id, so its first content then needs another."""
    digest = sha256(data)
    while True:
        digest.update(b"\0")
        if is_free(name := digest.hexdigest()[:digits]):
            return name
