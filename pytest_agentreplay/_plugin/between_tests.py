"""The feature that takes the calls which are made while no test or fixture has a cassette open."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import pytest

from .._engine.outside import Outside
from .._engine.runtime import runtime
from .._engine.session import Session
from .._support.errors import Refusal
from .._support.model import Mode
from . import options
from .coverage import Coverage
from .report import Tally


class BetweenTests:
    """The owner of the run's `Outside`."""

    def __init__(
        self,
        config: pytest.Config,
        coverage: Coverage,
        tally: Tally,
        refused: Callable[[Refusal], None],
        cleanup: contextlib.ExitStack,
    ) -> None:
        self._config = config
        cleanup.callback(setattr, runtime, "outside", runtime.outside)
        runtime.outside = self._outside = Outside(
            coverage.project,
            lambda: runtime.sessions,
            refused,
            covers_all=coverage.all and coverage.mode is not Mode.OFF,
            offline=coverage.all and not coverage.mode.may_record,
        )
        tally.unrecorded_hosts = self._outside.hosts

    def pytest_runtest_logstart(self) -> None:
        self._outside.has_lent_placeholders = options.LENT_PLACEHOLDERS in self._config.stash

    def pytest_agentreplay_closed(self, session: Session) -> None:
        if session.sent:
            self._outside.quiet = not session.may_go_live()
