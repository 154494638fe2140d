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
from .rules import applying
from .traffic import Traffic
from .upstreams import Upstream, configured_upstreams, copies_of_keys

if TYPE_CHECKING:
    from ..._engine.session import Session
    from .relay import SessionFor
    from .server import Server


_HOST = "127.0.0.1"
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
    """A miss is raised at the end of the block, whatever the child made of it."""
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

    with (
        applying(session, volatile=[ANY_PATH]),  # A child may quote its own base URL to the model.
        running_proxy(session_for, traffic) as (proxy, _),
    ):
        yield proxy


@contextlib.contextmanager
def running_proxy(
    session_for: SessionFor, traffic: Traffic | None = None
) -> Iterator[tuple[Proxy, Server]]:
    from .relay import Relay
    from .server import listening

    # A test may have put another proxy's `env` into its own. A call goes through only one.
    upstreams = {name: _behind.get(it.url, it) for name, it in configured_upstreams().items()}
    path = f"/agent-replay-{secrets.token_hex(16)}"
    with listening(Relay(session_for, path, upstreams, traffic), _HOST) as server:
        url = f"http://{_HOST}:{server.port}{path}"
        env = copies_of_keys(upstreams) | _past_other_proxies()
        for upstream in upstreams.values():
            env |= upstream.child_env(url)
        behind = {f"{url}/{name}": upstream for name, upstream in upstreams.items()}
        _behind.update(behind)
        proxies.ports.add(server.port)
        try:
            yield Proxy(url, env), server
        finally:
            proxies.ports.discard(server.port)
            for base_url in behind:
                del _behind[base_url]


def upstreams_of(proxy: Proxy) -> list[Upstream]:
    return [upstream for url, upstream in _behind.copy().items() if url.startswith(proxy.url)]


def _past_other_proxies() -> dict[str, str]:
    """Or a child would ask the company's proxy for our loopback address."""
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ):
        return {}
    hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    hosts = hosts if hosts == "*" else ",".join(filter(None, [hosts, _HOST]))
    return {"NO_PROXY": hosts, "no_proxy": hosts}
