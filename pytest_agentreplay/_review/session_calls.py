"""The calls that a session has sent so far, as the Python API shows them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from .._cassette.requests import stored_request
from .._engine.answer import restore
from .._engine.calls import Origin, SentCall
from .._engine.kept import KeptRequest
from .._support.errors import AgentReplayError
from .._support.model import Request
from .call import Call

if TYPE_CHECKING:
    from .._engine.session import Session


def calls_of(session: Session, only: Callable[[SentCall], bool] = bool) -> list[Call]:
    """In the order sent. Recorded functions and windows show by the calls made inside them."""
    return [
        _call(session, call) for call in session.calls() if not call.kind.is_code and only(call)
    ]


def _call(session: Session, call: SentCall) -> Call:
    line, request, response = call.line, call.request, call.response
    if request:
        request = without_credentials(request, session)
    else:
        request = stored_request(session.cassette(), line) or Request("", "", {})
        try:
            response = restore(line, session.editor(line), request.method).response
        except AgentReplayError:
            response = None
    dialects = session.hooks.pytest_agent_replay_dialect
    scripted = call.origin is Origin.GIVEN
    return Call(request, response, call.replayed, call.phase, dialects, scripted=scripted)


def without_credentials(request: Request, session: Session) -> Request:
    with session.secrets() as secrets:
        headers = {k: secrets.redact_header(k, value) for k, value in request.headers.items()}
    if isinstance(request, KeptRequest):
        return request.with_headers(headers)
    return replace(request, headers=headers)
