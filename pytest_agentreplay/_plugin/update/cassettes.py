"""The cassettes of an update or an estimate, each with the calls that it could not answer."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pytest

from ..._engine.session import Observer, Session, Setup
from ..._engine.updating import Cutoff, UpdateFile
from ..._matching.matcher import Matcher, Unmatched
from ..._support.model import Mode
from ..cassettes import Cassettes
from ..scopes import WideFixture


@dataclass(eq=False)
class Updating(Observer):
    """One open cassette, with the calls that it could not answer."""

    file: UpdateFile
    who: str
    """The node id of its test, or the name of its fixture."""
    node: Any
    fixture: WideFixture | None
    is_fresh: bool = False
    """Whether the run goes on with a `--fresh`, to which every old call is outdated."""
    missing: list[Unmatched] = field(default_factory=list)
    session: Session | None = None
    """Known from its first call."""
    matcher: Matcher | None = None
    """Known once a call is missing, and only for use under the session's lock."""

    def need(self, session: Session) -> None:
        self.session = session

    def unanswered(self, session: Session, unmatched: Unmatched, matcher: Matcher) -> None:
        self.missing.append(unmatched)
        self.matcher = matcher

    def closing(self, session: Session, passed: bool) -> None:
        self.file.note_replayed(call.line for call in session.calls() if call.replayed)


class UpdateCassettes:
    """The feature that opens each cassette as an update sees it.

    With `since`, the run goes on with a `--fresh` that began at that date.
    """

    def __init__(self, cassettes: Cassettes, since: str = "") -> None:
        self._cassettes = cassettes
        self._since = since
        self._now = time.time()  # Before a test can freeze the clock.
        self._of_fixtures: dict[Path, Updating] = {}
        self.open: dict[Path, Updating] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_agentreplay_opening(
        self, setup: Setup, node: Any, fixture: WideFixture | None
    ) -> None:
        if setup.mode is Mode.OFF or (self._since and setup.mode is not Mode.FRESH):
            return
        cutoff = Cutoff.of(setup.settings.max_age, self._now)
        if self._since:
            setup.mode, cutoff = Mode.RECORD, Cutoff(self._since, self._since)
        path = setup.file.path
        who = setup.owner.replace("@", " ", 1) if fixture else node.nodeid
        # A fixture's new answer has the key of its old one, which other tests may still quote.
        setup.file = file = UpdateFile(path, cutoff, lambda: not fixture or fixture.may_renew())
        setup.settings = replace(setup.settings, all_used=False)  # Unused calls are to go.
        self.open[path] = updating = Updating(file, who, node, fixture, is_fresh=bool(self._since))
        setup.observers.append(updating)
        if fixture:
            self._of_fixtures[path] = updating

    @pytest.hookimpl(trylast=True)
    def pytest_agentreplay_closed(self, session: Session) -> None:
        self.open.pop(session.path, None)

    def fixtures_around(self, node: Any, but: Updating | None = None) -> list[Updating]:
        """Those whose answers a test or another fixture may quote."""
        found = map(self._of_fixtures.get, sorted(self._cassettes.fixtures_around(node)))
        return [each for each in found if each and each is not but]
