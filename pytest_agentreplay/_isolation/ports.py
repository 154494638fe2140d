"""The watch on the ports that this process binds, which may be others in the next run."""

from __future__ import annotations

import socket
from typing import Any

from .._support.patching import Patches

bound: set[int] = set()


def patch(patches: Patches) -> None:
    bind = socket.socket.bind

    def noting(sock: socket.socket, address: Any) -> None:
        bind(sock, address)
        if sock.family in (socket.AF_INET, socket.AF_INET6):
            bound.add(sock.getsockname()[1])

    patches.set(socket.socket, "bind", noting)
