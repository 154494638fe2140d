"""The settlement, in which the controller takes a run's new calls into their cassettes."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import pytest
from msgspec import Struct

from ..._engine.file import Renewal, new_path
from ..evidence import Opening
from ..report import Report
from ..round_messages import orders_for

if TYPE_CHECKING:
    from ..._cassette.changing import Applied, Change
    from .verdict import Verdict


class Settled(Struct, frozen=True):
    """A cassette that was changed."""

    opening: Opening
    """The one whose new calls it got, or else the last."""
    applied: Applied


class Settlement:
    """The feature that applies the verdict. Other features tell the user what it has done."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._is_done = self._has_failed = False
        self.changed: list[Settled] = []
        self.notes: list[str] = []
        """About unused calls that an update has kept."""
        self.left_over: list[Path] = []
        """The `.new` files that an update did not need. They were paid for, so they stay."""

    def pytest_agentreplay_finished(self, session: pytest.Session) -> None:
        if hasattr(session.config, "workerinput") or orders_for(session.config):
            return  # Its evidence goes to another process.
        self.settle()
        if self._has_failed:
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def settle(self) -> None:
        """Only the first call counts. Make it early to have the new cassettes before the end."""
        evidence, tally = self._report.evidence, self._report.tally
        if self._is_done or not evidence.openings:
            return
        self._is_done = True
        from ..._cassette.changing import apply
        from .verdict import Verdict

        verdict = Verdict(evidence)
        tally.in_the_way += sorted(verdict.in_the_way)
        for path, openings in sorted(verdict.openings.items()):
            if openings[-1].renewal is Renewal.UPDATE:
                self._prepare_update(path, verdict)
        changes: dict[str, Change] = {}
        for path in verdict.accepted:
            if change := verdict.change(path):
                changes[path] = change
        for group in verdict.together(changes):
            for applied in apply([changes[path] for path in group]):
                self._note(applied, verdict)
        for opening in evidence.openings:
            waits = opening.new and opening.renewal is not Renewal.DRAFT
            if waits and opening.path not in tally.written and Path(opening.new).exists():
                tally.unaccepted.add(opening.path)

    def _prepare_update(self, path: str, verdict: Verdict) -> None:
        from ..._engine.updating import remove_bare_copy, remove_settled

        if verdict.source(path) is None:
            remove_bare_copy(Path(path))
        if path not in verdict.accepted:
            return
        if verdict.source(path) is None and not verdict.doubt(path):
            remove_settled(Path(path))
            if new_path(Path(path)).exists():
                self.left_over.append(new_path(Path(path)))
        unused = verdict.unused(path)
        if unused.spared:
            self.notes.append(unused.note(path))

    def _note(self, applied: Applied, verdict: Verdict) -> None:
        from ..._cassette.changing import Effect

        tally, path = self._report.tally, str(applied.change.path)
        if applied.problem:
            tally.problems.append(applied.problem)
            self._has_failed = True
        if applied.effect is Effect.WRITTEN:
            tally.written.add(path)
        if applied.effect in (Effect.WRITTEN, Effect.REMOVED):
            opening = verdict.source(path) or verdict.openings[path][-1]
            self.changed.append(Settled(opening, applied))
