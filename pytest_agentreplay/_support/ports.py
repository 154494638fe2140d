"""The ports that this process and its children listen on, and those that name a service."""

from __future__ import annotations

import _socket
import contextlib
import os
import re
import stat
import sys
from collections.abc import Container, Iterable
from itertools import product

IN_TEXT = re.compile(
    r"(?:localhost|(?<![\d.])(?:127(?:\.\d{1,3}){3}|0\.0\.0\.0)|\[::1\])(?::|%3A)(\d{2,5})(?!\d)"
)
"""A port on loopback, as a text names it."""
_HOSTS = (b"localhost", b"127.", b"0.0.0.0", b"[::1]")
_DESCRIPTORS = "/dev/fd"
_FIRST_HANDED_OUT = 32768
"""No system hands out a lower one by default."""
_GRPC = range(50051, 50054)


def may_be_own(port: int) -> bool:
    """Whether a socket of this process has the port. True where the system does not tell."""
    if not os.path.isdir(_DESCRIPTORS):
        return True
    for descriptor in map(int, os.listdir(_DESCRIPTORS)):
        with contextlib.suppress(OSError):  # It has been closed since.
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode) and _port_of(descriptor) == port:
                return True
    return False


def is_of_a_child(port: int) -> bool:
    """Whether a child of `multiprocessing`, or one of its own, has the port."""
    # `active_children` would reap them behind the back of whoever joins them.
    for process in list(getattr(sys.modules.get("multiprocessing.process"), "_children", ())):
        import psutil

        with contextlib.suppress(psutil.Error, ValueError):  # It has ended since.
            child = psutil.Process(process.pid)
            for each in child, *child.children(recursive=True):
                if any(it.laddr and it.laddr.port == port for it in each.net_connections("tcp")):
                    return True
    return False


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


def named_in(body: bytes, url: str) -> set[int]:
    """The ports on loopback that a request names."""
    found = set()
    for data, host in product([body, url.encode(errors="replace")], _HOSTS):
        start = data.find(host)  # Many times quicker than a search by the pattern.
        while start >= 0:
            if match := IN_TEXT.match(data[start : start + 32].decode("latin-1")):
                found.add(int(match[1]))
            start = data.find(host, start + 1)
    return found


class Ports:
    """What one test knows of the ports on loopback. Only `look_up` asks the system."""

    def __init__(self, bound: Container[int]) -> None:
        self.varying: frozenset[int] = frozenset()
        """Those that were found open here, or that a recording run had as its own."""
        self._bound = bound
        self._asked: set[int] = set()
        self._may_differ: dict[int, bool] = {}

    def unknown(self, ports: Iterable[int]) -> list[int]:
        """Those that `look_up` has yet to ask about."""
        return [port for port in ports if port not in self._asked and not self.may_differ(port)]

    def look_up(self, ports: Iterable[int]) -> None:
        """Find those that were bound by native code, or before we were watching."""
        for port in self.unknown(ports):
            self._asked.add(port)
            if os.path.isdir(_DESCRIPTORS) and may_be_own(port):
                self._may_differ[port] = True
                self.varying |= {port}

    def note_recorded(self, ports: Iterable[int]) -> None:
        """A port that a cassette has as a marker must become one today, even if nothing listens."""
        self.varying = self.varying.union(ports)

    def may_differ(self, port: int) -> bool:
        """Whether the system may have handed it out, or this process has bound it."""
        is_handed_out = port >= _FIRST_HANDED_OUT and port not in _GRPC
        return self._may_differ.setdefault(port, is_handed_out or port in self._bound)

    def is_fixed(self, port: int) -> bool:
        """Whether it stays in a request as it is, with no marker in its place."""
        return not self.may_differ(port) and port not in self.varying
