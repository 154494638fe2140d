"""The report of a miss: which call, why nothing answers it, and what to do next.

It quotes only stored forms of requests, which hold no secrets.
"""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from .._cassette.lines import Line
from .._cassette.reading import Fault
from .._matching.clock.now import last_day
from .._matching.marks import marks_in
from .._matching.matcher import Matcher, Unmatched
from .._matching.mcp import is_mcp, subject_of
from .._matching.ties import Obstacle
from .._providers.endpoints import is_model_path
from .._secrets.stand_ins import REDACTED
from .._support.errors import CassetteMiss, Refusal
from .._support.model import CallKind, Content, Ending
from .._support.printable import shown
from .._wire import mcp
from .._wire.history import history_of
from . import noise, remedies, what_if
from .advice import Advice
from .clock import are_all_dates, follows_the_date
from .diagnosis import Diagnosis, Reason, diagnose
from .differences import Difference, Kind, brief, describe, listed
from .settings_lines import lines_to_paste
from .values import another_value, refused_values
from .words import one_line, shortened

HEADLINE = "No recorded answer for "
_TO_RECORD = "  To record only what is missing: "
_TO_UPDATE = "  To pay only for what changed: "
_TO_MOVE = "  If the test was renamed, this moves the file, offline: "
_TO_SETTLE = "  To keep the calls of either side that the test makes: "
_TO_RENEW = "  To record the whole test anew: "
_SHOWN = 5
"""Lines of differences, or of calls."""
_CALLED = {
    CallKind.FUNCTION: "the function",
    CallKind.WINDOW: "the window",
    CallKind.MESSAGE: "a message to",
}


class Circumstances(NamedTuple):
    """How things stood in a session when a call missed."""

    matcher: Matcher
    advice: Advice
    number: int
    """Of the call, from 1."""
    phase: str
    why_not_recorded: str
    is_first: bool
    """Whether nothing was refused before."""
    waiting: Path | None
    """A newer recording that another run has left beside the cassette."""


class _Finding(NamedTuple):
    """The body of a report."""

    cause: str
    details: list[str]
    next_steps: list[str]
    rules: Sequence[remedies.Remedy] = ()


def is_mended_by_update(miss: Refusal) -> bool:
    steps = _TO_UPDATE, _TO_RECORD, _TO_MOVE, _TO_SETTLE
    return any(f"\n{step}" in str(miss) for step in steps)


def renewal_in(miss: Refusal) -> str:
    """The report's line with the command, if only a whole new recording mends it."""
    return next((each for each in str(miss).splitlines() if each.startswith(_TO_RENEW)), "").strip()


def report(at: Circumstances, unmatched: Unmatched) -> CassetteMiss:
    head = [HEADLINE + _call(unmatched.kind, unmatched.stored.content), _cassette(at)]
    if not at.is_first:
        message = "\n".join([*head, "  It follows an earlier failure."])
        return CassetteMiss(message, "after an earlier failure")
    where = f" in phase {brief(at.phase)}" if at.phase else ""
    head.append(f"  This is call {at.number}{where}. {at.why_not_recorded}")
    try:
        cause, details, next_steps, rules = _finding(at, unmatched)
    except Exception as error:
        # A hook may fail on a recorded request. Raising that would let an SDK swallow the miss.
        details = [f"  It cannot be compared with the recorded calls: {error!r:.200}"]
        cause, next_steps, rules = "not recorded", [_record(at)], ()
    if new := at.waiting:
        details += [
            f"  A newer recording waits in {new.name}: see `agent-replay diff` and `accept`."
        ]
    miss = CassetteMiss("\n".join([*head, *details, *next_steps]), cause)
    miss.rules = [(each.setting, each.entry) for each in rules]
    return miss


