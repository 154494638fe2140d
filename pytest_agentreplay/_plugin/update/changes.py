"""The changes of a run: each call that is missing, filed under the edit that made it so."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..._api.quotes import view_of
from ..._cassette.lines import Line
from ..._engine.sequences import OutOfSequence
from ..._engine.session import Session
from ..._explain.counterparts import Counterpart, Counterparts, Wording, wording
from ..._explain.differences import Difference
from ..._explain.values import another_value, in_short, refused_values
from ..._explain.words import changes
from ..._matching.matcher import Unmatched
from ..._support.figures import counted, dollars
from ..._support.hosts import receiver_of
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


def unused_lines(updating: Updating, session: Session) -> list[Line]:
    """Those that no call has matched. To answer by a guess is not to match."""
    used = updating.matcher.used if updating.matcher else session.used()
    return [
        *(line for line in session.cassette().calls if line not in used),
        *updating.file.outdated,
    ]


class _Answers:
    """The answers of one cassette that were replaced, or today's, which a request may quote."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._unread: list[tuple[Line, Content | None]] = []
        self._text = ""

    def add(self, line: Line, content: Content | None) -> None:
        self._unread.append((line, content))

    def __contains__(self, words: str) -> bool:
        if self._unread:  # Most changes are explained without any.
            texts = [_text(self._session, content, line) for line, content in self._unread]
            self._text, self._unread = "\n".join([self._text, *texts]), []
        return words.strip() in self._text


class Quotable(NamedTuple):
    """The answers that an update has replaced, and those that took their place."""

    old: _Answers
    new: _Answers

    def explains(self, difference: Difference) -> bool:
        return difference.is_of_text and all(
            spot.old in self.old and spot.new in self.new
            for spot in changes(difference.old, difference.new)
        )


def explain(updating: Updating, fixtures: Mapping[str, Quotable]) -> list[Explained]:
    """Each call that the cassette lacked. `fixtures` has the answers that it may quote, by name."""
    session, matcher = updating.session, updating.matcher
    if session is None or matcher is None:
        return []
    sent = {id(call.line.key): call.line for call in session.calls()}
    own = Quotable(_Answers(session), _Answers(session))
    found: list[Explained] = []
    with session.secrets():  # For its lock, since a call may outlive its test.
        counterparts = Counterparts(matcher, unused_lines(updating, session))
        for call in updating.missing:
            old = counterparts.take_for(call)
            before = found[-1].why if found else None
            why = _for_its_service(call, old, sent.get(id(call.key)))
            why = why or _why(updating, call, old, before, own, fixtures)
            found.append(Explained(call, old.line if old else None, why))
            if old:
                own.old.add(old.line, call.stored.content)
            if old and id(call.key) in sent:
                own.new.add(sent[id(call.key)], call.stored.content)
    return found


def _for_its_service(call: Unmatched, old: Counterpart | None, line: Line | None) -> Wording | None:
    """A call that is made again with all those to its service, and says nothing new."""
    if not (line and line.sequence and line.sequence.generation):
        return None
    is_edited = old is not None and any(each.where != "url" for each in old.differences)
    if is_edited and not call.obstacle:
        return None
    return along_with(receiver_of(call.stored.content.url))


def along_with(service: str) -> Wording:
    return Wording(f"along with the other calls to {service}")


def _why(
    updating: Updating,
    call: Unmatched,
    old: Counterpart | None,
    before: Wording | None,
    own: Quotable,
    fixtures: Mapping[str, Quotable],
) -> Wording:
    """A call that differs only by what it quotes is put down to the change that came before it."""
    if before and isinstance(call.obstacle, OutOfSequence) and not call.kind.is_code:
        return along_with(receiver_of(call.stored.content.url))
    if call.obstacle:
        return Wording(call.obstacle.what)
    if old is None:
        return before if before and call.key.parent else Wording("new calls")
    differences = old.differences
    if before and any(wording(each).gist == before.gist for each in differences):
        return before
    why = None
    for difference in differences:
        if before and own.explains(difference):
            why = why or before
            continue
        who = next((name for name, each in fixtures.items() if each.explains(difference)), None)
        if who is None:
            return wording(difference)
        why = why or Wording(f"quoting a new answer of the {who}")
    assert updating.matcher
    if values := refused_values(updating.matcher, call, old.line):
        what = another_value(*values)
        return Wording(what, f"{what}: {' → '.join(map(in_short, values))}")
    if why:
        return why
    if old.line in updating.file.outdated:
        if updating.is_fresh:
            return Wording("asked anew by --fresh")
        return Wording("marked as drifted" if old.line.drifted else "too old")
    return before or Wording("sent more often, or from another place")


def answers_of(fixture: Updating) -> Quotable | None:
    """Those of a wide fixture, if it has any that are replaced."""
    session = fixture.session
    unused = unused_lines(fixture, session) if session else []
    if session is None or not unused:
        return None
    cassette, found = session.cassette(), Quotable(_Answers(session), _Answers(session))
    live = {id(each.key): each.stored.content for each in fixture.missing}
    for line in unused:
        found.old.add(line, cassette.content(line))
    for line in session.used():
        found.new.add(line, live.get(id(line.key)) or cassette.content(line))
    return found


def _text(session: Session, content: Content | None, line: Line) -> str:
    if line.result:
        return bytes(line.result).decode()
    if content is None:
        return ""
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
    is_shared = updating.fixture or updating.node is None  # The imports have no node.
    (change.fixtures if is_shared else change.tests).add(updating.who)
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
