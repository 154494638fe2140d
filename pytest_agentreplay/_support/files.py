"""File writes that survive other writers and `kill -9`. Every failure is an `OSError`.

A reader never needs the lock: it sees a whole old file or a whole new one, and at
worst a torn last line.
"""

from __future__ import annotations

import errno
import os
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from . import disk

if sys.platform == "win32":
    from .windows import files as _system
else:
    from . import posix_files as _system

SharedFile = _system.SharedFile
append_unlocked = _system.append_unlocked


@contextmanager
def locked(path: Path) -> Iterator[BinaryIO]:
    """One turn at a `SharedFile`, from its start."""
    with closing(SharedFile(path)) as shared, shared as file:
        file.seek(0)
        yield file


def append(file: BinaryIO, data: bytes, *, may_be_torn: bool = True) -> None:
    """Add `data` in one write, on a line of its own even if the last line is torn."""
    if may_be_torn and data and file.seek(0, os.SEEK_END):
        file.seek(-1, os.SEEK_END)
        if file.read(1) != b"\n":
            data = b"\n" + data
    _write(file, data)


def replace(path: Path, data: bytes) -> None:
    """Give `path` this content, atomically and durably, keeping its mode and any symlink.

    The caller may hold `locked(path)`. That turn is then over, and its handle is of no more use.
    """
    target = disk.followed(path)
    # A fixed name, so that the next rewrite reuses what a killed one left behind, and a
    # short one, since the target's may be as long as the file system allows.
    temporary = target.with_name(f".{zlib.crc32(os.fsencode(target.name)):08x}.tmp")
    if disk.is_link(temporary):
        disk.remove(temporary)
    with locked(temporary) as file:
        try:
            file.truncate(0)
            # Writable for now, or a left-over could not be opened again.
            _copy_mode(target, temporary, stat.S_IWUSR)
            _write(file, data)
            os.fsync(file.fileno())
            _copy_mode(target, temporary)
            _system.rename(temporary, target)
        except BaseException:
            if _is_at(file, temporary):
                with suppress(OSError):
                    disk.remove(temporary)
            raise


def move(source: Path, target: Path) -> None:
    """Put `source` in the place of `target`, atomically and durably."""
    # Windows syncs only a file that is open for writing.
    with disk.opened(source, "r+" if sys.platform == "win32" else "r") as file:
        os.fsync(file.fileno())
    _system.rename(source, target)


def _copy_mode(source: Path, target: Path, extra: int = 0) -> None:
    if status := disk.found_at(source):
        disk.set_mode(target, stat.S_IMODE(status.st_mode) | extra)


def _is_at(file: BinaryIO, path: Path) -> bool:
    status = disk.found_at(path)
    return status is not None and os.path.samestat(os.fstat(file.fileno()), status)


def _write(file: BinaryIO, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        written = file.write(rest)
        if not written:
            raise OSError(errno.EIO, "The file takes no more data", file.name)
        rest = rest[written:]
