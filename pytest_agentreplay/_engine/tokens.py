"""The token exchanges that have been replayed, which may repeat.

By the time of a replay a recorded token looks expired, so a client that logged in once asks again.
"""

from __future__ import annotations

from typing import NamedTuple

from .._matching.content import Parsed
from .._secrets.stand_ins import is_jwt
from .calls import Hit
from .session import Session


class _Exchange(NamedTuple):
    """One that gave a token."""

    session: Session
    parsed: Parsed
    hit: Hit


_replayed: list[_Exchange] = []
"""The oldest first. A wide fixture's serve the tests that come after it."""


def note(session: Session, parsed: Parsed, hit: Hit) -> None:
    response = hit.answer.response
    if response and response.status < 300:
        open_ones = [each for each in _replayed if not each.session.closed]
        _replayed[:] = [*open_ones, _Exchange(session, parsed, hit)]


def earlier(parsed: Parsed) -> Hit | None:
    """The last one that this repeats or renews, in the test or in a fixture that is still open."""
    body = parsed.content.body
    grant = body.get("grant_type") if isinstance(body, dict) else None
    if grant == "authorization_code":  # A code is good only once.
        return None
    exchanges: list[_Exchange] = [
        each
        for each in _replayed[::-1]
        if not each.session.closed and each.parsed.content.url == parsed.content.url
        if each.parsed.hash == parsed.hash or grant == "refresh_token"
    ]
    if grant in ("password", "client_credentials"):  # Another's login may well be refused.
        exchanges = [each for each in exchanges if _who(each.parsed) == _who(parsed)]
    same_client = (each for each in exchanges if each.parsed.credentials == parsed.credentials)
    return next(same_client, exchanges[0]).hit if exchanges else None


def _who(parsed: Parsed) -> list[str | None]:
    """An assertion is signed anew each time."""
    lasting = [each for each in parsed.credentials if not is_jwt(each)]
    return [*lasting, parsed.headers.get("authorization")]