def unused_report(at: Circumstances, lines: list[Line]) -> CassetteMiss:
    cassette = at.matcher.cassette
    count = "1 recorded call was" if len(lines) == 1 else f"{len(lines)} recorded calls were"
    calls = [
        f"    call {line.seq + 1}: {_gist(line.kind, cassette.content(line))}"
        for line in lines[:_SHOWN]
    ]
    step = f"  To remove them: {at.advice.prune()}" if at.advice.prune else _fresh(at)
    if at.advice.prune and not at.matcher.used:  # Then a prune keeps every call.
        step = "  No call was made at all. If no cache has answered, delete the cassette."
    message = [
        f"{count} not made, and all_used is set.",
        _cassette(at),
        *_cut(calls, len(lines)),
        step,
    ]
    return CassetteMiss("\n".join(message), "recorded calls were not made")


def _finding(at: Circumstances, unmatched: Unmatched) -> _Finding:
    cassette = at.matcher.cassette
    if not cassette.exists:
        return _no_cassette(at, unmatched)
    damage = _damage(at)
    if damage and damage.cause == _CONFLICT:
        return damage
    if unmatched.obstacle:
        return _ruled_out(at, unmatched, unmatched.obstacle)
    diagnosis = diagnose(at.matcher, unmatched)
    finding = _explained(at, unmatched, diagnosis)
    if diagnosis.reason is not Reason.REPEATED:
        for other in at.advice.others_with(unmatched.key.content_hash)[:1]:
            hint = "so a cache may have answered it when this test was recorded"
            finding.details.append(f"  {shown(other)} has this call, {hint}.")
    if damage is None:
        return finding
    # Damage stays in a file after it was made good. It is to blame only if this call's place is
    # empty, or holds what cannot be read.
    in_its_place = [line for line in cassette.answers.values() if line.seq == at.number - 1]
    if not any(map(cassette.content, in_its_place)):
        return damage
    return finding._replace(details=finding.details + damage.details[:1])


def _ruled_out(at: Circumstances, unmatched: Unmatched, obstacle: Obstacle) -> _Finding:
    """For a request that is equal to a recorded one, but for a fingerprint."""
    number, steps = obstacle.line.seq + 1, _renew(at, unmatched)
    if obstacle.is_of_source:
        detail = f"  {obstacle.rule} since call {number} was recorded."
        return _Finding(obstacle.what, [detail], steps)
    details = [
        f"  It is like recorded call {number}, but has {obstacle.what}.",
        f"  {obstacle.rule}",
    ]
    if obstacle.ignore:
        steps += _pasted(at, [remedies.Remedy("that", "ignore", obstacle.ignore)], "Or, if")
    return _Finding(obstacle.what, details, steps)


