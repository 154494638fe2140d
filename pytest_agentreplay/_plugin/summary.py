"""The summary, which counts what each session did, and prints the totals of the run."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pytest

from .._cassette.reading import Fault
from .._engine.session import Session
from .._support.errors import AgentReplayError, CassetteMiss, Refusal
from .._support.figures import counted, dollars
from .._support.hosts import receiver_of
from .._support.model import Mode
from .._support.printable import printable, shown
from . import commands
from .cassettes import is_opened_by_hand
from .report import Amount, Tally

_LISTED = 10
_NO_CALL = "passed without making any call. If no cache has answered, delete the cassette"


class Summary:
    """The `agent-replay` section of pytest's output."""

    def __init__(self, config: pytest.Config, tally: Tally) -> None:
        self._config = config
        self._tally = tally
        self._began = time.time()
        jobs = "update", "estimate", "prune", "accept_drift", "from_vcr"
        self._mends_cassettes = any(getattr(config.option, f"agent_replay_{job}") for job in jobs)
        """Such a run has its own account of the calls that were not made."""
        self._verifies = config.option.agent_replay_verify
        """Such a run throws away what it records."""

    def pytest_agentreplay_imported(self, session: Session) -> None:
        # Other files make the rest of the cassette's calls, so none of those is missed here.
        self.pytest_agentreplay_closed(session, None, passed=False)

    def pytest_agentreplay_closed(self, session: Session, node: Any, passed: bool) -> None:
        if session.mode is Mode.OFF:
            return
        tally, path = self._tally, str(session.path)
        for call in session.calls():
            tally.replayed += call.replayed
            tally.recorded += call.recorded
            if call.recorded and call.request:
                host = session.redact(receiver_of(call.request.url))
                tally.hosts[host] = tally.hosts.get(host, 0) + 1
        who = node.nodeid if isinstance(node, pytest.Item) else session.owner.replace("@", " ", 1)
        for notice in session.notices:
            tally.notices.setdefault(notice, []).append(who)
        if session.refusals:
            tally.missed += sum(isinstance(each, CassetteMiss) for each in session.refusals)
            tally.causes.setdefault(session.refusals[0].cause, []).append(who)
            self._note_remedy(session.refusals[0], who)
        if passed and not self._mends_cassettes and not is_opened_by_hand(session):
            self._note_unmade(session, who)
        if session.settings.max_age is not None and session.sent:
            self._note_aged(session, session.settings.max_age)
        if session.has_written and not session.unaccepted:  # The settlement tells of the others.
            tally.written.add(path)

    def _note_unmade(self, session: Session, who: str) -> None:
        with contextlib.suppress(AgentReplayError):  # No call has needed the unreadable cassette.
            cassette, used = session.cassette(), session.used()
            if any(each.fault is Fault.CONFLICT for each in cassette.skipped):
                self._tally.notices.setdefault("a merge conflict in the cassette", []).append(who)
                self._tally.mendable.add(who)  # A prune would leave it alone.
                return
            # What lies within a function or a conversation is counted with that.
            count = sum(not line.key.parent and line not in used for line in cassette.calls)
            if count and not used:  # A prune would leave it alone too.
                self._tally.notices.setdefault(_NO_CALL, []).append(
                    f"{who} ({shown(session.path)})"
                )
            elif count:
                self._tally.unmade.add(f"{who} ({counted(count, 'call')} not made)")

    def _note_remedy(self, refusal: Refusal, who: str) -> None:
        from .._explain.miss import is_mended_by_update, renewal_in

        self._tally.rules.update(refusal.rules)
        if is_mended_by_update(refusal):
            self._tally.mendable.add(who)
        elif renewal := renewal_in(refusal):
            self._tally.renewals[who] = renewal

    def _note_aged(self, session: Session, days: float) -> None:
        from .._engine.updating import Cutoff

        option = self._config.option
        if option.agent_replay_update or option.agent_replay_estimate:
            return
        before, aged, age = Cutoff.of(days, self._began).recorded, self._tally.aged, f"{days:g}"
        if count := sum(call.replayed and call.line.at < before for call in session.calls()):
            aged[age] = aged.get(age, 0) + count

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        tally = self._tally
        if tally == Tally():
            return
        terminalreporter.section("agent-replay")
        live = "live" if self._verifies else "recorded"
        counts = f"{tally.replayed} replayed, {tally.recorded} {live}, {tally.missed} missed"
        failed = bool(tally.causes or tally.unreported)
        terminalreporter.line(counts, red=failed, green=not failed)
        for line in self._details():
            terminalreporter.line(printable(line))

    def _details(self) -> Iterator[str]:
        tally = self._tally
        for verb, spending in ("spent", tally.spent), ("saved", tally.saved):
            if spending.tokens:
                bound = "at least " if spending.uncounted else ""
                yield f"{verb} {bound}{spending.tokens:,} tokens{_price(spending)}"
            elif spending.uncounted:
                yield f"{verb} the tokens of {counted(spending.uncounted, 'call')} (count unknown)"
        if tally.hosts:
            hosts = ", ".join(f"{host} ({count})" for host, count in sorted(tally.hosts.items()))
            yield f"called {hosts}" if self._verifies else f"recorded from {hosts}"
        if tally.unrecorded_hosts:
            hosts = ", ".join(sorted(tally.unrecorded_hosts))
            yield f"not recorded, as no test or fixture was running: calls to {hosts}"
        if refused := sorted(tally.refused_by_proxy.items()):
            yield "refused by agent_replay_proxy, as no covered test or fixture was running:"
            yield from self._cut([f"  {call} ({counted(n, 'call')})" for call, n in refused], 3)
        yield from self._files("wrote", tally.written)
        yield from self._files(
            "kept aside, for `agent-replay diff` and `agent-replay accept`:",
            tally.unaccepted - tally.written,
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
        update = commands.update_of_this_run(self._config)
        for days, count in sorted(tally.aged.items()):
            age = f"{days} day{'s' * (days != '1')}"
            yield f"{counted(count, 'replayed call')} older than {age}. To renew them: {update}"
        yield from self._unmade()
        causes = _grouped(tally.causes)
        most = len(causes) if self._is_verbose or len(causes) == _LISTED + 1 else _LISTED
        for cause, tests in *sorted(tally.notices.items()), *causes[:most]:
            tests = sorted(set(tests))
            yield f"{_counted_owners(tests)}: {cause}"
            yield from self._cut([f"  {test}" for test in tests], 3)
        if rest := {test for _, tests in causes[most:] for test in tests}:
            yield f"{_counted_owners(rest)}: {len(causes) - most} other causes (-v lists them)"
        if tally.mendable:
            yield f"To pay only for what changed: {update}"
            yield "  For the price first, use --agent-replay-estimate in its place."
        failed = {who for tests in tally.causes.values() for who in tests}
        yield from self._cut([tally.renewals[who] for who in sorted(failed & {*tally.renewals})], 3)
        for message in tally.unreported:
            yield "the run fails for a call that no test answers for:"
            yield from (f"  {line}" for line in message.splitlines())
        yield from self._rules()
        yield from tally.proof

    def _rules(self) -> Iterator[str]:
        """Each miss has named its own, but a file takes each setting only once."""
        if rules := sorted(self._tally.rules):
            from .._explain.settings_lines import by_setting, settings_as_lines

            file = self._config.inipath or Path("pyproject.toml")
            yield f"If those values cannot change the answers, set this in {shown(file)}:"
            yield from settings_as_lines(by_setting(rules), file)

    def _unmade(self) -> Iterator[str]:
        if unmade := sorted(self._tally.unmade):
            yield f"{_counted_owners(unmade)} passed without making all the recorded calls:"
            yield from self._cut([f"  {each}" for each in unmade], _LISTED)
            yield "  If that is as it should be, --agent-replay-prune removes them."

    def _files(self, heading: str, paths: set[str], suffix: str = "") -> Iterator[str]:
        elsewhere = self._tally.elsewhere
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
        return cut(lines, most, verbose=self._is_verbose, indent="  ")

    @property
    def _is_verbose(self) -> bool:
        return bool(self._config.option.verbose > 0)


def cut(lines: list[str], most: int, *, verbose: bool, indent: str = "") -> list[str]:
    if len(lines) <= most + 1 or verbose:
        return lines
    return [*lines[:most], f"{indent}and {len(lines) - most} more (-v lists them)"]


def _counted_owners(names: Collection[str]) -> str:
    """Such as `2 tests and 1 fixture`. The imports count as a fixture, as in an update."""
    fixtures = sum(name.startswith(("fixture ", "module imports")) for name in names)
    counts = (len(names) - fixtures, "test"), (fixtures, "fixture")
    return " and ".join(counted(*count) for count in counts if count[0])


def _grouped(causes: dict[str, list[str]]) -> list[tuple[str, list[str]]]:
    """The widest first. One edit is one cause, whichever message of a request it is in."""
    if not causes:
        return []
    from .._explain.counterparts import at_any_index

    alike: dict[str, list[str]] = {}
    for cause in causes:
        alike.setdefault(at_any_index(cause), []).append(cause)
    groups = (
        (gist if each[1:] else each[0], [test for cause in each for test in causes[cause]])
        for gist, each in alike.items()
    )
    return sorted(groups, key=lambda group: -len(group[1]))


def _price(spending: Amount) -> str:
    if spending.unpriced and not spending.dollars:
        return " (price unknown)"
    amount = dollars(spending.dollars)
    return f" (at least {amount})" if spending.unpriced else f" ({amount})"
