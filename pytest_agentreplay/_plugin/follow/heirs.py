"""The heirs: tests that have no cassette, but may be the tests of strays under new names.

Its cassette is all that covers a test with no marker. Once renamed, it would go live and be paid
for in every run. So until an update has moved the stray, a plain run keeps a test offline if it has
the stray's name or place. Any other test with no cassette may not call the stray's hosts.
"""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from ..._cassette.lines import Line
from ..._cassette.reading import load
from ..._engine.runtime import runtime
from ..._engine.session import Session
from ..._support.errors import AgentReplayError, Refusal
from ..._support.hosts import Target, target_of
from ..._support.printable import shown
from .. import names
from ..commands import UPDATE
from ..coverage import Coverage
from ..options import FOUND
from ..prune.owners import bare_name_of
from ..report import Tally
from .strays import StrayFinder


class Heirs:
    """The feature that covers them, and says why if one of them makes a call."""

    def __init__(self, config: pytest.Config, coverage: Coverage, tally: Tally) -> None:
        self._config = config
        self._coverage = coverage
        self._tally = tally
        self._folders: dict[pytest.Item, Path] = {}
        """For each heir, the folder of the strays."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        if uncovered := list(filter(self._is_uncovered, session.items)):
            found = self._config.stash.get(FOUND, [])
            finder = StrayFinder(self._config, self._coverage, found)
            if strays := finder.nearby():
                self._folders = self._heirs(uncovered, found, strays)
                self._coverage.heirs.update(self._folders)
            self._config.pluginmanager.register(_DistantHeirs(self._coverage, finder, strays))
        return (yield)

    def _is_uncovered(self, item: pytest.Item) -> bool:
        with contextlib.suppress(AgentReplayError):  # A bad marker fails its own test.
            return self._coverage.plan(item) is None
        return False

    def _heirs(
        self, tests: list[pytest.Item], found: list[pytest.Item], strays: Mapping[Path, str]
    ) -> dict[pytest.Item, Path]:
        """Those in a stray's module, those with a stray's name, and those in a renamed module."""
        lost = {path.parent for path in strays}
        by_name = {bare_name_of(owner): path.parent for path, owner in strays.items()}
        in_use = set(map(self._folder_of, found))
        old_folders = {folder: folder for folder in lost}
        for item in found:
            old = by_name.get(_function_of(item))
            if old and old not in in_use:  # Its module is gone, and this may be it.
                old_folders.setdefault(self._folder_of(item), old)
        heirs = {}
        for item in tests:
            if folder := old_folders.get(self._folder_of(item)) or by_name.get(_function_of(item)):
                heirs[item] = folder
        return heirs

    def _folder_of(self, item: pytest.Item) -> Path:
        return names.folder_for(item.path, self._config.rootpath, self._coverage.project.dir)

    def pytest_agentreplay_closed(self, session: Session, node: Any) -> None:
        if session.refusals and node in self._folders:
            notice = (
                f"kept offline, as {shown(self._folders[node])} has cassettes that no test owns. "
                "An update moves those of renamed tests. Delete any others"
            )
            self._tally.notices.setdefault(notice, []).append(node.nodeid)


class _DistantHeirs:
    """The feature that refuses the calls of an uncovered test to the hosts of a stray.

    The whole project must be searched for that, so it waits until such a test makes a call.
    To watch a child changes its environment, so that is done only if a `nearby` stray has calls
    of one.
    """

    def __init__(self, coverage: Coverage, finder: StrayFinder, nearby: Iterable[Path]) -> None:
        self.reaches_children = False
        self._coverage = coverage
        self._finder = finder
        self._running: pytest.Item | None = None
        self._refusal: Refusal | None = None
        relayed = any(line.relayed for stray in nearby for line in _calls_in(stray))
        # The search is made now, since a test may mock the file system around a child's start.
        self._watches_children = relayed and bool(self._strays)
        if runtime.outside:
            runtime.outside.ban = self

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._running = item
        self.reaches_children = self._watches_children and self._may_be_an_heir()
        try:
            return (yield)
        finally:
            self.reaches_children = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        refusal, self._refusal = self._refusal, None
        if refusal and not hasattr(report, "wasxfail"):
            report.outcome, report.longrepr = "failed", str(refusal)
        return report

    def covers(self, target: Target) -> bool:
        if not self._may_be_an_heir():
            return False
        return target.host in self._strays or target.path in self._strays

    def refuse(self, target: Target) -> Refusal:
        stray = self._strays.get(target.host) or self._strays[target.path]
        self._refusal = Refusal(
            f"A test with no cassette would call {target.host} live, but may have been renamed.\n"
            f"  {shown(stray)} has such calls, and has lost its test.\n"
            f"  The call was not made. To move that cassette: pytest {UPDATE}\n"
            "  If its test was deleted, delete it too."
        )
        return self._refusal

    def _may_be_an_heir(self) -> bool:
        """A test that would be live with a cassette too is none."""
        with contextlib.suppress(AgentReplayError):  # A bad marker fails its own test.
            return bool(self._running and self._coverage.plan(self._running, is_recorded=True))
        return False

    @cached_property
    def _strays(self) -> dict[str, Path]:
        """By the hosts that they call, or by the path where a variable named the host."""
        found: dict[str, Path] = {}
        for stray in self._finder.of_lost_functions():
            with contextlib.suppress(ValueError):
                for line in _calls_in(stray):
                    target = target_of(line.address.url)
                    found.setdefault(target.host, stray)
                    if line.volatile and line.volatile.env:
                        found.setdefault(target.path, stray)
        return found


def _calls_in(stray: Path) -> list[Line]:
    try:
        return load(stray).calls
    except AgentReplayError:
        return []


def _function_of(item: pytest.Item) -> str:
    return bare_name_of(names.name_in_module(item))