def _explained(at: Circumstances, unmatched: Unmatched, diagnosis: Diagnosis) -> _Finding:
    reason, line = diagnosis.reason, diagnosis.line
    recorded = f"recorded call {line.seq + 1}" if line else ""
    # Outside pytest, nothing can begin a conversation again.
    is_stuck = unmatched.kind is CallKind.MESSAGE and not at.advice.update
    add = _fresh(at) if is_stuck or _must_restart(unmatched) else _record(at)
    renew = _renew(at, unmatched)

    if reason is Reason.CHANGED:
        mending = noise.mending(at.matcher, unmatched, diagnosis)
        what = _listed(diagnosis.changes[:3])
        what = re.sub(r" changed(?=(?:,| and) .* changed$)", "", what)
        details = [f"  {what[0].upper()}{what[1:]}. The nearest is {recorded}:"]
        details += listed(diagnosis.differences, shows_all=at.advice.shows_all)
        details += _masked_differences(at.matcher, unmatched, line) if line else []
        if all(map(_is_of_order, diagnosis.differences)):
            details.append("  Only the order differs. If it comes from a set, sort that.")
        if root := _root_that_would_match(at, unmatched, line):
            details[0] = f"  Only pytest's root folder differs from that of {recorded}:"
            details.append("  Without a settings file, it depends on where you start pytest.")
            step = f"  To keep it as recorded, create an empty file: {root / 'pytest.ini'}"
            return _Finding("pytest has another root folder", details, [step])
        if mending and not mending[0].is_sure:
            steps = [*renew, *_pasted(at, mending, "Or, if")]
            return _Finding(describe(diagnosis.differences[0]), details, steps)
        if mending:
            steps = ["  That looks like noise. If it is not, the call needs a new answer."]
            steps += _pasted(at, mending, "If")
            return _Finding(f"only {_noise(mending)} changed", details, steps, mending)
        is_dated, steps = _about_the_date(at, diagnosis)
        if is_dated:
            return _Finding("a date was worked out from the clock", details, steps)
        if unmatched.kind is CallKind.FUNCTION:
            steps += _leaving_out(diagnosis.differences)
        return _Finding(describe(diagnosis.differences[0]), details, renew + steps)
    if reason in _OF_VALUES:
        old, new = map(_as_written, diagnosis.values)
        cause, rule = _OF_VALUES[reason]
        details = [f"  It is like {recorded}, but has {new} in the place of {old}.", f"  {rule}"]
        if mending := noise.mending(at.matcher, unmatched, diagnosis):
            return _Finding(cause, details, [*_pasted(at, mending, "If")], mending)
        return _Finding(cause, details, renew)
    if reason is Reason.REPEATED:
        times = "once" if diagnosis.times == 1 else f"{diagnosis.times} times"
        detail = f"  One identical call too many: it was recorded {times}, and is now sent again."
        return _Finding("one identical call too many", [detail], [add])
    if reason is Reason.UNCONFIRMED and line and line.response and line.response.status == 101:
        detail = "  It was recorded in a run that did not pass, so the conversation may be cut off."
        return _Finding("the recording is unfinished", [detail], [_record(at)])
    if reason is Reason.UNCONFIRMED and line:
        details = [
            f"  It was recorded, but {_outcome(line)}, in a run that did not pass.",
            "  That may have been passing trouble, so it is not replayed.",
        ]
        return _Finding("recorded only as an unconfirmed error", details, [add])
    if reason is Reason.OTHER_STATE:
        names = ", ".join(map(brief, diagnosis.changes[:_SHOWN]))
        details = [
            f"  It is like {recorded}, but other calls have changed {names} before it.",
            "  A call that changes the object was dropped, added or moved.",
        ]
        ignoring = f"  Or, if that cannot change the answer, add {names} to agent_replay_ignore."
        return _Finding("other calls have changed the object", details, [_fresh(at), ignoring])
    if reason is Reason.ELSEWHERE:
        is_message = unmatched.kind is CallKind.MESSAGE
        place = "on another connection" if is_message else "within another function or window"
        if line and not line.key.parent:
            place = "outside any function or window"
        detail = f"  It is the same as {recorded}, but that was made {place}."
        return _Finding("a call has moved", [detail], renew)
    details = ["  It is a new call."]
    if diagnosis.differences:
        details = [f"  It is a new call. The nearest, {recorded}, has been replayed already:"]
        details += listed(diagnosis.differences, shows_all=at.advice.shows_all)
    if not at.matcher.cassette.finished and at.matcher.cassette.answers:
        details.append(
            "  The cassette is unfinished: the run that recorded it failed or was ended."
        )
        return _Finding("the recording is unfinished", details, [add])
    return _Finding("a new call", details, [add])


_OF_VALUES = {
    Reason.FIXED_ID: (
        "another fixed id",
        "An id is renamed only if both runs generated it at random, and one of these is fixed.",
    ),
    Reason.OTHER_SECRET: (
        "another redacted value",
        "It only looks like a secret, or came in an answer, so it is matched. If the test makes a "
        "new one in each run, declare it with agent_replay.secret(value).",
    ),
    Reason.FIXED_PORT: (
        "another port",
        "A port is renamed only if this process or one of its children has bound it.",
    ),
    Reason.NOT_ONE_TO_ONE: (
        "volatile values do not pair up",
        "Volatile values are renamed one to one, and one of these already stands for another.",
    ),
}
_CONFLICT = "a merge conflict in the cassette"


