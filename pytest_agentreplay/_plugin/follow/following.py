"""The feature by which an update or a prune moves cassettes, and an update settles merges."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import msgspec
import pytest
from msgspec import Struct

from ..._cassette.changing import Move, apply
from ..._cassette.merging import Side, is_merged, joined, rivals
from ..._cassette.owners import owner_of
from ..._cassette.reading import parse
from ..._engine.file import CassetteFile, Renewal
from ..._engine.session import Session, Setup
from ..._engine.updating import UpdateFile
from ..._support import files
from ..._support.errors import AgentReplayError
from ..._support.figures import counted
from ..._support.model import Mode
from ..._support.printable import printable, shown
from .. import names
from ..coverage import Coverage
from ..evidence import Opening
from ..fixtures.turns import shared_folder
from ..options import FOUND
from ..report import Report
from ..settling.settlement import Settlement
from ..summary import cut
from .searching import RenameSearch, SearchFailed, Test, better_sides
from .strays import StrayFinder


class _Found(Struct):
    """What the search has found, for all the workers."""

    sides: dict[str, Side] = {}
    unmoved: dict[str, str] = {}
    """The strays that are replayed where they are: in an estimate, or if they cannot be moved."""
    has_failed: bool = False
    """Then a test with no cassette may have one that was not found, and must not pay again."""


class Following:
    """The feature that moves cassettes and chooses the sides of merges, before the first test."""

    def __init__(
        self, config: pytest.Config, coverage: Coverage, report: Report, settlement: Settlement
    ) -> None:
        self._config = config
        self._coverage = coverage
        self._report = report
        self._settlement = settlement
        self._collected = config.stash.setdefault(FOUND, [])
        self._found = _Found()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        option = self._config.option
        runs_nothing = option.collectonly or getattr(option, "setuponly", False)
        if session.items and not (runs_nothing or session.testsfailed):
            if hasattr(self._config, "workerinput"):
                self._follow_once(session)
            else:
                self._follow(session)
        return (yield)

    def _follow_once(self, session: pytest.Session) -> None:
        """The controller of xdist has no tests, so the first worker searches, and the rest wait."""
        with files.locked(shared_folder(self._config) / "followed") as file:
            if earlier := file.read():
                self._found = msgspec.json.decode(earlier, type=_Found)
            else:
                self._follow(session)
                file.write(msgspec.json.encode(self._found))

    def _follow(self, session: pytest.Session) -> None:
        tests = list(self._covered(session.items))
        try:
            if not self._config.option.agent_replay_rerun:  # The first process has moved them.
                self._follow_renames(tests, sees_all=self._sees_all(session))
            if self._config.option.agent_replay_update or self._config.option.agent_replay_estimate:
                in_doubt = [test for test in tests if _has_rivals(test.path)]
                self._found.sides = better_sides(self._config, in_doubt)
        except SearchFailed as error:
            self._found.has_failed = True
            self._report.evidence.doubts.add("it is not known which tests were renamed")
            self._report.tally.problems.append(
                f"tests could not be tried offline for renames and merges, since {error}. "
                "Run the same command again. If that stays so, --record pays for them anew."
            )

    def _follow_renames(self, tests: list[Test], *, sees_all: bool) -> None:
        strays = StrayFinder(self._config, self._coverage, self._collected).strays()
        if not strays:
            return
        bare = [test for test in tests if not os.path.lexists(test.path)]
        others = [test for test in tests if os.path.lexists(test.path)]
        pairs = RenameSearch(self._config, strays, sees_all=sees_all).pairs(bare, others)
        if self._config.option.agent_replay_update and sees_all:
            self._tell_of(strays.keys() - {Path(pair.source) for pair in pairs})
        for pair in pairs:
            if self._config.option.agent_replay_estimate:
                self._found.unmoved[pair.path] = pair.source
                continue
            (applied,) = apply([Move(Path(pair.path), Path(pair.source), pair.owner)])
            if applied.problem:
                self._report.tally.problems.append(applied.problem)
                self._found.unmoved[pair.path] = pair.source
            else:
                self._report.moved[pair.source] = pair.path

    def _tell_of(self, left: set[Path]) -> None:
        """Count the strays that are left, but for unfinished ones, which a prune leaves alone."""
        if count := sum(bool(owner_of(path)) for path in left):
            self._report.tally.problems.append(
                f"no test of this run took over {counted(count, 'cassette')} of tests that are "
                "gone. To remove those: pytest --agent-replay-prune"
            )

    def _covered(self, items: list[pytest.Item]) -> Iterator[Test]:
        for item in items:
            with contextlib.suppress(AgentReplayError):  # A bad marker fails its own test.
                plan = self._coverage.plan(item)
                if plan and plan.mode is not Mode.OFF:
                    # Without the group that xdist adds to an id.
                    node = f"{item.nodeid.partition('::')[0]}::{names.name_in_module(item)}"
                    setting = plan.settings.dir
                    yield Test(node, names.of_test(item, setting), names.owner(item, setting))

    def _sees_all(self, session: pytest.Session) -> bool:
        """Whether whole modules were selected. A renamed test is mostly still in its module."""
        names_tests = any("::" in argument for argument in self._config.args)
        return not names_tests and len(session.items) >= len(self._collected)

    @pytest.hookimpl(wrapper=True)
    def pytest_agentreplay_opening(self, setup: Setup) -> Generator[None]:
        path = str(setup.file.path)
        if stray := self._found.unmoved.get(path):
            setup.file, setup.mode = CassetteFile(Path(stray)), Mode.REPLAY
        elif self._found.has_failed and setup.mode is not Mode.OFF and not os.path.lexists(path):
            setup.mode = Mode.REPLAY
        yield
        if isinstance(setup.file, UpdateFile):
            setup.file.side = self._found.sides.get(path, Side.LATER)

    def pytest_agentreplay_witnessed(self, session: Session, opening: Opening) -> None:
        with contextlib.suppress(OSError, AgentReplayError):
            is_updated = opening.renewal is Renewal.UPDATE
            if is_updated and is_merged(session.path.read_bytes(), session.path):
                opening.side = self._found.sides.get(opening.path, Side.LATER)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        moved = [f"{shown(Path(a))} -> {shown(Path(b))}" for a, b in self._report.moved.items()]
        changed = (each.opening for each in self._settlement.changed)
        merged = [shown(Path(each.path)) for each in changed if each.side]
        if moved or merged:
            terminalreporter.section("agent-replay: renames and merges")
        for heading, lines in (
            (f"moved {counted(len(moved), 'cassette')} along with renamed tests:", moved),
            (f"settled the merge of {counted(len(merged), 'cassette')}, for `git add`:", merged),
        ):
            if lines:
                listed = [f"  {line}" for line in sorted(lines)]
                is_verbose = self._config.option.verbose > 0
                for line in heading, *cut(listed, 10, verbose=is_verbose, indent="  "):
                    terminalreporter.line(printable(line))


def _has_rivals(path: Path) -> bool:
    try:
        data = path.read_bytes()
        return is_merged(data, path) and bool(rivals(parse(joined(data, path, Side.LATER), path)))
    except (OSError, AgentReplayError):
        return False
