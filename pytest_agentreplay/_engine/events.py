"""What happened while a cassette was open, as events of a journal.

Hits wait in memory, so that a replayed test costs one write. A recording or a phase is written at
once, and takes all that came before it along.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from .._journal.journal import Journal, left_executing
from .._support.errors import AgentReplayError, CassetteMiss
from .._support.model import Mode

if TYPE_CHECKING:
    from .calls import SentCall
    from .session import Session

CACHE_FOLDER = "agent-replay"
MAX_BYTES = 16 * 2**20
"""Of all runs in pytest's cache folder. The last run is kept whatever its size."""

Event = dict[str, Any]
_gmtime = time.gmtime


class _Address(msgspec.Struct):
    method: str = ""
    url: str = ""


_address = msgspec.json.Decoder(_Address).decode


class EventLog:
    def __init__(
        self, session: Session, journal: Journal | None, run_id: str, test: str = ""
    ) -> None:
        self.journal = journal
        self.run_id = run_id
        self.is_optional = True
        """Nobody asked for this journal, so trouble with its files must not fail a test."""
        self.is_wanted = True
        """If not, nothing is written until a phase begins."""
        self.prepare: Callable[[], None] = lambda: None
        """Called before the first write."""
        self._session = session
        self._redact = session.secrets.redact
        self._test = test
        self._lock = threading.RLock()
        self._events: list[Event] = []
        self._written = 0
        self._exchanges = 0
        self._refusals = 0
        self._under_way: list[SentCall] = []
        session.on_write.append(self.flush)
        session.on_close.append(lambda passed: self._scrub())

    def events(self) -> list[Event]:
        """Those of this opening of the cassette."""
        with self._lock:
            self._catch_up()
            return [dict(event) for event in self._events]

    def left_executing(self) -> list[str]:
        with self._lock:
            events = self._events
            if self.journal:
                events = self.journal.read_filtered(self.run_id, 0, ["phase"])
        test = self._redact(self._test)
        return [event["step"] for event in left_executing(events) if event.get("test", "") == test]

    def add(self, event: Event) -> None:
        self._session.learn_secrets()
        with self._lock:
            self._catch_up()
            self._events.append(self._stamped(event))
            self.is_wanted = True
            self.flush()

    def flush(self) -> None:
        with self._lock:
            if self.journal is None or not self.is_wanted:
                return
            self._catch_up()
            if waiting := self._events[self._written :]:
                with self._writing():
                    if not self._written:
                        self.prepare()
                    self.journal.extend(self.run_id, waiting)
                self._written = len(self._events)

    def _catch_up(self) -> None:
        session = self._session
        new, refusals = session.exchanges[self._exchanges :], session.refusals[self._refusals :]
        self._exchanges += len(new)
        self._refusals += len(refusals)
        if new or refusals:
            session.secrets.learn_environment()
        exchanges, self._under_way = self._under_way + new, []
        for exchange in exchanges:
            if session.mode is Mode.OFF:
                break
            if exchange.replayed or exchange.line.at:
                self._events.append(self._of_exchange(exchange))
            else:
                self._under_way.append(exchange)
        for halt in refusals:
            kind = "miss" if isinstance(halt, CassetteMiss) else "error"
            message = str(halt).partition("\n")[0]
            event = {"kind": kind, "phase": halt.phase, "cause": halt.cause, "message": message}
            self._events.append(self._stamped(event))

    def _of_exchange(self, exchange: SentCall) -> Event:
        line, address = exchange.line, _Address()
        with contextlib.suppress(msgspec.MsgspecError):
            address = _address(line.request)
        event = self._stamped(
            {"kind": "hit" if exchange.replayed else "recorded", "phase": exchange.phase}
        )
        return event | {
            "method": address.method,
            "url": self._redact(address.url),
            "key": line.name,
        }

    def _stamped(self, event: Event) -> Event:
        fields = {"kind": event["kind"], "test": self._test, **event}
        kept = {name: value for name, value in fields.items() if value != "" or name == "message"}
        return self._cleaned(kept) | {"at": time.strftime("%Y-%m-%dT%H:%M:%SZ", _gmtime())}

    def _cleaned(self, event: Event) -> Event:
        return {
            name: self._redact(value) if name in _FREE_TEXT and isinstance(value, str) else value
            for name, value in event.items()
        }

    def _scrub(self) -> None:
        """An event may have been written before anything showed that it holds a secret."""
        if not self._events:
            return
        self._session.learn_secrets()
        with self._lock:
            written = self._events[: self._written]
            self._events = [self._cleaned(event) for event in self._events]
            if self.journal and written != self._events[: self._written]:
                from .._journal.scrub import scrub

                with self._writing():
                    scrub(self.journal.folder, self.run_id, self._cleaned)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            assert self.journal
            message = f"{self.journal.folder}: cannot write the journal: {error.strerror}."
            self.journal = None
            if not self.is_optional:
                raise AgentReplayError(message) from None


_FREE_TEXT = frozenset(["test", "phase", "step", "name", "message", "cause", "url"])

diaries: dict[Session, EventLog] = {}
"""Of the cassettes that pytest has open."""
