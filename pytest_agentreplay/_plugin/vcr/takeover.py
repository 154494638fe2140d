"""`agent_replay_vcr` and `--agent-replay-from-vcr`: tests that were written for vcrpy are ours."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pytest

from ..._engine.session import Session, Setup
from ..._engine.sources import Borrowed
from ..._matching.content import Parsed, parse_request
from ..._matching.matcher import Matcher, Unmatched
from ..._support.errors import AgentReplayError
from ..._support.model import Mode, Request
from ..._support.printable import printable
from ..._vcr.options import Options
from ..cassettes import Cassettes
from ..coverage import is_for_vcr, other_recorders
from ..report import Report
from . import fixtures, layouts

if TYPE_CHECKING:
    from ..._engine.draft import Draft
    from ..._vcr.player import Player
    from ..drafts import Drafts


def plugins(cassettes: Cassettes, report: Report, drafts: Drafts | None) -> Iterator[object]:
    yield (takeover := Takeover(cassettes, report, drafts))
    config = cassettes.config
    yield from fixtures.plugins(config, other_recorders(config), takeover.is_ours)


class _VcrTest:
    """A test's vcr options and files. Fixtures give them, which run once its session is open."""

    def __init__(self) -> None:
        self.options: Options | None = None
        self.draft: Draft | None = None
        self.player: Player | None = None

    def parse(self, request: Request) -> Parsed:
        return self.options.parse(request) if self.options else parse_request(request)

    def borrow(self, request: Request, unmatched: Unmatched, matcher: Matcher) -> Borrowed | None:
        return self.player.borrow(request, unmatched, matcher) if self.player else None


class Takeover:
    """The feature that honours vcr options, and with `drafts` moves the vcrpy cassettes over."""

    def __init__(self, cassettes: Cassettes, report: Report, drafts: Drafts | None) -> None:
        self._cassettes = cassettes
        self._notes = report.vcr_notes
        self._drafts = drafts
        self._test = _VcrTest()

    def is_ours(self, item: pytest.Item) -> bool:
        return is_for_vcr(item) and self._cassettes.coverage.from_markers(item)[0] is not False

    def pytest_agentreplay_opening(self, setup: Setup, node: Any) -> None:
        if not isinstance(node, pytest.Item):
            return
        self._test = test = _VcrTest()
        setup.parse = test.parse
        if self._drafts and setup.mode is Mode.REPLAY and self.is_ours(node):
            if not self._cassettes.coverage.project.vcr:
                self._notes.add("to keep the vcr markers and filters, set agent_replay_vcr = true")
            if setup.file.cassette.answers:
                self._notes.add("tests that had a cassette already were replayed from it")
            else:
                test.draft, setup.fallback = self._drafts.begin(setup), test

    @pytest.fixture(autouse=True)
    def _agent_replay_vcr(self, request: pytest.FixtureRequest) -> None:
        session = self._cassettes.test and self._cassettes.test.session
        if not (session and self.is_ours(request.node)):
            return
        try:
            self._test.options = options = _options(request)
            session.change_settings(options.added_to)
            self._notes.update(f"vcr option not honoured: {each}" for each in options.unhonoured())
            if self._test.draft:
                self._move(session, self._test.draft, request, options)
        except AgentReplayError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None

    def _move(
        self, session: Session, draft: Draft, request: pytest.FixtureRequest, options: Options
    ) -> None:
        from ..._vcr.player import Player

        paths = layouts.sources(request, options, other_recorders(request.config))
        self._test.player = player = Player(draft, session.advice, paths, options)
        local = player.local_services(session.settings)
        session.change_settings(
            lambda s: replace(s, record_hosts=(*s.record_hosts, *local.values()))
        )
        for name in local:
            self._notes.add(f"to replay calls to {name}, add it to agent_replay_record_hosts")

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._notes:
            terminalreporter.section("agent-replay: vcr")
        for note in sorted(self._notes):
            terminalreporter.line(printable(note))


def _options(request: pytest.FixtureRequest) -> Options:
    config = request.getfixturevalue("vcr_config")
    if dataclasses.is_dataclass(config):  # cassetter's own class
        config = {each.name: getattr(config, each.name) for each in dataclasses.fields(config)}
    if not isinstance(config, Mapping):
        kind = type(config).__name__
        raise AgentReplayError(f"The vcr_config fixture must return a dict, not {kind}.")
    values = dict(config)
    for marker in reversed(list(request.node.iter_markers("vcr"))):
        values |= marker.kwargs
    return Options(values)
