"""A test's routes, which are the first source of answers. respx loads only if a test has any."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from .._cassette.lines import CallLine, Line
from .._engine import context
from .._engine.answer import Answer
from .._engine.session import Observer, Session
from .._support.errors import Refusal
from .._support.model import Request

if TYPE_CHECKING:
    import respx


class Routes(Observer):
    """The source of answers behind `Replay.routes`."""

    is_listed = False
    is_in_use = False

    def __init__(self, session: Callable[[], Session]) -> None:
        self._session = session

    @cached_property
    def router(self) -> respx.Router:
        import respx

        self.is_in_use = True
        return respx.Router(assert_all_called=False, assert_all_mocked=False)

    def answer(self, request: Request) -> Answer | None:
        if not self.router.routes:
            return None
        from .router import answer

        if not any(context.parents_in(self._session())):
            return answer(self.router, request)
        try:
            is_answered = answer(self.router, request) is not None
        except Exception as error:  # A side effect's own, which the function might catch.
            raise _refusal() from error
        if is_answered:
            raise _refusal()
        return None

    def skipping(self, session: Session, lines: Iterable[Line]) -> None:
        """A route that was added after the recording would never be asked."""
        if not self.is_in_use:
            return
        from .router import would_answer

        for line in lines:
            content = session.cassette().content(line) if isinstance(line, CallLine) else None
            port = line.volatile.port if line.volatile else 0
            if content and would_answer(self.router, content, port):
                raise _refusal()


def _refusal() -> Refusal:
    return Refusal(
        "A route would answer a call inside a recorded function or window.\n"
        "  A replay skips the function, so its result would not follow the route.\n"
        "  Call the function itself in this test: a recorded one is at `function.__wrapped__`.",
        "a route inside a recorded function",
    )
