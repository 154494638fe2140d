"""The one cassette of a run's imports, which is in force from before the first conftest.py.

Each file that makes calls gets a session of its own, as each xdist worker does for a wide fixture.
So a file gets the same answers whichever files were loaded before it.

The plugin's features do not exist yet when the first session opens, since pytest has not read its
command line in full. They hear of all the sessions after collection, from `feature.py`.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pytest
from msgspec import Struct

from ..._api.opening import open_cassette
from ..._cassette.lines import Line
from ..._cassette.reading import load
from ..._children.following import followed
from ..._clients.adapters import intercepting, own_marks
from ..._engine import proxies
from ..._engine.file import CassetteFile, Renewal, file_for
from ..._engine.hooks import register_built_ins
from ..._engine.outside import Outside
from ..._engine.runtime import runtime
from ..._engine.sequences import Sequences
from ..._engine.session import Observer, Session, Setup
from ..._explain.advice import Advice
from ..._matching.content import Parsed
from ..._providers.variables import Placeholders, placeholders
from ..._support.errors import AgentReplayError, Refusal
from ..._support.model import Mode
from .. import commands, options
from ..fixtures.turns import Turn, folder_for
from ..runner import Pytest
from .selection import selects_all

OWNER = "module@imports"
_MODE = "mode"
"""The file in which the xdist controller tells its workers the mode."""


class Loaded(NamedTuple):
    """A session that has ended."""

    session: Session
    setup: Setup
    passed: bool
    module: Path | None
    """`None` for a conftest.py."""


class Outcome(Struct):
    """Whether a file has loaded well. Its loader says so."""

    passed: bool = False


class _InAnyOrder(Sequences):
    """The imports form no sequence. Otherwise one file's write would void those of the others."""

    def judge(self, parsed: Parsed) -> None:
        pass

    def replayed(self, parsed: Parsed, line: Line) -> None:
        pass

    def check_live_call(self, parsed: Parsed) -> None:
        pass

    def recording(self, parsed: Parsed, line: Line) -> None:
        pass


