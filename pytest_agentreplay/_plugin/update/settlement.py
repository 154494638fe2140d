"""The settlement of an update, by the controller, once every outcome is known."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from ..._engine.file import new_path
from ..._engine.settling import Settlement, remove_bare_copy, remove_settled, settle
from ..._support.errors import AgentReplayError
from ..._support.figures import counted
from ..._support.printable import printable, shown
from ..options import NAME
from ..report import Opening, Report
from ..summary import cut
from . import changes
from .verdict import Attempt, Verdict


class UpdateSettlement:
    """The feature that rewrites the cassettes of an update, and sums it up."""

    def __init__(self, config: pytest.Config, report: Report) -> None:
        self._config = config
        self._report = report
        self._attempts: dict[str, list[Attempt]] = {}
        self._has_crashed = False
        self._updated = self._dropped = 0
        self._notes: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        attempts = self._attempts.setdefault(report.nodeid, [])
        if report.when == "setup" or not attempts:
            attempts.append(set())
        attempts[-1].add(str(report.when) if report.passed else report.outcome)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._has_crashed |= bool(error) or NAME not in getattr(node, "workeroutput", ())

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._report.evidence.uses.clear()  # A prune in the same run is left the orphans.

    def pytest_agentreplay_finished(self, session: pytest.Session) -> None:
        tally = self._report.tally
        verdict = Verdict(self._report.update, self._attempts, has_crashed=self._has_crashed)
        tally.in_the_way += sorted(verdict.in_the_way)
        for path, openings in sorted(verdict.openings.items()):
            tally.written.discard(path)
            try:
                if path in verdict.accepted:
                    self._settle(Path(path), openings, verdict.doubt(path))
                    continue
            except AgentReplayError as error:
                tally.problems.append(str(error))
                session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
            remove_bare_copy(Path(path))
            if any(each.takes_new for each in openings) and new_path(Path(path)).exists():
                tally.unaccepted.add(path)

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any, exitstatus: int) -> None:
        terminalreporter.section("agent-replay: update")
        for line in self._lines(exitstatus):
            terminalreporter.line(printable(line))

    def _lines(self, status: int) -> Iterator[str]:
        found, verbose = self._report.update.changes, self._config.option.verbose > 0
        yield from changes.listed(found, verbose=verbose)
        yield from cut(self._notes, 3, verbose=verbose)
        if len(found) > 1:
            yield f"in all {changes.size_of(changes.total(found.values()))}"
        if self._updated:
            dropped = counted(self._dropped, "dead call")
            yield f"updated {counted(self._updated, 'cassette')}, and removed {dropped}"
        if waiting := len(self._report.tally.unaccepted):
            yield (
                f"did not update {counted(waiting, 'cassette')}. The old recordings still replay, "
                "and the next update goes on from what was paid for"
            )
        elif not self._updated:
            yield "no cassette was updated" if status else "nothing to update"

    def _settle(self, path: Path, openings: list[Opening], doubt: str) -> None:
        used, unused, outdated, waiting, cached = (
            set().union(*(getattr(each, name) for each in openings))
            for name in ("used", "unused", "outdated", "waiting", "maybe_cached")
        )
        takes_new = any(each.takes_new for each in openings)
        if not takes_new and not (unused | waiting) - used:
            return
        if not takes_new and not doubt:
            remove_settled(path)
        dead = (unused - used) - waiting
        spared = dead - (outdated if takes_new else set()) if doubt else dead & cached
        if spared:
            why = doubt or "an earlier test made the same, and may have filled a cache"
            self._notes.append(
                f"kept {counted(len(spared), 'unused call')} in {shown(path)}: {why}"
            )
        dropped, totals = (dead - spared) | (waiting - used), None if doubt else openings[0].totals
        keeps_new = bool(doubt and waiting - used)
        gone = settle(path, Settlement(openings[0].owner, dropped, takes_new, keeps_new, totals))
        if gone is not None:
            self._updated += 1
            self._dropped += gone
            if path.exists():
                self._report.tally.written.add(str(path))
            else:
                self._notes.append(f"removed {shown(path)}: none of its calls is made any more")
