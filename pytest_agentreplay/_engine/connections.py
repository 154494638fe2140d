"""The decision about a connection that no adapter has claimed."""

from __future__ import annotations

from .._support.errors import CassetteMiss
from .._support.model import Mode
from .runtime import runtime


def check_connection(
    host: str, port: int | None = None, address: str = "", *, by: str = ""
) -> None:
    """Refuse it where a call would be a miss. `by` names a client that we know we can't record."""
    session = runtime.current()
    if session is None or session.mode is Mode.OFF or runtime.is_live():
        return
    host = host.rstrip(".")
    rules = session.settings.live_hosts
    if any(rule.covers_host(each, port) for rule in rules for each in (host, address) if each):
        return
    client = by or "a client that is not recorded"
    cure = f'To allow it, add "{host}" to agent_replay_live_hosts.'
    if session.may_go_live():
        session.warn(f"Replay will refuse the connection to {host} by {client}. {cure}")
        return
    message = (
        f"Refused a connection to {host}{f':{port}' if port else ''}, because replay is offline.\n"
        f"  It comes from {client}.\n  {cure}"
    )
    raise session.refuse(CassetteMiss(message, f"connection to {host} refused"))
