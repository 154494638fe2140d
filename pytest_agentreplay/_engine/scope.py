"""What is captured: the fate of a call, as far as its address tells."""

from __future__ import annotations

import enum
from functools import lru_cache

from .. import _endpoints
from .._hosts import DEFAULT_PORTS, HostRule, Target, closest_rule


class Fate(enum.Enum):
    LEAVE = enum.auto()
    """The user's own loopback traffic."""
    LIVE = enum.auto()
    TELEMETRY = enum.auto()
    CAPTURE = enum.auto()
    CAPTURE_IF_MODEL = enum.auto()
    """On loopback, at a path so common that the body must name a model."""


@lru_cache(maxsize=512)
def fate_of(
    target: Target, live_hosts: tuple[HostRule, ...], record_hosts: tuple[HostRule, ...]
) -> Fate:
    if target.scheme not in DEFAULT_PORTS:
        return Fate.LEAVE
    live, record = closest_rule(live_hosts, target), closest_rule(record_hosts, target)
    if record and not (live and live > record):
        return Fate.CAPTURE
    if target.loopback:
        if not live and _endpoints.is_model_path(target.path):
            return Fate.CAPTURE
        maybe = not live and _endpoints.may_be_model_path(target.path)
        return Fate.CAPTURE_IF_MODEL if maybe else Fate.LEAVE
    if live or _endpoints.is_download(target):
        return Fate.LIVE
    return Fate.TELEMETRY if _endpoints.is_telemetry(target) else Fate.CAPTURE
