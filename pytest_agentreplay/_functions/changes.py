"""The changes that recorded methods make to their object, which tell its later calls apart.

Replay skips a method, so it cannot see what that did. Instead, a run's line names the attributes
that it changed, and in later keys those carry a mark of that run. A recording and its replay
make the same marks.

Runs that overlap on one object are a group, as nobody can say which of them changed what, or in
which order. Its mark is made once all of them have run.
"""

from __future__ import annotations

import contextlib
import gc
import re
import threading
import weakref
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from .._cassette.lines import Line, Unstored
from .._engine import context
from .._engine.session import AnySession
from .._matching.content import Parsed
from .._matching.marks import unmarked, with_mark
from .._support.errors import Refusal
from .._support.hashing import sha256
from . import receivers
from .names import class_name
from .snapshots import snapshot
from .values import TAG

_PATIENCE = 1.0

lock = threading.Condition(receivers.lock)
"""Held from when a method's key is made until its run is known here."""


class Change(msgspec.Struct, omit_defaults=True):
    """What a run's line says of its object."""

    group: str
    attributes: list[str] = []
    """Those that have changed in the group so far."""
    runs: int = 0
    """The size of the group, on the run that ended last."""
    mark: str = ""


class _Result(msgspec.Struct):
    """The part of a result that is read here."""

    changes: dict[str, Change] = {}
    outlived: dict[str, list[str]] = {}


@dataclass(slots=True)
class _Group:
    """Runs that overlap on one object. Most runs are alone in theirs."""

    runs: list[str] = field(default_factory=list)
    attributes: set[str] = field(default_factory=set)
    running: int = 0


@dataclass(slots=True, eq=False)
class _Trail:
    """What has been done to one object under one cassette, and within one recorded function."""

    session: AnySession
    parent: context.Parent | None
    marks: dict[str, str] = field(default_factory=dict)
    skipped: set[str] = field(default_factory=set)
    """The attributes that lack a change, because it was replayed."""
    skipped_unknown: bool = False
    """A line was replayed that does not tell whether its run changed the object."""
    originals: dict[str, Any] = field(default_factory=dict)
    """The snapshots of the attributes that live runs have changed, from before that."""
    live: _Group = field(default_factory=_Group)
    replayed: dict[str, list[Change]] = field(default_factory=dict)

    def mark(self, change: Change) -> None:
        for name in change.attributes:
            function, _, digest = change.mark.rpartition(" ")
            self.marks[name] = f"{function} {_digest(self.marks.get(name, ''), digest)}"
        lock.notify_all()


@dataclass(slots=True)
class _History:
    """The trails of one object, for as long as it lives."""

    anchor: object
    class_name: str
    trails: list[_Trail] = field(default_factory=list)
    by_earlier_tests: dict[str, Any] = field(default_factory=dict)
    """Their `originals`. A change that was replayed has left the object as it was."""


_histories: dict[int, _History] = {}
"""By the ids of their objects."""


def marked(session: AnySession, receiver: Any, described: Any, ignore: Collection[str]) -> Any:
    """The object's part of a key, with a mark on each attribute that was changed."""
    marks: dict[str, list[str]] = {}
    for trail in _in_view(session, receiver):
        for name in trail.marks.keys() - ignore:
            marks.setdefault(name, []).append(trail.marks[name])
    if not marks:
        return described
    fields = described if isinstance(described, dict) else {TAG: described}
    return fields | {name: with_mark(fields.get(name), by) for name, by in marks.items()}


def skip(subjects: Collection[Subject], line: Line) -> None:
    """Note what a run would have done to its objects, since it is replayed from `line`."""
    changes = _read(line).changes if subjects else {}
    for subject in subjects:
        subject.skip(line, changes.get(subject.name))


def begin(session: AnySession, subjects: Collection[Subject], line: Line) -> None:
    """Note that a run on these objects is about to be recorded in `line`, or refuse it."""
    replayed = [call.line for call in session.calls() if call.replayed] if subjects else []
    outlived = [_read(each).outlived for each in replayed if b'"outlived"' in bytes(each.result)]
    for subject in subjects:
        subject.check(outlived)
        subject.check_earlier_tests({each.id for each in subjects})
    for subject in subjects:
        subject.begin(line)


