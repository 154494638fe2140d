"""The scope of a call, and the table of what is done with a call of each scope."""

from __future__ import annotations

import enum
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct, structs

from .._providers import endpoints
from .._support.hosts import DEFAULT_PORTS, HostRule, Target, closest_rule, target_of
from .._support.settings import Settings


class Scope(enum.Enum):
    """What a call is to us."""

    LEAVE = enum.auto()
    """The user's own loopback traffic."""
    LIVE = enum.auto()
    """To a live host, or a download from a package registry."""
    TELEMETRY = enum.auto()
    LOGIN = enum.auto()
    """An SDK gets its own credentials, once a process and in its machine's way."""
    EXCHANGE = enum.auto()
    """The test's own client gets a token."""
    APP = enum.auto()
    """To a server of the test's own that calls a model while it answers."""
    CAPTURE = enum.auto()
    CAPTURE_IF_MODEL = enum.auto()
    """On loopback, at a path so common that only the body can tell it from `LEAVE`."""


class Stance(enum.Enum):
    """What a session's mode comes to, given its cassette."""

    RECORDING = enum.auto()
    BORROWING = enum.auto()
    """It records what its fallback answers, and makes no live call."""
    OFFLINE = enum.auto()


class Action(enum.Enum):
    """What is done with a call."""

    PASS = enum.auto()
    """It goes out as it is, unrecorded."""
    SEND = enum.auto()
    """As `PASS`, but it is refused if it carries a placeholder or a stand-in."""
    VISIT = enum.auto()
    """As `PASS`, but a path of the app that is new is noted in the cassette."""
    EXPORT = enum.auto()
    """As `PASS`, but it is swallowed if it carries a placeholder."""
    SWALLOW = enum.auto()
    """It gets an empty answer."""
    STAND_IN = enum.auto()
    """It gets a token that is good for nothing else."""
    REPLAY = enum.auto()
    RENEW = enum.auto()
    """It goes out unrecorded. The recorded token is a stand-in, and live calls need a real one."""
    REPEAT = enum.auto()
    """It gets the token that an earlier call got, or else misses."""
    RECORD = enum.auto()
    BORROW = enum.auto()
    """The fallback is asked. If that has no answer, the call misses."""
    MISS = enum.auto()


class Rule(NamedTuple):
    """What is done with a call that a line answers, and with any other."""

    with_a_line: Action | None
    """`None` where the cassette is not asked."""
    otherwise: Action


RULES = {
    (Scope.LEAVE, Stance.RECORDING): Rule(None, Action.PASS),
    (Scope.LEAVE, Stance.BORROWING): Rule(None, Action.PASS),
    (Scope.LEAVE, Stance.OFFLINE): Rule(None, Action.PASS),
    (Scope.LIVE, Stance.RECORDING): Rule(None, Action.SEND),
    (Scope.LIVE, Stance.BORROWING): Rule(None, Action.SEND),
    (Scope.LIVE, Stance.OFFLINE): Rule(None, Action.SEND),
    (Scope.TELEMETRY, Stance.RECORDING): Rule(None, Action.EXPORT),
    (Scope.TELEMETRY, Stance.BORROWING): Rule(None, Action.SWALLOW),
    (Scope.TELEMETRY, Stance.OFFLINE): Rule(None, Action.SWALLOW),
    (Scope.LOGIN, Stance.RECORDING): Rule(None, Action.PASS),
    (Scope.LOGIN, Stance.BORROWING): Rule(None, Action.STAND_IN),
    (Scope.LOGIN, Stance.OFFLINE): Rule(None, Action.STAND_IN),
    (Scope.APP, Stance.RECORDING): Rule(None, Action.VISIT),
    (Scope.APP, Stance.BORROWING): Rule(None, Action.VISIT),
    (Scope.APP, Stance.OFFLINE): Rule(None, Action.PASS),
    (Scope.EXCHANGE, Stance.RECORDING): Rule(Action.RENEW, Action.RECORD),
    (Scope.EXCHANGE, Stance.BORROWING): Rule(Action.REPLAY, Action.BORROW),
    (Scope.EXCHANGE, Stance.OFFLINE): Rule(Action.REPLAY, Action.REPEAT),
    (Scope.CAPTURE, Stance.RECORDING): Rule(Action.REPLAY, Action.RECORD),
    (Scope.CAPTURE, Stance.BORROWING): Rule(Action.REPLAY, Action.BORROW),
    (Scope.CAPTURE, Stance.OFFLINE): Rule(Action.REPLAY, Action.MISS),
}


class Endpoint(Struct, frozen=True):
    """All that the address and the method of a call tell."""

    target: Target
    scope: Scope
    may_be_an_app: bool
    """Whether it is on loopback, and the settings do not say that it is a model server."""
    body_may_tell: bool
    """Whether calls of several scopes go there, as they do to a service for logins."""
    is_numeric: bool
    """Whether its host is an address, which a look-up of the caller's may have given."""


def scope_of(target: Target, settings: Settings, method: str = "") -> Scope:
    """Without a `method`, it is the scope of the calls that a library makes there by itself."""
    hosts = settings.live_hosts, settings.record_hosts, settings.telemetry_hosts
    return _scope(target, method.upper(), *hosts)


@lru_cache(maxsize=512)
def endpoint_of(
    url: str,
    method: str,
    live_hosts: tuple[HostRule, ...],
    record_hosts: tuple[HostRule, ...],
    telemetry_hosts: tuple[HostRule, ...],
) -> Endpoint:
    target = target_of(url)
    scope = _scope(target, method.upper(), live_hosts, record_hosts, telemetry_hosts)
    may_be_an_app = target.loopback and not closest_rule(record_hosts, target)
    body_may_tell = scope is Scope.CAPTURE_IF_MODEL or endpoints.serves_logins(target)
    is_numeric = ":" in target.host or target.host.replace(".", "").isdecimal()
    return Endpoint(target, scope, may_be_an_app, body_may_tell, is_numeric)


def for_its_client(endpoint: Endpoint, user_agent: str) -> Endpoint:
    """On loopback, a path such as `/v1/sessions` is a model's if a provider's SDK calls it."""
    is_undecided = endpoint.scope in (Scope.LEAVE, Scope.CAPTURE_IF_MODEL)
    if is_undecided and endpoints.is_an_sdks_call(endpoint.target.path, user_agent):
        return structs.replace(endpoint, scope=Scope.CAPTURE)
    return endpoint


def scope_by_body(endpoint: Endpoint, body: object) -> Scope:
    """The scope of a call that its address alone would have captured."""
    if endpoint.scope is Scope.CAPTURE_IF_MODEL and not endpoints.names_a_model(body):
        return Scope.LEAVE
    if endpoints.is_login(endpoint.target, body):
        return Scope.LOGIN
    return Scope.EXCHANGE if endpoints.is_token_exchange(endpoint.target, body) else Scope.CAPTURE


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
    if live:
        return Scope.LIVE
    if target.loopback:
        if endpoints.is_model_path(target.path):
            return Scope.CAPTURE
        return Scope.CAPTURE_IF_MODEL if endpoints.may_be_model_path(target.path) else Scope.LEAVE
    if endpoints.is_download(target, method):
        return Scope.LIVE
    return Scope.TELEMETRY if endpoints.is_telemetry(target, method) else Scope.CAPTURE
