"""`use_cassette`: a cassette that is in force for a block, without a marker or fixture."""

from __future__ import annotations

import contextlib
import logging
import os
import warnings
from collections.abc import Iterator
from contextvars import Context
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from types import TracebackType
from typing import Any

from msgspec import structs

from .._children.following import followed, rest
from .._clients.adapters import intercepting
from .._engine import context
from .._engine.backlog import Backlog
from .._engine.events import CACHE_FOLDER, MAX_BYTES, EventLog
from .._engine.file import file_for
from .._engine.hooks import installed_hooks
from .._engine.proof import is_a_proof
from .._engine.runtime import runtime
from .._engine.session import Observer, Session, Setup
from .._explain.advice import Advice
from .._isolation.telemetry import flush_exporters
from .._journal.folder import derive_run_id, trim
from .._journal.journal import Journal
from .._providers.variables import Placeholders, placeholders
from .._support import disk, files
from .._support.errors import AgentReplayError, AgentReplayWarning, Refusal
from .._support.model import Mode
from .._support.printable import shown
from .._support.settings import cache_folder, find_project, project_settings
from .._support.tasks import is_on_a_loop
from .opening import OpenCassette, open_cassette
from .replay import Replay


class use_cassette:
    """A `with` or `async with` block whose calls are recorded or replayed.

    `mode` is `auto`, `replay`, `record`, `fresh` or `off`. Events go to `journal`, a `Journal` or
    its folder, under `run_id`. The other keywords are the settings, as on the marker. A miss is
    raised again at the end of the block if it was swallowed.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        mode: str,
        *,
        journal: Journal | str | os.PathLike[str] | None = None,
        run_id: str | None = None,
        **settings: Any,
    ) -> None:
        self._block = cache(partial(Block, path, mode, journal, run_id, settings))
        if not is_on_a_loop():  # To check the arguments reads files.
            self._block()
        self._contexts: list[tuple[Context, Session | None]] = []
        self._entered: list[contextlib.AbstractContextManager[OpenCassette]] = []

    def __enter__(self) -> Replay:
        block = self._block().open()
        replay = block.__enter__().replay
        self._entered.append(block)
        return replay

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        tb: TracebackType | None,
    ) -> None:
        self._entered.pop().__exit__(kind, error, tb)

    async def __aenter__(self) -> Replay:
        outer, job = runtime.own.get(), Backlog().add(self.__enter__)
        try:
            replay = await job.outcome()
        except BaseException as error:
            if job.value:  # The task was cancelled meanwhile.
                await self._leave(job.context, error)
            raise
        self._contexts.append((job.context, outer))
        runtime.own.set(job.context[runtime.own])
        return replay

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        tb: TracebackType | None,
    ) -> None:
        entered, outer = self._contexts.pop()
        try:
            await self._leave(entered, error)
        finally:
            runtime.own.set(outer)

    async def _leave(self, entered: Context, error: BaseException | None) -> None:
        kind, tb = (type(error), error.__traceback__) if error else (None, None)

        def leave() -> None:
            entered.run(self.__exit__, kind, error, tb)

        if isinstance(error, GeneratorExit):  # The coroutine is being thrown away, and cannot wait.
            leave()
        else:
            await Backlog().add(leave).outcome()


class Block:
    """A cassette that is opened by hand, with its arguments checked."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        mode: str,
        journal: Journal | str | os.PathLike[str] | None,
        run_id: str | None,
        settings: dict[str, Any],
    ) -> None:
        if runtime.project:
            (project, self._hooks), self._root = runtime.project.settings_and_hooks(), ""
        else:
            root, project = project_settings(Path(disk.working_folder()))
            self._hooks, self._root = installed_hooks(), str(root)
        self._path = Path(disk.absolute(os.path.expanduser(path)))
        self._settings = project.updated({**settings, "mode": mode}, "use_cassette")
        if is_a_proof():
            self._settings = replace(self._settings, mode=Mode.REPLAY)
        self._has_own_budget = "budget" in settings or not runtime.project
        self._journal = Journal(journal) if isinstance(journal, str | os.PathLike) else journal
        if not isinstance(self._journal, Journal | None):
            raise AgentReplayError(f"The journal is a Journal or its folder, not {journal!r}.")
        if run_id is not None and not (isinstance(run_id, str) and run_id):
            raise AgentReplayError(f"A run id is a string that is not empty, not {run_id!r}.")
        self._run_id = run_id

    @contextlib.contextmanager
    def open(self, advice: Advice | None = None) -> Iterator[OpenCassette]:
        if runtime.project:
            runtime.project.opened_by_hand.add(os.path.realpath(self._path))
        mode, root = self._settings.mode, self._root or runtime.folders.root
        assert mode
        advice = structs.replace(advice or Advice(), settings_file=_settings_file(root))
        verifier = runtime.project.verifier if runtime.project and mode is not Mode.OFF else None
        throwaway = verifier.throwaway_for(self._path) if verifier else None
        if throwaway:
            mode = Mode.FRESH
        file, settings = throwaway or file_for(self._path, mode), replace(self._settings, mode=mode)
        setup = Setup(file, mode, settings, self._hooks, advice=advice)
        setup.observers += self._budgets()
        session, events, _, script = opened = open_cassette(
            setup, self._events(mode, root), self._root
        )
        session.cassette()  # A file that cannot be read is an error here, and not in a call.
        has_keys = self._settings.placeholders and mode is not Mode.OFF
        keys = placeholders(may_record=mode.may_record, root=Path(root)) if has_keys else {}
        failure = None
        with (
            intercepting(),
            followed(),
            runtime.with_placeholders(Placeholders(keys)),
            context.holding(runtime.own, session),
            runtime.in_force(session),
        ):
            try:
                session.prepare()
                yield opened
            except BaseException as error:
                failure = error
            if runtime.outside is None:  # Or else the pytest run answers them.
                flush_exporters()
            if failure is None:
                script.check_all_used(session)
            if failure is None and session.settings.all_used:
                session.check_all_used()
            session.close(passed=failure is None)
        rest()
        if verifier and throwaway:
            verifier.compare(session, shown(self._path))
        events.flush(session)
        for notice in sorted(session.notices):  # A block has no summary.
            logging.getLogger("pytest_agentreplay").warning("%s: %s", self._path.name, notice)
        for warning in session.warnings:
            warnings.warn(warning, AgentReplayWarning, stacklevel=4)
        if session.refusals and not isinstance(failure, KeyboardInterrupt):
            # Once the code under test is behind us, trouble with a file is an ordinary exception.
            first = session.refusals[0]
            raise AgentReplayError(str(first)) if type(first) is Refusal else first
        if failure is not None:
            raise failure

    def _budgets(self) -> Iterator[Observer]:
        yield from runtime.project.observers if runtime.project else ()
        if self._has_own_budget and self._settings.budget is not None:
            from .budget import CassetteBudget

            yield CassetteBudget(self._settings.budget)

    def _events(self, mode: Mode, root: str) -> EventLog:
        run_id = self._run_id or derive_run_id(str(self._path))
        if self._journal or mode is Mode.OFF:
            return EventLog(self._journal, run_id, is_optional=False)
        # Where `agent-replay events` looks. A block that asks for no events leaves no trace.
        folder, asks = _journal_folder(root), self._run_id is not None
        return EventLog(Journal(folder), run_id, is_wanted=asks, prepare=lambda: _prepare(folder))


@lru_cache
def _settings_file(root: str) -> Path:
    return Path(find_project(Path(root))[1] or Path(root, "pyproject.toml"))


@lru_cache
def _journal_folder(root: str) -> Path:
    return cache_folder(Path(root)) / "d" / CACHE_FOLDER


def _prepare(folder: Path) -> None:
    top = folder.parents[1]
    if not disk.exists(top):  # pytest hides it from git only if it makes it itself.
        files.replace(top / ".gitignore", b"*\n")
    trim(folder, MAX_BYTES)
