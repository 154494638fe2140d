"""A tunnel, which is a connection that asks a proxy to carry it on to another host.

What is sent on a connection is read for as long as it may be HTTP for a proxy, or SOCKS.
"""

from __future__ import annotations

import contextlib
import ipaddress
import re
from collections.abc import Iterator

from .._engine.connections import check_connection
from .._support.hosts import is_loopback, target_of

LONGEST_OPENING = 8192

_HTTP = rb"(?:CONNECT (?P<tunnel>\S+)|[A-Z]+ (?P<url>[a-zA-Z]+://[^\s/?#]+))[ /?#]"
_SOCKS_4 = rb"(?s)\x04[\x01\x02](?P<port>..)(?P<address>....)[^\0]*\0(?:(?P<name>[^\0]+)\0)?"
_MAY_GO_ON = rb"[A-Z]{0,16}(?: (?!/)\S*)?|\x04(?:[\x01\x02](?s:.{0,6})[^\0]*\0?[^\0]*)?"


class Opening:
    """The first bytes that are sent on a connection."""

    def __init__(self) -> None:
        self._sent = b""
        self._is_for_a_proxy = False

    def check(self, data: bytes) -> bool:
        """Refuse `data` if it asks for a remote host. Whether what follows must be checked too."""
        sent = self._sent + data
        if target := _http_target(sent) or _socks_target(sent):
            if not is_loopback(target[0]):
                check_connection(*target, by="a client that is not recorded, through a proxy")
            # A proxy takes one request after another, but a tunnel leads to one host.
            self._sent = b""
            self._is_for_a_proxy = sent[:1].isalpha() and not sent.startswith(b"CONNECT ")
            return self._is_for_a_proxy
        may_go_on = sent.startswith(b"\x05") or re.fullmatch(_MAY_GO_ON, sent)
        if may_go_on and len(sent) < LONGEST_OPENING:
            self._sent = sent
            return True
        self._sent = b""
        if sent != data and self._is_for_a_proxy:
            return self.check(data)  # What went before was the end of a body.
        return self._is_for_a_proxy


def _http_target(sent: bytes) -> tuple[str, int | None] | None:
    if found := re.match(_HTTP, sent):
        with contextlib.suppress(ValueError):
            target = target_of((found["url"] or b"//" + found["tunnel"]).decode())
            # Other protocols have a CONNECT too, but name no port after it.
            if found["url"] or target.port:
                return target.host, target.port or None
    return None


def _socks_target(sent: bytes) -> tuple[str, int | None] | None:
    if found := re.fullmatch(_SOCKS_4, sent):
        has_a_name = found["address"].startswith(b"\0\0\0")
        if has_a_name == bool(found["name"]):
            return _socks_address(found["name"], found["address"], found["port"])
    with contextlib.suppress(IndexError, ValueError):
        return _socks_5_target(iter(sent))
    return None


def _socks_5_target(sent: Iterator[int]) -> tuple[str, int | None] | None:
    def take(size: int) -> bytes:
        data = bytes(byte for _, byte in zip(range(size), sent, strict=False))
        if len(data) < size:
            raise IndexError
        return data

    def counted() -> bytes:
        return take(take(1)[0])

    if take(1) != b"\x05" or not counted():  # The ways in which the client can log in.
        return None
    if (version := take(1)) == b"\x01":
        _, _, version = counted(), counted(), take(1)  # A user and a password.
    command, zero, kind = take(3)
    if (version, zero) != (b"\x05", 0) or command not in (1, 2, 3) or kind not in (1, 3, 4):
        return None
    if kind == 3:
        return _socks_address(counted(), b"", take(2))
    return _socks_address(b"", take(4 if kind == 1 else 16), take(2))


def _socks_address(name: bytes | None, address: bytes, port: bytes) -> tuple[str, int | None]:
    host = name.decode(errors="replace").lower() if name else str(ipaddress.ip_address(address))
    return host, int.from_bytes(port, "big") or None
