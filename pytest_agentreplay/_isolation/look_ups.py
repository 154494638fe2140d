"""Look-ups of names, which are no connections, and work with no network.

Where a connection would be refused, a name gets a made-up address, and no packet is sent. The
guard sees to it that nothing is ever sent to such an address.
"""

from __future__ import annotations

import contextvars
import functools
import re
import socket
from collections.abc import Callable
from typing import Any

from .._engine.connections import is_guarded, would_be_refused
from .._engine.pinning import address_book
from .._engine.runtime import runtime
from .._support.hosts import is_loopback
from .._support.patching import Patches

_OPTIONS = "family", "type", "proto", "flags"
_CAN_EXIST = r"(?:[\w-]+\.)*(?!invalid$|\d+$)[\w-]+"


def patch(patches: Patches) -> None:
    address_book.forget_real()  # Unlike a made-up one, they may be another name's by now.
    patches.set(socket, "getaddrinfo", _getaddrinfo(socket.getaddrinfo))
    patches.set(socket, "gethostbyname", _gethostbyname(socket.gethostbyname))
    patches.set(socket, "gethostbyname_ex", _gethostbyname_ex(socket.gethostbyname_ex))
    patches.set(socket, "gethostbyaddr", _gethostbyaddr(socket.gethostbyaddr))
    patches.set(socket, "getnameinfo", _getnameinfo(socket.getnameinfo))
    patches.on_import("asyncio", lambda module: patch_loop(module.BaseEventLoop, patches))


def patch_loop(loop_class: Any, patches: Patches) -> None:
    """A loop looks names up in a thread, which must see whose they are and if they were let out."""

    real = loop_class.getaddrinfo

    @functools.wraps(real)
    async def getaddrinfo(loop: Any, host: Any, port: Any, **how: int) -> Any:
        if runtime.current() is None:
            return await real(loop, host, port, **how)
        options = (how.get(name, 0) for name in _OPTIONS)
        return await _in_a_thread(loop, socket.getaddrinfo, host, port, *options)

    async def getnameinfo(loop: Any, sockaddr: Any, flags: int = 0) -> Any:
        return await _in_a_thread(loop, socket.getnameinfo, sockaddr, flags)

    patches.set(loop_class, "getaddrinfo", getaddrinfo)
    patches.set(loop_class, "getnameinfo", getnameinfo)


def _in_a_thread(loop: Any, *call: Any) -> Any:
    return loop.run_in_executor(None, contextvars.copy_context().run, *call)


def host_text(host: object) -> str:
    return (host.decode(errors="replace") if isinstance(host, bytes) else str(host or "")).lower()


def port_number(port: object) -> int | None:
    return int(str(port)) or None if str(port).isdecimal() else None


def is_address(host: str) -> bool:
    """In any of the spellings that the system takes, such as `0x7f.1`."""
    try:
        return ":" in host or bool(socket.inet_aton(host))
    except (OSError, ValueError):
        return False


def _remote_name(host: object) -> str:
    """Empty for what the machine can look up by itself."""
    name = host_text(host).removesuffix(".")
    is_local = is_loopback(name) or is_address(name) or name == socket.gethostname().lower()
    return "" if is_local else name


def _made_up(name: str, family: int = socket.AF_INET) -> str:
    if not re.fullmatch(_CAN_EXIST, name.encode("idna").decode()):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    return address_book.make_up(name, ipv6=family == socket.AF_INET6)


def _note(name: str, addresses: list[str], port: int | None = None) -> None:
    if name and is_guarded():
        for address in addresses:
            address_book.note(name, address, port)


def _getaddrinfo(real: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(real)
    def getaddrinfo(host: Any, port: Any, *args: int, **how: int) -> Any:
        options = dict(zip(_OPTIONS, args, strict=False)) | how
        family, type, proto, flags = (options.get(option, 0) for option in _OPTIONS)
        name = "" if flags & socket.AI_NUMERICHOST else _remote_name(host)
        if name and would_be_refused(name, port_number(port)):
            canonical = name if flags & socket.AI_CANONNAME else ""
            found = real(_made_up(name, family), port, family, type, proto, socket.AI_NUMERICHOST)
            return [(*entry[:3], canonical, entry[4]) for entry in found]
        found = real(host, port, *args, **how)
        _note(name, [str(entry[4][0]) for entry in found], port_number(port))
        return found

    return getaddrinfo


def _gethostbyname(real: Callable[[Any], str]) -> Callable[[Any], str]:
    @functools.wraps(real)
    def gethostbyname(host: Any) -> str:
        if (name := _remote_name(host)) and would_be_refused(name):
            return _made_up(name)
        _note(name, [address := real(host)])
        return address

    return gethostbyname


def _gethostbyname_ex(real: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(real)
    def gethostbyname_ex(host: Any) -> Any:
        if (name := _remote_name(host)) and would_be_refused(name):
            return name, [], [_made_up(name)]
        found = real(host)
        _note(name, found[2])
        return found

    return gethostbyname_ex


def _gethostbyaddr(real: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(real)
    def gethostbyaddr(host: Any) -> Any:
        text = host_text(host)
        if is_loopback(text) or text == socket.gethostname().lower() or not would_be_refused(text):
            return real(host)
        address = text if is_address(text) else _made_up(text.removesuffix("."))
        if not address_book.names_of(address):
            raise socket.herror(1, "Unknown host")
        return address_book.name_of(address), [], [address]

    return gethostbyaddr


def _getnameinfo(real: Callable[[Any, int], Any]) -> Callable[[Any, int], Any]:
    @functools.wraps(real)
    def getnameinfo(sockaddr: Any, flags: int) -> Any:
        host = host_text(sockaddr[0])
        if flags & socket.NI_NUMERICHOST or is_loopback(host) or not would_be_refused(host):
            return real(sockaddr, flags)
        if address_book.names_of(host):
            flags &= ~socket.NI_NAMEREQD
        address, service = real(sockaddr, flags | socket.NI_NUMERICHOST)
        return address_book.name_of(address), service

    return getnameinfo
