"""The ports that this process and its children listen on, and those that name a service."""

from __future__ import annotations

import _socket
import contextlib
import os
import stat
import sys
from collections.abc import Container

from .blocking import about_to_block

_DESCRIPTORS = "/dev/fd"
_FIRST_HANDED_OUT = 32768
"""No system hands out a lower one by default."""
_GRPC = range(50051, 50054)


def may_be_own(port: int) -> bool:
    """Whether a socket of this process has the port. True where the system does not tell."""
    about_to_block()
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


def is_fixed(port: int, bound: Container[int]) -> bool:
    """False for one that the system may have handed out, or that this process has bound."""
    if port in bound or (port >= _FIRST_HANDED_OUT and port not in _GRPC):
        return False
    about_to_block()
    return not (os.path.isdir(_DESCRIPTORS) and may_be_own(port))  # Bound before we were watching.
