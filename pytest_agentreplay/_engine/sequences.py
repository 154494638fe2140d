"""The sequences of a session: its calls to each service that may have state.

Two rules keep a cassette true to what a live run would see. A line answers only after the writes
that came before it. And a service is called live only if it has heard the writes before that call.
So a service is recorded anew as a whole, in a new *generation*, and only the newest one answers.

A test may take several attempts, if one service after another stops it. A service that has heard
an earlier attempt is *resumed*: it is not sent those calls again, and goes on live after them.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from msgspec import Struct

from .._cassette.lines import Line, Place
from .._cassette.reading import Cassette
from .._cassette.stamps import Stamp, stamp
from .._explain.advice import Advice
from .._matching.content import Parsed
from .._matching.matcher import Matcher, Veto
from .._matching.mcp import is_mcp
from .._matching.ties import Obstacle
from .._support.errors import CassetteMiss, Refusal
from .._support.hosts import is_loopback, receiver_of
from .._support.model import CallKind, Content, Ending
from .._support.printable import shown
from .._support.tasks import this_caller
from . import context
from .calls import SentCall
from .recorded_sequences import RecordedSequences, generation_of
from .services import Role, Use, forgotten_answer, things_made_by, use_of

UNHEARD = "a live call would follow replayed calls to its service"
SKIPPED = "a recorded write is no longer made"
_NO_ORDER = -1
"""The caller of a call whose place may differ from run to run."""
_OF_MCP = -2
"""The caller of an MCP client's messages, which it sends from tasks of its own."""
_IN_ORDER = Role.READ, Role.WRITE


class OutOfSequence(Obstacle):
    """The obstacle of a line that was recorded with its service in another state."""


class _Service(Struct, eq=False):
    """What a session has done with one service."""

    generation: int
    is_live: bool = False
    """Whether it is being recorded anew, so that no line answers."""
    is_resumed: bool = False
    """Whether it has heard its lines from an earlier attempt, just as they are replayed."""
    is_touched: bool = False
    is_unheard: bool = False
    """Whether a write or an opening was replayed."""
    has_live_writes: bool = False
    last_writes: dict[int, Stamp] = {}
    """By caller."""
    left_behind: set[Stamp | int] = set()
    """The states that a write has ended: each is an earlier write, or a caller's beginning."""
    shuffled: dict[int, Line] = {}
    """By caller, the first line of the loop whose writes have come in another order."""
    reached: dict[object, int] = {}
    """For each recording of it, the number of the last call that was replayed."""
    unread: list[Line] = []
    things: set[bytes] = set()
    """The ids that its writes were answered with, but for the `unread` ones."""

    def is_named_in(self, request: bytes) -> bool:
        waiting, self.unread = self.unread, []
        for write in waiting:
            if write.at or write.response:
                self.things.update(things_made_by(write))
            else:
                self.unread.append(write)  # It is still under way.
        return any(thing in request for thing in self.things)


