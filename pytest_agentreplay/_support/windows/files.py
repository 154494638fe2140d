"""Turns at a file on Windows, which does not rename over a file that anybody has open.

So the lock is a second file beside it, and the file itself is open only during a turn.
"""

from __future__ import annotations

import _thread
import ctypes
import msvcrt
import os
import sys
import time
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID
from io import FileIO
from pathlib import Path
from typing import BinaryIO, TypeVar

from .. import disk

assert sys.platform == "win32"

T = TypeVar("T")

_READ_AND_WRITE, _FOR_EVER = 0xC0000000, 0xFFFFFFFF
_SHARE_NOTHING, _SHARE_ALL = 0, 7
_OPEN_ALWAYS, _NORMAL, _DELETE_ON_CLOSE = 4, 0x80, 0x04000000
_IN_USE = 32
_PAUSE_SECONDS, _PAUSES = 0.005, 1000

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.argtypes = LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE
_kernel.CreateMutexW.argtypes = LPVOID, BOOL, LPCWSTR
_kernel.CreateFileW.restype = _kernel.CreateMutexW.restype = HANDLE
_kernel.WaitForSingleObject.argtypes = HANDLE, DWORD
_kernel.ReleaseMutex.argtypes = _kernel.CloseHandle.argtypes = (HANDLE,)
_sleep = time.sleep  # Before a test can replace it.

_turns: dict[tuple[int, Path], tuple[BinaryIO, ExitStack]] = {}
"""Those that are under way, by thread and lock."""


class SharedFile:
    """A file that threads and processes take turns at.

    The file and its folders are created if need be. The lock is not reentrant.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._last: os.stat_result | None = None
        self._turn: ExitStack
        self.size = 0
        """As this turn began."""
        self.identity = object()
        """It stays the same for as long as the same file is at the path."""

    def __enter__(self) -> BinaryIO:
        """The file that is at the path now, open to read and append."""
        lock = _lock_of(self._path)
        with ExitStack() as turn:
            turn.callback(os.close, _take(lock))
            # Unlike `os.open`, this lets the file be renamed or removed while it is held.
            descriptor = _patiently(lambda: _open(self._path, _SHARE_ALL))
            file = turn.enter_context(FileIO(descriptor, "a+"))
            status = os.fstat(descriptor)
            if not (self._last and os.path.samestat(status, self._last)):
                self.identity = object()
            self._last, self.size = status, status.st_size
            key = _thread.get_ident(), lock
            turn.callback(_turns.pop, key)
            self._turn = turn.pop_all()
            _turns[key] = file, self._turn
        return file

    def __exit__(self, *exception: object) -> None:
        self._turn.close()

    def close(self) -> None:
        self._last = None


def append_unlocked(path: Path, data: bytes) -> None:
    """Append to a file without taking its turn.

    That is a seek and then a write here, so a mutex keeps processes apart. It is reentrant, as a
    caller in the garbage collector needs.
    """
    with ExitStack() as stack:
        file = stack.enter_context(disk.opened(path, "a"))
        status = os.fstat(file.fileno())
        mutex = _kernel.CreateMutexW(None, False, f"agent-replay-{status.st_dev}-{status.st_ino}")
        if not mutex:
            raise ctypes.WinError(ctypes.get_last_error())
        stack.callback(_kernel.CloseHandle, mutex)
        _kernel.WaitForSingleObject(mutex, _FOR_EVER)
        stack.callback(_kernel.ReleaseMutex, mutex)
        file.write(data)


def rename(source: Path, target: Path) -> None:
    """Put `source` in the place of `target`. If this thread has the turn there, that ends."""
    file, turn = _turns.get((_thread.get_ident(), _lock_of(target)), (None, ExitStack()))
    with turn:
        if file:
            file.close()
        _patiently(lambda: disk.rename(source, target))


def _lock_of(path: Path) -> Path:
    real = disk.followed(path)
    return real.with_name(f".{zlib.crc32(os.fsencode(real.name.lower())):08x}.lock")


def _take(lock: Path) -> int:
    """Wait for the lock, and open it. The system removes it when it is closed, or after a kill."""

    def attempt() -> int | None:
        try:
            return _open(lock, _SHARE_NOTHING, _DELETE_ON_CLOSE)
        except FileNotFoundError:
            if disk.is_folder(lock.parent):
                raise  # The path is too long.
            disk.make_folder(lock.parent)
        except OSError as error:
            if error.winerror != _IN_USE:
                raise
        return None

    while (descriptor := _patiently(attempt)) is None:
        _sleep(_PAUSE_SECONDS)
    return descriptor


def _patiently(action: Callable[[], T]) -> T:
    """Retry `action` while a reader, a virus scanner or a removal under way denies access."""
    for _ in range(_PAUSES):
        try:
            return action()
        except PermissionError:
            _sleep(_PAUSE_SECONDS)
    return action()


def _open(path: Path, sharing: int, flags: int = _NORMAL) -> int:
    handle = _kernel.CreateFileW(
        os.fspath(path), _READ_AND_WRITE, sharing, None, _OPEN_ALWAYS, flags, None
    )
    if handle == HANDLE(-1).value:
        error = ctypes.WinError(ctypes.get_last_error())
        error.filename = os.fspath(path)
        raise error
    return msvcrt.open_osfhandle(handle, os.O_APPEND | os.O_NOINHERIT)
