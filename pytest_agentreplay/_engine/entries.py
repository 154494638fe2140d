"""A call's place in its cassette and in its test's list of calls."""

from __future__ import annotations

import os
from dataclasses import dataclass

from .. import _generated
from .._cassette.lines import VERSION, Line, Volatile
from .._matching.content import Parsed
from .._matching.matcher import Matcher, Unmatched
from .._matching.stable import Stable
from .._model import Request, Response
from .answer import restore


@dataclass(slots=True, eq=False)
class Exchange:
    """A call as this run saw it."""

    line: Line
    request: Request | None
    """`None` for a call inside a replayed function, and for a function."""
    replayed: bool
    phase: str
    kept: Response | None = None
    is_as_stored: bool = False
    """Then its response is not kept: a long stream takes many times the memory of its line."""

    @property
    def response(self) -> Response | None:
        if self.is_as_stored and self.kept is None:
            self.kept = restore(
                self.line, None, self.request.method if self.request else ""
            ).response
        return self.kept


@dataclass(slots=True, eq=False)
class Slot:
    """The key that a live call was given when it was sent, and what its line will hold."""

    line: Line
    stable: Stable
    exchange: Exchange | None
    """`None` for a call that goes live but is in the cassette already."""


class Scribe:
    """Writes down the volatile values of one run."""

    def __init__(self, matcher: Matcher) -> None:
        self.run = os.urandom(4).hex()
        self._matcher = matcher
        self._sent: set[str] = set()
        self._issued: set[str] = set()
        self._last_place: object = None
        self._env: dict[str, str] = {}
        self._written: set[object] = set()

    def line(self, kind: str, unmatched: Unmatched, parsed: Parsed, seq: int) -> Line:
        """What is known when the call is sent."""
        self._sent.update(unmatched.stable.ids)
        volatile = Volatile(
            places=dict(self._matcher.stabiliser.places.seen),
            port=parsed.port,
            env=self._locations(parsed) if kind == "call" else {},
        )
        return Line(
            v=VERSION, type=kind, key=unmatched.key, volatile=volatile, seq=seq, run=self.run
        )

    def _locations(self, parsed: Parsed) -> dict[str, str]:
        from .._matching.locations import locations_in

        secrets = self._matcher.stabiliser.secrets
        place = parsed.content.url, parsed.port, secrets.version, secrets.environment
        if place != self._last_place:
            found = locations_in(parsed.content, parsed.port).items()
            self._last_place, self._env = place, {name: secrets.redact(url) for name, url in found}
        return self._env

    def note_issued(self, answer: bytes) -> None:
        """A provider in this very process makes its ids as we do. They are still not ours."""
        from .._matching.ids import mentions

        found = mentions(answer.decode(errors="replace"), _generated.generations)
        self._issued.update(each.digits for each in found if each.digits not in self._sent)

    def note_places(self, line: Line, result: bytes) -> None:
        """A function knows folders that no request has named."""
        from .._matching.places import named_in

        named = named_in(result.decode(errors="replace"), self._matcher.stabiliser.fixed_places())
        if named:
            line.volatile = line.volatile or Volatile()
            line.volatile.places = named | line.volatile.places

    def complete(self, line: Line, stable: Stable) -> None:
        """Fill in the rest as the line is written."""
        matcher = self._matcher
        _, fingerprints, ids = stable
        declared = enumerate(map(matcher.stabiliser.text, matcher.declared))
        volatile = line.volatile or Volatile()
        volatile.secrets = fingerprints
        volatile.ids += [each for each in ids if each not in self._issued and self._is_new(each)]
        volatile.declared |= {index: value for index, value in declared if self._is_new(index)}
        volatile.renamed += [pair for pair in matcher.renamed() if self._is_new(pair)]
        line.volatile = None if volatile == Volatile() else volatile

    def _is_new(self, value: object) -> bool:
        is_new = value not in self._written
        self._written.add(value)
        return is_new
