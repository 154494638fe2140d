"""The removal of dead calls and cassettes, by the controller, once all workers have reported."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from ..._cassette.lines import Line
from ..._cassette.reading import Cassette, Fault, cause_of, parse
from ..._cassette.rebuilding import without
from ..._engine.file import new_path
from ..._explain.differences import brief
from ..._matching.stored import StoredForms
from ..._secrets.secrets import Secrets
from ..._support import files
from ..._support.errors import AgentReplayError
from ..._support.figures import counted
from ..._support.model import Mode
from ..._support.printable import printable, shown
from ..coverage import Coverage
from ..names import fixture_of
from ..options import NAME
from ..report import Evidence, Use
from .evidence import line_id
from .orphans import OrphanFinder

_ENDED_WELL = pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED


class Removal:
    """The feature that removes what the evidence shows to be dead."""

    def __init__(self, config: pytest.Config, coverage: Coverage, evidence: Evidence) -> None:
        self._config = config
        self._coverage = coverage
        self._evidence = evidence
        self._lines: list[str] = []
        self._calls = self._files = 0

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error or NAME not in getattr(node, "workeroutput", ()):
            self._evidence.doubts.add("a worker crashed")

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        evidence, option = self._evidence, self._config.option
        if option.collectonly or getattr(option, "setuponly", False):
            evidence.doubts.add("no test was run")
        if self._coverage.mode is Mode.OFF:
            evidence.doubts.add("mode off writes nothing")
        if exitstatus not in _ENDED_WELL and not evidence.doubts:
            evidence.doubts.add("the run did not end normally")
        if evidence.doubts:
            return
        finder = OrphanFinder(self._config, evidence, self._coverage.project.dir)
        uses: dict[str, list[Use]] = {}
        for use in evidence.uses:
            uses.setdefault(use.path, []).append(use)
        for path, each in sorted(uses.items()):
            if each[0].unused and all(_is_proof(use, finder) for use in each):
                self._edit(Path(path), finder, partial(self._drop_unused, uses=each))
        for orphan, why, heir in finder.orphans():
            if heir:
                test = f"{shown(Path(heir[0]))}::{heir[1]}"
                self._leave(orphan, f"it may belong to {test}, which has no cassette and no pass")
            else:
                self._edit(orphan, finder, partial(self._remove_orphan, why=why))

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

    def _edit(
        self, path: Path, finder: OrphanFinder, change: Callable[[Path, bytes], None]
    ) -> None:
        """Give `change` the file's content under its lock, unless it must be left alone."""
        if new_path(path).exists():
            self._leave(path, "a .new recording waits beside it")
        elif path.is_symlink() or os.path.realpath(path) in finder.linked:
            self._leave(path, "a link shares it")
        elif os.path.realpath(path) in self._evidence.by_hand:
            self._leave(path, "use_cassette opened it")
        elif not os.access(path, os.W_OK):
            self._leave(path, "it cannot be written")
        else:
            try:
                with files.locked(path) as file:
                    change(path, file.read())
            except OSError as error:
                self._leave(path, cause_of(error, path))
            except AgentReplayError as error:
                self._leave(path, str(error))

    def _leave(self, path: Path, why: str) -> None:
        self._lines.append(f"left {shown(path)} alone: {why}")

    def _drop_unused(self, path: Path, data: bytes, uses: list[Use]) -> None:
        cassette = parse(data, path)
        if any(each.fault is Fault.CONFLICT for each in cassette.skipped):
            raise AgentReplayError("it has a merge conflict")
        unused = set.intersection(*(use.unused for use in uses))
        kept = unused & set.union(*(use.maybe_cached for use in uses))
        if kept:
            self._lines.append(
                f"kept {counted(len(kept), 'unused call')} in {shown(path)}: an earlier test "
                "made the same, and may have filled a cache. Prune this test alone to be sure"
            )
        unused -= kept
        dropped = {k: line for k, line in cassette.answers.items() if line_id(line) in unused}
        if not dropped:
            return
        is_all = len(dropped) == len(cassette.answers)
        if is_all and uses[0].owner not in {line.owner for line in cassette.finishes}:
            raise AgentReplayError("its test makes none of its calls, but is not named in it")
        if is_all and not cassette.skipped:
            self._remove(path, cassette, "none of its calls is made any more")
            return
        is_all_used = all(len(use.unused) == len(dropped) for use in uses)
        totals = uses[0].totals if is_all_used else None
        files.replace(path, without(data, path, dropped, totals))
        self._calls += len(dropped)
        self._lines.append(f"removed {counted(len(dropped), 'unused call')} from {shown(path)}:")
        find = self._config.hook.pytest_agent_replay_redact
        secrets = Secrets(find, self._coverage.project.secrets)
        secrets.learn_environment()
        self._lines += [f"  {_described(cassette, line, secrets)}" for line in dropped.values()]

    def _remove_orphan(self, path: Path, data: bytes, why: str) -> None:
        self._remove(path, parse(data, path), why)

    def _remove(self, path: Path, cassette: Cassette, why: str) -> None:
        if any(each.fault is not Fault.TORN for each in cassette.skipped):
            raise AgentReplayError("it has a merge conflict, or lines of a newer version")
        path.unlink()
        self._files += 1
        self._calls += len(cassette.answers)
        self._lines.append(f"removed {shown(path)}: {why}")
        with contextlib.suppress(OSError):
            path.parent.rmdir()


def _is_proof(use: Use, finder: OrphanFinder) -> bool:
    """What a fixture calls, in its teardown above all, may depend on which of its tests ran."""
    if fixture := fixture_of(use.owner):
        return use.passed and finder.all_passed(Path(use.scope), fixture)
    return use.passed and finder.has_passed((use.scope, use.owner))


def _described(cassette: Cassette, line: Line, secrets: Secrets) -> str:
    content = cassette.content(line)
    if content is None:
        return line.name
    content = StoredForms(secrets, None).of(content).content
    body = content.body if isinstance(content.body, dict) else {}
    prompt = next(filter(None, map(body.get, ("messages", "input", "contents", "prompt"))), None)
    newest = prompt[-1] if isinstance(prompt, list) else prompt
    return f"{content.method} {content.url}" + (f"  {brief(newest)}" if newest else "")
