"""`--agent-replay-from-vcr`: each test borrows its old answers, and is then replayed as a check."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from ..._engine.draft import Draft
from ..._engine.runtime import runtime
from ..._engine.session import Session, Setup
from ..._engine.sources import Borrowed
from ..._explain.noise import rules_for
from ..._matching.matcher import Matcher, Unmatched
from ..._providers import endpoints
from ..._support.errors import AgentReplayError, CassetteMiss
from ..._support.hosts import HostRule, target_of
from ..._support.model import Request
from ..._support.printable import printable
from ..._vcr.interaction import Interaction
from ..._vcr.loading import load
from ..._vcr.options import Options
from ..._vcr.player import Player, hosts_to_record
from ..cassettes import Cassettes
from ..drafts import Drafts
from ..report import MoveFindings, Report
from . import next_steps
from .reruns import Rerun, Reruns, Step


class MovingTest:
    """The fallback of a test that is moved. Without a `draft` it has a cassette of ours already.

    `hosts` are those to record, where they are known without reading the old cassette.
    """

    def __init__(
        self,
        findings: MoveFindings,
        draft: Draft | None,
        reserved: list[str],
        hosts: set[str] | None,
    ) -> None:
        self._hosts = hosts
        self.reserved = reserved
        self.has_left_the_order = False
        self._findings = findings
        self._draft = draft
        self._player: Player | None = None

    def borrow(self, request: Request, unmatched: Unmatched, matcher: Matcher) -> Borrowed | None:
        if (player := self._player) is None:
            return None
        try:
            return player.borrow(request, unmatched, matcher)
        except CassetteMiss:
            if not player.knows(target_of(request.url)):
                _note_if_aside(self._findings, unmatched)
            raise
        finally:
            self.has_left_the_order |= player.has_left_the_order

    @contextlib.contextmanager
    def playing(
        self, session: Session, paths: list[Path], options: Options
    ) -> Iterator[Callable[[], Sequence[Interaction]]]:
        """Gives the way to the interactions that have not been played."""
        outer, player, old = self._player, None, []
        if self._draft:
            player = Player(self._draft, session.advice, paths, options, self.reserved)
            old = player.interactions()
        elif self._hosts is None:
            with contextlib.suppress(AgentReplayError):  # The test does not need these any more.
                old = [each for path in paths for each in load(path, options)]
        hosts = self._hosts or hosts_to_record(old, session.settings)
        self._findings.record_hosts |= hosts
        rules = tuple(map(HostRule.parse, hosts))
        session.change_settings(lambda s: replace(s, record_hosts=(*s.record_hosts, *rules)))
        self._player = player
        try:
            yield lambda: player.unplayed(session.settings) if player else []
        finally:
            self._player = outer or player


class _Check:
    """The fallback of a test that has just passed. So what misses now differs in every run."""

    def __init__(self, findings: MoveFindings) -> None:
        self._findings = findings

    def borrow(self, request: Request, unmatched: Unmatched, matcher: Matcher) -> None:
        self._findings.rules.update(rules_for(matcher, unmatched))
        recorded = filter(None, map(matcher.cassette.content, matcher.cassette.calls))
        if target_of(request.url).host not in {target_of(each.url).host for each in recorded}:
            _note_if_aside(self._findings, unmatched)


class Move:
    """The feature that moves tests, checks the result, and says what to do next."""

    def __init__(self, cassettes: Cassettes, report: Report, drafts: Drafts) -> None:
        self._config = cassettes.config
        self._project = cassettes.coverage.project
        self._report = report
        self._findings = report.move
        self._drafts = drafts
        self._reruns = Reruns(self._config)
        self._open: dict[Path, MovingTest] = {}
        self._check: Rerun | None = None
        self._trial: Rerun | None = None

    def begin(self, setup: Setup, item: pytest.Item) -> MovingTest:
        self._findings.ours.add(item.nodeid)
        step, draft = self._reruns.step, None
        if setup.file.cassette.answers:
            self._findings.had_a_cassette.add(item.nodeid)
        elif step is not Step.CHECK:
            draft = self._drafts.begin(setup, is_a_trial=step is Step.TRIAL)
        cache = getattr(self._config, "cache", None)
        reserved = cache.get(_key(item), []) if cache else []
        hosts = self._reruns.record_hosts if step is Step.CHECK else None
        test = self._open[setup.file.path] = MovingTest(self._findings, draft, reserved, hosts)
        setup.fallback = _Check(self._findings) if step is Step.CHECK else test
        return test

    def pytest_agentreplay_closed(self, session: Session, node: Any, passed: bool) -> None:
        if test := self._open.pop(session.path, None):
            if session.has_written:
                self._findings.written.add(node.nodeid)
            if test.has_left_the_order:
                self._findings.paired_anew.add(node.nodeid)
            if test.reserved and (cache := getattr(self._config, "cache", None)):
                cache.set(_key(node), [] if passed else test.reserved)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        with runtime.if_bypassed(lambda: self._findings.left_with_vcrpy.add(item.nodeid)):
            return (yield)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped:
            self._findings.skipped.add(report.nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(self._config, "workerinput"):
            return
        if report.failed:
            self._findings.failed.add(report.nodeid)
        elif report.skipped:
            self._findings.skipped.add(report.nodeid)
        elif report.when == "call":
            self._findings.passed.add(report.nodeid)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """Here, since other plugins have yet to write reports that a rerun would write over."""
        result = yield
        if hasattr(self._config, "workerinput") or self._reruns.step:
            return result
        findings = self._findings
        if findings.written:
            # Also tests without a cassette, since one of the others may count on them.
            tests = findings.ours & findings.good
            self._check = self._reruns.run(Step.CHECK, tests, findings.record_hosts)
            if findings.unproven_by(self._check.findings):
                session.testsfailed += 1
                self._report.evidence.doubts.add("some moved tests did not replay")
        if findings.failed and self._project.placeholders:
            self._trial = self._reruns.run(Step.TRIAL, findings.failed, set())
        return result

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """A trial has few tests, and importing all the others may take minutes."""
        if self._reruns.step is not Step.TRIAL or collection_path.suffix != ".py":
            return None
        return all(collection_path.name not in test for test in self._reruns.tests or ()) or None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        """Last, since other plugins split the tests, and add to their ids."""
        yield
        if (tests := self._reruns.tests) is not None:
            items[:] = [item for item in items if item.nodeid in tests]

    def pytest_sessionfinish(self) -> None:
        if not hasattr(self._config, "workerinput"):
            self._reruns.hand_back(self._report)

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("agent-replay: move")
        told = self._config, self._project, self._findings, self._check, self._trial
        for line in next_steps.lines(*told):
            terminalreporter.line(printable(line))


def _note_if_aside(findings: MoveFindings, unmatched: Unmatched) -> None:
    """An unrecorded call that is not to a model is mostly telemetry, or a check for updates."""
    content = unmatched.stored.content
    target = target_of(content.url)
    if not (endpoints.is_model_path(target.path) or endpoints.names_a_model(content.body)):
        findings.telemetry_hosts.add(target.host)


def _key(item: pytest.Item) -> str:
    return f"agent-replay/reserved-vcr/{hashlib.sha256(item.nodeid.encode()).hexdigest()}"
