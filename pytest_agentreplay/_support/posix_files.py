"""Turns at a file on Linux and macOS, where the lock is on the file itself."""

from __future__ import annotations

import fcntl
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from . import disk

assert sys.platform != "win32"


class SharedFile:
    """A file that threads and processes take turns at. It stays open between turns.

    The file and its folders are created if need be. The lock is not reentrant.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: BinaryIO | None = None
        self._process = 0
        self._opened: os.stat_result
        self.size = 0
        """As this turn began."""
        self.identity = object()
        """It stays the same for as long as the same file is at the path."""

    def __enter__(self) -> BinaryIO:
        """The file that is at the path now, open to read and append."""
        while True:
            if self._file is None or self._process != os.getpid():  # A fork would share our lock.
                self.close()
                self._file, self._process = _open(self._path), os.getpid()
                self._opened = os.fstat(self._file.fileno())
                self.identity = object()
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX)
                status = disk.status_of(self._path)
            except FileNotFoundError:
                status = None
            except BaseException:
                self.close()
                raise
            if status and os.path.samestat(status, self._opened):
                self.size = status.st_size
                return self._file
            fcntl.flock(self._file, fcntl.LOCK_UN)
            self.close()

    def __exit__(self, *exception: object) -> None:
        assert self._file
        # Closing is not enough: a forked child would keep the lock alive.
        fcntl.flock(self._file, fcntl.LOCK_UN)

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()


def append_unlocked(path: Path, data: bytes) -> None:
    """Add a little `data` in one write, which the system keeps apart from those of others."""
    with disk.opened(path, "a") as file:
        file.write(data)


def rename(source: Path, target: Path) -> None:
    disk.rename(source, target)
    # The rename is done, and some file systems cannot sync a folder.
    with suppress(OSError):
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _open(path: Path) -> BinaryIO:
    try:
        return disk.opened(path, "a+")
    except FileNotFoundError:
        disk.make_folder(path.parent)
        return disk.opened(path, "a+")
