"""The adapter for litellm's Rust client, which reads the proxy variables anew for each call."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import sys
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..._engine.runtime import runtime
from ..._support.patching import Patches
from ..proxy.route import Route
from ..proxy.spawning import exported
from .entering import entry_for

if TYPE_CHECKING:
    from ..._engine.session import AnySession

_LOCAL_ROUTES = ("token_counter", "tokenizer")


def patch(module: Any, patches: Patches) -> None:
    routes = (getattr(module, name, None) for name in ("run", "arun"))
    if all(run and "native" in inspect.signature(run).parameters for run in routes):
        patches.set(module, "run", _steering(module.run, _call))
        patches.set(module, "arun", _steering(module.arun, _acall))
        return
    patches.put(runtime, "client_checks", (*runtime.client_checks, _warn))
    if session := runtime.current():
        _warn(session)


def _warn(session: AnySession) -> None:
    """Warn, and do not fail: most of litellm is Python, and is recorded whatever its version."""
    from importlib.metadata import version

    session.warn(f"litellm {version('litellm')} has a Rust client whose calls go out unnoticed.")


def _steering(run: Callable[..., Any], call: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `run`, which calls `native` with a Rust function if it prefers that to Python."""

    def run_steered(context: Any, *, native: Callable[[Any], Any], **keywords: Any) -> Any:
        if context.route not in _LOCAL_ROUTES:
            native = functools.partial(call, native)
        return run(context, native=native, **keywords)

    return run_steered


def _call(native: Callable[[Any], Any], rust: object) -> Any:
    with _at_the_proxy():
        return native(rust)


async def _acall(native: Callable[[Any], Awaitable[Any]], rust: object) -> Any:
    with _at_the_proxy():
        return await native(rust)


def _at_the_proxy() -> contextlib.AbstractContextManager[None]:
    route = _route()
    entry = entry_for("", route)
    if entry is None:
        return contextlib.nullcontext()
    from ..proxy.variables import proxy_variables

    return exported(
        {
            **proxy_variables(entry.url, no_proxy=""),
            **dict.fromkeys(["SSL_CERT_FILE", "SSL_VERIFY"], entry.bundle),
            "AIOHTTP_TRUST_ENV": "True",
            # A gRPC channel that is opened meanwhile reads this first, and so goes its own way.
            "grpc_proxy": os.environ.get("grpc_proxy", route.https_proxy),  # noqa: SIM112
        }
    )


def _route() -> Route:
    route = Route.of(os.environ)
    verify = os.environ.get("SSL_VERIFY", sys.modules["litellm"].ssl_verify)
    if isinstance(verify, str) and os.path.isfile(verify):
        return route.trusting(verify)
    return replace(route, verifies=str(verify).lower() != "false")