def _damage(at: Circumstances) -> _Finding | None:
    cassette = at.matcher.cassette
    first = {each.fault: each for each in reversed(cassette.skipped)}
    if skipped := first.get(Fault.CONFLICT):
        detail = f"  The cassette has a merge conflict, from line {skipped.number}."
        update = at.advice.update
        step = _TO_SETTLE + update() if update else "  Resolve it by keeping one side."
        return _Finding(_CONFLICT, [detail], [step])
    if skipped := first.get(Fault.UNKNOWN):
        detail = f"  Line {skipped.number} was skipped: {skipped.cause}."
        return _Finding("a cassette in a newer format", [detail], ["  Upgrade to replay it."])
    details = []
    if skipped := first.get(Fault.TORN):
        details.append(f"  Line {skipped.number} was skipped: {skipped.cause}.")
    if lost := [line for line in at.matcher.unused() if cassette.content(line) is None]:
        details.append(
            f"  A part of recorded call {lost[-1].seq + 1} is lost, so it matches only exactly."
        )
    restore = "  That may be why. If version control has the file whole, restore it."
    cause = "a torn line in the cassette" if skipped else "a lost part in the cassette"
    step = _fresh(at) if lost else _record(at)
    return _Finding(cause, details, [restore, step]) if details else None


def _no_cassette(at: Circumstances, unmatched: Unmatched) -> _Finding:
    old = what_if.under_another_name(at.matcher, unmatched, at.advice.other_names())
    if old is None:
        return _Finding("no cassette", ["  The cassette does not exist."], [_record(at)])
    details = [f"  The cassette does not exist, but {shown(old)} has this call."]
    return _Finding("a cassette under another name", details, [_TO_MOVE + at.advice.record()])


def _root_that_would_match(
    at: Circumstances, unmatched: Unmatched, line: Line | None
) -> Path | None:
    is_under_pytest = at.advice.update is not None
    has_settings = at.advice.settings_file.is_absolute()  # Or else it is only a name to suggest.
    if line and is_under_pytest and not has_settings:
        return what_if.under_another_root(at.matcher, unmatched, line)
    return None


def _masked_differences(matcher: Matcher, unmatched: Unmatched, line: Line) -> Iterator[str]:
    """Those that the shapes of two requests do not show."""
    if values := refused_values(matcher, unmatched, line):
        yield f"    {another_value(*values)}: {' → '.join(map(_as_written, values))}"
    obstacle = matcher.obstacle_to(line, unmatched.sent)
    if obstacle and (obstacle.ignore or obstacle.is_of_source):
        yield f"    {obstacle.what}"


def _is_of_order(difference: Difference) -> bool:
    if not difference.is_of_text:
        return difference.kind is Kind.REORDERED
    old, new = (re.findall(r"\w+|[^\w\s]", text) for text in (difference.old, difference.new))
    return old != new and sorted(old) == sorted(new)


def _pasted(at: Circumstances, mending: Sequence[remedies.Remedy], opening: str) -> Iterator[str]:
    file = at.advice.settings_file
    yield f"  {opening} {_noise(mending)} cannot change the answer, set this in {shown(file)}:"
    yield from lines_to_paste(mending, file)


