"""The changes of a run: each call that is missing, filed under the edit that made it so."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..._cassette.lines import Line
from ..._cassette.requests import request_of
from ..._engine.answer import restore
from ..._engine.session import Session
from ..._explain.counterparts import Counterpart, Wording, counterpart, wording
from ..._explain.differences import Difference
from ..._explain.words import changes
from ..._matching.matcher import Unmatched
from ..._review.call import Call
from ..._support.errors import AgentReplayError
from ..._support.figures import counted, dollars
from ..._support.model import Content
from ..._support.printable import printable
from ..report import Change
from ..summary import cut
from .cassettes import Updating

_LISTED = 10


class Explained(NamedTuple):
    """A missing call, with the line that it replaces and the reason."""

    call: Unmatched
    replaces: Line | None
    why: Wording


class _Answers(NamedTuple):
    """The text of answers that were replaced, and of today's, which a request may quote."""

    old: str
    new: str

    def are_quoted_in(self, difference: Difference) -> bool:
        return difference.is_of_text and all(
            spot.old.strip() in self.old and spot.new.strip() in self.new
            for spot in changes(difference.old, difference.new)
        )


def view_of(session: Session, content: Content, line: Line | None) -> Call:
    """A stored request, with the answer that `line` holds."""
    try:
        response = restore(line, None).response if line else None
    except AgentReplayError:
        response = None
    return Call(request_of(content), response, True, "", session.hooks.pytest_agent_replay_dialect)


def dead_lines(updating: Updating, session: Session) -> list[Line]:
    """Those that no call has matched. To answer by a guess is not to match."""
    used = updating.matcher.used if updating.matcher else session.used()
    lines = [line for line in session.cassette().calls if line not in used]
    return sorted([*lines, *updating.file.outdated], key=lambda line: line.seq)


def explain(updating: Updating, fixtures: Sequence[Updating]) -> list[Explained]:
    session, matcher = updating.session, updating.matcher
    if session is None or matcher is None:
        return []
    quotable = {each.who: _answers_of(each) for each in fixtures if each is not updating}
    sent = {id(call.line.key): call.line for call in session.calls()}
    found: list[Explained] = []
    with session.secrets():  # For its lock, since a call may outlive its test.
        dead, own = dead_lines(updating, session), _Answers("", "")
        for call in updating.missing:
            old = counterpart(matcher, call, dead)
            before = found[-1].why if found else None
            why = _why(updating, call, old, before, own, quotable)
            found.append(Explained(call, old.line if old else None, why))
            if old:
                dead.remove(old.line)
                content, new = call.stored.content, sent.get(id(call.key))
                texts = (_text(session, content, line) for line in (old.line, new))
                own = _Answers(*map("\n".join, zip(own, texts, strict=True)))
    return found


def _why(
    updating: Updating,
    call: Unmatched,
    old: Counterpart | None,
    before: Wording | None,
    own: _Answers,
    fixtures: Mapping[str, _Answers],
) -> Wording:
    """A call that differs only by what it quotes is put down to the change that came before it."""
    if old is None:
        return before if before and call.key.parent else Wording("new calls")
    if before and any(wording(each).gist == before.gist for each in old.differences):
        return before
    why = None
    for difference in old.differences:
        if before and own.are_quoted_in(difference):
            why = why or before
        elif who := next((k for k, v in fixtures.items() if v.are_quoted_in(difference)), ""):
            why = why or Wording(f"quoting a new answer of the {who}")
        else:
            return wording(difference)
    if why:
        return why
    if old.line in updating.file.outdated:
        return Wording("marked as drifted" if old.line.drifted else "too old")
    return before or Wording("sent with other volatile values, or from another place")


def _answers_of(fixture: Updating) -> _Answers:
    session = fixture.session
    if session is None or not (dead := dead_lines(fixture, session)):
        return _Answers("", "")

    def text(lines: Iterable[Line]) -> str:
        cassette = session.cassette()
        live = {id(each.key): each.stored.content for each in fixture.missing}
        contents = ((live.get(id(line.key)) or cassette.content(line), line) for line in lines)
        return "\n".join(_text(session, content, line) for content, line in contents if content)

    return _Answers(text(dead), text(session.used()))


def _text(session: Session, content: Content, line: Line | None) -> str:
    if line is None or line.result:
        return bytes(line.result).decode() if line else ""
    view = view_of(session, content, line)
    if view.provider:
        return f"{view.text} {view.tool_calls}"
    return view.response.body.decode(errors="replace") if view.response else ""


def add(
    found: dict[str, Change], why: Wording, updating: Updating, prices: Sequence[float | None]
) -> None:
    """File one call for each price."""
    assert updating.session
    gist, in_context = (printable(updating.session.redact(text)) for text in why)
    change = found.setdefault(gist, Change())
    change.contexts.add(in_context or gist)
    (change.fixtures if updating.fixture else change.tests).add(updating.who)
    change.calls += len(prices)
    change.dollars += sum(filter(None, prices))
    change.unpriced += sum(price is None for price in prices)


def total(found: Iterable[Change]) -> Change:
    whole = Change()
    for change in found:
        whole.tests |= change.tests
        whole.fixtures |= change.fixtures
        whole.calls += change.calls
        whole.dollars += change.dollars
        whole.unpriced += change.unpriced
    return whole


def size_of(change: Change, about: str = "") -> str:
    """Such as `20 calls in 10 tests, $0.0012`."""
    counts = (len(change.tests), "test"), (len(change.fixtures), "fixture")
    where = " and ".join(counted(*count) for count in counts if count[0])
    price = f"{about}{dollars(change.dollars)}"
    if change.unpriced:
        rest = f"{price} and {counted(change.unpriced, 'call')} of unknown price"
        price = rest if change.unpriced < change.calls else "price unknown"
    return f"{counted(change.calls, 'call')} in {where}, {price}"


def listed(found: Mapping[str, Change], *, verbose: bool, about: str = "") -> Iterator[str]:
    """The widest first, each with some of its tests."""
    ordered = sorted(found.items(), key=lambda item: (-item[1].calls, item[0]))
    shown = len(ordered) if verbose or len(ordered) == _LISTED + 1 else _LISTED
    for gist, change in ordered[:shown]:
        yield next(iter(change.contexts)) if len(change.contexts) == 1 else gist
        yield f"  {size_of(change, about)}"
        who = [*sorted(change.fixtures), *sorted(change.tests)]
        yield from (f"    {name}" for name in cut(who, 3, verbose=verbose))
    if rest := [change for _, change in ordered[shown:]]:
        yield f"and {len(rest)} more changes (-v lists them)"
        yield f"  {size_of(total(rest), about)}"
