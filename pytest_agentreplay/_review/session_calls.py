"""The calls that a session has sent so far, as the Python API shows them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from .._cassette.requests import stored_request
from .._engine.answer import restore
from .._support.model import Request
from .call import Call

if TYPE_CHECKING:
    from .._engine.calls import SentCall
    from .._engine.session import Session


def calls_of(session: Session, only: Iterable[Request] | None = None) -> list[Call]:
    """In the order sent. Recorded functions and windows show by the calls made inside them."""
    exchanges = [each for each in list(session.exchanges) if each.line.type == "call"]
    if only is not None:
        wanted = set(map(id, only))  # An equal request may be another caller's.
        exchanges = [each for each in exchanges if id(each.request) in wanted]
    return [_call(session, exchange) for exchange in exchanges]


def _call(session: Session, exchange: SentCall) -> Call:
    line, request, response = exchange.line, exchange.request, exchange.response
    if request:
        redact = session.secrets.redact_header
        headers = {name: redact(name, value) for name, value in request.headers.items()}
        request = replace(request, headers=headers)
    else:
        request = stored_request(session.file.cassette, line) or Request("", "", {})
        try:
            response = restore(line, session.matcher.editor(line, 0), request.method).response
        except ValueError:
            response = None
    dialects = session.hooks.pytest_agent_replay_dialect
    return Call(request, response, exchange.replayed, exchange.phase, dialects)
