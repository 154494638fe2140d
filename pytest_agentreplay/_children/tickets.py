"""Tickets. One stands for the block, function and phase in which a child or a task was started."""

from __future__ import annotations

import itertools
from contextvars import ContextVar
from typing import Any

from .._engine import context
from .._engine.runtime import runtime

_VARIABLES: tuple[ContextVar[Any], ...] = (runtime.own, context.parent, context.phase)
_numbers = itertools.count(1)


class Tickets:
    """Those that a host has issued since the last test or block ended."""

    def __init__(self) -> None:
        self._by_values: dict[tuple[object, ...], int] = {}
        self._values: dict[int, tuple[object, ...]] = {}

    def issue(self) -> int:
        """The ticket for all that we are within here."""
        values = tuple(variable.get() for variable in _VARIABLES)
        ticket = self._by_values.setdefault(values, next(_numbers))
        self._values[ticket] = values
        return ticket

    def redeem(self, ticket: int) -> None:
        """Put this context within what the ticket stands for. An expired one stands for nothing."""
        for variable, value in zip(_VARIABLES, self._values.get(ticket, ()), strict=False):
            variable.set(value)

    def expire(self) -> None:
        self._by_values, self._values = {}, {}
