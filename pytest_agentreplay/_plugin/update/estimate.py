"""`--agent-replay-estimate`: the calls that an update would make, found without making any.

A missing call is answered by its counterpart, so that its test goes on to the next. Such a test
has proved nothing, so it is reported as skipped.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

import pytest

from ..._cassette.lines import Line
from ..._cassette.reading import Cassette
from ..._engine.session import Session, Setup
from ..._explain.counterparts import Wording, counterpart
from ..._matching.matcher import Matcher, Unmatched
from ..._providers import prices
from ..._providers.endpoints import is_model_path
from ..._providers.meaning import Meaning, Usage
from ..._review.call import costs_of
from ..._support.figures import counted, dollars
from ..._support.hosts import target_of
from ..._support.model import Content
from ..._support.printable import printable
from .. import commands, options
from ..report import Amount, Report
from . import changes
from .cassettes import UpdateCassettes, Updating

_BYTES_PER_TOKEN = 4
_FOLLOWING, _UNSEEN, _FUNCTIONS = "following", "unseen", "functions"


class _Guesses:
    """The old lines that have answered one session's missing calls. Each answers once."""

    def __init__(self, updating: Updating) -> None:
        self._file = updating.file
        self.lines: dict[int, Line] = {}
        """By the identity of the missing call."""

    def __call__(self, unmatched: Unmatched, matcher: Matcher) -> Line | None:
        taken = {*matcher.used, *self.lines.values()}
        lines = sorted([*matcher.cassette.calls, *self._file.outdated], key=lambda line: line.seq)
        parent = unmatched.key.parent
        free = (
            each for each in lines if each not in taken and each.key and each.key.parent == parent
        )
        if found := counterpart(matcher, unmatched, free):
            self.lines[id(unmatched)] = found.line
        return found.line if found else None


