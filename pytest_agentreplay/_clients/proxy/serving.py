"""The proxy, which serves a cassette on loopback to child processes in any language.

It is an adapter like the others. A request goes to the engine under its provider's own
URL, so it has the key that it would have had in this process.
"""

from __future__ import annotations

import contextlib
import os
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..._engine import proxies
from ..._support.model import Mode
from . import gateway
from .passes import Issuer
from .route import Route
from .rules import applying
from .traffic import Traffic
from .upstreams import Upstream, configured_upstreams, copies_of_keys

if TYPE_CHECKING:
    from ..._engine.session import Session
    from .server import Server


ANY_PATH = "agent-replay-[0-9a-f]{32}"

_behind: dict[str, Upstream] = {}
"""By each base URL of the proxies that are running: the provider behind it."""


@dataclass(frozen=True, slots=True)
class Proxy:
    """A running proxy."""

    url: str
    """Each provider is a folder below it, such as `/openai`."""
    env: Mapping[str, str]
    """Base URLs and placeholder keys, to lay over a child's environment."""


@contextlib.contextmanager
def serve(session: Session) -> Iterator[Proxy]:
    """Run a proxy for `session`.

    A miss is raised at the end of the block, whatever the child made of it.
    """
    __tracebackhide__ = True
    traffic = Traffic()
    try:
        with watched_proxy(session, traffic) as proxy:
            yield proxy
    except Exception:
        if not traffic.refusals:
            raise
    traffic.raise_first_refusal()


@contextlib.contextmanager
def watched_proxy(session: Session, traffic: Traffic) -> Iterator[Proxy]:
    async def session_for(incoming: object, path: str) -> Session:
        return session

    name = session.owner or session.path.name
    issuer = Issuer(name, session.settings, session_for, traffic=traffic)
    with (
        applying(session, volatile=[ANY_PATH]),  # A child may quote its own base URL to the model.
        running_proxy(issuer, takes_any_host=session.mode is not Mode.OFF) as (proxy, _),
    ):
        yield proxy


@contextlib.contextmanager
def running_proxy(issuer: Issuer, *, takes_any_host: bool) -> Iterator[tuple[Proxy, Server]]:
    from .paths import Paths
    from .relay import Forwarders, Relay
    from .server import listening

    # A test may have put another proxy's `env` into its own. A call goes through only one.
    upstreams = {name: _behind.get(it.url, it) for name, it in configured_upstreams().items()}
    path = f"/agent-replay-{secrets.token_hex(16)}"
    issuer.upstreams = list(upstreams.values())
    keys = [key for upstream in issuer.upstreams for key in upstream.secrets]
    relay = Relay(issuer.session_for, Route.of(os.environ), issuer.traffic, keys, Forwarders())
    with listening(Paths(relay, path, upstreams), gateway.HOST) as server:
        url = f"http://{gateway.HOST}:{server.port}{path}"
        env = copies_of_keys(upstreams) | _past_other_proxies()
        for upstream in upstreams.values():
            env |= upstream.child_env(url)
        behind = {f"{url}/{name}": upstream for name, upstream in upstreams.items()}
        _behind.update(behind)
        proxies.ports.add(server.port)
        try:
            with gateway.issuing(url, issuer) if takes_any_host else contextlib.nullcontext():
                yield Proxy(url, env), server
        finally:
            proxies.ports.discard(server.port)
            for base_url in behind:
                del _behind[base_url]


def upstreams_of(proxy: Proxy) -> list[Upstream]:
    return [upstream for url, upstream in _behind.copy().items() if url.startswith(proxy.url)]


def _past_other_proxies() -> dict[str, str]:
    """The variables that keep a child from asking the user's proxy for our loopback address."""
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ):
        return {}
    hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    hosts = hosts if hosts == "*" else ",".join(filter(None, [hosts, gateway.HOST]))
    return {"NO_PROXY": hosts, "no_proxy": hosts}
