"""The tokens and dollars that a run spent and saved.

Reading bodies and loading prices would cost more than the replay itself, so a `finished` line
holds its run's totals, and a replay of that same run takes them from there.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .._cassette.lines import Totals
from .._support.model import Mode

if TYPE_CHECKING:
    from .._engine.session import Session
    from .._review.call import Call
    from .run import Run
    from .summary import Spending


def plugins(run: Run) -> Iterator[object]:
    def begin(session: Session, node: Any) -> None:
        session.totals = lambda: _totals(session)

    def end(session: Session, node: Any, passed: bool) -> None:
        if session.mode is Mode.OFF or not session.exchanges:
            return
        tally = run.summary.tally
        if totals := _stored_totals(session):
            _add(tally.saved, totals.tokens, [totals.dollars])
            return
        from .._review.session_calls import calls_of

        calls = calls_of(session)
        _add_calls(tally.saved, [call for call in calls if call.replayed])
        _add_calls(tally.spent, [call for call in calls if not call.replayed])

    run.on_open.append(begin)
    run.on_close.append(end)
    yield from ()


def _totals(session: Session) -> Totals:
    from .._review.call import cost_of, usage_of
    from .._review.session_calls import calls_of

    calls = calls_of(session)
    dollars = cost_of(calls)
    return Totals(len(calls), usage_of(calls).total_tokens, dollars and round(dollars, 9))


def _stored_totals(session: Session) -> Totals | None:
    """If this run replayed just what the last finished run did."""
    cassette = session.file.cassette
    if not (cassette.finished and cassette.finishes and all(e.replayed for e in session.exchanges)):
        return None
    last = cassette.finishes[-1]
    calls = sum(exchange.line.type == "call" for exchange in session.exchanges)
    if last.totals is None or last.totals.calls != calls or session.file.written:
        return None
    return None if any(line.run == last.run for line in session.matcher.unused()) else last.totals


def _add_calls(spending: Spending, calls: list[Call]) -> None:
    from .._review.call import costs_of, usage_of

    _add(spending, usage_of(calls).total_tokens, costs_of(calls))


def _add(spending: Spending, tokens: int, costs: list[float | None]) -> None:
    spending.tokens += tokens
    spending.dollars += sum(filter(None, costs))
    spending.unpriced |= None in costs
