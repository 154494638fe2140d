"""The address of a call, and the `host[:port][/path]` rules that may cover it."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}


class Target(NamedTuple):
    """The parts of the URL that a call goes to."""

    scheme: str
    host: str
    port: int
    path: str
    query: str
    userinfo: str
    loopback: bool


@lru_cache(maxsize=512)
def target_of(url: str) -> Target:
    parts = urlsplit(url)
    host = (parts.hostname or "").rstrip(".")
    port = parts.port or DEFAULT_PORTS.get(parts.scheme, 0)
    userinfo = parts.netloc.rpartition("@")[0]
    path = parts.path or "/"
    return Target(parts.scheme, host, port, path, parts.query, userinfo, is_loopback(host))


def receiver_of(url: str) -> str:
    """For a message: the host, or the whole address where it has none, as that of an MCP server."""
    return target_of(url).host or url


@lru_cache(maxsize=512)
def is_loopback(host: str) -> bool:
    host = host.lower().rstrip(".")
    if host in ("", "localhost", "ip6-localhost") or host.endswith(".localhost"):
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


class HostRule(NamedTuple):
    """One entry of `live_hosts` or `record_hosts`. A `*` in its host stands for any text."""

    host: str
    port: int | None = None
    path: str = ""

    @classmethod
    def parse(cls, text: str) -> HostRule:
        match = re.fullmatch(
            r"(?:\w+://)?(?:\[([\da-fA-F:.]+)\]|([\w.*-]+))(?::(\d+))?(/.*)?", text
        )
        if not match:
            raise ValueError(f"{text!r} is not of the form host[:port][/path]")
        ipv6, host, port, path = match.groups()
        return cls((ipv6 or host).lower(), int(port) if port else None, (path or "").rstrip("/"))

    def covers_host(self, host: str, port: int | None) -> bool:
        if self.port is not None and port is not None and port != self.port:
            return False
        if self.host in _LOCALHOST:
            return host in _LOCALHOST
        return fnmatchcase(host, self.host)

    def covers(self, target: Target) -> bool:
        under_path = (target.path + "/").startswith(self.path + "/")
        return under_path and self.covers_host(target.host, target.port)


_LOCALHOST = ("localhost", "127.0.0.1", "::1")


def closest_rule(rules: Iterable[HostRule], target: Target) -> tuple[int, bool, int] | None:
    """How specific the most specific rule that covers `target` is, if any does."""
    return max(
        (
            (len(rule.path), rule.port is not None, len(rule.host.replace("*", "")))
            for rule in rules
            if rule.covers(target)
        ),
        default=None,
    )


@lru_cache(maxsize=512)
def is_listed(table: str, target: Target) -> bool:
    """Whether one of the rules in `table`, which has spaces between them, covers `target`."""
    # Comparing the ends first spares most hosts the compiling of every wildcard.
    return any(
        target.host.endswith(rule.host.rpartition("*")[2]) and rule.covers(target)
        for rule in _rules(table)
    )


@lru_cache
def _rules(table: str) -> list[HostRule]:
    return [HostRule.parse(entry) for entry in table.split()]
