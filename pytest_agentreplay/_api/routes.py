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

    @cached_property
    def router(self) -> respx.Router:
        import respx

        return respx.Router(assert_all_called=False, assert_all_mocked=False)

    def is_in_use(self) -> bool:
        return "router" in self.__dict__

    def answer(self, request: Request) -> Answer | None:
        if not (self.is_in_use() and self.router.routes):
            return None
        from .router import answer

        return answer(self.router, request)
