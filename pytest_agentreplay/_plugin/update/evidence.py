"""The evidence of an update: what each cassette used and paid for. It judges nothing."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Generator
from typing import Any

import pytest

from ..._engine.calls import SentCall
from ..._engine.runtime import runtime
from ..._engine.session import Session
from ..._engine.updating import stamp
from ..._review.call import costs_of
from ..._support.errors import AgentReplayError
from ..report import Opening, Report
from ..spending import totals_of
from . import changes
from .cassettes import UpdateCassettes, Updating


class UpdateEvidence:
    """The feature that notes, as each cassette closes, all that its settlement needs."""

    def __init__(self, cassettes: UpdateCassettes, report: Report) -> None:
        self._cassettes = cassettes
        self._report = report
        self._made: set[str] = set()
        self._bypassed: set[str] = set()
        if runtime.project:
            report.update.by_hand = runtime.project.opened_by_hand

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        with runtime.if_bypassed(lambda: self._bypassed.add(item.nodeid)):
            return (yield)

    def pytest_agentreplay_closed(self, session: Session, node: Any, passed: bool) -> None:
        if (updating := self._cassettes.open.get(session.path)) is None:
            return
        fixtures = self._cassettes.fixtures_around(node)
        opening = Opening(str(session.path), session.owner, os.path.lexists(session.path))
        if not updating.fixture:
            opening.test, opening.fixtures = updating.who, {str(f.file.path) for f in fixtures}
        opening.is_bypassed = opening.test in self._bypassed
        sent = {id(call.line.key) for call in session.calls()}
        updating.missing = [call for call in updating.missing if id(call.key) in sent]
        quotable = {f.who: changes.answers_of(f) for f in fixtures if f is not updating}
        explained = changes.explain(updating, {k: v for k, v in quotable.items() if v})
        self._note_payments(session, updating, explained)
        made = {call.line.key.content_hash for call in session.calls() if call.line.key}
        with contextlib.suppress(AgentReplayError):  # An unreadable file stays as it is.
            self._note_lines(opening, session, updating, explained, self._made - made)
            opening.passed = passed
        self._made |= made
        if updating.file.held_back and session.sent:
            self._report.tally.held_back.add(opening.path)
        self._report.update.openings.append(opening)

    def _note_payments(
        self, session: Session, updating: Updating, explained: list[changes.Explained]
    ) -> None:
        recorded: dict[int, SentCall] = {id(c.line.key): c for c in session.calls() if c.recorded}
        for call, _, why in explained:
            if sent := recorded.get(id(call.key)):
                view = changes.view_of(session, call.stored.content, sent.line)
                prices = [] if call.kind.is_code else costs_of([view])
                changes.add(self._report.update.changes, why, updating, prices or [0.0])

    def _note_lines(
        self,
        opening: Opening,
        session: Session,
        updating: Updating,
        explained: list[changes.Explained],
        made_by_others: set[str],
    ) -> None:
        file, cassette, used = updating.file, session.cassette(), session.used()
        opening.used = set(map(stamp, used))
        opening.outdated = set(map(stamp, file.outdated))
        opening.waiting = set(map(stamp, file.waiting))
        opening.takes_new = session.has_written or updating.replays_waiting(session)
        replaced = {each.replaces for each in explained}
        for line in *cassette.answers.values(), *file.outdated:
            if line in used or line.key is None:
                continue
            opening.unused.add(stamp(line))
            is_news = line in replaced or line.key.parent or not cassette.stands(line)
            if line.key.content_hash in made_by_others and not is_news:
                opening.maybe_cached.update(map(stamp, [line, *cassette.within(line)]))
        if opening.takes_new or opening.unused or opening.waiting:
            opening.totals = totals_of(session)
            if fixture := updating.fixture:
                opening.users, opening.is_whole = fixture.users(), fixture.runs_whole
