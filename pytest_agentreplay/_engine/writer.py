"""Writes the lines of one run, with its volatile values. A replay never imports this."""

from __future__ import annotations

import os

from .._cassette.lines import VERSION, Line, Totals, Volatile
from .._cassette.writing import now
from .._matching.content import Parsed
from .._matching.matcher import Matcher, Unmatched
from .._matching.stored import StoredRequest
from .._matching.volatile.ids import mentions
from .._matching.volatile.locations import locations_in
from .._matching.volatile.places import named_in
from .._support import generated
from .answer import Answer
from .calls import Reservation
from .file import CassetteFile
from .storing import store


class LineWriter:
    """The caller has the session's lock."""

    def __init__(self, matcher: Matcher, file: CassetteFile) -> None:
        self.run = os.urandom(4).hex()
        self._matcher = matcher
        self._file = file
        self._secrets = matcher.forms.secrets
        self._secrets_at_first_call: int | None = None
        self._sent: set[str] = set()
        self._issued: set[str] = set()
        self._last_place: object = None
        self._env: dict[str, str] = {}
        self._written: set[object] = set()

    def begin(self, kind: str, unmatched: Unmatched, parsed: Parsed, seq: int) -> Line:
        """A line with what is known when the call is sent."""
        self._file.check_writable()
        if self._secrets_at_first_call is None:
            self._secrets_at_first_call = self._secrets.version
        self._sent.update(unmatched.stable.ids)
        volatile = Volatile(
            places=dict(self._matcher.forms.places.seen),
            port=parsed.port,
            env=self._locations(parsed) if kind == "call" else {},
        )
        return Line(
            v=VERSION, type=kind, key=unmatched.key, volatile=volatile, seq=seq, run=self.run
        )

    def store(self, answer: Answer, line: Line) -> None:
        store(answer, line, self._secrets)

    def write(self, reservation: Reservation, answer: bytes) -> None:
        line, text = reservation.line, answer.decode(errors="replace")
        # A provider in this very process makes its ids as we do. They are still not ours.
        found = mentions(text, generated.generations)
        self._issued.update([each.digits for each in found if each.digits not in self._sent])
        volatile = line.volatile or Volatile()
        if line.type != "call":  # A function knows folders that no request has named.
            named = named_in(text, self._matcher.forms.fixed_places())
            volatile.places = named | volatile.places
        self._complete(volatile, reservation.stable)
        line.volatile, line.at = None if volatile == Volatile() else volatile, now()
        self._file.append(line, reservation.stable.content)

    def finish(self, owner: str, totals: Totals | None) -> None:
        owner = self._secrets.redact(owner)
        line = Line(v=VERSION, type="finished", owner=owner, totals=totals, run=self.run, at=now())
        self._file.append(line, sync=True)

    def scrub(self) -> None:
        """A secret may have been written before anything showed that it is one."""
        if self._secrets.version != self._secrets_at_first_call:
            from .scrub import scrub

            with self._file.held():
                scrub(self._file.target, self._secrets)

    def _locations(self, parsed: Parsed) -> dict[str, str]:
        secrets = self._secrets
        place = parsed.content.url, parsed.port, secrets.version, secrets.environment
        if place != self._last_place:
            found = locations_in(parsed.content, parsed.port).items()
            self._last_place, self._env = place, {name: secrets.redact(url) for name, url in found}
        return self._env

    def _complete(self, volatile: Volatile, stable: StoredRequest) -> None:
        matcher = self._matcher
        _, volatile.secrets, ids = stable
        declared = enumerate(map(matcher.forms.text, matcher.declared))
        volatile.ids += [each for each in ids if each not in self._issued and self._is_new(each)]
        volatile.declared |= {index: value for index, value in declared if self._is_new(index)}
        volatile.renamed += filter(self._is_new, matcher.renamed())

    def _is_new(self, value: object) -> bool:
        is_new = value not in self._written
        self._written.add(value)
        return is_new
