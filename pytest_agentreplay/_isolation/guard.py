"""The network guard. Where a call would be a miss, no connection leaves the machine."""

from __future__ import annotations

import functools
import socket
import threading
from collections.abc import Callable
from typing import Any

from .._engine.connections import check_connection
from .._engine.runtime import runtime
from .._support.hosts import is_loopback
from .._support.patching import Patches


def patch(patches: Patches) -> None:
    patches.set(socket, "getaddrinfo", _guarded_look_up(socket.getaddrinfo))
    patches.set(socket, "gethostbyname", _guarded_look_up(socket.gethostbyname))
    patches.set(socket, "gethostbyname_ex", _guarded_look_up(socket.gethostbyname_ex))
    patches.set(socket.socket, "connect", _guarded_connect(socket.socket.connect))
    patches.set(socket.socket, "connect_ex", _guarded_connect(socket.socket.connect_ex))


def _guarded_look_up(look_up: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(look_up)
    def guarded(*args: Any, **keywords: Any) -> Any:
        host = _text(args[0] if args else keywords.get("host"))
        if is_loopback(host) or _is_address(host) or host == socket.gethostname().lower():
            return look_up(*args, **keywords)
        # An event loop looks names up in a thread, which cannot see that its call was let out.
        for_a_loop = runtime.in_flight and threading.current_thread() is not threading.main_thread()
        if not for_a_loop:
            check_connection(host, _port(args[1] if args[1:] else keywords.get("port")))
        found = look_up(*args, **keywords)
        if isinstance(found, list):
            if len(runtime.looked_up) > 4096:
                runtime.looked_up.clear()
            runtime.looked_up.update({str(entry[4][0]): host for entry in found})
        return found

    return guarded


def _guarded_connect(connect: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(sock: socket.socket, address: Any) -> Any:
        # Connecting a datagram socket sends nothing; libraries do it to learn their own address.
        is_ip = sock.family in (socket.AF_INET, socket.AF_INET6) and isinstance(address, tuple)
        if is_ip and sock.type == socket.SOCK_STREAM and not is_loopback(host := _text(address[0])):
            try:
                check_connection(runtime.looked_up.get(host, host), _port(address[1]), host)
            except BaseException:
                sock.close()  # Callers clean up after an OSError only.
                raise
        return connect(sock, address)

    return guarded


def _text(host: object) -> str:
    return (host.decode(errors="replace") if isinstance(host, bytes) else str(host or "")).lower()


def _port(port: object) -> int | None:
    return int(str(port)) or None if str(port).isdecimal() else None


def _is_address(host: str) -> bool:
    return ":" in host or host.replace(".", "").isdecimal()
