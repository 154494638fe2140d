"""The feature that records each cassette into a temporary file, and tells what differs."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from ..._engine.file import CassetteFile
from ..._engine.runtime import runtime
from ..._engine.session import Session, Setup
from ..._review.reading import bytes_of, parsed
from ..._review.sequence import calls_in
from ..._support.errors import AgentReplayError
from ..._support.hashing import sha256
from ..._support.model import Mode
from ..._support.printable import printable
from ..fixtures.turns import shared_folder
from ..report import Verification
from ..summary import cut
from .behaviour import Recording, differences

_LISTED = 5


class Throwaway(CassetteFile):
    """A cassette that begins empty, and whose lines go to a file that never replaces it."""

    def __init__(self, path: Path, folder: Path) -> None:
        super().__init__(path)
        # Workers agree on the name, so that a wide fixture is paid for once.
        self.target = folder / f"{sha256(os.fsencode(path)).hexdigest()[:16]}.jsonl"

    @property
    def swept(self) -> Path:
        return self.target

    @property
    def left_waiting(self) -> None:
        return None

    def accept(self) -> None:
        """It goes with its folder, when the run is over."""


class Verify:
    """The feature behind `--agent-replay-verify`."""

    def __init__(self, config: pytest.Config, found: Verification) -> None:
        self._config = config
        self._found = found
        if runtime.project:
            runtime.project = runtime.project._replace(verifier=self)

    def pytest_agentreplay_opening(self, setup: Setup) -> None:
        if setup.mode is not Mode.OFF:
            setup.file = self._throwaway(setup.file.path)

    def throwaway_for(self, path: Path) -> Throwaway | None:
        """The file for a block's cassette. `None` for one in `tmp_path`, which it may read back."""
        is_the_projects = path.is_relative_to(self._config.rootpath)
        base = self._config.option.basetemp
        is_temporary = base and path.is_relative_to(os.path.abspath(base))
        return self._throwaway(path) if is_the_projects and not is_temporary else None

    def _throwaway(self, path: Path) -> Throwaway:
        folder = shared_folder(self._config)
        folder.mkdir(mode=0o700, exist_ok=True)
        return Throwaway(path, folder)

    def pytest_agentreplay_closed(self, session: Session, node: Any) -> None:
        is_a_test = isinstance(node, pytest.Item)
        self.compare(session, node.nodeid if is_a_test else session.owner.replace("@", " ", 1))

    def compare(self, session: Session, who: str) -> None:
        new, found = session.unaccepted, self._found
        if new is None or not (session.has_written or session.refusals):
            return
        if session.refusals:
            found.unverified[who] = session.refusals[0].cause
        elif not session.path.exists():
            found.unverified[who] = "it has no cassette"
        elif lines := _compared(session, new):
            found.changed[who] = lines
        else:
            found.same.add(who)

    def pytest_agentreplay_finished(self, session: pytest.Session) -> None:
        if self._found.changed and not hasattr(self._config, "workerinput"):
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        found = self._found
        terminalreporter.section("agent-replay: verify")
        counts = f"{len(found.same)} as recorded, {len(found.changed)} changed"
        if found.unverified:
            counts += f", {len(found.unverified)} not compared"
        terminalreporter.line(counts, red=bool(found.changed), green=not found.changed)
        for line in self._lines():
            terminalreporter.line(printable(line))

    def _lines(self) -> Iterator[str]:
        found, verbose = self._found, self._config.option.verbose > 0
        for who, lines in sorted(found.changed.items()):
            yield who
            yield from cut([f"  {each}" for each in lines], _LISTED, verbose=verbose, indent="  ")
        others = [f"not compared: {who}: {why}" for who, why in sorted(found.unverified.items())]
        yield from cut(others, _LISTED, verbose=verbose)
        if found.changed:
            yield "No cassette was changed. To take the new answers, run those tests with --fresh."


def _read(path: Path, session: Session) -> Recording:
    """A recording as the session's dialects read it, among which are those of a `conftest.py`."""
    cassette = parsed(bytes_of(path), path)
    calls, _ = calls_in(cassette, path, session.hooks.pytest_agent_replay_dialect)
    return Recording(cassette, calls)


def _compared(session: Session, new: Path) -> list[str]:
    try:
        lines = differences(_read(session.path, session), _read(new, session))
    except AgentReplayError as error:
        lines = [str(error)]
    return [session.redact(line) for line in lines]