class Imports:
    """The cassette of the imports, for all of one process's run."""

    def __init__(self, config: pytest.Config, path: Path) -> None:
        self.path = path
        self.loaded: list[Loaded] = []
        """The sessions that have ended. One that makes no call goes on with the next file."""
        self.refusals: list[Refusal] = []
        """Those that have yet to be reported."""
        self.is_held_back = False
        """Whether it would be renewed, but only some of the tests were selected."""
        self._config = config
        self._began = time.time()
        # xdist sets this before a worker loads a conftest.py, and `workerinput` only after.
        shared = self._folder_of(os.environ.get("PYTEST_XDIST_TESTRUNUID", ""))
        self._is_a_worker = (shared / _MODE).exists()
        self._folder = shared if self._is_a_worker else self._folder_of(os.urandom(8).hex())
        """It has the lock by which sessions take turns."""
        self._asked: str | None = None
        self._mode = Mode.OFF
        self._since = ""
        """When the `--fresh` began that this run goes on with."""
        self._option: Any = None
        self._open: tuple[Session, Setup, Turn] | None = None
        self._module: Path | None = None

        cleanup = contextlib.ExitStack()
        config.add_cleanup(cleanup.close)
        register_built_ins(config.pluginmanager)
        cleanup.enter_context(intercepting())
        cleanup.enter_context(followed())
        self._outer = runtime.outside
        cleanup.callback(setattr, runtime, "outside", self._outer)
        if not self._is_a_worker:
            cleanup.callback(shutil.rmtree, self._folder, ignore_errors=True)

    def follow(self, mode: str, option: Any) -> None:
        """Take the run's mode, which is empty under a plain pytest, and its parsed flags."""
        self._option = option
        self.settings = options.settings(self._config, option)
        if mode != self._asked:
            self._since = self._fresh_since() if mode == "fresh" else ""
            self._asked, self._mode = mode, self._mode_for(mode)
            is_offline = mode == "replay" and self.is_on
            runtime.outside = self._offline() if is_offline else self._outer
        self._open = None  # It has made no call, and may have had other settings.

    @property
    def is_on(self) -> bool:
        return self._mode is not Mode.OFF

    @cached_property
    def selects_all(self) -> bool:
        return selects_all(self._config, self._option)

    @contextlib.contextmanager
    def loading(self, module: Path | None = None) -> Iterator[Outcome]:
        """Within, calls go to this cassette."""
        outcome, self._module = Outcome(), module
        self._open = self._open or self._opened()
        session, _, turn = self._open
        with turn.taken():
            try:
                with self._with_placeholders(), runtime.in_force(session), own_marks():
                    yield outcome
            finally:
                if session.sent or session.refusals or session.warnings:
                    self._close(passed=outcome.passed)

    @contextlib.contextmanager
    def loading_first_conftests(self) -> Iterator[None]:
        """A miss ends the run, whatever became of that exception."""
        try:
            with self.loading() as outcome:
                yield
                outcome.passed = True
        except KeyboardInterrupt:
            raise
        except BaseException:
            if not self.refusals:
                raise
        if self.refusals:
            raise pytest.UsageError(
                f"{self.refusals[0]}\n  The call was made as a conftest.py loaded."
            )

    def finish(self) -> None:
        """If no call was made, open the cassette all the same, to show that none is used."""
        if not self.loaded and os.path.lexists(self.path):
            self._open = self._open or self._opened()
            self._close(passed=True)

    def keep_for_children(self) -> bool:
        """Write the cassette with no call, if it has none and a child has called for a test.

        Without it, a plain pytest would start that child before we are active, and so live.
        """
        is_needed = self.path in proxies.serving_tests and not os.path.lexists(self.path)
        proxies.serving_tests.discard(self.path)
        if not (is_needed and self._mode.may_record):
            return False
        file = file_for(self.path, Mode.RECORD)
        setup = Setup(file, Mode.RECORD, self.settings, self._config.hook, OWNER)
        session = open_cassette(setup).session
        try:
            session.finish_without_calls()
        finally:
            session.close(passed=True)
        return True

    def share_with(self, run: str) -> None:
        """Have the xdist workers of that run go on from what this process has done."""
        theirs = self._folder_of(run)
        if not theirs.exists():
            self._config.add_cleanup(lambda: shutil.rmtree(theirs, ignore_errors=True))
            self._folder.mkdir(parents=True, exist_ok=True)
            shutil.copytree(self._folder, theirs)
            (theirs / _MODE).write_text(self._mode.value)

    def _folder_of(self, run: str) -> Path:
        """A test may start a pytest of its own, which inherits the run but has another root."""
        return folder_for(f"{run} {self.path}")

    def _fresh_since(self) -> str:
        if self._option.agent_replay_rerun or not self.selects_all:
            return ""
        from ..update.unfinished import FreshImports

        fresh = self._config.stash[FreshImports.KEY] = FreshImports(self._config, self._began)
        return fresh.since

    def _offline(self) -> Outside:
        """For the calls of a `pytest_configure`, which may run before the plugin's own."""
        return Outside(
            self.settings, lambda: False, self.refusals.append, covers_all=True, offline=True
        )

    def _mode_for(self, asked: str) -> Mode:
        """It is settled once, since each session changes the cassette for those after it."""
        exists = os.path.lexists(self.path)
        self.is_held_back = asked == "fresh" and exists and not self.selects_all
        if self._is_a_worker and asked in ("auto", "fresh"):
            return Mode((self._folder / _MODE).read_text())
        # A verification changes no cassette, and must send what the tests sent before.
        if asked not in options.MODES or getattr(self._option, "agent_replay_verify", False):
            return Mode.REPLAY if exists else Mode.OFF
        mode = Mode(asked)
        if not (exists or mode.may_record) and options.takes_over_vcr(self._config):
            return Mode.OFF  # A module may probe a provider, and skip itself.
        if mode is Mode.FRESH and (self.is_held_back or self._since or not exists):
            return Mode.RECORD
        if mode is Mode.AUTO and mode.may_record and not _is_finished(self.path):
            return Mode.RECORD
        return mode

    def _opened(self) -> tuple[Session, Setup, Turn]:
        config, turn = self._config, Turn(self._folder)
        setup = Setup(self._file(), self._mode, self.settings, config.hook, OWNER, self._advice())
        setup.is_wide, setup.runner, setup.observers = True, Pytest(), [turn, *self._budgets()]
        setup.sequences = _InAnyOrder()
        self._prepare_for_the_job(setup)
        session = open_cassette(setup).session
        self.share_secrets_with(session)
        return session, setup, turn

    def _prepare_for_the_job(self, setup: Setup) -> None:
        """Do what a feature would as a cassette opens. It finds its observers there later."""
        if setup.file.renewal is Renewal.UPDATE:
            from ..._engine.updating import UpdateFile
            from ..update.cassettes import Updating
            from ..update.forecast import Forecast

            assert isinstance(setup.file, UpdateFile)
            updating = Updating(setup.file, OWNER.replace("@", " "), None, None)
            setup.observers.append(updating)
            if self._option.agent_replay_estimate:
                setup.observers.append(Forecast(updating))
        if self._option.agent_replay_rerun:
            from ..proof.trying import try_rules_on_imports

            try_rules_on_imports(setup)

    def share_secrets_with(self, session: Session) -> None:
        """A test, or another module, may quote the token that an import has fetched."""
        if self.loaded:  # The last knows what all before it knew.
            with self.loaded[-1].session.secrets() as theirs, session.secrets() as ours:
                ours.take_from(theirs)

    def _close(self, *, passed: bool) -> None:
        assert self._open
        (session, setup, _), self._open = self._open, None
        session.close(passed=passed, accept=False)
        for warning in session.warnings:  # No test is there to show it.
            session.notice(warning)
        self.loaded.append(Loaded(session, setup, passed and not session.refusals, self._module))
        self.refusals += session.refusals[:1]

    def _file(self) -> CassetteFile:
        is_an_update = self._option.agent_replay_update or self._since
        if not (self._option.agent_replay_estimate or (is_an_update and self._mode is Mode.RECORD)):
            file = file_for(self.path, self._mode)
            if self._option.agent_replay_rerun:
                file.resume()  # The first process has renewed it, and the tests quote that.
            return file
        from ..._engine.updating import Cutoff, UpdateFile

        def may_renew() -> bool:
            self.is_held_back = not self.selects_all
            return self.selects_all

        cutoff = Cutoff.of(self.settings.max_age, self._began)
        if self._since:
            cutoff = Cutoff(self._since, self._since)
        return UpdateFile(self.path, cutoff, may_renew)

    def _budgets(self) -> list[Observer]:
        if runtime.project and runtime.project.observers:
            return runtime.project.observers
        if self.settings.budget is None:
            return []
        from ..._api.budget import CassetteBudget

        return [CassetteBudget(self.settings.budget)]  # The run's own does not exist yet.

    @contextlib.contextmanager
    def _with_placeholders(self) -> Iterator[None]:
        """Under a plain pytest, the run has none of its own."""
        is_needed = self.settings.placeholders and options.PLACEHOLDERS not in self._config.stash
        ours = Placeholders(self._placeholders if is_needed else {})
        ours.set()
        try:
            yield
        finally:
            ours.unset()

    @cached_property
    def _placeholders(self) -> dict[str, str]:
        # Other tests are live, and may need the keys that a conftest.py loads from `.env`.
        return placeholders(may_record=True, root=self._config.rootpath)

    def _advice(self) -> Advice:
        config = self._config

        def command(flag: str) -> str:
            if self._module is None:
                return f"pytest {flag}"
            place = os.path.relpath(self._module, config.invocation_params.dir)
            return f"pytest {flag} {commands.quoted(place)}"

        return Advice(
            record=lambda: command(options.flag_for(config, "record")),
            fresh=lambda: f"pytest {options.flag_for(config, 'fresh')}",
            update=lambda: f"pytest {commands.UPDATE}",  # Any test may quote the answer.
            settings_file=config.inipath or Path("pyproject.toml"),
        )


def _is_finished(path: Path) -> bool:
    try:
        return load(path).finished
    except AgentReplayError:
        return True  # The first call will say what is wrong with it.
