"""The one question of these adapters: whether a call is to go to the proxy, and how."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._engine.connections import check_connection
from ..._engine.handler import claim, is_live
from ..._engine.proof import is_a_proof
from ..._engine.runtime import runtime
from ..._engine.session import files_are_real
from ..._support.errors import AgentReplayError
from ..._support.hosts import target_of
from ..._support.model import Mode

if TYPE_CHECKING:
    from ..proxy.gateway import Entry
    from ..proxy.route import Route


def entry_for(url: str, route: Route) -> Entry | None:
    """The way to the proxy for a call, or `None` to leave it alone.

    Without a `url`, the proxy will find out where it goes.
    """
    session = runtime.current()
    if session is None and is_a_proof():
        from ..proxy import gateway

        return gateway.admit_outside(gateway.Caller(route))
    if runtime.is_under_a_ban() and ("://" not in url or claim(url)):
        from ..proxy import gateway

        return gateway.admit_under_a_ban(gateway.Caller(route))
    if session is None or session.mode is Mode.OFF or is_live():
        return None
    if "://" in url and not url.lower().startswith(("http", "ws")):
        _check_other_protocol(url)
        return None
    if "://" in url and claim(url) is None:
        return None
    if not files_are_real():
        raise session.refuse(AgentReplayError("pyfakefs hides the files that the proxy needs."))
    from ..proxy import gateway

    return gateway.admit(session, gateway.Caller(route))


def _check_other_protocol(url: str) -> None:
    """Refuse FTP, SMTP and whatever else libcurl speaks, where a call would be a miss."""
    target = target_of(url)
    if not target.loopback:
        check_connection(target.host, target.port or None, by=f"libcurl, by {target.scheme}")
