"""The pruning of unused calls and orphans, by the controller, after the settlement."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

import pytest

from ..._cassette.changing import Applied, Effect, Removal, Revision, apply
from ..._cassette.lines import Line
from ..._cassette.reading import Cassette, load
from ..._cassette.stamps import stamp
from ..._engine.file import Renewal, new_path
from ..._explain.differences import brief
from ..._matching.stored import StoredForms
from ..._secrets.secrets import Secrets
from ..._support.errors import AgentReplayError
from ..._support.figures import counted
from ..._support.model import Mode
from ..._support.printable import printable, shown
from ..coverage import Coverage
from ..evidence import ENDED_WELL, Evidence
from ..settling.settlement import Settlement
from ..settling.verdict import SHARED, Verdict
from .orphans import OrphanFinder


class Pruning:
    """The feature that removes the calls that are proved unused, and the cassettes of no test."""

    def __init__(
        self, config: pytest.Config, coverage: Coverage, evidence: Evidence, settlement: Settlement
    ) -> None:
        self._config = config
        self._coverage = coverage
        self._evidence = evidence
        self._settlement = settlement
        self._lines: list[str] = []
        self._calls = self._files = 0

    def pytest_agentreplay_finished(self, session: pytest.Session) -> None:
        evidence, option = self._evidence, self._config.option
        if option.collectonly or getattr(option, "setuponly", False):
            evidence.doubts.add("no test was run")
        if self._coverage.mode is Mode.OFF:
            evidence.doubts.add("mode off writes nothing")
        if session.exitstatus not in ENDED_WELL and not evidence.doubts:
            evidence.doubts.add("the run did not end normally")
        if evidence.doubts:
            return
        self._settlement.settle()
        finder = OrphanFinder(self._config, evidence, self._coverage.project.dir)
        verdict = Verdict(evidence, finder.has_seen_its_scope, finder.folders)
        for path in sorted(verdict.accepted):
            if verdict.openings[path][-1].renewal is not Renewal.UPDATE:  # That drops its own.
                self._drop_unused(path, verdict)
        for orphan, why, heir in finder.orphans():
            if heir:
                test = f"{shown(Path(heir[0]))}::{heir[1]}"
                self._leave(orphan, f"it may belong to {test}, which has no cassette and no pass")
            elif verdict.is_shared(str(orphan)):
                self._leave(orphan, SHARED)
            else:
                self._apply(Removal(orphan), why)

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("agent-replay: prune")
        if self._evidence.doubts:
            last = f"refused to prune, since {' and '.join(sorted(self._evidence.doubts))}"
        elif self._calls or self._files:
            last = f"removed {counted(self._calls, 'call')} and {counted(self._files, 'file')}"
        else:
            last = "nothing to remove"
        for line in *self._lines, last:
            terminalreporter.line(printable(line))

    def _drop_unused(self, path: str, verdict: Verdict) -> None:
        unused = verdict.unused(path)
        if unused.spared:
            self._lines.append(unused.note(path))
        if not unused.removable:
            return
        change, before = verdict.pruning(path, unused), Cassette(Path(path))
        with contextlib.suppress(AgentReplayError):  # The store will say what is wrong.
            before = load(change.path)
        applied = self._apply(change, "none of its calls is made any more")
        if applied.effect is Effect.WRITTEN:
            count = counted(applied.dropped, "unused call")
            self._lines.append(f"removed {count} from {shown(change.path)}:")
            find = self._config.hook.pytest_agent_replay_redact
            secrets = Secrets(find, self._coverage.project.secrets)
            secrets.learn_environment()
            gone = (line for line in before.answers.values() if stamp(line) in unused.removable)
            self._lines += [f"  {_described(before, line, secrets)}" for line in gone]

    def _apply(self, change: Revision | Removal, why_removed: str) -> Applied:
        path = change.path
        if new_path(path).exists():
            applied = Applied(change, obstacle="a .new recording waits beside it")
        else:
            (applied,) = apply([change])
        self._calls += applied.dropped
        if applied.obstacle:
            self._leave(path, applied.obstacle)
        elif applied.effect is Effect.UNCLAIMED:
            self._leave(path, "its test makes none of its calls, but is not named in it")
        elif applied.effect is Effect.REMOVED:
            self._files += 1
            self._lines.append(f"removed {shown(path)}: {why_removed}")
        return applied

    def _leave(self, path: Path, why: str) -> None:
        self._lines.append(f"left {shown(path)} alone: {why}")


def _described(cassette: Cassette, line: Line, secrets: Secrets) -> str:
    content = cassette.content(line)
    if content is None:
        return line.name
    content = StoredForms(secrets, None).of(content).content
    body = content.body if isinstance(content.body, dict) else {}
    prompt = next(filter(None, map(body.get, ("messages", "input", "contents", "prompt"))), None)
    newest = prompt[-1] if isinstance(prompt, list) else prompt
    return f"{content.method} {content.url}" + (f"  {brief(newest)}" if newest else "")
