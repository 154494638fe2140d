"""The cases in which the proxy reads a tunnel to a live host: what goes there may be a stand-in.

It reads no other, since a live host is the way out for a child that trusts only its own
certificates.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ..._engine.runtime import runtime
from ..._providers.provider import Provider
from ..._providers.registry import PROVIDERS
from ..._providers.variables import PLACEHOLDER
from ..._support.hosts import DEFAULT_PORTS, Target

if TYPE_CHECKING:
    from ..._engine.session import Session

_READ = "This live host is read only to hold back"


def why_read(target: Target, variables: Mapping[str, str]) -> str:
    """The reason and its remedy, or nothing. `variables` are a child's own."""
    if target.loopback or target.port not in DEFAULT_PORTS.values():
        return ""  # A database's client may wait for its server to speak, or have a certificate.
    env = {**os.environ, **variables}
    for provider in PROVIDERS:
        unset = [name for name in provider.keys if env.get(name, "").startswith(PLACEHOLDER)]
        if unset and _is_host_of(provider, target.host):
            return f"{_READ} the placeholder of {unset[0]}, so you can also set that."
    fixtures = runtime.outside.fixtures if runtime.outside else []
    if any(map(_holds_a_stand_in, filter(None, [*runtime.sessions, *fixtures]))):
        return (
            f"{_READ} a replayed secret, so you can also "
            "add the host that hands out the secret to agent_replay_live_hosts."
        )
    return ""


def _is_host_of(provider: Provider, host: str) -> bool:
    urls = [*provider.base_urls.values(), *(os.environ.get(it, "") for it in provider.base_urls)]
    if any(f"{url}/".startswith(f"https://{host}/") for url in urls):
        return True
    # A cloud's domain has other services too, which get other credentials.
    domains = () if provider.api_hosts else provider.domains
    return any(host.endswith(f".{domain}") or host == domain for domain in domains)


def _holds_a_stand_in(session: Session) -> bool:
    """Whether its cassette does. A connection may be opened before the login that it will carry."""
    return any(line.volatile and line.volatile.stand_ins for line in session.cassette().calls)