def _about_the_date(at: Circumstances, diagnosis: Diagnosis) -> tuple[bool, list[str]]:
    """Whether the test surely works something out from the date, and what it can then do."""
    assert diagnosis.line
    times, differences = at.matcher.loose.times, list(diagnosis.differences)
    then, today = last_day(times.then(diagnosis.line)), last_day(times.now)
    is_edited = any(text in str(each.new) for each in differences for text in times.written)
    if not (then and today) or then == today or is_edited:
        return False, []
    cure = "    with time_machine.travel(agent_replay.now):  # Or freezegun.freeze_time"
    if follows_the_date(differences, then, today):
        return True, [
            f"  That moves with the date. Run the test as of its recording, {then}:",
            cure,
        ]
    if times.has_kept_dates:
        kept = f"  An earlier answer works with dates of {then}. If that is the cause, run it so:"
        return False, [kept, cure]
    if are_all_dates(differences):
        return False, ["  Or, if that is worked out from today's date, run the test so:", cure]
    return False, []


def _leaving_out(differences: Sequence[Difference]) -> Iterator[str]:
    """Recording anew is no cure for an attribute that differs in every run."""
    names = set()
    for difference in differences:
        match difference.path:
            case ("self", str(name), *_) | ("bound-to", "self", str(name), *_) if name[:1] != "$":
                names.add(f"self.{name}")
            case _:
                return
    if names:
        yield "  If that differs in every run and cannot change the answer, first leave it out:"
        yield f"    @recorded(ignore={json.dumps(sorted(names)[:_SHOWN], ensure_ascii=False)})"


def _cassette(at: Circumstances) -> str:
    return f"  cassette: {shown(at.matcher.cassette.path)}"


def _must_restart(unmatched: Unmatched) -> bool:
    """Whether the call cannot be made live after replayed ones."""
    content = unmatched.stored.content
    # A model has not heard the replayed messages of a conversation, so it cannot go on.
    is_message = unmatched.kind is CallKind.MESSAGE and is_model_path(content.url)
    # Nor can a method, whose object lacks the changes that were replayed.
    is_marked = unmatched.kind is CallKind.FUNCTION and bool(marks_in(content.body))
    return is_message or is_marked


def _renew(at: Circumstances, unmatched: Unmatched) -> list[str]:
    if at.advice.update and not _must_restart(unmatched):
        return [_TO_UPDATE + at.advice.update()]
    return [_fresh(at)]


def _record(at: Circumstances) -> str:
    return _TO_RECORD + at.advice.record()


def _fresh(at: Circumstances) -> str:
    return _TO_RENEW + at.advice.fresh()


def _call(kind: CallKind, content: Content) -> str:
    if subject := subject_of(content):
        server = content.url.removeprefix("mcp:")
        return shortened(one_line(f"{subject} to the MCP server {server}"), 160)
    name = shortened(one_line(content.url), 120)
    return f"{_CALLED.get(kind, content.method)} {name}"


def _gist(kind: CallKind, content: Content | None) -> str:
    if content is None:
        return "its request is lost"
    body = content.body if isinstance(content.body, dict) else {}
    if is_mcp(content):
        arguments = mcp.at(body, "params", "arguments")
        return _call(kind, content) + (f", {brief(arguments, 40)}" if arguments else "")
    history = history_of(body)[1] or body.get("input") or content.body
    last = history[-1] if isinstance(history, list) and history else history
    return _call(kind, content) + (f", {brief(last, 40)}" if last else "")


def _outcome(line: Line) -> str:
    if line.error:
        return f"failed with {shortened(one_line(line.error.name or line.error.kind), 60)}"
    if line.ending is not Ending.COMPLETE:
        return "was cut short"
    if line.response and line.response.status >= 400:
        return f"got status {line.response.status}"
    return "ended in an error"


def _as_written(value: str) -> str:
    if REDACTED in value:
        return value[value.index(REDACTED) :]  # Those of JWTs begin alike.
    is_id = len(value) == 32 and not value.strip("0123456789abcdef")
    return brief(str(uuid.UUID(value)) if is_id else value)


def _noise(mending: Sequence[remedies.Remedy]) -> str:
    return _listed(list(dict.fromkeys(remedy.what for remedy in mending)))


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _cut(lines: list[str], count: int) -> list[str]:
    return lines + [f"    and {count - _SHOWN:,} more"] * (count > _SHOWN)
