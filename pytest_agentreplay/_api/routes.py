"""A test's routes, which are the first source of answers. respx loads only if a test has any."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from .._cassette.lines import Line
from .._engine import context
from .._engine.answer import Answer
from .._engine.session import Observer, Session
from .._matching.treatment import fingerprints_of
from .._support.errors import Refusal
from .._support.model import CallKind, Request

if TYPE_CHECKING:
    import respx


class Routes(Observer):
    """The source of answers behind `Replay.routes`."""

    is_listed = False
    is_in_use = False

    @cached_property
    def router(self) -> respx.Router:
        import respx

        self.is_in_use = True
        return respx.Router(assert_all_called=False, assert_all_mocked=False)

    def answer(self, request: Request, session: Session) -> Answer | None:
        if not self.router.routes:
            return None
        from .route_patterns import KnownRequest, fingerprints_of_headers
        from .router import answer

        if not any(context.parents_in(session)):
            return answer(self.router, request)
        # Judged as a replay will judge it, so that what passes now passes then.
        parsed, fingerprints = session.parse(request), fingerprints_of_headers(request.headers)
        known = KnownRequest(parsed.content, parsed.port, fingerprints, session.settings)
        try:
            is_answered = known.may_be_answered_by(self.router) or answer(self.router, request)
        except Exception as error:  # A side effect's own, which the function might catch.
            raise _refusal() from error
        if is_answered:
            raise _refusal()
        return None

    def skipping(self, session: Session, lines: Iterable[Line]) -> None:
        """A route that was added after the recording would never be asked."""
        if not self.is_in_use:
            return
        from .route_patterns import KnownRequest, with_todays_values

        for line in lines:
            is_routed = line.kind in (CallKind.HTTP, CallKind.HANDSHAKE)
            content = session.cassette().content(line) if is_routed else None
            if content is None:
                continue
            if editor := session.editor(line):
                content = with_todays_values(content, editor)
            port = line.volatile.port if line.volatile else 0
            kept = content, port, fingerprints_of(line), session.settings
            if KnownRequest(*kept, has_all_headers=not line.unstored).may_be_answered_by(
                self.router
            ):
                raise _refusal()


def _refusal() -> Refusal:
    return Refusal(
        "A route may answer a call inside a recorded function or window.\n"
        "  A replay skips the function, so its result would not follow the route.\n"
        "  Call the function itself in this test: a recorded one is at `function.__wrapped__`.\n"
        "  If the route is for other calls, narrow it by address, JSON or a plain header.",
        "a route inside a recorded function",
    )
