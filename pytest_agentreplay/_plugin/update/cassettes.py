"""The cassettes of an update or an estimate, and the wide fixtures that each test has used."""

from __future__ import annotations

import time
from collections.abc import Generator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pytest

from ..._engine.session import Observer, Session, Setup
from ..._engine.updating import Cutoff, UpdateFile
from ..._matching.matcher import Matcher, Unmatched
from ..._support.model import Mode
from .. import names
from ..fixtures.fresh import FreshFixtures


@dataclass
class WideFixture:
    """A wide fixture in one of its scopes."""

    definition: pytest.FixtureDef[Any]
    node: Any
    opener: pytest.Item | None
    fresh: FreshFixtures

    @cached_property
    def runs_whole(self) -> bool:
        return self.fresh.runs_whole(self.definition, self.node)

    def users(self) -> set[str]:
        """If one test has asked for it by `getfixturevalue`, any test in its scope may."""
        name = self.definition.argname
        is_dynamic = name not in getattr(self.opener, "fixturenames", ())
        return {
            item.nodeid
            for item in self.node.session.items
            if (is_dynamic or name in getattr(item, "fixturenames", ()))
            and self.node in item.listchain()
        }


@dataclass(eq=False)
class Updating(Observer):
    """One open cassette, with the calls that it could not answer."""

    file: UpdateFile
    who: str
    """The node id of its test, or the name of its fixture."""
    fixture: WideFixture | None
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
        if passed and self.replays_waiting(session):
            self.file.cassette.finished = False  # No `finished` line counts those calls yet.

    def replays_waiting(self, session: Session) -> bool:
        # By run, since reading the file again makes other objects of the same lines.
        runs = {line.run for line in self.file.waiting}
        return any(call.replayed and call.line.run in runs for call in session.calls())


class UpdateCassettes:
    """The feature that opens each cassette as an update sees it.

    With `since`, the run goes on with a `--fresh` that began at that date.
    """

    def __init__(self, fresh: FreshFixtures, since: str = "") -> None:
        self._fresh = fresh
        self._since = since
        self._now = time.time()  # Before a test can freeze the clock.
        self._item: pytest.Item | None = None
        self._definition: pytest.FixtureDef[Any] | None = None
        self._fixtures: dict[tuple[str, Any], dict[object, Updating]] = {}
        self.open: dict[object, Updating] = {}
        """By path."""

    @pytest.hookimpl(tryfirst=True, wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        self._item = item
        return (yield)

    @pytest.hookimpl(tryfirst=True, wrapper=True)  # Around the one that opens its cassette.
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        self._definition = fixturedef
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_agentreplay_opening(self, setup: Setup, node: Any) -> None:
        if setup.mode is Mode.OFF or (self._since and setup.mode is not Mode.FRESH):
            return
        cutoff, fixture = Cutoff.of(setup.settings.max_age, self._now), None
        if self._since:
            setup.mode, cutoff = Mode.RECORD, Cutoff(self._since, self._since)
        if self._definition and names.fixture_of(setup.owner):
            fixture = WideFixture(self._definition, node, self._item, self._fresh)
        path, who = setup.file.path, setup.owner.replace("@", " ", 1) if fixture else node.nodeid
        # A fixture's new answer has the key of its old one, which other tests may still quote.
        setup.file = file = UpdateFile(path, cutoff, lambda: not fixture or fixture.runs_whole)
        setup.settings = replace(setup.settings, all_used=False)  # Dead calls are to go.
        self.open[path] = updating = Updating(file, who, fixture)
        setup.observers.append(updating)
        if fixture:
            self._fixtures.setdefault((fixture.definition.argname, node), {})[path] = updating

    @pytest.hookimpl(trylast=True)
    def pytest_agentreplay_closed(self, session: Session) -> None:
        self.open.pop(session.path, None)

    def fixtures_around(self, node: Any) -> list[Updating]:
        """Those that a test has used. For a fixture, those of the test that is running."""
        item = node if isinstance(node, pytest.Item) else self._item
        used = names.fixtures_used_by(item) if item else []
        return [
            each
            for parent in node.listchain()
            for name in used
            for each in self._fixtures.get((name, parent), {}).values()
        ]
