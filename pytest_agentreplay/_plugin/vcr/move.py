"""`--agent-replay-from-vcr`: each test borrows its old answers, and is then replayed as a check."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from ..._engine.draft import Draft
from ..._engine.fallback import Borrowed
from ..._engine.session import Session, Setup
from ..._matching.matcher import Matcher, Unmatched
from ..._providers import endpoints
from ..._support.errors import AgentReplayError, CassetteMiss
from ..._support.figures import counted
from ..._support.hashing import sha256
from ..._support.hosts import HostRule, target_of
from ..._support.model import Request
from ..._support.printable import printable
from ..._vcr.interaction import Interaction
from ..._vcr.loading import load
from ..._vcr.options import Options
from ..._vcr.player import Player, hosts_to_record
from ..cassettes import Cassettes
from ..drafts import Drafts
from ..evidence import Opening
from ..proof.rounds import Replayed, replay_again
from ..report import MoveFindings, Report
from ..reruns import Rerun, run_again
from ..settling.settlement import Settlement
from . import next_steps

_STEP, _RECORD_HOSTS = "AGENT_REPLAY_MOVE_STEP", "AGENT_REPLAY_MOVE_HOSTS"
"""The variables that tell a rerun what it is for. Neither step writes a cassette."""
_CHECK, _TRIAL = "check", "trial"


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
        recorded = filter(None, map(matcher.cassette.content, matcher.cassette.calls))
        if target_of(request.url).host not in {target_of(each.url).host for each in recorded}:
            _note_if_aside(self._findings, unmatched)


class Move:
    """The feature that moves tests, checks the result, and says what to do next."""

    def __init__(
        self, cassettes: Cassettes, report: Report, drafts: Drafts, settlement: Settlement
    ) -> None:
        self._config = cassettes.config
        self._project = cassettes.coverage.project
        self._report = report
        self._findings = report.move
        self._drafts = drafts
        self._settlement = settlement
        self._step = os.environ.get(_STEP) if self._config.option.agent_replay_rerun else None
        self._record_hosts = set(os.environ.get(_RECORD_HOSTS, "").split())
        self._open: dict[Path, MovingTest] = {}
        self._check: Replayed | None = None
        self._trial: Rerun | None = None

    def begin(self, setup: Setup, item: pytest.Item) -> MovingTest:
        self._findings.ours.add(item.nodeid)
        step, draft = self._step, None
        if setup.file.cassette.answers:
            self._findings.had_a_cassette.add(item.nodeid)
        elif step != _CHECK:
            draft = self._drafts.begin(setup)
        cache = getattr(self._config, "cache", None)
        reserved = cache.get(_key(item), []) if cache else []
        hosts = self._record_hosts if step == _CHECK else None
        test = self._open[setup.file.path] = MovingTest(self._findings, draft, reserved, hosts)
        setup.fallback = _Check(self._findings) if step == _CHECK else test
        return test

    def pytest_agentreplay_closed(self, session: Session, node: Any, passed: bool) -> None:
        if test := self._open.pop(session.path, None):
            if test.has_left_the_order:
                self._findings.paired_anew.add(node.nodeid)
            if test.reserved and (cache := getattr(self._config, "cache", None)):
                cache.set(_key(node), [] if passed else test.reserved)

    def pytest_agentreplay_witnessed(self, opening: Opening) -> None:
        if self._step == _TRIAL:
            opening.new = ""  # It passes only under a setting that the user has yet to make.

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        result = yield
        if hasattr(self._config, "workerinput") or self._step:
            return result
        self._settlement.settle()
        findings, evidence = self._findings, self._report.evidence
        if self._written:
            # Also tests without a cassette, since one of the others may count on them.
            tests = findings.ours & evidence.results.good
            self._say(f"replaying {counted(len(tests), 'test')} in a new process")
            variables = {_STEP: _CHECK, _RECORD_HOSTS: " ".join(findings.record_hosts)}
            self._check = replay_again(self._config, tests, variables, imports_all=True)
            if next_steps.unproven_by(self._check, self._written):
                session.testsfailed += 1
                evidence.doubts.add("some moved tests did not replay")
        if evidence.results.failed and self._project.placeholders:
            tests = evidence.results.failed
            self._say(f"trying {counted(len(tests), 'test')} again without placeholders")
            self._trial = run_again(
                self._config,
                tests,
                arguments=["-o", "agent_replay_placeholders=false"],
                environment={_STEP: _TRIAL},
                imports_all=False,
            )
        return result

    @property
    def _written(self) -> set[str]:
        """The tests that have got a cassette."""
        return {each.opening.test for each in self._settlement.changed}

    def _say(self, text: str) -> None:
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            terminal.write(f"\nagent-replay: {text}")
            terminal.flush()

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("agent-replay: move")
        told = self._config, self._project, self._report, self._written, self._check, self._trial
        for line in next_steps.lines(*told):
            terminalreporter.line(printable(line))


def _note_if_aside(findings: MoveFindings, unmatched: Unmatched) -> None:
    """An unrecorded call that is not to a model is mostly telemetry, or a check for updates."""
    content = unmatched.stored.content
    target = target_of(content.url)
    if not (endpoints.is_model_path(target.path) or endpoints.names_a_model(content.body)):
        findings.telemetry_hosts.add(target.host)


def _key(item: pytest.Item) -> str:
    return f"agent-replay/reserved-vcr/{sha256(item.nodeid.encode()).hexdigest()}"