@dataclass(eq=False)
class Sequences:
    """The state of each service, as far as one session knows it. Its caller has that one's lock."""

    is_of_a_test: bool = False
    """A test can be run again. A plain block may be a job, whose writes must not be repeated."""
    live: Collection[str] = ()
    """The services that are to be live throughout, unless they can be resumed."""
    not_resumed: Collection[str] = ()
    """Those of them that have stopped the test even so."""
    attempted_since: str = ""
    """The date of the first attempt, if this is a later one."""
    fixtures: Callable[[], Iterable[Sequences]] = tuple
    """Those of the wide fixtures that it builds on."""
    may_renew: Callable[[], bool] | None = None
    """For a wide fixture: whether all the tests that quote it can be recorded again with it."""
    wanted: set[tuple[Sequences, str]] = field(default_factory=set)
    """The services that must be live in another run: in this session, or in a fixture's."""

    def __post_init__(self) -> None:
        self._services: dict[str, _Service] = {}
        self._thread = threading.get_ident()
        self._callers: dict[object, int] = {}

    def begin(
        self, matcher: Callable[[], Matcher], advice: Advice, is_recording: Callable[[], bool]
    ) -> None:
        """The session gives it the way to its cassette, which is read only when it is needed."""
        self._matcher, self._advice, self._is_recording = matcher, advice, is_recording

    # Which lines answer

    def judge(self, parsed: Parsed) -> Veto | None:
        """What tells whether a line with this request is out of its place."""
        if parsed.kind is CallKind.FUNCTION:
            return self._obstacle_within
        use = self._use_of(parsed)
        return partial(self._obstacle, use) if use else None

    def _obstacle(self, use: Use, line: Line) -> Obstacle | None:
        service = self._service(use.service)
        if self._is_current(service, line) and self._is_in_place(service, use.role, line):
            return None
        rule = "A service may have state, so a call answers only after the same writes, in order."
        return OutOfSequence(line, f"other calls to {use.service} before it", rule)

    def _obstacle_within(self, function: Line) -> Obstacle | None:
        """Only its first call to each service can be judged, since the others follow that one."""
        first: dict[str, tuple[Use, Line]] = {}
        within = self._recorded.with_uses(self._cassette.within(function))
        for use, line in sorted(within, key=lambda each: -generation_of(each[1])):
            first.setdefault(use.service, (use, line))
        for use, line in first.values():
            if found := self._obstacle(use, line):
                rule = f"The calls to {use.service} before it have changed"
                return OutOfSequence(function, found.what, rule, is_of_source=True)
        return None

    def _is_current(self, service: _Service, line: Line) -> bool:
        return not service.is_live and generation_of(line) == service.generation

    def _is_in_place(self, service: _Service, role: Role, line: Line) -> bool:
        place = line.sequence
        if role not in _IN_ORDER or (role is Role.WRITE and self._resumes_a_job):
            return True
        if place is None:  # An older release did not store it, so only a newer write tells.
            return role is Role.WRITE or not service.left_behind
        if not self._has_an_order(line):
            return True
        if place.caller not in service.shuffled and self._is_next(service, place):
            return True
        # A loop over a set makes its writes in any order. Nothing else answers after that.
        is_strict = service.has_live_writes or (self.is_of_a_test and self._is_recording())
        if role is Role.READ or is_strict:
            return False
        first = self._recorded.first_of_its_loop(line)
        is_due = first.sequence is not None and self._was_made(first.sequence.after)
        return is_due and service.shuffled.get(place.caller, first) is first

    def _is_next(self, service: _Service, place: Place) -> bool:
        if place.after and place.after not in self._recorded.by_stamp:
            return True  # That write was an error which has been tried again, or it has drifted.
        is_past = (place.after or place.caller) in service.left_behind
        return self._was_made(place.after) and not is_past

    def _was_made(self, write: Stamp | None) -> bool:
        line = self._recorded.by_stamp.get(write) if write else None
        return line is None or line in self._matcher().used

    def _has_an_order(self, line: Line) -> bool:
        if line.sequence is None or line.sequence.caller == _NO_ORDER:
            return False
        # All that share an MCP client look like one caller.
        return not (line.sequence.caller == _OF_MCP and self._recorded.has_overlaps)

    # What a session tells it

    def replayed(self, parsed: Parsed, line: Line) -> None:
        if parsed.kind.is_code:
            for use, inner in self._recorded.with_uses(self._cassette.within(line)):
                if self._is_current(self._service(use.service), inner):
                    self._note_replay(use, inner, parsed, line)
        elif own := self._use_of(parsed):
            self._note_replay(own, line, parsed, line)

    def _note_replay(self, use: Use, line: Line, parsed: Parsed, answer: Line) -> None:
        """`answer` is the line that `parsed` has found: `line` itself, or a function around it."""
        service, caller = self._service(use.service), self._caller(use, parsed.content)
        service.is_touched = True
        service.is_unheard |= use.role in (Role.WRITE, Role.OPENING)
        if use.role in _IN_ORDER:
            recording = _recording_of(line)
            service.reached[recording] = max(line.seq, service.reached.get(recording, 0))
        if use.role is not Role.WRITE:
            return
        if parsed.hash != answer.key.content_hash:
            service.is_resumed = False  # It has heard another id, say, than the test has now.
        place = line.sequence
        has_an_order = self._has_an_order(line) and not self._resumes_a_job
        if place and has_an_order and not self._is_next(service, place):
            service.shuffled[place.caller] = self._recorded.first_of_its_loop(line)
        self._note_write(service, line, caller)

    def recording(self, parsed: Parsed, line: Line) -> None:
        """Give the line of a live call its place."""
        if (use := self._use_of(parsed)) is None:
            return
        service, caller = self._service(use.service), self._caller(use, parsed.content)
        line.sequence = Place(service.generation, caller, service.last_writes.get(caller))
        if use.service == parsed.content.url and parsed.kind is CallKind.HTTP:
            line.sequence.service = use.service
        service.is_touched = True
        if use.role is Role.WRITE:
            service.has_live_writes = True
            self._note_write(service, line, caller)

    def _note_write(self, service: _Service, line: Line, caller: int) -> None:
        service.unread.append(line)
        if caller != _NO_ORDER:
            service.last_writes[caller] = stamp(line)
        if line.sequence:
            service.left_behind.add(line.sequence.after or line.sequence.caller)

    # Whether a call may go live

    def check_live_call(self, parsed: Parsed) -> None:
        """Raise a refusal if the call's service has not heard what came before it."""
        if (use := self._use_of(parsed)) is None:
            return
        name, service = use.service, self._service(use.service)
        for fixture in self.fixtures():
            if fixture._cannot_go_on_for_a_test(name):
                raise self._stop(fixture, name)
        if service.is_live or (service.is_resumed and not self._has_moved_on(name)):
            return
        if (self, name) in self.wanted and self.is_of_a_test:
            raise self._stop(self, name)  # Such as a clean-up, which the next attempt will make.
        if not self._is_finished:
            if self.is_of_a_test and service.is_unheard and self._was_deleted(name):
                raise self._stop(self, name)
            return
        if service.is_unheard:
            if self.is_of_a_test or self._has_moved_on(name):
                raise self._stop(self, name)
        elif use.role is Role.WRITE and not service.has_live_writes and self._recorded.to(name):
            # What follows this write in the old recording is void. So all of that must go.
            if not service.is_touched and self.may_renew is None and not self._needs_along(name):
                self._renew(service)
            elif self.is_of_a_test:
                raise self._stop(self, name)

    def _cannot_go_on_for_a_test(self, name: str) -> bool:
        service = self._services.get(name)
        if service is None or not service.is_unheard or not self._is_finished:
            return False
        is_ours = is_loopback(name)  # Such a server is mostly started for the run.
        return is_ours or self._has_moved_on(name) or bool(self.may_renew and self.may_renew())

    def _has_moved_on(self, name: str) -> bool:
        """Whether the service cannot be in the state that the replayed calls left it in."""
        return name.startswith("mcp:") or any(self._unmade_writes(name))

    def _was_deleted(self, name: str) -> bool:
        """A test that failed has still cleaned up, so there is nothing to resume."""
        return any(line.address.method == "DELETE" for line in self._unmade_writes(name))

    def _stop(self, owner: Sequences, name: str) -> Refusal:
        return Refusal(
            f"A live call to {name} would not find the state that the recording had.\n"
            f"  cassette: {shown(owner._cassette.path)}\n"
            "  The call was not made. All the calls to that service must be recorded together.\n"
            f"  {self._want(owner, name)}",
            UNHEARD,
        )

    def _want(self, owner: Sequences, name: str) -> str:
        """Ask for another run, if one could help. Gives the user's remedy."""
        if self._is_recording() and (owner.may_renew is None or owner.may_renew()):
            self.wanted.add((owner, name))
            self.wanted.update((self, other) for other in self._needs_along(name, owner))
        advice = owner._advice
        if advice.update and owner.is_of_a_test:
            return f"To pay only for what changed: {advice.update()}"
        return f"To record the whole test anew: {advice.fresh()}"

    def _needs_along(self, name: str, owner: Sequences | None = None) -> list[str]:
        """The services that must go live with one that cannot be resumed, lest they stop the test.

        One can do so if it is sent a write and then another call, and has calls still to come.
        """
        if not self.is_of_a_test or (owner or self)._can_be_resumed(name):
            return []
        found = []
        for other in self._recorded.services - {name, *self.live}:
            calls = self._recorded.latest_to(other)
            writes = any(use.role is Role.WRITE for use, _ in calls[:-1])
            if writes and any(line not in self._matcher().used for _, line in calls):
                found.append(other)
        return found

    def _can_be_resumed(self, name: str) -> bool:
        """A wide fixture's service cannot, since the fixture is torn down after each attempt."""
        return self.may_renew is None and self._recorded.leaves_a_lasting_state(name)

    # What can be told only afterwards

    def fault_in(self, calls: Sequence[SentCall]) -> Refusal | None:
        """The refusal for calls that, taken together, did not see what a live run would."""
        has_live_calls = any(call.recorded for call in calls)
        lost = forgotten_answer(calls) if has_live_calls and self.is_of_a_test else None
        if lost is None:
            return self._skipped_write()
        if lost.sequence and not lost.sequence.service:
            self._want(self, receiver_of(lost.address.url))  # It names a file, say.
        return Refusal(
            f"{receiver_of(lost.address.url)} no longer has the answer to recorded call "
            f"{lost.seq + 1}, which a live call has named.\n"
            f"  cassette: {shown(self._cassette.path)}\n"
            f"  {self._want(self, lost.address.url)}",
            UNHEARD,
        )

    def _skipped_write(self) -> CassetteMiss | None:
        """Where tasks or threads race, a write may come late. This one has not come at all."""
        for name, service in self._services.items():
            for line in self._unmade_writes(name) if service.reached else ():
                reached = service.reached.get(_recording_of(line), 0)
                is_before = line.seq + (line.overlaps or 0) < reached
                # An older release's cassette still replays, but an update must not keep it so.
                is_known = line.sequence is not None or (self.is_of_a_test and self._is_recording())
                counts = is_known and not self._resumes_a_job
                if is_before and counts and line.ending is Ending.COMPLETE:
                    return CassetteMiss(
                        f"Recorded call {line.seq + 1} may have written to {name}, and was not "
                        f"made.\n  cassette: {shown(self._cassette.path)}\n"
                        "  Later calls to that service got the answers that followed it.\n"
                        f"  {self._want(self, name)}",
                        SKIPPED,
                    )
        return None

    def superseded(self) -> list[Line]:
        """The lines of the services that have a newer generation."""
        renewed = [name for name, service in self._services.items() if service.generation]
        return [
            line
            for name in renewed
            for _, line in self._recorded.to(name)
            if generation_of(line) < self._services[name].generation
        ]

    # The services

    def _service(self, name: str) -> _Service:
        if name not in self._services:
            service = self._services[name] = _Service(self._recorded.generations.get(name, 0))
            theirs = filter(None, (each._services.get(name) for each in self.fixtures()))
            is_changed = any(each.has_live_writes for each in theirs)
            service.is_resumed = not is_changed and self._has_heard_an_attempt(name)
            is_due = is_changed or (name in self.live and not service.is_resumed)
            if is_due and self._is_recording():
                self._renew(service)
        return self._services[name]

    def _has_heard_an_attempt(self, name: str) -> bool:
        if not self.attempted_since or name in self.not_resumed:
            return False
        dates = [line.at for _, line in self._recorded.latest_to(name)]
        return min(dates, default="") >= self.attempted_since and self._can_be_resumed(name)

    def _renew(self, service: _Service) -> None:
        service.is_live = True
        service.generation += bool(self._cassette.answers)

    def _use_of(self, parsed: Parsed) -> Use | None:
        use = use_of(parsed.kind, parsed.content)
        if use or parsed.kind is not CallKind.HTTP:
            return use
        # A call to a model reads what its provider keeps for the test, such as a file.
        for each in self, *self.fixtures():
            if each._services:
                name = receiver_of(parsed.content.url)
                if name in each._services and each._services[name].is_named_in(parsed.text):
                    return Use(name, Role.READ)
        # Once a provider has lost an answer, all the calls to that address are recorded anew.
        url = parsed.content.url
        is_renewed = url in self.live or url in self._recorded.generations
        return Use(url, Role.ASIDE) if is_renewed else None

    def _caller(self, use: Use, content: Content) -> int:
        """A number for the task that makes the call. Other threads and processes have no order."""
        if use.role not in _IN_ORDER:
            return _NO_ORDER
        if is_mcp(content):
            return _OF_MCP
        thread, task = this_caller()
        if thread != self._thread or context.child.get():
            return _NO_ORDER
        return self._callers.setdefault(task, len(self._callers))

    # The cassette

    @property
    def _cassette(self) -> Cassette:
        return self._matcher().cassette

    @cached_property
    def _recorded(self) -> RecordedSequences:
        return RecordedSequences(self._cassette)

    @property
    def _is_finished(self) -> bool:
        """A test's is so once it has passed, whatever was added to it since."""
        return bool(self._cassette.finishes) if self.is_of_a_test else self._cassette.finished

    @property
    def _resumes_a_job(self) -> bool:
        return self._is_recording() and not (self.is_of_a_test or self._is_finished)

    def _unmade_writes(self, name: str) -> Iterator[Line]:
        service, used = self._services[name], self._matcher().used
        if len(used) < len(self._cassette.calls):
            for use, line in self._recorded.to(name):
                if use.role is Role.WRITE and line not in used and self._is_current(service, line):
                    yield line


def _recording_of(line: Line) -> object:
    """Another run has its own count, and an MCP server with other arguments its own state."""
    return line.run, *map(line.fingerprints.get, ("mcp-arguments", "mcp-environment"))
