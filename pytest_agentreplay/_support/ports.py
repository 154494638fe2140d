"""The ports that this process and its children listen on, and those that name a service."""

from __future__ import annotations

import _socket
import contextlib
import os
import stat
import sys
from collections.abc import Collection, Container, Iterable
from typing import TYPE_CHECKING

from . import disk

if TYPE_CHECKING:
    import psutil

_DESCRIPTORS = "/dev/fd"
FIRST_HANDED_OUT = 32768
"""No system hands out a lower one by default."""


def may_be_own(port: int) -> bool:
    """Whether a socket of this process has the port."""
    if sys.platform == "win32" or not disk.is_folder(_DESCRIPTORS):
        import psutil

        return _has_port(psutil.Process(), port)
    for descriptor in map(int, disk.names_in(_DESCRIPTORS)):
        with contextlib.suppress(OSError):  # It has been closed since.
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode) and _port_of(descriptor) == port:
                return True
    return False


def is_of_a_child(port: int) -> bool:
    """Whether a child of this process, or one of its own, has the port."""
    return may_have_children() and _is_in_family(port, os.getpid())


def is_of_multiprocessing(port: int) -> bool:
    """As `is_of_a_child`, for the children whose calls we follow."""
    # `active_children` would reap them behind the back of whoever joins them.
    for process in list(getattr(sys.modules.get("multiprocessing.process"), "_children", ())):
        with contextlib.suppress(ValueError):  # It has been closed since.
            if _is_in_family(port, process.pid):
                return True
    return False


def served_by_caller(caller_port: int, ports: Collection[int]) -> int:
    """Which of `ports` is of the child that connects from `caller_port`, or of one above it."""
    import psutil

    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):  # It has ended since, or is another user's.
            own = {each.laddr.port for each in process.net_connections("tcp") if each.laddr}
            served = own.intersection(ports)
            if served and _is_in_family(caller_port, process.pid):
                return min(served)
    return 0


def _is_in_family(port: int, process_id: int) -> bool:
    import psutil

    try:
        process = psutil.Process(process_id)
        family = [process, *process.children(recursive=True)]
    except psutil.Error:
        return False
    return any(_has_port(each, port) for each in family)


def _has_port(process: psutil.Process, port: int) -> bool:
    import psutil

    try:
        return any(it.laddr and it.laddr.port == port for it in process.net_connections("tcp"))
    except psutil.Error:  # It has ended since, or is another user's.
        return False


def may_have_children() -> bool:
    """One question to the system, which reaps none, spares most tests a search of all processes."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    except AttributeError:  # Windows, and macOS before Python 3.13.
        return True
    return True


def _port_of(descriptor: int) -> int | None:
    is_blocking = os.get_blocking(descriptor)
    borrowed = _socket.socket(fileno=descriptor)  # Tests replace the class in `socket`.
    try:
        if is_blocking and borrowed.gettimeout() is not None:
            os.set_blocking(descriptor, True)  # A default timeout has just changed that.
        address = borrowed.getsockname()
        is_tcp = borrowed.type == _socket.SOCK_STREAM and isinstance(address, tuple)
        return address[1] if is_tcp else None
    finally:
        borrowed.detach()


class Ports:
    """What one test knows of the ports on loopback. Only `look_up` asks the system."""

    def __init__(self, bound: Container[int]) -> None:
        self.varying: frozenset[int] = frozenset()
        """Those that were found open here, or that a recording run had as its own."""
        self.chosen: dict[tuple[int, str], bool] = {}
        """For a port and a URL, whether the test's own code has chosen that port."""
        self._bound = bound
        self._asked: set[int] = set()
        self._may_differ: dict[int, bool] = {}

    def unknown(self, ports: Iterable[int]) -> list[int]:
        """Those that `look_up` has yet to ask about."""
        return [port for port in ports if port not in self._asked and not self.may_differ(port)]

    def look_up(self, ports: Iterable[int]) -> None:
        """Find those that were bound by a child, by native code, or before we were watching."""
        for port in self.unknown(ports):
            self._asked.add(port)
            if may_be_own(port) or is_of_a_child(port):
                self._may_differ[port] = True
                self.varying |= {port}

    def note_recorded(self, ports: Iterable[int]) -> None:
        """A port that a cassette has as a marker must become one today, even if nothing listens."""
        self.varying = self.varying.union(ports)

    def may_differ(self, port: int) -> bool:
        """Whether this process or one of its children has bound it."""
        return self._may_differ.setdefault(port, port in self._bound)

    def is_fixed(self, port: int) -> bool:
        """Whether it stays in a request as it is, with no marker in its place."""
        return not self.may_differ(port) and port not in self.varying
