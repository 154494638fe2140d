"""Serves a cassette on loopback, for child processes in any language.

It is an adapter like those in `_intercept`. A request goes to the engine under its provider's own
URL, so it has the key that it would have had in this process.
"""

from __future__ import annotations

import contextlib
import os
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..._engine import active
from .rules import applying
from .traffic import Traffic
from .upstreams import Upstream, configured_upstreams, copies_of_keys

if TYPE_CHECKING:
    from ..._engine.session import Session

__all__ = ["Proxy", "Traffic", "serve", "watched_proxy"]

_HOST = "127.0.0.1"
_ANY_PATH = "agent-replay-[0-9a-f]{32}"

_behind: dict[str, Upstream] = {}
"""By the base URLs of the proxies that are running."""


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
    from .relay import Relay
    from .server import listening

    # A test may have put another proxy's `env` into its own. A call goes through only one.
    upstreams = {name: _behind.get(it.url, it) for name, it in configured_upstreams().items()}
    path = f"/agent-replay-{secrets.token_hex(16)}"
    relay = Relay(session, path, upstreams, traffic)
    # A child may quote its own base URL to the model.
    with applying(session, volatile=[_ANY_PATH]), listening(relay, _HOST) as port:
        url = f"http://{_HOST}:{port}{path}"
        env = copies_of_keys(upstreams) | _past_other_proxies()
        for upstream in upstreams.values():
            env |= upstream.child_env(url)
        ours = {f"{url}/{name}": upstream for name, upstream in upstreams.items()}
        _behind.update(ours)
        active.proxies.add(port)
        try:
            yield Proxy(url, env)
        finally:
            active.proxies.discard(port)
            for base_url in ours:
                del _behind[base_url]


def _past_other_proxies() -> dict[str, str]:
    """Or a child would ask the company's proxy for our loopback address."""
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ):
        return {}
    hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    hosts = hosts if hosts == "*" else ",".join(filter(None, [hosts, _HOST]))
    return {"NO_PROXY": hosts, "no_proxy": hosts}
