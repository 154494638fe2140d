"""The two ways to write a cassette, adding and replacing. Both lock it, and raise `OSError`."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from .._support import files
from .._support.clock import date, real_time
from .._support.model import Content
from .lines import AnyLine
from .packing import Packer
from .reading import Cassette, as_utf8, parse


class Appender:
    """The writer that adds lines. It keeps the file open, since opening costs more than a write."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._shared = files.SharedFile(path)
        self._packer = Packer(Cassette(path))
        self._last_written: object = None
        """The identity of the file that has had our last line."""
        self._last_data = b""
        self._size = 0

    def append(self, line: AnyLine, content: Content | None = None, *, sync: bool = False) -> None:
        """Write `line` and the lines that it refers to in one go."""
        while True:
            with self._shared as file:
                is_ours, size = self._shared.identity is self._last_written, self._shared.size
                if not is_ours or (size != self._size and not self._has_only_grown(file)):
                    # It has been rewritten, so its parts may be others.
                    file.seek(0)
                    data = file.read()
                    if b"\0" in data[:4] and (converted := as_utf8(data)) != data:
                        files.replace(self.path, converted)
                        continue
                    self._packer = Packer(parse(data, self.path))
                elif size != self._size:
                    self._packer.take_in(file.read())
                self._last_written = None
                data = self._packer.pack(line, content)
                files.append(file, data, may_be_torn=not is_ours or size != self._size)
                if sync:
                    os.fsync(file.fileno())
                self._last_written = self._shared.identity
                self._last_data, self._size = data, size + len(data)
                return

    def close(self) -> None:
        """Another `append` opens the file again."""
        self._shared.close()

    def _has_only_grown(self, file: BinaryIO) -> bool:
        """`cp` and some editors give a file other content without replacing it."""
        file.seek(self._size - len(self._last_data))
        return file.read(len(self._last_data)) == self._last_data


def rewrite(path: Path, change: Callable[[bytes], bytes | None]) -> bool:
    """Replace the file, atomically, with what `change` makes of it, unless that is `None`."""
    with files.locked(path) as file:
        data = change(file.read())
        if data is not None:
            files.replace(path, data)
        return data is not None


def now() -> str:
    return date(real_time())
