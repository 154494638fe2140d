"""Adding to a cassette, and replacing one. Both hold the file's lock, and raise `OSError`."""

from __future__ import annotations

import os
from collections.abc import Callable
from datetime import datetime, timezone
from pathlib import Path

from .. import _files
from .._model import Content
from .lines import Line, encode_line
from .parts import PartWriter
from .reading import as_utf8, parse


class Appender:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._parts = PartWriter()
        self._file_state: tuple[int, int] | None = None

    def append(self, line: Line, content: Content | None = None, *, sync: bool = False) -> None:
        """Write `line` and the parts of its request in one go."""
        while True:
            with _files.locked(self.path) as file:
                status = os.fstat(file.fileno())
                known = self._file_state
                if not known or known[0] != status.st_ino or known[1] > status.st_size:
                    # Not the file that we last wrote to, so its parts may be others.
                    file.seek(0)
                    data = file.read()
                    if b"\0" in data[:4] and (converted := as_utf8(data)) != data:
                        _files.replace(self.path, converted)
                        continue
                    self._parts = PartWriter(parse(data, self.path).parts)
                self._file_state = None
                new_parts: list[Line] = []
                if content is not None:
                    line.request, new_parts = self._parts.split(content)
                data = b"".join(map(encode_line, [*new_parts, line]))
                _files.append(file, data)
                if sync:
                    os.fsync(file.fileno())
                self._file_state = status.st_ino, status.st_size + len(data)
                return


def rewrite(path: Path, change: Callable[[bytes], bytes | None]) -> bool:
    """Replace the file, atomically, with what `change` makes of it, unless that is `None`."""
    with _files.locked(path) as file:
        file.seek(0)
        data = change(file.read())
        if data is not None:
            _files.replace(path, data)
        return data is not None


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
