"""A `--fresh` that did not get to its end, since it was killed, interrupted or out of money."""

from __future__ import annotations

import contextlib
import os
import time
from typing import Any

import pytest

from ..._support.clock import date
from ..._support.hashing import sha256
from ..report import Report

_SINCE = "agent_replay_fresh_since"
_REMEMBERED_SECONDS = 7 * 24 * 60 * 60


class FreshImports:
    """The same memory for the calls at import time, which begin before pytest has a cache."""

    KEY = pytest.StashKey["FreshImports"]()

    def __init__(self, config: pytest.Config, now: float) -> None:
        self._now = now
        self._file = None
        self.since = ""
        if config.pluginmanager.has_plugin("cacheprovider"):
            folder = os.path.expandvars(os.path.expanduser(config.getini("cache_dir")))
            selection = config.invocation_params.dir, config.known_args_namespace.file_or_dir
            self._file = config.rootpath / folder / f"agent-replay-stopped-{_digest(selection)}"
            with contextlib.suppress(OSError):
                is_recent = now - self._file.stat().st_mtime < _REMEMBERED_SECONDS
                if is_recent and not config.known_args_namespace.cacheclear:
                    self.since = self._file.read_text("ascii", "replace")

    def remember(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):  # pytest has warned of its cache.
                self._file.write_text(self.since or date(self._now), "ascii")

    def forget(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):
                self._file.unlink()


class UnfinishedFresh:
    """The feature that remembers when a `--fresh` began, until it has ended.

    The same command then goes on as an update, to which only calls before that date are outdated.
    """

    def __init__(self, config: pytest.Config, report: Report) -> None:
        self._config = config
        self._report = report
        self._now = time.time()
        self._cache = None if hasattr(config, "workerinput") else getattr(config, "cache", None)
        self._imports = config.stash.get(FreshImports.KEY, None)
        self._has_begun = self._is_interrupted = False
        self.since: str = getattr(config, "workerinput", {}).get(_SINCE) or self._remembered()

    def _remembered(self) -> str:
        match self._cache.get(self._key, None) if self._cache else None:
            case [str(since), float(last_run)] if self._now - last_run < _REMEMBERED_SECONDS:
                return since
        return ""

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_SINCE] = self.since

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self) -> None:
        """Before the first call, since a process that is killed gets no further word."""
        if self._cache and not self._has_begun:
            self._cache.set(self._key, [self.since or date(self._now), self._now])
            if self._imports:
                self._imports.remember()
        self._has_begun = True

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # `-x` under xdist raises a subclass, and its failed answers are to be asked anew.
        self._is_interrupted = excinfo.type in (KeyboardInterrupt, pytest.exit.Exception)

    def pytest_agentreplay_finished(self, session: pytest.Session) -> None:
        if hasattr(self._config, "workerinput") or not self._has_begun:
            return
        problems = self._report.tally.problems
        has_crashed = session.exitstatus == pytest.ExitCode.INTERNAL_ERROR
        is_stopped = self._report.update.is_over_budget or self._is_interrupted or has_crashed
        if self.since:
            problems.append("went on with a --fresh that had not ended, and kept its new calls")
        if self._cache and not is_stopped:
            self._cache.set(self._key, None)
            if self._imports:
                self._imports.forget()
        if is_stopped and not self._cache:
            problems.append(
                "without pytest's cache, the next --fresh starts again from the beginning"
            )

    @property
    def _key(self) -> str:
        option = self._config.option
        selection = self._config.args, option.keyword, option.markexpr
        return f"agent-replay/stopped/{_digest(selection)}"


def _digest(selection: object) -> str:
    return sha256(repr(selection).encode()).hexdigest()[:16]
