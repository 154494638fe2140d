"""`agent_replay_vcr` and `--agent-replay-from-vcr`: tests that were written for vcrpy are ours."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pytest

from ..._engine.session import Session
from ..._support.errors import AgentReplayError
from ..._support.model import Mode
from ..._support.printable import printable
from ..._support.settings import Settings
from ..._vcr.options import Options
from ..coverage import is_for_vcr, other_recorders
from . import fixtures, layouts

if TYPE_CHECKING:
    from ..drafts import Drafts
    from ..run import Run

_OUTPUT = "agent_replay_vcr"


def plugins(run: Run) -> Iterator[object]:
    drafts = None
    if run.config.option.agent_replay_from_vcr:
        from ..drafts import Drafts

        drafts = Drafts(run)
        yield drafts
    takeover = Takeover(run, drafts)
    yield takeover
    yield from fixtures.plugins(run.config, other_recorders(run.config), takeover.is_ours)


class Takeover:
    def __init__(self, run: Run, drafts: Drafts | None) -> None:
        self._run = run
        self._drafts = drafts
        self._notes: set[str] = set()
        getattr(run.config, "workeroutput", {})[_OUTPUT] = self._notes

    def is_ours(self, item: pytest.Item) -> bool:
        return is_for_vcr(item) and self._run.coverage.from_markers(item)[0] is not False

    @pytest.fixture(autouse=True)
    def _agent_replay_vcr(self, request: pytest.FixtureRequest) -> None:
        session = self._run.test and self._run.test.session
        if not (session and self.is_ours(request.node)):
            return
        try:
            options = _options(request)
            _use(session, options.added_to(session.settings))
            session.parse = options.parse
            self._notes.update(f"vcr option not honoured: {each}" for each in options.unhonoured())
            if self._drafts and session.mode is Mode.REPLAY:
                self._move(session, self._drafts, request, options)
        except AgentReplayError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None

    def _move(
        self, session: Session, drafts: Drafts, request: pytest.FixtureRequest, options: Options
    ) -> None:
        from ..._vcr.player import Player

        if not self._run.coverage.project.vcr:
            self._notes.add("to keep the vcr markers and filters, set agent_replay_vcr = true")
        if session.file.cassette.answers:
            self._notes.add("tests that had a cassette already were replayed from it")
            return
        paths = layouts.sources(request, options, other_recorders(request.config))
        session.fallback = player = Player(session, drafts.begin(session), paths, options)
        for name, rule in player.local_services().items():
            hosts = (*session.settings.record_hosts, rule)
            _use(session, replace(session.settings, record_hosts=hosts))
            self._notes.add(f"to replay calls to {name}, add it to agent_replay_record_hosts")

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._notes.update(getattr(node, "workeroutput", {}).get(_OUTPUT, ()))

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


def _use(session: Session, settings: Settings) -> None:
    session.settings = settings
    if "matcher" in vars(session):  # An earlier fixture has made a call.
        session.matcher.settings = settings
