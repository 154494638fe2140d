"""The summary of an update: what it paid for, and what became of the cassettes."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import pytest

from ..._cassette.changing import Effect
from ..._support.figures import counted
from ..._support.printable import printable, shown
from ..report import Report
from ..settling.settlement import Settlement
from ..summary import cut
from . import changes


class UpdateSummary:
    """The `agent-replay: update` section of pytest's output."""

    def __init__(self, config: pytest.Config, report: Report, settlement: Settlement) -> None:
        self._config = config
        self._report = report
        self._settlement = settlement

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any, exitstatus: int) -> None:
        lines = list(self._lines(exitstatus))
        if lines:  # A run that only moved cassettes tells of that in its own section.
            terminalreporter.section("agent-replay: update")
        for line in lines:
            terminalreporter.line(printable(line))

    def _lines(self, status: int) -> Iterator[str]:
        found, verbose = self._report.update.changes, self._config.option.verbose > 0
        updated = [each.applied for each in self._settlement.changed]
        removed = [
            f"removed {shown(each.change.path)}: none of its calls is made any more"
            for each in updated
            if each.effect is Effect.REMOVED
        ]
        yield from changes.listed(found, verbose=verbose)
        yield from cut([*self._settlement.notes, *removed], 3, verbose=verbose)
        if len(found) > 1:
            yield f"in all {changes.size_of(changes.total(found.values()))}"
        if updated:
            dropped = sum(each.dropped for each in updated)
            also = f", and removed {counted(dropped, 'unused call')}" if dropped else ""
            yield f"updated {counted(len(updated), 'cassette')}{also}"
        if waiting := self._report.tally.unaccepted:
            has_old = all(map(os.path.exists, waiting))
            then = "The old recordings still replay, and the next" if has_old else "The next"
            count = counted(len(waiting), "cassette")
            yield f"did not update {count}. {then} update goes on from what was paid for"
        elif not (updated or self._report.moved):
            yield "no cassette was updated" if status else "nothing to update"
        if left_over := [f"  {shown(path)}" for path in self._settlement.left_over]:
            yield f"left {counted(len(left_over), '.new file')} whose paid calls no test has used:"
            yield from cut(left_over, 3, verbose=verbose, indent="  ")
            yield "  Delete each, or make it the cassette with `agent-replay accept`."
