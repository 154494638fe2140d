"""The scope of a call: whether it is captured, as far as its address and method tell."""

from __future__ import annotations

import enum
from functools import lru_cache

from .._providers import endpoints
from .._support.hosts import DEFAULT_PORTS, HostRule, Target, closest_rule
from .._support.settings import Settings


class Scope(enum.Enum):
    """What is done with the calls to an address."""

    LEAVE = enum.auto()
    """The user's own loopback traffic."""
    LIVE = enum.auto()
    TELEMETRY = enum.auto()
    CAPTURE = enum.auto()
    CAPTURE_IF_MODEL = enum.auto()
    """On loopback, at a path so common that the body must name a model."""


def scope_of(target: Target, settings: Settings, method: str = "") -> Scope:
    """Without a `method`, it is the scope of the calls that a library makes there by itself."""
    hosts = settings.live_hosts, settings.record_hosts, settings.telemetry_hosts
    return _scope(target, method.upper(), *hosts)


@lru_cache(maxsize=512)
def _scope(
    target: Target,
    method: str,
    live_hosts: tuple[HostRule, ...],
    record_hosts: tuple[HostRule, ...],
    telemetry_hosts: tuple[HostRule, ...],
) -> Scope:
    if target.scheme not in DEFAULT_PORTS:
        return Scope.LEAVE
    live, record = closest_rule(live_hosts, target), closest_rule(record_hosts, target)
    telemetry = closest_rule(telemetry_hosts, target)
    if telemetry and all(telemetry > other for other in (live, record) if other):
        return Scope.TELEMETRY
    if record and not (live and live > record):
        return Scope.CAPTURE
    if target.loopback:
        if not live and endpoints.is_model_path(target.path):
            return Scope.CAPTURE
        maybe = not live and endpoints.may_be_model_path(target.path)
        return Scope.CAPTURE_IF_MODEL if maybe else Scope.LEAVE
    if live or endpoints.is_download(target, method):
        return Scope.LIVE
    return Scope.TELEMETRY if endpoints.is_telemetry(target, method) else Scope.CAPTURE
