"""Decides about a connection that no adapter has claimed."""

from __future__ import annotations

from .._support.errors import AgentReplayError, CassetteMiss
from .._support.model import Mode
from . import active


def check_connection(
    host: str, port: int | None = None, address: str = "", *, by: str = ""
) -> None:
    """Refuse it where a call would be a miss. `by` names a client that we know we can't record."""
    session = active.current()
    if session is None or session.mode is Mode.OFF or active.is_live():
        return
    host = host.rstrip(".")
    rules = session.settings.live_hosts
    if any(rule.covers_host(each, port) for rule in rules for each in (host, address) if each):
        return
    try:
        may_go_live = session.may_go_live
    except AgentReplayError as error:
        raise session.refusal(error) from None
    client = by or "a client that is not recorded"
    cure = f'To allow it, add "{host}" to agent_replay_live_hosts.'
    if may_go_live:
        session.warnings[f"Replay will refuse the connection to {host} by {client}. {cure}"] = None
        return
    raise session.halt(
        CassetteMiss,
        f"Refused a connection to {host}{f':{port}' if port else ''}, because replay is offline.\n"
        f"  It comes from {client}.\n  {cure}",
        f"connection to {host} refused",
    )