def outliving(parent: context.Parent, subjects: Collection[Subject]) -> dict[str, list[str]]:
    """By class, the attributes that calls within a run have changed, of objects that outlive it."""

    def search() -> dict[str, list[str]]:
        found: dict[str, set[str]] = {}
        own = {subject.id for subject in subjects}  # The run leaves marks on these.
        for key, history in list(_histories.items()):
            for trail in list(history.trails):
                if trail.parent is parent and trail.marks and key not in own:
                    found.setdefault(history.class_name, set()).update(trail.marks)
        return {name: sorted(attributes) for name, attributes in found.items()}

    if not search():
        return {}
    gc.collect()  # An object that the function made for itself may be part of a cycle.
    return search()


def is_early(session: AnySession, parsed: Parsed) -> bool:
    """Whether a thread has overtaken the call that changes its object. If so, it has waited."""
    if threading.current_thread() is threading.main_thread() or threading.active_count() < 3:
        return False
    cassette, made = session.cassette(), {call.line.key for call in session.calls()}
    lines = [line for line in cassette.calls if line.key not in made and line.result]
    if any(line.key.content_hash == parsed.hash for line in lines):
        return False
    if not any(_read(line).changes for line in lines):
        return False
    today = unmarked(parsed.content.body)
    contents = (cassette.content(line) for line in lines if line.address.url == parsed.content.url)
    is_recorded = any(content and unmarked(content.body) == today for content in contents)
    return is_recorded and lock.wait(_PATIENCE)


class Subject:
    """The object that one run is called on, or one within that."""

    def __init__(
        self, session: AnySession, function: str, name: str, receiver: Any, ignore: Collection[str]
    ) -> None:
        """`name` is its place in the request, such as `self` or `self.memory`."""
        self.name = name
        self.id = id(receiver)
        self._session = session
        self._function = function
        self._receiver = receiver
        self._class_name = class_name(receiver if isinstance(receiver, type) else type(receiver))
        self._ignore = ignore
        self._change: Change | None = None

    def skip(self, line: Line, change: Change | None) -> None:
        """The run is replayed from `line`, which says that it made this change."""
        if change is None:
            if Unstored.CHANGES in line.unstored and hasattr(self._receiver, "__weakref__"):
                self._trail().skipped_unknown = True
            return
        trail = self._trail()
        trail.skipped.update(change.attributes)
        group = trail.replayed.setdefault(change.group, [])
        group.append(change)
        if last := next((each for each in group if each.runs == len(group)), None):
            trail.mark(last)
            del trail.replayed[change.group]
        if trail.parent:  # What runs live around it would go on without the change.
            self._refuse_if_skipped(trail)

    def check(self, outlived: Collection[dict[str, list[str]]]) -> None:
        """Refuse a run on an object that lacks a change. `outlived` is of the replayed runs."""
        for trail in _in_view(self._session, self._receiver):
            self._refuse_if_skipped(trail)
        # Nothing but its class tells which object was meant by a call that was not made.
        attributes = [name for each in outlived for name in each.get(self._class_name, ())]
        if names := self._counting(attributes):
            raise self._refusal(self._session, names, "may have changed", "may lack")

    def check_earlier_tests(self, apart: Collection[int]) -> None:
        """Refuse a run on an object that still has their changes, which no key would show."""
        history = _histories.get(self.id)
        if not (history and history.by_earlier_tests):
            return
        earlier, now = history.by_earlier_tests, snapshot(self._session, self._receiver, (), apart)
        in_the_key = receivers.set_anew(self._session, self._receiver)
        for name, original in list(earlier.items()):
            if now.get(name) == original or name in in_the_key:  # It has been reset.
                del earlier[name]
        if names := self._counting(earlier):
            raise self._session.refuse(
                Refusal(
                    f"Cannot record {self._function}: an earlier test has changed {names}, so "
                    "the result would replay whatever that test does later.\n"
                    "  Give each test its own object, or reset this one between tests.\n"
                    f"  If that cannot change an answer, add {names} to agent_replay_ignore.",
                    "a recorded method would run on an object that an earlier test changed",
                )
            )

    def begin(self, line: Line) -> None:
        """The run is about to be recorded in `line`."""
        self._own = trail = self._trail()
        if not trail.live.running:
            trail.live = _Group()
        self._group = trail.live
        self._group.runs.append(line.name)
        self._group.running += 1

    @contextlib.contextmanager
    def watched(self, apart: Collection[int]) -> Iterator[None]:
        """Notes what changes within. `apart` has the ids of all the subjects of the run."""
        known = set(self._group.attributes)
        before = snapshot(self._session, self._receiver, known, apart)
        try:
            yield
        finally:
            after = snapshot(self._session, self._receiver, known, apart)
            with lock:
                for name in before | after:
                    if before.get(name) != after.get(name):
                        self._group.attributes.add(name)
                        self._own.originals.setdefault(name, before.get(name))

    def end(self) -> Change | None:
        """What its line must say, if anything. Only the first call counts."""
        with lock:
            group = self._group
            if self._change is None:
                self._change = Change(_digest(group.runs[0]), sorted(group.attributes))
                group.running -= 1
                if not group.running:
                    self._close(group, self._change)
            return self._change if group.attributes or group.runs[1:] else None

    def _close(self, group: _Group, change: Change) -> None:
        trail = self._own
        change.runs = len(group.runs)
        if change.attributes:
            change.mark = f"{self._function.rpartition('.')[2]} {_digest(*sorted(group.runs))}"
            trail.mark(change)
        elif not (trail.marks or trail.skipped or trail.replayed or trail.skipped_unknown):
            _forget(self._receiver, trail)

    def refusal_of_its_result(self) -> Refusal | None:
        """What this run has changed, so may a replayed one whose line does not tell."""
        names = self._counting(self._group.attributes)
        if names and self._own.skipped_unknown:
            return self._refusal(self._session, names, "may have changed", "may lack")
        return None

    def _refuse_if_skipped(self, trail: _Trail) -> None:
        if names := self._counting(trail.skipped):
            raise self._refusal(trail.session, names, "changes", "lacks")

    def _refusal(self, session: AnySession, names: str, changes: str, lacks: str) -> Refusal:
        """`session` is the one whose cassette has the earlier call."""
        alone = ", in one process" if session.is_wide else ""
        return self._session.refuse(
            Refusal(
                f"Cannot go on recording {self._function}: an earlier call that {changes} "
                f"{names} was replayed, so the object {lacks} that change.\n"
                f"  To record it all anew{alone}: {session.advice.fresh()}\n"
                f"  If that cannot change an answer, add {names} to agent_replay_ignore.",
                "a recorded method would run without an earlier change to its object",
            )
        )

    def _counting(self, attributes: Collection[str]) -> str:
        """Those that neither the decorator nor the settings ignore, as a message names them."""
        if not attributes or "self" in self._ignore:
            return ""
        place = re.sub(r"^(?:cls|self-\d+)\b", "self", self.name.removeprefix("bound-to."))
        paths = [path for path in self._session.settings.ignore if isinstance(path, tuple)]
        steps = [
            [each for each in path if type(each) is str and each != "bound-to"] for path in paths
        ]
        ignored = tuple(".".join(each) + "." for each in steps)
        names = [
            f"{place.partition('#')[0]}.{name}" for name in set(attributes) - set(self._ignore)
        ]
        return ", ".join(sorted(name for name in names if not f"{name}.".startswith(ignored)))

    def _trail(self) -> _Trail:
        session, key = self._session, id(self._receiver)
        if key not in _histories:
            try:
                anchor: object = weakref.ref(self._receiver, lambda _: _histories.pop(key, None))
            except TypeError:  # It has slots, or is built in.
                anchor = self._receiver
            _histories[key] = _History(anchor, self._class_name)
        trails, parent = _histories[key].trails, next(context.parents_in(session), None)
        for trail in trails:
            if trail.session.original is session and trail.parent is parent:
                return trail
        trails.append(_Trail(session, parent))
        return trails[-1]


