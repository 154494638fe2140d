"""The ports that this process listens on."""

from __future__ import annotations

import _socket
import contextlib
import os
import stat

_DESCRIPTORS = "/dev/fd"


def may_be_own(port: int) -> bool:
    """Whether a socket of this process has the port. True where the system does not tell."""
    if not os.path.isdir(_DESCRIPTORS):
        return True
    for descriptor in map(int, os.listdir(_DESCRIPTORS)):
        with contextlib.suppress(OSError):  # It has been closed since.
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode) and _port_of(descriptor) == port:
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
