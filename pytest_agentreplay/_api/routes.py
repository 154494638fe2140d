"""A test's routes, which are the first source of answers. respx loads only if a test has any."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from .._engine.answer import Answer
from .._support.model import Request

if TYPE_CHECKING:
    import respx


class Routes:
    """The source of answers behind `Replay.routes`."""

    is_listed = False
    is_in_use = False

    @cached_property
    def router(self) -> respx.Router:
        import respx

        self.is_in_use = True
        return respx.Router(assert_all_called=False, assert_all_mocked=False)

    def answer(self, request: Request) -> Answer | None:
        if not self.router.routes:
            return None
        from .router import answer

        return answer(self.router, request)