class Estimate:
    """The feature that counts and prices what is missing, and prints that."""

    def __init__(self, config: pytest.Config, cassettes: UpdateCassettes, report: Report) -> None:
        self._config = config
        self._cassettes = cassettes
        self._report = report
        self._guesses: dict[Updating, _Guesses] = {}
        self._affected: set[str] = set()

    def pytest_agentreplay_opening(self, setup: Setup) -> None:
        if updating := self._cassettes.open.get(setup.file.path):
            setup.guess = self._guesses[updating] = _Guesses(updating)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        own = [each for each in self._cassettes.open.values() if each.who == item.nodeid]
        if any(each.missing for each in [*own, *self._cassettes.fixtures_around(item)]):
            self._affected.add(item.nodeid)
        if item.nodeid not in self._affected or (report.when != "call" and not report.failed):
            return report
        vars(report).pop("wasxfail", None)
        if report.when == "teardown":
            report.outcome, report.longrepr = "passed", None
        else:
            place = str(item.path), (item.location[1] or 0) + 1
            report.outcome, report.longrepr = "skipped", (*place, "it needs an update")
        return report

    def pytest_agentreplay_closed(self, session: Session, node: Any, passed: bool) -> None:
        if (updating := self._cassettes.open.get(session.path)) is None:
            return
        guessed, fixtures = self._guesses.pop(updating).lines, self._cassettes.fixtures_around(node)
        if updating.file.held_back and session.sent:
            self._report.tally.held_back.add(str(session.path))
        if not any(each.missing for each in (updating, *fixtures)):
            return
        self._affected.add(updating.who)
        if not session.sent:
            return
        counted_lines = self._note_missing(session, updating, guessed)
        after_a_fixture = any(each.missing for each in fixtures if each is not updating)
        start = 0 if after_a_fixture else self._first_missing(session, guessed)
        later = [call.line for call in session.calls(start) if call.replayed]
        if session.refusals:  # It was stopped, so it may yet make the rest of its calls.
            self._note(_UNSEEN, updating, [0.0])
            later += changes.dead_lines(updating, session)
        cassette = session.cassette()
        for line in set(later) - counted_lines:
            if not line.kind.is_code and (content := cassette.content(line)):
                self._note(_FOLLOWING, updating, [self._price(session, content, line, note=False)])

    def _note_missing(
        self, session: Session, updating: Updating, guessed: dict[int, Line]
    ) -> set[Line]:
        """Gives the lines that those calls would replace."""
        cassette, replaced = session.cassette(), set[Line]()
        for call, old, why in changes.explain(updating, []):
            like = guessed.get(id(call)) or old or _last_like(cassette, call)
            found = [0.0 if call.kind.is_code else self._price(session, call.stored.content, like)]
            inner = _made_again_within(updating, cassette, call, old) if old else []
            for line in inner:
                content = None if line.kind.is_code else cassette.content(line)
                found.append(self._price(session, content, line) if content else 0.0)
            if call.kind.is_code:
                self._note(_FUNCTIONS, updating, [0.0])
            changes.add(self._report.update.changes, why, updating, found)
            replaced.update(filter(None, [old, *inner]))
        return replaced

    def _first_missing(self, session: Session, guessed: dict[int, Line]) -> int:
        calls, lines = session.calls(), set(guessed.values())
        return next((index for index, call in enumerate(calls) if call.line in lines), len(calls))

    def _note(self, doubt: str, updating: Updating, found: list[float | None]) -> None:
        changes.add(self._report.update.doubts, Wording(doubt), updating, found)

    def _price(
        self, session: Session, content: Content, like: Line | None, *, note: bool = True
    ) -> float | None:
        """As the recorded call `like`, with today's model, and input in proportion to its size."""
        today, old_content = changes.view_of(session, content, None), None
        model, usage = today.model, Usage(len(today.request.body) // _BYTES_PER_TOKEN)
        if like and (old_content := session.cassette().content(like)):
            old = changes.view_of(session, old_content, like)
            if old_content == content and costs_of([old]) != [None]:
                return old.cost or 0.0
            if old.usage:
                usage = _scaled(old.usage, len(today.request.body) / (len(old.request.body) or 1))
            if model == changes.view_of(session, old_content, None).model:
                model = old.model  # As the provider names it, which may be all that has a price.
        if not today.provider and not (content.method == "POST" and is_model_path(content.url)):
            return 0.0
        price = prices.cost(Meaning(today.provider or "", model or "", usage=usage), content.url)
        if price is None and note:
            unpriced, name = self._report.update.unpriced, model or target_of(content.url).host
            unpriced[name] = unpriced.get(name, 0) + 1
        return price

    def pytest_agentreplay_finished(self) -> None:
        """The misses are what was asked for, and the guesses were not replays."""
        tally = self._report.tally
        if self._affected:
            tally.causes.clear()
            tally.mendable.clear()
        if not hasattr(self._config, "workerinput"):
            tally.missed, tally.saved = (
                changes.total(self._report.update.changes.values()).calls,
                Amount(),
            )

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("agent-replay: estimate")
        for line in self._lines():
            terminalreporter.line(printable(line))

    def _lines(self) -> Iterator[str]:
        update, budget = self._report.update, options.settings(self._config).budget
        if not update.changes:
            yield "an update would make 0 calls, and cost $0.00"
            return
        yield from changes.listed(
            update.changes, verbose=self._config.option.verbose > 0, about="about "
        )
        whole = changes.total(update.changes.values())
        yield f"an update would make {changes.size_of(whole, 'about ')}"
        if budget is not None and whole.dollars > budget:
            yield f"that is more than the budget of {dollars(budget)}"
        yield "what an estimate cannot know:"
        yield "  new answers may be longer or shorter than the old ones, and lead to other calls"
        if following := update.doubts.get(_FOLLOWING):
            size = changes.size_of(following, "about ")
            yield f"  calls that follow a new answer are made again if they depend on it: {size}"
        if unseen := update.doubts.get(_UNSEEN):
            yield (
                f"  {counted(unseen.calls, 'cassette')} had no old answer to go on with, so the "
                "length of that answer and the calls after it are unknown"
            )
        if functions := update.doubts.get(_FUNCTIONS):
            yield (
                f"  {counted(functions.calls, 'recorded function')} would run, and may cost "
                "more than the calls recorded within"
            )
        for name, count in sorted(update.unpriced.items()):
            yield f"  no price is known for {name} ({counted(count, 'call')})"
        yield f"To make these calls: {commands.update_of_this_run(self._config)}"


def _last_like(cassette: Cassette, call: Unmatched) -> Line | None:
    url = call.stored.content.url
    return next((line for line in reversed(cassette.calls) if line.address.url == url), None)


def _made_again_within(
    updating: Updating, cassette: Cassette, call: Unmatched, old: Line
) -> list[Line]:
    """A call belongs to its function's key, so all within a function that changed are missing."""
    if not call.kind.is_code:
        return []
    outdated = [line for line in updating.file.outdated if line.name.startswith(f"{old.name}/")]
    return outdated if old.key == call.key else [*outdated, *cassette.within(old)]


def _scaled(usage: Usage, factor: float) -> Usage:
    names = "input_tokens", "cache_read_tokens", "cache_write_tokens"
    counts = {name: int(getattr(usage, name) * factor + 0.5) for name in names}
    return replace(usage, total_tokens=0, **counts)
