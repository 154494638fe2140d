"""What the run did. Workers count, and the controller adds up and prints."""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import pytest

from .._engine.session import Session, shown
from .._support.errors import CassetteMiss, Refusal
from .._support.figures import counted, dollars
from .._support.hosts import target_of
from .._support.model import Mode
from .._support.printable import printable
from . import NAME
from .fixtures.turns import folder_for

_LISTED = 10


class Spending(msgspec.Struct):
    tokens: int = 0
    dollars: float = 0.0
    unpriced: bool = False


class Tally(msgspec.Struct):
    """Dictionaries of `None` are sets that keep their order."""

    replayed: int = 0
    recorded: int = 0
    missed: int = 0
    spent: Spending = msgspec.field(default_factory=Spending)
    saved: Spending = msgspec.field(default_factory=Spending)
    hosts: dict[str, int] = {}
    unrecorded_hosts: dict[str, None] = {}
    causes: dict[str, list[str]] = {}
    written: dict[str, None] = {}
    unaccepted: dict[str, None] = {}
    held_back: dict[str, None] = {}
    elsewhere: dict[str, str] = {}
    """For a file in a worker's own copy of the checkout: that worker."""
    problems: list[str] = []
    unreported: dict[str, None] = {}
    """Halts that failed no test, and so fail the run."""
    in_the_way: list[str] = []
    """The tests that kept a renewed fixture from being accepted."""
    renewed_tests: dict[str, tuple[bool, str]] = {}
    renewed_fixtures: dict[str, tuple[bool, list[str]]] = {}


class Summary:
    def __init__(self, config: pytest.Config) -> None:
        self.tally = Tally()
        self.unrecorded_hosts: set[str] = set()
        self._config = config
        self._runs: set[str] = set()

    def add(self, session: Session, node: Any, passed: bool) -> None:
        if session.mode is Mode.OFF:
            return
        tally, file = self.tally, session.file
        for exchange in session.exchanges:
            if exchange.replayed:
                tally.replayed += 1
            elif exchange.line.at:
                tally.recorded += 1
                if exchange.request:
                    host = session.secrets.redact(target_of(exchange.request.url).host)
                    tally.hosts[host] = tally.hosts.get(host, 0) + 1
        if session.refusals:
            tally.missed += sum(isinstance(halt, CassetteMiss) for halt in session.refusals)
            who = (
                node.nodeid if isinstance(node, pytest.Item) else session.owner.replace("@", " ", 1)
            )
            tally.causes.setdefault(session.refusals[0].cause, []).append(who)
        if file.awaits_acceptance:
            tally.unaccepted[str(file.path)] = None
        elif file.written:
            tally.unaccepted.pop(str(file.path), None)
            tally.written[str(file.path)] = None

    def finish(self, unreported: list[Refusal]) -> None:
        self.tally.unreported |= dict.fromkeys(map(str, unreported))
        self.tally.unrecorded_hosts |= dict.fromkeys(self.unrecorded_hosts)
        if hasattr(self._config, "workeroutput"):
            root = str(self._config.rootpath)
            self._config.workeroutput[NAME] = root, msgspec.json.encode(self.tally)
        for run in self._runs:
            shutil.rmtree(folder_for(run), ignore_errors=True)

    def merge(self, worker: Any) -> None:
        root, data = worker.workeroutput.pop(NAME)
        theirs, ours = msgspec.json.decode(data, type=Tally), self.tally
        self._runs.add(worker.workerinput["testrunuid"])
        ours.replayed += theirs.replayed
        ours.recorded += theirs.recorded
        ours.missed += theirs.missed
        for total, more in (ours.spent, theirs.spent), (ours.saved, theirs.saved):
            total.tokens += more.tokens
            total.dollars += more.dollars
            total.unpriced |= more.unpriced
        ours.hosts = dict(Counter(ours.hosts) + Counter(theirs.hosts))
        for cause, tests in theirs.causes.items():
            ours.causes.setdefault(cause, []).extend(tests)
        ours.unreported |= theirs.unreported
        for name in "unrecorded_hosts", "written", "unaccepted", "held_back", "renewed_tests":
            getattr(ours, name).update(getattr(theirs, name))
        for path, (ok, users) in theirs.renewed_fixtures.items():
            was_ok, known = ours.renewed_fixtures.get(path, (True, []))
            ours.renewed_fixtures[path] = ok and was_ok, list({*known, *users})
        spec = worker.gateway.spec
        if root != str(self._config.rootpath) or spec.ssh:
            where = f"worker {worker.gateway.id} ({spec.ssh or spec.socket or 'this machine'})"
            ours.elsewhere |= dict.fromkeys([*theirs.written, *theirs.unaccepted], where)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        tally = self.tally
        if tally == Tally():
            return
        terminalreporter.section("agent-replay")
        counts = f"{tally.replayed} replayed, {tally.recorded} recorded, {tally.missed} missed"
        failed = bool(tally.causes or tally.unreported)
        terminalreporter.line(counts, red=failed, green=not failed)
        for line in self._details():
            terminalreporter.line(printable(line))

    def _details(self) -> Iterator[str]:
        tally = self.tally
        for verb, spending in ("spent", tally.spent), ("saved", tally.saved):
            if spending.tokens:
                yield f"{verb} {spending.tokens:,} tokens{_price(spending)}"
        if tally.hosts:
            yield "recorded from " + ", ".join(f"{h} ({n})" for h, n in sorted(tally.hosts.items()))
        if tally.unrecorded_hosts:
            hosts = ", ".join(sorted(tally.unrecorded_hosts))
            yield f"not recorded, as no test or fixture was running: calls to {hosts}"
        yield from self._files("wrote", tally.written)
        yield from self._files(
            "kept beside the old cassette, for `agent-replay diff` and `agent-replay accept`:",
            {path: None for path in tally.unaccepted if path not in tally.written},
            ".new",
        )
        if tally.in_the_way:
            yield "a fixture is accepted only with all of its tests, and these did not pass:"
            yield from self._cut([f"  {test}" for test in tally.in_the_way], 3)
        yield from self._files(
            "replayed, not renewed, since only some of the tests in its fixture's scope ran:",
            tally.held_back,
        )
        yield from tally.problems
        for cause, tests in sorted(tally.causes.items(), key=lambda item: -len(item[1])):
            tests = sorted(set(tests))
            yield f"{counted(len(tests), 'test')}: {cause}"
            yield from self._cut([f"  {test}" for test in tests], 3)
        for message in tally.unreported:
            yield "the run fails for a call that no test answers for:"
            yield from (f"  {line}" for line in message.splitlines())

    def _files(self, heading: str, paths: dict[str, None], suffix: str = "") -> Iterator[str]:
        elsewhere = self.tally.elsewhere
        lines = [
            f"{path}{suffix} on {elsewhere[path]}"
            if path in elsewhere
            else shown(Path(path)) + suffix
            for path in sorted(paths)
        ]
        if len(lines) == 1:
            yield f"{heading} {lines[0]}"
        elif lines:
            yield heading if heading.endswith(":") else f"{heading} {len(lines)} cassettes:"
            yield from self._cut([f"  {line}" for line in lines], _LISTED)

    def _cut(self, lines: list[str], most: int) -> list[str]:
        if len(lines) <= most + 1 or self._config.option.verbose > 0:
            return lines
        return [*lines[:most], f"  and {len(lines) - most} more (-v lists them)"]


def _price(spending: Spending) -> str:
    if spending.unpriced and not spending.dollars:
        return " (price unknown)"
    amount = dollars(spending.dollars)
    return f" (at least {amount})" if spending.unpriced else f" ({amount})"
