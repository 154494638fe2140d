"""The sequences in a cassette: its lines by service, read only as far as they are asked about."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set
from functools import cached_property

from .._cassette.lines import Line
from .._cassette.reading import Cassette
from .._cassette.stamps import Stamp, stamp
from .._matching.mcp import subject_of
from .._providers.endpoints import is_model_path
from .._support.hosts import is_loopback, receiver_of
from .._support.model import CallKind, Ending
from .services import Role, Use, use_of


def generation_of(line: Line) -> int:
    return line.sequence.generation if line.sequence else 0


def _service_of(line: Line) -> str:
    return (line.sequence.service if line.sequence else "") or receiver_of(line.address.url)


def _ends_with_its_process(use: Use, line: Line) -> bool:
    """Whether a call cleans up, or needs a connection, a login or an id that a new run lacks."""
    if use.role is Role.OPENING or line.kind is not CallKind.HTTP:
        return True
    if line.address.method == "DELETE" or (line.teardown and use.role is Role.WRITE):
        return True
    return bool(line.volatile and (line.volatile.ids or line.volatile.stand_ins))


class RecordedSequences:
    """The calls of one cassette that went to services."""

    def __init__(self, cassette: Cassette) -> None:
        self._cassette = cassette

    def to(self, service: str) -> list[tuple[Use, Line]]:
        """In the order sent, and of every generation."""
        return self._by_service.get(service, [])

    @property
    def services(self) -> Set[str]:
        return self._by_service.keys()

    def latest_to(self, service: str) -> list[tuple[Use, Line]]:
        """As `to`, but only of the newest generation."""
        newest = self.generations.get(service, 0)
        return [(use, line) for use, line in self.to(service) if generation_of(line) == newest]

    def leaves_a_lasting_state(self, service: str) -> bool:
        """Whether a new process could go on from the state that these calls have made."""
        if is_loopback(service):  # Such a server is mostly started for the run.
            return False
        return not any(_ends_with_its_process(*each) for each in self.latest_to(service))

    def with_uses(self, lines: Iterable[Line]) -> Iterator[tuple[Use, Line]]:
        """Those of the lines that went to a service."""
        for line in lines:
            address = line.address
            if line.sequence is None and address.method == "POST" and is_model_path(address.url):
                continue  # To put its request together would take long.
            content = self._cassette.content(line)
            use = use_of(line.kind, content) if content else None
            if use or line.sequence:
                yield use or Use(_service_of(line), Role.READ), line

    def first_of_its_loop(self, write: Line) -> Line:
        """A loop is a row of writes by one caller to one address, or of calls of one MCP tool."""
        return self._loops.get(write, write)

    @cached_property
    def generations(self) -> dict[str, int]:
        """The newest of each service that has been recorded anew."""
        lines = sorted(filter(generation_of, self._cassette.calls), key=generation_of)
        return {_service_of(line): generation_of(line) for line in lines}

    @cached_property
    def by_stamp(self) -> dict[Stamp, Line]:
        return {stamp(line): line for line in self._cassette.calls}

    @cached_property
    def has_overlaps(self) -> bool:
        ended = (line for line in self._cassette.calls if line.ending is Ending.COMPLETE)
        return any(line.overlaps is not None for line in ended)

    @cached_property
    def _by_service(self) -> dict[str, list[tuple[Use, Line]]]:
        found: dict[str, list[tuple[Use, Line]]] = {}
        for use, line in self.with_uses(self._cassette.calls):
            found.setdefault(use.service, []).append((use, line))
        return found

    @cached_property
    def _loops(self) -> dict[Line, Line]:
        loops: dict[Line, Line] = {}
        for line in self._cassette.calls:
            after = line.sequence.after if line.sequence else None
            before = self.by_stamp.get(after) if after else None
            if before and self._operation(before) == self._operation(line):
                loops[line] = loops.get(before, before)
        return loops

    def _operation(self, line: Line) -> object:
        content = self._cassette.content(line)
        return (content.method, content.url, subject_of(content)) if content else line