def _in_view(session: AnySession, receiver: Any) -> Iterator[_Trail]:
    """Those that every run of this test makes: its own, and those of its wide fixtures."""
    if (history := _histories.get(id(receiver))) is None:
        return
    parents = {None, *context.parents_in(session)}
    for trail in list(history.trails):
        theirs = trail.session.original  # The object may have come along in a fork.
        if theirs is not session and theirs.closed:
            history.trails.remove(trail)
            history.by_earlier_tests = trail.originals | history.by_earlier_tests
        elif trail.parent and trail.parent.has_ended:  # Replay will not make its calls.
            history.trails.remove(trail)
        elif (theirs is session or theirs.is_wide) and trail.parent in parents:
            yield trail


def _forget(receiver: Any, trail: _Trail) -> None:
    if (history := _histories.get(id(receiver))) is None:
        return
    history.trails = [each for each in history.trails if each is not trail]
    if not (history.trails or history.by_earlier_tests):
        del _histories[id(receiver)]


def _read(line: Line) -> _Result:
    try:
        return msgspec.json.decode(line.result, type=_Result)
    except (msgspec.MsgspecError, RecursionError):
        return _Result()  # The calls that depend on them will miss.


def _digest(*texts: str) -> str:
    return sha256(" ".join(texts).encode()).hexdigest()[:12]
