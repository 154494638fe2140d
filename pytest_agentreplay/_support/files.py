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

if sys.platform == "win32":
    import ctypes
    import msvcrt
    import time
    from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID

    _create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
    _create_file.argtypes = LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE
    _create_file.restype = HANDLE

    # Windows locks keep readers out too, so the locked byte lies past any content.
    _FAR_BYTE = 2**31 - 2

    def _opener(path: str, flags: int) -> int:
        """Unlike `os.open`, let the file be renamed or removed while it is held."""
        read_and_write, share_all, open_always, normal = 0xC0000000, 7, 4, 0x80
        handle = _create_file(
            os.fspath(path), read_and_write, share_all, None, open_always, normal, None
        )
        if handle == HANDLE(-1).value:
            raise ctypes.WinError(ctypes.get_last_error())
        return msvcrt.open_osfhandle(handle, os.O_APPEND | os.O_NOINHERIT)

    def _lock(file: BinaryIO) -> None:
        file.seek(_FAR_BYTE)
        while True:
            try:
                return msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            except PermissionError:
                time.sleep(0.005)

    def _unlock(file: BinaryIO) -> None:
        file.seek(_FAR_BYTE)
        msvcrt.locking(file.fileno(), msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    _opener = None

    def _lock(file: BinaryIO) -> None:
        fcntl.flock(file, fcntl.LOCK_EX)

    def _unlock(file: BinaryIO) -> None:
        # Closing is not enough: a forked child would keep the lock alive.
        fcntl.flock(file, fcntl.LOCK_UN)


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

    def __enter__(self) -> BinaryIO:
        """The file that is at the path now, open to read and append."""
        while True:
            if self._file is None or self._process != os.getpid():  # A fork would share our lock.
                self.close()
                self._file, self._process = _open(self._path), os.getpid()
                self._opened = os.fstat(self._file.fileno())
            try:
                _lock(self._file)
                status = _status(self._path)
            except BaseException:
                self.close()
                raise
            if status and os.path.samestat(status, self._opened):
                self.size = status.st_size
                return self._file
            _unlock(self._file)
            self.close()

    def __exit__(self, *exception: object) -> None:
        assert self._file
        _unlock(self._file)

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()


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

    The caller may hold `locked(path)`; that handle, and its lock, stay with the old content.
    """
    target = Path(os.path.realpath(path))
    # A fixed name, so that the next rewrite reuses what a killed one left behind, and a
    # short one, since the target's may be as long as the file system allows.
    temporary = target.with_name(f".{zlib.crc32(os.fsencode(target.name)):08x}.tmp")
    if temporary.is_symlink():
        temporary.unlink()
    with locked(temporary) as file:
        try:
            file.truncate(0)
            # Writable for now, or a left-over could not be opened again.
            _copy_mode(target, temporary, stat.S_IWUSR)
            _write(file, data)
            os.fsync(file.fileno())
            _copy_mode(target, temporary)
            _rename(temporary, target)
        except BaseException:
            if _is_at(file, temporary):
                with suppress(OSError):
                    temporary.unlink()
            raise


def move(source: Path, target: Path) -> None:
    """Put `source` in the place of `target`, atomically and durably."""
    # Windows syncs only a file that is open for writing.
    with open(source, "r+b" if sys.platform == "win32" else "rb") as file:
        os.fsync(file.fileno())
    _rename(source, target)


def _open(path: Path) -> BinaryIO:
    try:
        return open(path, "a+b", buffering=0, opener=_opener)
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
        return open(path, "a+b", buffering=0, opener=_opener)


def _copy_mode(source: Path, target: Path, extra: int = 0) -> None:
    with suppress(FileNotFoundError):
        target.chmod(stat.S_IMODE(source.stat().st_mode) | extra)


def _status(path: Path) -> os.stat_result | None:
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None


def _is_at(file: BinaryIO, path: Path) -> bool:
    status = _status(path)
    return status is not None and os.path.samestat(os.fstat(file.fileno()), status)


def _write(file: BinaryIO, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        written = file.write(rest)
        if not written:
            raise OSError(errno.EIO, "The file takes no more data", file.name)
        rest = rest[written:]


def _rename(source: Path, target: Path) -> None:
    if sys.platform == "win32":
        _rename_over_open_file(source, target)
    else:
        os.replace(source, target)
        # The rename is done, and some file systems cannot sync a folder.
        with suppress(OSError):
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def _rename_over_open_file(source: Path, target: Path) -> None:
    """Windows renames an open file, but not over one: then the old one steps aside first."""
    try:
        os.replace(source, target)
    except PermissionError:
        aside = target.with_name(f".{os.urandom(4).hex()}.old")
        os.replace(target, aside)
        try:
            os.replace(source, target)
        except OSError:
            os.replace(aside, target)
            raise
        aside.unlink()
