"""The guard for clients in native code, which can be stopped only at their Python door.

Each call is checked, not each channel: a client is often built before its test starts.
"""

from __future__ import annotations

import functools
import inspect
import os
import re
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from .._engine.connections import check_connection
from .._engine.runtime import runtime
from .._providers.registry import PROVIDERS
from .._support.hosts import is_loopback, target_of
from .._support.patching import Patches, always, rely_on
from .look_ups import port_number

if TYPE_CHECKING:
    from .._engine.session import AnySession

_KINDS = ("UnaryUnary", "UnaryStream", "StreamUnary", "StreamStream")
_ADDRESS = re.compile(r"(?:(?:dns|ipv[46]|xds):(?://[^/]*/)?)?(?:\[(.+?)\]|([^:,]*))(?::(\d+))?")
_NO_HOST = ("unix:", "unix-abstract:", "vsock:")
_UNKNOWN_HOST = "an-unknown-grpc-host"
_LOCAL_ROUTES = ("token_counter", "tokenizer")
_LITELLM_HOSTS = {each.name: each.litellm_host for each in PROVIDERS if each.litellm_host}

_targets: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
"""An async channel does not keep its address."""


def patch(module: Any, patches: Patches) -> None:
    if module.__name__ == "grpc._channel":
        for kind in (*_KINDS, "SingleThreadedUnaryStream"):
            callable_type = getattr(module, f"_{kind}MultiCallable")
            rely_on(callable_type, "_target")
            _check_calls(callable_type, _sync_target, patches)
    elif module.__name__ == "grpc.aio._channel":
        # A channel that any test has built may serve a covered one.
        noting = _noting_target(module.Channel.__init__)
        patches.set(module.Channel, "__init__", noting, when=always)
        for kind in _KINDS:
            callable_type = getattr(module, f"{kind}MultiCallable")
            rely_on(callable_type, "_references")
            _check_calls(callable_type, _async_target, patches)
    elif module.__name__ == "psycopg.generators":
        # Which of the two it has depends on its version.
        for name in {"connect", "connect_start"} & vars(module).keys() or ["connect"]:
            patches.set(module, name, _checked_postgres(getattr(module, name)))
    elif _has_known_routes(module):
        for name in "run", "arun":
            patches.set(module, name, _checked_route(getattr(module, name)))
    else:
        patches.put(runtime, "client_checks", (*runtime.client_checks, _warn_of_litellm))
        session = runtime.current()
        if session:
            _warn_of_litellm(session)


def _warn_of_litellm(session: AnySession) -> None:
    """No error: most of litellm is Python, and is recorded whatever its version."""
    from importlib.metadata import version

    session.warn(f"litellm {version('litellm')} has a Rust client whose calls go out unnoticed.")


def grpc_address(target: str) -> tuple[str, int | None] | None:
    """`None` for a socket that is a file."""
    match = None if target.startswith(_NO_HOST) else _ADDRESS.match(target)
    if match is None:
        return None
    return (match[1] or match[2]).lower(), int(match[3]) if match[3] else None


def _check_calls(callable_type: type, read_target: Callable[[Any], str], patches: Patches) -> None:
    def checked(call: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(call)
        def check_and_call(self: Any, *args: Any, **keywords: Any) -> Any:
            address = grpc_address(read_target(self))
            if address and (not is_loopback(address[0]) or _is_to_be_recorded(*address)):
                check_connection(*address, by="gRPC, which cannot be recorded")
            return call(self, *args, **keywords)

        return check_and_call

    for name in "__call__", "with_call", "future":
        if hasattr(callable_type, name):
            patches.set(callable_type, name, checked(getattr(callable_type, name)))


def _is_to_be_recorded(host: str, port: int | None) -> bool:
    session = runtime.current()
    rules = session.settings.record_hosts if session else ()
    return any(rule.covers_host(host, port) for rule in rules)


def _sync_target(multi_callable: Any) -> str:
    return str(multi_callable._target.decode() or _UNKNOWN_HOST)


def _async_target(multi_callable: Any) -> str:
    return _targets.get(multi_callable._references[0], _UNKNOWN_HOST)


def _noting_target(initialise: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(initialise)
    def __init__(channel: Any, target: str, *args: Any, **keywords: Any) -> None:
        initialise(channel, target, *args, **keywords)
        _targets[channel] = target

    return __init__


def _checked_postgres(connect: Callable[..., Any]) -> Callable[..., Any]:
    """psycopg looks the name up in Python, and hands the address to libpq."""

    @functools.wraps(connect)
    def check_and_connect(conninfo: str, *args: Any, **keywords: Any) -> Any:
        server = import_module("psycopg.conninfo").conninfo_to_dict(conninfo)
        if not is_loopback(address := server.get("hostaddr", "")):
            check_connection(address, port_number(server.get("port", 5432)), by="psycopg")
        return connect(conninfo, *args, **keywords)

    return check_and_connect


def _has_known_routes(runtime: Any) -> bool:
    routes = (getattr(runtime, name, None) for name in ("run", "arun"))
    return all(run and "native" in inspect.signature(run).parameters for run in routes)


def _checked_route(run: Callable[..., Any]) -> Callable[..., Any]:
    """litellm calls `native` with its Rust function, if it has chosen that over Python."""

    @functools.wraps(run)
    def checked(context: Any, *, native: Callable[[Any], Any], **keywords: Any) -> Any:
        def guarded(rust: Callable[..., Any]) -> Any:
            def check_and_call(call: Any, *args: Any, **more: Any) -> Any:
                _check_litellm(context.provider or "litellm", getattr(call, "resolved", {}))
                return rust(call, *args, **more)

            return native(rust if context.route in _LOCAL_ROUTES else check_and_call)

        return run(context, native=guarded, **keywords)

    return checked


def _check_litellm(provider: str, arguments: Any) -> None:
    if arguments.get("mock_response"):
        return
    bases = (os.environ.get(f"{provider.upper()}_{name}") for name in ("API_BASE", "BASE_URL"))
    base = next(filter(None, [arguments.get("api_base"), *bases]), "")
    # Where only Rust knows the host, the provider's name stands for it.
    target = target_of(base if "://" in base else f"//{_LITELLM_HOSTS.get(provider, provider)}")
    by = "litellm's Rust client, which cannot be recorded"
    check_connection(target.host, target.port or None, by=by)
