"""The witness, which adds to the evidence how each test ended, and what each cassette used."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Generator
from typing import Any

import pytest

from ..._cassette.stamps import stamp, stamps
from ..._clients.recorders import if_bypassed
from ..._engine.file import CassetteFile, Renewal
from ..._engine.runtime import runtime
from ..._engine.session import Session, Setup
from ..._support.errors import AgentReplayError
from ..._support.model import Mode
from ..cassettes import Cassettes
from ..evidence import Evidence, Opening
from ..options import NAME
from ..scopes import WideFixture
from ..spending import totals_of

_PHASES = {"setup", "call", "teardown"}


class Witness:
    """The feature that gathers the evidence. Unless it `prunes`, only of what is being renewed."""

    def __init__(self, cassettes: Cassettes, evidence: Evidence, *, prunes: bool) -> None:
        self._cassettes = cassettes
        self._evidence = evidence
        self._prunes = prunes
        self._attempts: dict[str, set[str]] = {}
        """What each running test has reported: the phases that passed, and any other outcome."""
        self._open: dict[object, tuple[CassetteFile, WideFixture | None]] = {}
        self._made: set[str] = set()
        """The hashes of the calls that this process has made."""
        if runtime.project:
            evidence.by_hand = runtime.project.opened_by_hand

    # The tests

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped:
            self._evidence.results.skipped.add(report.nodeid)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        with if_bypassed(lambda: self._evidence.bypassed.add(item.nodeid)):
            return (yield)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """A worker and its controller both hear this. Only the second hears of a crash."""
        results, test = self._evidence.results, report.nodeid
        if report.when == "setup":
            self._attempts[test] = set()
        attempt = self._attempts.setdefault(test, set())
        attempt.add(str(report.when) if report.passed else report.outcome)
        if report.failed:
            results.failed.add(test)
        elif report.skipped:
            results.skipped.add(test)
        elif not report.passed:
            results.retried.add(test)
        if report.when == "teardown" and self._attempts.pop(test) == _PHASES:
            results.passed.add(test)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error or NAME not in getattr(node, "workeroutput", ()):
            self._evidence.has_gaps = True
            self._evidence.doubts.add("a worker crashed")

    # The cassettes

    @pytest.hookimpl(trylast=True)  # Other features choose the file.
    def pytest_agentreplay_opening(self, setup: Setup, fixture: WideFixture | None) -> None:
        may_change = self._prunes or setup.file.renewal is not Renewal.NONE
        if may_change and setup.mode is not Mode.OFF:
            self._open[setup.file.path] = setup.file, fixture

    def pytest_agentreplay_closed(self, session: Session, node: Any, passed: bool) -> None:
        if session.path not in self._open:
            return
        file, fixture = self._open.pop(session.path)
        existed = os.path.lexists(session.path)
        opening = Opening(str(session.path), session.owner, str(node.path), existed, file.renewal)
        opening.new = str(session.unaccepted or "")
        made = {call.line.key.content_hash for call in session.calls()}
        with contextlib.suppress(AgentReplayError):  # An unreadable file stays as it is.
            if file.renewal is not Renewal.FRESH:
                _note_lines(opening, session, file, lambda h: h in self._made and h not in made)
            opening.passed = passed
        self._made |= made
        if fixture is None:
            opening.test = node.nodeid
            opening.fixtures = set(map(str, self._cassettes.fixtures_around(node)))
        elif opening.new or opening.unused or opening.waiting:  # Most have no cassette at all.
            opening.users = {item.nodeid for item in fixture.users}
            opening.is_whole = fixture.runs_whole
        self._cassettes.config.hook.pytest_agentreplay_witnessed(session=session, opening=opening)
        self._evidence.openings.append(opening)


def _note_lines(
    opening: Opening, session: Session, file: CassetteFile, only_others_made: Callable[[str], bool]
) -> None:
    cassette, calls, used = session.cassette(), session.calls(), session.used()
    for call in calls:
        if call.replayed:  # A conversation replays only as a whole.
            used.update(cassette.within(call.line))
    opening.used, opening.waiting = stamps(used), stamps(file.waiting)
    # The forked children of version 1 gave one stamp to several lines.
    opening.outdated = stamps(file.outdated) - stamps(call.line for call in calls)
    for line in *cassette.answers.values(), *file.outdated:
        if line in used:
            continue
        opening.unused.add(stamp(line))
        is_outermost = not line.key.parent
        if is_outermost and cassette.stands(line) and only_others_made(line.key.content_hash):
            opening.maybe_cached |= stamps([line, *cassette.within(line)])
    if opening.new or opening.unused:
        opening.totals = session.totals or totals_of(session)
