"""The feature that puts the imports' cassette in force during collection, and accounts for it."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
from msgspec import Struct

from ..._engine.file import Renewal
from ..._engine.runtime import runtime
from ..._engine.session import Observer, Session, Setup
from ..._support.errors import CassetteMiss, Refusal
from .. import names
from ..evidence import Opening
from ..fixtures.fresh import FreshFixtures
from ..options import COLLECTED
from ..report import Report
from ..settling.witness import Witness
from .cassette import OWNER, Imports, Outcome
from .selection import all_modules


class _AsAFixture(Struct, frozen=True):
    """The imports, as the evidence sees them: a session fixture that every test uses."""

    users: list[pytest.Item]
    runs_whole: bool


class _Sharing(Observer):
    """It gives a session the secrets of the imports, before its first call."""

    def __init__(self, imports: Imports) -> None:
        self._imports: Imports | None = imports

    def need(self, session: Session) -> None:
        imports, self._imports = self._imports, None
        if imports:
            imports.share_secrets_with(session)


class Collection:
    """The loading of test modules, and of the conftest.py files that are found on the way."""

    def __init__(
        self, imports: Imports, report: Report, fresh: FreshFixtures, witness: Witness | None
    ) -> None:
        self._imports = imports
        self._tally = report.tally
        self._fresh = fresh
        self._witness = witness
        self._loading = contextlib.ExitStack()
        self._within: list[pytest.Collector] = []
        self._modules: set[Path] = set()
        """Those that were loaded to their end."""
        self._has_errors = self._is_accounted_for = False

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self._imports.share_with(node.workerinput["testrunuid"])

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        """The run's budget did not exist when the first conftest.py files made their calls."""
        calls = ((it.session, call) for it in self._imports.loaded for call in it.session.calls())
        observers = runtime.project.observers if runtime.project else []
        for (session, call), observer in itertools.product(calls, observers):
            if call.recorded:
                observer.written(session, call)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        # pytest collects the folders and files that the command line names within the session.
        self._loading.close()
        self._within.append(collector)
        try:
            outcome = self._begin()
            report = yield
            outcome.passed = not report.failed
        finally:
            self._loading.close()
            self._within.pop()
            if self._within:
                self._begin().passed = True
        if refusals := self._imports.refusals:  # Whatever became of that exception.
            report.outcome, report.longrepr, report.result = "failed", str(refusals[0]), []
            if collector.config.option.agent_replay_estimate and isinstance(
                refusals[0], CassetteMiss
            ):
                place = str(collector.path), 1
                report.outcome, report.longrepr = "skipped", (*place, "it needs an update")
            refusals.clear()
        self._has_errors |= report.failed
        if report.passed:
            self._modules.add(collector.path)
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._account(session, has_collected=True)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """The xdist controller loads the first conftest.py files, but collects nothing."""
        self._account(session, has_collected=False)
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_agentreplay_reporting(self, session: pytest.Session) -> None:
        self._account(session, has_collected=False)  # The run may have ended before its loop.
        try:
            if self._imports.keep_for_children():
                self._tally.written.add(str(self._imports.path))
        except Refusal as refusal:
            self._tally.problems.append(str(refusal))

    def pytest_agentreplay_opening(self, setup: Setup) -> None:
        if self._imports.loaded:
            setup.observers.append(_Sharing(self._imports))

    def pytest_agentreplay_witnessed(self, opening: Opening) -> None:
        if opening.owner == OWNER:  # The calls that were made earlier are this cassette's own.
            opening.maybe_cached.clear()

    def _begin(self) -> Outcome:
        collector = self._within[-1]
        module = collector.path if isinstance(collector, pytest.File) else None
        return self._loading.enter_context(self._imports.loading(module))

    def _account(self, run: pytest.Session, *, has_collected: bool) -> None:
        if self._is_accounted_for:
            return
        self._is_accounted_for, imports = True, self._imports
        imports.finish()
        for session, setup, _, module in imports.loaded:
            tests = _tests_of(module, run) if module else None
            run.config.hook.pytest_agentreplay_imported(session=session, setup=setup, tests=tests)
            if session.sent and runtime.outside:
                runtime.outside.fixtures.append(session)
            if session.sent and imports.is_held_back:
                self._tally.held_back.add(str(imports.path))
        is_renewed = any(each.setup.file.renewal is not Renewal.NONE for each in imports.loaded)
        if imports.loaded and (is_renewed or run.config.option.agent_replay_prune):
            self._tell_witness(run, has_collected)

    def _tell_witness(self, run: pytest.Session, has_collected: bool) -> None:
        config, imports = run.config, self._imports
        has_all_tests = len(run.items) >= len(config.stash.get(COLLECTED, []))
        is_whole = has_collected and imports.selects_all and has_all_tests and not self._has_errors
        # A module may have skipped itself before its call, or be ignored by a conftest.py.
        unseen = set(all_modules(config)) - self._modules if is_whole else set()
        folders = (names.folder_for(each, config.rootpath, imports.settings.dir) for each in unseen)
        may_replace = not has_collected or (is_whole and not any(map(Path.exists, folders)))
        fixture: Any = _AsAFixture(run.items, is_whole and not unseen)
        for session, setup, passed, _ in imports.loaded:
            file = setup.file
            if file.renewal is Renewal.FRESH and session.sent:
                self._fresh.renew(fixture, file.path)
            replaces = file.renewal is Renewal.FRESH or bool(file.outdated)
            # Where tests are run again, the first process has the evidence about the imports.
            witness = None if config.option.agent_replay_rerun else self._witness
            if witness and (session.sent or file.renewal is not Renewal.FRESH):
                witness.pytest_agentreplay_opening(setup, fixture)
                is_good = passed and (may_replace or not replaces)
                witness.pytest_agentreplay_closed(session, run, is_good)


def _tests_of(module: Path, run: pytest.Session) -> list[str]:
    """If it has failed to load, its own node id stands for them."""
    tests = [item.nodeid for item in run.items if item.path == module]
    return tests or [Path(os.path.relpath(module, run.config.rootpath)).as_posix()]
