"""A pytest run with the plugin at work: a cassette for each test, and no pass after a miss."""

from __future__ import annotations

import contextlib
import os
import shlex
import warnings
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from .._api.replay import Replay
from .._clients.adapters import intercepting
from .._engine import active
from .._engine.file import file_for
from .._engine.hooks import register_built_ins
from .._engine.offline import Outside
from .._engine.session import Advice, Session
from .._isolation.telemetry import flush_exporters
from .._providers.variables import Placeholders, placeholders
from .._support.errors import AgentReplayError, AgentReplayWarning, CassetteMiss, Refusal
from .._support.model import Mode
from . import extensions, fake_files, names, options
from .coverage import Coverage, Plan
from .fixtures.fresh import FreshFixtures
from .fixtures.wide import WideFixtures
from .forks import Forks
from .outcomes import Failed, Outcomes
from .summary import Summary
from .watchdog import Watchdog


class _Test:
    """The test that is running."""

    def __init__(self, item: pytest.Item) -> None:
        self.item = item
        self.session: Session | None = None
        self.replay: Replay | None = None
        self.passed = True
        self.called = False
        self.reported = 0
        self.bad_marker = ""
        self.exit = contextlib.ExitStack()


class Run:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.coverage = Coverage(config)
        self.summary = Summary(config)
        self.on_open: list[Callable[[Session, Any], None]] = []
        """Called with each new session and its node, before any call."""
        self.on_close: list[Callable[[Session, Any, bool], None]] = [self.summary.add]
        """Called with each closed session, its node, and whether it passed."""
        self.test: _Test | None = None
        cleanup = contextlib.ExitStack()
        config.add_cleanup(cleanup.close)
        self._renewal = FreshFixtures(config, self.summary)
        self._fixtures = WideFixtures(self, self._renewal)
        self._outcomes = Outcomes()
        self._forks = Forks(cleanup, self._note_homeless)
        self._watchdog = Watchdog(config, cleanup, self._forks.deliver)
        self._outside = Outside(
            self.coverage.project,
            covers_all=self.coverage.all and self.coverage.mode is not Mode.OFF,
            offline=self.coverage.all and not self.coverage.mode.may_record,
            on_halt=self._note_homeless,
        )
        self.summary.unrecorded_hosts = self._outside.hosts
        register_built_ins(config.pluginmanager)
        own = self._renewal, self._outcomes, self, self._fixtures, self._watchdog, self.summary
        for plugin in *own, *extensions.plugins(self):
            config.pluginmanager.register(plugin)
        try:
            cleanup.enter_context(intercepting())
        except AgentReplayError as error:
            raise pytest.UsageError(str(error)) from None
        cleanup.callback(setattr, active, "outside", active.outside)
        active.outside = self._outside
        cleanup.callback(flush_exporters)

    def open(self, path: Path, plan: Plan, node: Any, owner: str) -> Session:
        assert self.test
        advice = self._advice(self.test.item, node, path)
        file = file_for(path, plan.mode)
        session = Session(file, plan.mode, plan.settings, node.ihook, owner=owner, advice=advice)
        session.before_call = fake_files.refuse
        for follower in self._outcomes, self._forks, self._watchdog:
            follower.follow(session)
        self._fixtures.share_secrets_with(session)
        for callback in self.on_open:
            callback(session, node)
        return session

    def close(self, session: Session, node: Any, *, passed: bool, accept: bool = True) -> None:
        with contextlib.suppress(Refusal):  # It has been noted.
            session.close(passed=passed, accept=accept)
        for callback in self.on_close:
            callback(session, node, passed and not session.refusals)
        if session.sent:
            with contextlib.suppress(AgentReplayError):
                self._outside.quiet = not session.may_go_live

    @contextlib.contextmanager
    def entered(self, session: Session | None) -> Iterator[None]:
        """Calls go to `session` within, and unset keys have placeholders if it replays."""
        with contextlib.ExitStack() as stack:
            for_all = self.config.stash.get(options.PLACEHOLDERS, None)
            if session is None or session.mode is Mode.OFF:
                if for_all and not active.stack:
                    for_all.unset()
                    stack.callback(for_all.set)
            elif not for_all or None in active.stack:
                may_record, root = session.mode.may_record, self.config.rootpath
                own = Placeholders(placeholders(may_record=may_record, root=root))
                own.set()
                stack.callback(own.unset)
            active.stack.append(session)
            stack.callback(active.leave, session)
            stack.callback(self._forks.deliver)
            yield

    def replay_for(self, item: pytest.Item) -> Replay:
        """The fixture. A test may ask for it late, through `request.getfixturevalue`."""
        test = self.test = self.test or _Test(item)
        if test.session is None:
            self._begin(test, self.coverage.plan(item, asked=True))
        assert test.session
        test.replay = test.replay or Replay(test.session)
        return test.replay

    def cover(self, item: pytest.Item) -> None:
        """A fixture may have marked the test since its set-up began."""
        test = self.test = self.test or _Test(item)
        try:
            if test.session is None and (plan := self.coverage.plan(item)):
                self._begin(test, plan)
        except AgentReplayError as error:
            raise Failed(str(error), pytrace=False) from None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        self._end(passed=False)  # Only if the last test never got to its teardown.
        test = self.test = _Test(item)
        try:
            self._begin(test, self.coverage.plan(item))
        except AgentReplayError as error:
            test.bad_marker = str(error)
        yield from self._checked(test, lambda failed: None)

    @pytest.hookimpl(specname="pytest_runtest_setup", tryfirst=True)
    def pytest_runtest_setup_refusing(self) -> None:
        """Not from the wrapper: other plugins' teardown counts on their set-up having begun."""
        if self.test and self.test.bad_marker:
            raise Failed(self.test.bad_marker, pytrace=False)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        def check_all_used(failed: bool) -> None:
            if test.session and test.session.settings.all_used and not failed:
                test.session.check_all_used(teardown_too=False)

        test = self.test = self.test or _Test(item)
        test.called = True
        self.cover(item)
        yield from self._checked(test, check_all_used)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None]:
        def end(failed: bool) -> None:
            passed = test.passed and test.called and not failed
            if test.session and test.session.settings.all_used and passed:
                test.session.check_all_used()
            self._end(passed=passed)

        test = self.test = self.test or _Test(item)
        if test.session:
            test.session.tearing_down = True
        yield from self._checked(test, end)
        for warning in test.session.warnings if test.session else ():
            warnings.warn(warning, AgentReplayWarning, stacklevel=1)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self.test and not report.passed:
            self.test.passed = False
        return report

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        """After an interrupt, pytest tears fixtures down here."""
        try:
            return (yield)
        finally:
            self._end(passed=False)
            self._fixtures.finish()
            self._renewal.finish()
            self._forks.deliver()
            self.summary.finish(self._outcomes.unreported)
            if self.summary.tally.unreported and session.exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _note_homeless(self, halt: Refusal) -> None:
        self.summary.tally.missed += isinstance(halt, CassetteMiss)
        self._outcomes.unreported.append(halt)

    def _begin(self, test: _Test, plan: Plan | None) -> None:
        if plan:
            path = names.of_test(test.item, plan.settings.dir)
            test.session = self.open(path, plan, test.item, names.name_in_module(test.item))
            self._renewal.hold_back(test.item, test.session)
        test.exit.enter_context(self.entered(test.session))

    def _end(self, *, passed: bool) -> None:
        test, self.test = self.test, None
        if test is None:
            return
        test.exit.close()
        if test.session:
            accept = not self._renewal.waits_for(test.item)
            self.close(test.session, test.item, passed=passed, accept=accept)
        self._renewal.note_test(test.item, test.session, passed)

    def _checked(self, test: _Test, then: Callable[[bool], None]) -> Generator[None]:
        """Run a phase, and fail it for the first miss, whatever became of that exception."""
        __tracebackhide__ = True
        try:
            with self._watchdog.phase():
                yield
        except (KeyboardInterrupt, pytest.exit.Exception):
            raise
        except BaseException:
            self._conclude(test, then, failed=True)
            raise
        self._conclude(test, then, failed=False)

    def _conclude(self, test: _Test, then: Callable[[bool], None], *, failed: bool) -> None:
        __tracebackhide__ = True
        self._forks.deliver()
        refusals = self._fixtures.halts_for(test.item, failed=failed)
        then(failed or bool(refusals))
        if test.session:
            own, test.reported = test.session.refusals[test.reported :], len(test.session.refusals)
            # What follows a failure that was already reported is only its echo.
            refusals += own if len(own) == test.reported else []
        self._outcomes.fail_for(refusals)

    def _advice(self, item: pytest.Item, node: Any, path: Path) -> Advice:
        def command(mode: str, target: Any) -> str:
            name = names.name_in_module(target) if target.path.is_file() else ""
            place = os.path.relpath(target.path, self.config.invocation_params.dir)
            selection = _quoted(f"{place}::{name}" if name else place)
            return f"pytest {options.flag_for(self.config, mode)} {selection}"

        def other_names() -> list[Path]:
            setting = self.coverage.project.dir
            owned = {names.of_test(each, setting) for each in item.session.items}
            found = path.parent.glob("*.jsonl")
            return sorted(p for p in found if p not in owned and "@" not in p.name and p != path)

        inipath = self.config.inipath
        return Advice(
            record=lambda: command("record", item),
            fresh=lambda: command("fresh", node),
            settings_file=inipath or Path("pyproject.toml"),
            other_names=other_names,
        )


def _quoted(argument: str) -> str:
    quoted = shlex.quote(argument)
    return f'"{argument}"' if os.name == "nt" and quoted != argument else quoted
