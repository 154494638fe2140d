"""Opening a cassette without a marker or fixture."""

from __future__ import annotations

import contextlib
import os
import threading
import warnings
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from types import TracebackType
from typing import Any

from .._clients.adapters import intercepting
from .._engine import active
from .._engine.events import CACHE_FOLDER, MAX_BYTES, EventLog
from .._engine.file import file_for
from .._engine.hooks import installed_hooks
from .._engine.session import Advice, Session
from .._isolation.telemetry import flush_exporters
from .._journal.journal import Journal, derive_run_id, trim
from .._providers.variables import Placeholders, placeholders
from .._support import ambient
from .._support.errors import AgentReplayError, AgentReplayWarning, Refusal
from .._support.model import Mode
from .._support.settings import cache_folder, find_project, project_settings
from .replay import Replay


class use_cassette:
    """Record or replay the calls made within a `with` or `async with` block.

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
        if ambient.project:
            (project, self._hooks), self._root = ambient.project(), ""
        else:
            root, project = project_settings(Path.cwd())
            self._hooks, self._root = installed_hooks(), str(root)
        self._path = Path(os.path.abspath(os.path.expanduser(path)))
        self._settings = project.updated({**settings, "mode": mode}, "use_cassette")
        self._journal = Journal(journal) if isinstance(journal, str | os.PathLike) else journal
        if not isinstance(self._journal, Journal | None):
            raise AgentReplayError(f"The journal is a Journal or its folder, not {journal!r}.")
        if run_id is not None and not (isinstance(run_id, str) and run_id):
            raise AgentReplayError(f"A run id is a string that is not empty, not {run_id!r}.")
        self._run_id = run_id
        self._blocks: list[contextlib.AbstractContextManager[Replay]] = []

    def __enter__(self) -> Replay:
        block = self._open()
        replay = block.__enter__()
        self._blocks.append(block)
        return replay

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        tb: TracebackType | None,
    ) -> None:
        self._blocks.pop().__exit__(kind, error, tb)

    async def __aenter__(self) -> Replay:
        return self.__enter__()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        tb: TracebackType | None,
    ) -> None:
        self.__exit__(kind, error, tb)

    @contextlib.contextmanager
    def _open(self) -> Iterator[Replay]:
        for tell in ambient.on_use_cassette:
            tell(os.path.realpath(self._path))
        mode = self._settings.mode
        assert mode
        advice = Advice(settings_file=_settings_file(self._root or ambient.folders.root))
        session = Session(
            file_for(self._path, mode),
            mode,
            self._settings,
            self._hooks,
            advice=advice,
            root=self._root,
        )
        session.matcher  # noqa: B018  A file that cannot be read is an error here, not in a call.
        diary = self._diary(session)
        replay, failure = Replay(session, diary), None
        with (
            intercepting(),
            _keys(mode, Path(self._root or ambient.folders.root)),
            _opened(session),
        ):
            try:
                yield replay
            except BaseException as error:
                failure = error
            if active.outside is None:  # Or else the pytest run answers them.
                flush_exporters()
            if failure is None and session.settings.all_used:
                session.check_all_used()
            with contextlib.suppress(Refusal):
                session.close(passed=failure is None)
        diary.flush()
        for warning in session.warnings:
            warnings.warn(warning, AgentReplayWarning, stacklevel=4)
        if session.refusals and not isinstance(failure, KeyboardInterrupt):
            raise _for_the_caller(session.refusals[0])
        if failure is not None:
            raise failure

    def _diary(self, session: Session) -> EventLog:
        run_id = self._run_id or derive_run_id(str(self._path))
        if self._journal or session.mode is Mode.OFF:
            diary = EventLog(session, self._journal, run_id)
            diary.is_optional = False
            return diary
        # Where `agent-replay events` looks. A block that asks for no events leaves no trace.
        folder = _journal_folder(self._root or ambient.folders.root)
        diary = EventLog(session, Journal(folder), run_id)
        diary.prepare = lambda: _prepare(folder)
        diary.is_wanted = self._run_id is not None
        return diary


@lru_cache
def _settings_file(root: str) -> Path:
    return Path(find_project(Path(root))[1] or Path(root, "pyproject.toml"))


@lru_cache
def _journal_folder(root: str) -> Path:
    return cache_folder(Path(root)) / "d" / CACHE_FOLDER


def _prepare(folder: Path) -> None:
    cache = folder.parents[1]
    if not cache.exists():  # pytest hides it from git only if it makes it itself.
        cache.mkdir(parents=True, exist_ok=True)
        (cache / ".gitignore").write_text("*\n")
    trim(folder, MAX_BYTES)


def _for_the_caller(halt: Refusal) -> BaseException:
    """Once the code under test is behind us, trouble with a file is an ordinary exception."""
    return AgentReplayError(str(halt)) if type(halt) is Refusal else halt


@contextlib.contextmanager
def _opened(session: Session) -> Iterator[None]:
    outer = active.own.get()
    active.own.set(session)
    active.stack.append(session)
    try:
        yield
    finally:
        active.leave(session)
        active.own.set(outer)  # An async fixture may end its block in another context.


_lock = threading.Lock()
_set: list[Placeholders] = []
_blocks_with_keys = 0


@contextlib.contextmanager
def _keys(mode: Mode, root: Path) -> Iterator[None]:
    """Blocks may overlap, so placeholders stay until the last has ended."""
    global _blocks_with_keys
    with _lock:
        _blocks_with_keys += 1
        if mode is not Mode.OFF:
            _set.append(Placeholders(placeholders(may_record=mode.may_record, root=root)))
            _set[-1].set()
    try:
        yield
    finally:
        with _lock:
            _blocks_with_keys -= 1
            while _set and not _blocks_with_keys:
                _set.pop().unset()
