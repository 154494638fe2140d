"""The decision about a connection that no adapter has claimed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._providers import endpoints
from .._support.errors import CassetteMiss
from .._support.hosts import closest_rule, is_loopback, target_of
from .._support.model import Mode
from .handler import is_live
from .pinning import address_book
from .runtime import runtime

if TYPE_CHECKING:
    from .session import AnySession


def is_guarded() -> bool:
    """Whether a cassette is open, and what leaves from here has not been let out."""
    return _guarding_session() is not None


def would_be_refused(host: str, port: int | None = None) -> bool:
    session = _guarding_session(port, host, address_book.name_of(host))
    return session is not None and not session.may_go_live()


def check_connection(host: str, port: int | None = None, *, by: str = "") -> None:
    """Refuse it where a call would be a miss. `by` names a client that we know we can't record."""
    name = (host if is_loopback(host) else address_book.name_of(host)).rstrip(".")
    session = _guarding_session(port, host, name)
    if session is None:
        return
    client = by or "a client that is not recorded"
    cure = f'To allow it, add "{name}" to agent_replay_live_hosts.'
    if session.may_go_live():
        session.warn(f"Replay will refuse the connection to {name} by {client}. {cure}")
        return
    message = (
        f"Refused a connection to {name}{f':{port}' if port else ''}, because replay is offline.\n"
        f"  It comes from {client}.\n  {cure}"
    )
    raise session.refuse(CassetteMiss(message, f"connection to {name} refused"))


def check_upgrade(url: str, *, by: str) -> None:
    """As `check_connection`, for a call after which the connection no longer speaks HTTP.

    The guard would not see one that reuses an open connection, or goes to a model on loopback.
    """
    session, target = runtime.current(), target_of(url)
    is_listed = session and closest_rule(session.settings.record_hosts, target)
    if not target.loopback or is_listed or endpoints.is_model_path(target.path):
        check_connection(target.host, target.port, by=by)


def _guarding_session(port: int | None = None, *names: str) -> AnySession | None:
    session = runtime.current()
    if session is None or session.mode is Mode.OFF or is_live():
        return None
    rules = session.settings.live_hosts
    is_listed = any(rule.covers_host(name.rstrip("."), port) for rule in rules for name in names)
    return None if is_listed else session
