"""The forecast for one cassette: the calls that its update would make, and their price."""

from __future__ import annotations

from dataclasses import replace

from ..._api.quotes import quote_for, tokens_by_size, view_of
from ..._cassette.lines import Line
from ..._engine.recorded_sequences import RecordedSequences
from ..._engine.sequences import SKIPPED
from ..._engine.services import Role, Use, use_of
from ..._engine.session import Observer, Session
from ..._explain.counterparts import Counterparts, Wording
from ..._matching.matcher import Matcher, Unmatched
from ..._providers import prices
from ..._providers.endpoints import is_model_path
from ..._providers.meaning import Meaning, Usage
from ..._review.call import is_unpriced
from ..._support.hosts import target_of
from ..._support.model import Content
from ..report import Update
from . import changes
from .cassettes import Updating

FOLLOWING, UNSEEN, FUNCTIONS = "following", "unseen", "functions"
"""The kinds of doubt."""


class Forecast(Observer):
    """The guesses that have kept one session going, and what they add up to."""

    def __init__(self, updating: Updating) -> None:
        self._updating = updating
        self._guessed: dict[int, Line] = {}
        """By the identity of the missing call."""
        self._counterparts: Counterparts | None = None
        self._found = Update()

    def unanswered(self, session: Session, unmatched: Unmatched, matcher: Matcher) -> Line | None:
        """The old line to answer a missing call with. Each answers once."""
        if self._counterparts is None:
            lines = [*matcher.cassette.calls, *self._updating.file.outdated]
            self._counterparts = Counterparts(matcher, lines)
        found = self._counterparts.take_for(unmatched, in_place=True)
        if found:
            self._guessed[id(unmatched)] = found.line
        return found.line if found else None

    @property
    def guesses(self) -> int:
        return len(self._guessed)

    def add_up(self, session: Session, *, passed: bool, after_a_fixture: bool) -> Update:
        """`after_a_fixture`: whether any call may quote a fixture's new answer."""
        replaced, calls = self._add_missing(session), session.calls()
        guessed = set(self._guessed.values())
        first = next((i for i, call in enumerate(calls) if call.line in guessed), len(calls))
        later = {call.line for call in calls[0 if after_a_fixture else first :] if call.replayed}
        if any(each.cause != SKIPPED for each in session.refusals):  # A guess is no write.
            self._doubt(UNSEEN, 0.0)
        if not passed:  # With a new answer it may yet make the rest of its calls.
            later.update(changes.unused_lines(self._updating, session))
        again = self._heard_again(session, guessed)
        self._add_heard_again(session, {e: again[e] for e in again.keys() - replaced - guessed})
        later.update(self._heard_again(session, guessed | later))
        for line in later - replaced - guessed - again.keys():
            if not line.kind.is_code and (content := session.cassette().content(line)):
                self._doubt(FOLLOWING, _price(session, content, line)[0])
        return self._found

    def _heard_again(self, session: Session, live: set[Line]) -> dict[Line, str]:
        """The replayed calls that go live along with these and the missing, with their service."""
        replayed = [call.line for call in session.calls() if call.replayed]
        uses = list(RecordedSequences(session.cassette()).with_uses(replayed))
        steps: list[tuple[Use | None, bool]] = [(use, line in live) for use, line in uses]
        for call in self._updating.missing:
            if id(call) not in self._guessed:  # It has ended its test, so it came last.
                steps.append((use_of(call.kind, call.stored.content), True))
        unheard, renewed = set(), set()
        for use, is_live in steps:
            if use and is_live and (use.role is Role.WRITE or use.service in unheard):
                renewed.add(use.service)
            elif use and not is_live and use.role in (Role.WRITE, Role.OPENING):
                unheard.add(use.service)
        return {line: use.service for use, line in uses if use.service in renewed}

    def _add_heard_again(self, session: Session, services: dict[Line, str]) -> None:
        for line, service in services.items():
            content = session.cassette().content(line)
            cost = self._cost(session, content, line) if content else 0.0
            changes.add(self._found.changes, changes.along_with(service), self._updating, [cost])

    def _add_missing(self, session: Session) -> set[Line]:
        """Gives the lines that those calls would replace."""
        cassette, replaced = session.cassette(), set[Line]()
        for call, old, why in changes.explain(self._updating, {}):
            inner = self._made_again_within(session, call, old) if old else []
            replaced.update(filter(None, [old, *inner]))
            if call.kind.is_code:
                self._doubt(FUNCTIONS, 0.0)
                requests = [(cassette.content(e), e) for e in inner if not e.kind.is_code]
                costs = [self._cost(session, content, e) for content, e in requests if content]
                costs += [0.0] * (1 + len(inner) - len(costs))
            else:
                url = call.stored.content.url
                alike = (line for line in reversed(cassette.calls) if line.address.url == url)
                like = self._guessed.get(id(call)) or old or next(alike, None)
                costs = [self._cost(session, call.stored.content, like)]
            changes.add(self._found.changes, why, self._updating, costs)
        return replaced

    def _made_again_within(self, session: Session, call: Unmatched, old: Line) -> list[Line]:
        """A call belongs to its function's key, so all within one that changed are missing."""
        if not call.kind.is_code:
            return []
        outdated = self._updating.file.outdated_within(old)
        return outdated if old.key == call.key else [*outdated, *session.cassette().within(old)]

    def _cost(self, session: Session, content: Content, like: Line | None) -> float | None:
        price, name = _price(session, content, like)
        if price is None:
            self._found.unpriced[name] = self._found.unpriced.get(name, 0) + 1
        return price

    def _doubt(self, kind: str, price: float | None) -> None:
        changes.add(self._found.doubts, Wording(kind), self._updating, [price])


def _price(session: Session, content: Content, like: Line | None) -> tuple[float | None, str]:
    """As for the recorded call `like`, with today's model, and the text that it gained or lost.

    It also gives the name of that model, or else of the host.
    """
    today = view_of(session, content, None)
    model, size = today.model, tokens_by_size(today)
    name, usage = model or target_of(content.url).host, Usage(size)
    if like and (old_content := session.cassette().content(like)):
        old = view_of(session, old_content, like)
        if not old.usage and is_unpriced(old) and (quote := quote_for(session, content)):
            return quote.price_by_size(old), name  # Such as a stream, and as a budget counts it.
        if old_content == content or not old.usage:
            return None if is_unpriced(old) else old.cost or 0.0, name
        usage = _with_more_input(old.usage, size - tokens_by_size(old))
        if model == view_of(session, old_content, None).model:
            model = old.model  # As the provider names it, which may be all that has a price.
    if not today.provider and not (content.method == "POST" and is_model_path(content.url)):
        return 0.0, name
    return prices.cost(Meaning(today.provider or "", model or "", usage=usage), content.url), name


def _with_more_input(usage: Usage, tokens: int) -> Usage:
    """The provider's cache is taken to serve as it did."""
    cached = usage.cache_read_tokens + usage.cache_write_tokens
    return replace(usage, total_tokens=0, input_tokens=max(usage.input_tokens + tokens, cached))
