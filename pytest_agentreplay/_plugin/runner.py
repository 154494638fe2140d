"""pytest, as a session knows it."""

from __future__ import annotations

from functools import cache
from typing import Any

import pytest

from .._cassette.lines import Totals
from .._engine.session import Runner, Session
from .._support.errors import Refusal
from .spending import totals_of


class Pytest(Runner):
    """The runner whose refusals are test failures, and whose cassettes state their totals."""

    def raised_as(self, kind: type[Refusal]) -> type[Refusal]:
        return _as_outcome(kind)  # type: ignore[arg-type]

    def totals_of(self, session: Session) -> Totals:
        return totals_of(session)


@cache
def _as_outcome(kind: type[Refusal]) -> type[Refusal]:
    """pytest cleans up after a fixture only for the exceptions that it knows."""

    def __init__(self: Any, message: str, cause: str = "") -> None:
        kind.__init__(self, message, cause)
        self.msg, self.pytrace = message, False

    def __reduce__(self: Any) -> Any:
        # A child process gets it as a plain refusal, and must know that it has been noted.
        noted = {name: getattr(self, name) for name in vars(kind(""))}
        return kind, (self.msg, self.cause), noted

    members = {"__init__": __init__, "__reduce__": __reduce__, "__module__": kind.__module__}
    return type(kind.__name__, (kind, pytest.fail.Exception), members)
