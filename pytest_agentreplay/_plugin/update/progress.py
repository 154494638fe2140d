"""The progress of a recording: a line on the terminal, below what pytest is writing."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import threading
import time
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from ..._api.budget import Budget
from ..._engine.calls import SentCall
from ..._engine.session import Observer, Session, Setup
from ..._support.figures import counted, dollars

_ERASE = "\x1b[J"
# Scroll if need be, note the cursor, write on the next line, and go back.
_BELOW = "\x1bD\x1b[A\x1b7\x1b[B\r\x1b[K{}\x1b8"
_TICK_SECONDS, _PLAIN_SECONDS = 0.5, 5


class Progress(Observer):
    """The feature that shows the live calls and their price so far.

    Where tests write to the terminal too, it prints a whole line now and then instead.
    """

    def __init__(self, config: pytest.Config, budget: Budget) -> None:
        self._config = config
        self._budget = budget
        self._terminal = os.dup(sys.stdout.fileno())  # The original is captured during a test.
        self._lock = threading.RLock()
        self._is_over = threading.Event()
        self._is_hidden = self._is_shown = self._is_ticking = False
        self._done: set[str] = set()
        self._session: pytest.Session | None = None
        self._last_plain = (0.0, 0)
        logs = config.pluginmanager.has_plugin("logging") and (
            config.getini("log_cli") or config.option.log_cli_level
        )
        is_dumb = os.environ.get("TERM") == "dumb" or os.name == "nt"
        self._is_plain = bool(logs or is_dumb or config.getoption("capture", "no") == "no")
        config.add_cleanup(self._close)

    def pytest_agentreplay_opening(self, setup: Setup) -> None:
        setup.observers.append(self)

    def written(self, session: Session, call: SentCall) -> None:
        self._draw()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self) -> None:
        """The controller sees no call, so it looks at what its workers have noted."""
        if not self._is_ticking:
            self._is_ticking = True
            threading.Thread(target=self._tick, daemon=True).start()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        self._session = session
        try:
            return (yield)
        finally:
            self._end()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logstart(self) -> Generator[None]:
        with self._out_of_the_way():
            yield

    pytest_runtest_logfinish = pytest_runtest_logstart

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        if report.when == "teardown":
            self._done.add(report.nodeid)
        with self._out_of_the_way():
            yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_enter_pdb(self) -> None:
        self._end()

    @contextlib.contextmanager
    def _out_of_the_way(self) -> Iterator[None]:
        with self._lock:
            self._erase()
            self._is_hidden = True
        try:
            yield
        finally:
            self._is_hidden = False
            self._draw()

    def _tick(self) -> None:
        while not self._is_over.wait(_TICK_SECONDS):
            self._draw()

    def _draw(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            if self._is_hidden or self._is_over.is_set() or not self._session:
                return
            spent, limit = self._budget.spent(), self._budget.limit
            if not spent.calls:
                return
            price = dollars(spent.dollars) + (f" of {dollars(limit)}" if limit is not None else "")
            price += f" ({spent.unpriced:,} of unknown price)" * bool(spent.unpriced)
            tests = f"{len(self._done):,} of {counted(self._session.testscollected, 'test')}"
            text = f"agent-replay: {counted(spent.calls, 'live call')}, {price}, {tests} done"
            if not self._is_plain:
                self._write(_BELOW.format(text[: shutil.get_terminal_size().columns - 1]))
                self._is_shown = True
                return
            (last, calls), now = self._last_plain, time.monotonic()
            if spent.calls > calls and abs(now - last) > _PLAIN_SECONDS:
                self._last_plain = now, spent.calls
                self._write(f"\n{text}\n")

    def _erase(self) -> None:
        if self._is_shown:
            self._is_shown = False
            with contextlib.suppress(OSError):
                self._write(_ERASE)

    def _write(self, text: str) -> None:
        os.write(self._terminal, text.encode())

    def _end(self) -> None:
        with self._lock:
            self._is_over.set()
            self._erase()

    def _close(self) -> None:
        self._end()
        os.close(self._terminal)
