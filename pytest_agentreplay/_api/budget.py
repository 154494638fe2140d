"""The budget, which prices each live call as it is written, and lets none start once it is spent.

It takes no lock, since the garbage collector may end a stream, and so a call, at any moment.
"""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from .._engine.calls import Origin, SentCall
from .._engine.session import Observer, Session
from .._matching.content import Parsed
from .._review.call import Call
from .._support.errors import AgentReplayError, Refusal
from .._support.figures import dollars
from .._support.hosts import receiver_of
from .._support.model import Mode
from .._support.printable import shown

UNPRICED = "not counted against the budget, as no price is known"


class Spent(NamedTuple):
    """The live calls so far, and the sum of the prices that are known."""

    calls: int
    dollars: float
    unpriced: int


class Budget(Observer):
    """A sum of dollars. With none, it only counts. Processes share one through its `folder`."""

    def __init__(self, limit: float | None, folder: Path | None = None) -> None:
        self.limit = limit
        self.folder = folder
        self.has_refused = False
        self._prices: dict[str, float | None] = {}
        """By call, since a stream's line may be written again."""
        self._names: dict[str, str] = {}

    def before_live_call(self, session: Session, parsed: Parsed) -> None:
        if self.limit is None or session.mode is Mode.OFF:
            return
        if (spent := self.spent().dollars) >= self.limit:
            self.has_refused = True
            raise Refusal(
                f"The budget of {dollars(self.limit)} is spent, so a live call was not made.\n"
                f"  cassette: {shown(session.path)}\n"
                f"  The calls so far cost {dollars(spent)}, and are kept.",
                "the budget is spent",
            )

    def written(self, session: Session, call: SentCall) -> None:
        if call.origin is not Origin.LIVE or call.request is None or session.mode is Mode.OFF:
            return
        view = Call(
            call.request, call.response, False, "", session.hooks.pytest_agent_replay_dialect
        )
        is_an_error = view.response.status >= 400 if view.response else bool(call.line.error)
        name = f"{call.line.run}.{call.line.seq}"
        self._prices[name] = price = 0.0 if is_an_error else view.cost
        self._names[name] = session.redact(view.model or receiver_of(call.request.url))
        if self.folder:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                with (self.folder / str(os.getpid())).open("a") as file:
                    file.write(f"{name} {'' if price is None else price}\n")
            except OSError as error:
                raise AgentReplayError(
                    f"cannot tell other workers what was spent: {error}"
                ) from None

    def spent(self) -> Spent:
        prices = self._prices.copy()
        for file in self.folder.glob("*") if self.folder else ():
            # What follows the last line break is still being written.
            for line in file.read_text().split("\n")[:-1]:
                name, _, price = line.partition(" ")
                prices[name] = float(price) if price else None
        known = [price for price in prices.values() if price is not None]
        return Spent(len(prices), round(sum(known), 12), len(prices) - len(known))

    def forget_own_calls(self) -> None:
        """In a forked child. The folder still has their prices."""
        self._prices, self._names = {}, {}

    def unpriced(self) -> Counter[str]:
        """The calls of this process that have no price, by their model or host."""
        return Counter(name for call, name in self._names.items() if self._prices[call] is None)


class CassetteBudget(Budget):
    """The budget of one cassette alone."""

    def closing(self, session: Session, passed: bool) -> None:
        for name in self.unpriced():
            session.notice(f"calls to {name} are {UNPRICED}")
