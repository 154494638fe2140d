"""The address and the credentials of each channel, which gRPC keeps only in native code.

They are noted in every run, since a client is often built before it is known that a test needs us.
"""

from __future__ import annotations

import contextlib
import functools
import re
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from ..._support.patching import Patches, always

_ADDRESS = re.compile(r"(?:(?:dns|ipv[46]|xds|google-c2p):(?://[^/]*/)?)?(?:\[(.+?)\]|([^:,]*))")
_PORT = re.compile(r":(\d+)")
_UNKNOWN_HOST = "an-unknown-grpc-host"
_NO_HOST = ("unix:", "unix-abstract:", "vsock:")


@dataclass(eq=False)
class Channel:
    """What a channel was built from."""

    target: str
    credentials: Any = None
    native: Any = None
    """Held so that no other channel can get its id."""
    lock: Any = None
    """That of an async channel's credentials."""


_noted: WeakValueDictionary[int, Channel] = WeakValueDictionary()


def watch(module: Any, patches: Patches) -> None:
    """Note each channel that the `Channel` class of this module builds."""
    if not isinstance(getattr(module, "Channel", None), type):
        return
    initialise = module.Channel.__init__

    @functools.wraps(initialise)
    def __init__(
        channel: Any, target: Any, options: Any, credentials: Any, *more: Any, **keywords: Any
    ) -> None:
        initialise(channel, target, options, credentials, *more, **keywords)
        with contextlib.suppress(AttributeError):  # The adapter tells of a version that differs.
            name = target.decode() if isinstance(target, bytes) else target
            note = _noted[id(channel._channel)] = Channel(name, credentials, channel._channel)
            # A sync stub outlives its channel, and keeps only this part of it.
            getattr(channel, "_call_state", channel)._agent_replay_note = note

    patches.set(module.Channel, "__init__", __init__, when=always)


def channel_of(native: Any, target: bytes) -> Channel:
    """What is known of a channel: only its `target`, if it was built unseen outside pytest."""
    return _noted.get(id(native)) or Channel(target.decode() or _UNKNOWN_HOST)


def grpc_address(target: str) -> tuple[str, int | None] | None:
    """The host and port of a channel's target, or `None` for a socket that is a file."""
    host = None if target.startswith(_NO_HOST) else _ADDRESS.match(target)
    if host is None:
        return None
    port = _PORT.match(target, host.end())
    return (host[1] or host[2]).lower(), int(port[1]) if port else None


def url_of(target: str, method: bytes = b"") -> str:
    """The URL that stands for a method. It is empty if the socket is a file."""
    address = grpc_address(target)
    if address is None:
        return ""
    host, port = address
    name = f"[{host}]" if ":" in host else host or "localhost"
    return f"https://{name}:{port or 443}/{method.decode().removeprefix('/')}"
