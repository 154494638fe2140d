"""The events of one open cassette: its hits, recordings, misses and phases.

Hits wait in memory, so that many replayed tests cost one write. A recording or a phase is written
at once, and takes all that came before it along.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from .._journal.journal import Journal, left_executing, stream_of
from .._journal.stream import Stream
from .._secrets.secrets import Secrets
from .._support.clock import real_time, to_the_second
from .._support.errors import AgentReplayError, CassetteMiss
from .._support.model import Mode
from .calls import Origin, SentCall
from .session import Observer, Session

CACHE_FOLDER = "agent-replay"
MAX_BYTES = 16 * 2**20
"""Of all runs in pytest's cache folder. The last run is kept whatever its size."""

Event = dict[str, Any]

_FREE_TEXT = frozenset(["test", "phase", "step", "name", "message", "cause", "url"])


class EventLog(Observer):
    """The observer that writes a session's events to a journal, under that session's lock."""

    def __init__(
        self,
        journal: Journal | None,
        run_id: str,
        test: str = "",
        *,
        stream: Stream | None = None,
        is_optional: bool = True,
        is_wanted: bool = True,
        prepare: Callable[[], None] = lambda: None,
    ) -> None:
        """Trouble with an optional journal fails no test. One that is not wanted yet gets nothing
        until a phase begins. `prepare` is called before the first write. The logs of one pytest
        run share its `stream`.
        """
        self.journal = journal
        self.run_id = run_id
        self._stream = stream or (stream_of(journal.folder, run_id) if journal else None)
        self._test = test
        self._is_optional = is_optional
        self._is_wanted = is_wanted
        self._prepare = prepare
        self._events: list[Event] = []
        self._written = self._calls = self._refusals = 0
        self._under_way: list[SentCall] = []

    def written(self, session: Session, call: SentCall) -> None:
        self.flush(session)

    def closing(self, session: Session, passed: bool) -> None:
        """An event may have been written before anything showed that it holds a secret."""
        if not self._events:
            return
        with session.secrets() as secrets:
            written = self._events[: self._written]
            self._events = [_cleaned(event, secrets) for event in self._events]
            if written != self._events[: self._written]:
                with self._writing():
                    self.scrubber(secrets)

    @property
    def scrubber(self) -> Callable[[Secrets], None]:
        """It takes the secrets out of all that the run has written to the journal."""
        return _scrubber(self._stream if self.journal else None)

    def events(self, session: Session) -> list[Event]:
        """Those of this opening of the cassette."""
        with session.lock:
            self._catch_up(session)
            return [dict(event) for event in self._events]

    def left_executing(self, session: Session) -> list[str]:
        journal, test = self.journal, session.redact(self._test)
        events = journal.read_filtered(self.run_id, 0, ["phase"]) if journal else self._events[:]
        return [event["step"] for event in left_executing(events) if event.get("test", "") == test]

    def add(self, session: Session, event: Event) -> None:
        with session.secrets() as secrets:
            self._catch_up(session)
            self._events.append(_cleaned(self._stamped(event), secrets))
            self.flush(session, is_wanted=True)

    def flush(self, session: Session, *, is_wanted: bool = False, may_wait: bool = False) -> None:
        """Give the stream all that has happened. If that `may_wait`, a later write takes it."""
        if self.journal is None or session.is_a_copy or not (is_wanted or self._is_wanted):
            return
        self._is_wanted = True
        with session.lock:
            self._catch_up(session)
            waiting = self._events[self._written :]
            if self.journal and self._stream:
                with self._writing():
                    if waiting and not self._written:
                        self._prepare()
                    if may_wait:
                        self._stream.hold(waiting)
                    else:
                        self._stream.extend(waiting)
                self._written = len(self._events)

    def _catch_up(self, session: Session) -> None:
        new, refusals = session.calls(self._calls), session.refusals[self._refusals :]
        self._calls += len(new)
        self._refusals += len(refusals)
        calls, self._under_way = self._under_way + new, []
        events = []
        for call in calls if session.mode is not Mode.OFF else ():
            is_replayed = call.origin is Origin.REPLAYED
            if is_replayed or call.line.at:  # A line has its date once it is written.
                address = call.line.address
                event = self._stamped(
                    {"kind": "hit" if is_replayed else "recorded", "phase": call.phase}
                )
                event.update(method=address.method, url=address.url, key=call.line.name)
                events.append(event)
            elif call.origin is Origin.LIVE:
                self._under_way.append(call)
        for each in refusals:
            kind = "miss" if isinstance(each, CassetteMiss) else "error"
            message = str(each).partition("\n")[0]
            event = {"kind": kind, "phase": each.phase, "cause": each.cause, "message": message}
            events.append(self._stamped(event))
        # A plain hit tells only what its cassette does, in its name and its line.
        if any(event["kind"] != "hit" or "phase" in event for event in events):
            with session.secrets() as secrets:
                events = [_cleaned(event, secrets) for event in events]
        self._events += events

    def _stamped(self, event: Event) -> Event:
        fields = {"kind": event["kind"], "test": self._test, **event}
        kept = {name: value for name, value in fields.items() if value != "" or name == "message"}
        kept["at"] = f"{to_the_second(int(real_time()))}Z"
        return kept

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            assert self.journal
            message = f"{self.journal.folder}: cannot write the journal: {error.strerror}."
            self.journal = None
            if not self._is_optional:
                raise AgentReplayError(message) from None


@lru_cache(maxsize=8)  # One serves all the tests of a run, and outlives them.
def _scrubber(stream: Stream | None) -> Callable[[Secrets], None]:
    def scrub_journal(secrets: Secrets) -> None:
        from .._journal.scrub import scrub

        if stream:
            stream.extend()  # What it holds may have the secret too.
            scrub(stream.path, lambda each: _cleaned(each, secrets))

    return scrub_journal


def _cleaned(event: Event, secrets: Secrets) -> Event:
    return {
        name: secrets.redact(value) if name in _FREE_TEXT and isinstance(value, str) else value
        for name, value in event.items()
    }
