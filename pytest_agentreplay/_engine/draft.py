"""Calls with borrowed answers. They reach the cassette only if their test passes."""

from __future__ import annotations

import shutil
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec import structs

from .._cassette import writing
from .._cassette.lines import Key, Line, encode_line
from .._cassette.reading import Cassette, Fault, as_utf8, cause_of, load, parse, rows
from .._cassette.rebuilding import without
from .._support.errors import AgentReplayError
from .._support.model import Content
from .file import CassetteFile


@dataclass(frozen=True, slots=True)
class Borrowing:
    """Where a borrowed answer came from."""

    changes: list[str]
    """How today's request differs from the one that it was given to."""
    at: str = ""
    """When the provider gave it."""
    line: Line | None = None
    """The line of this cassette that the new one replaces."""


class Draft(CassetteFile):
    """Reads the cassette, but writes to a temporary file, where late secrets can be scrubbed."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.borrowings: dict[Key, Borrowing] = {}
        self._settled = False

    @cached_property
    def cassette(self) -> Cassette:
        return load(self.path)

    @property
    def awaits_acceptance(self) -> bool:
        return False

    def check_writable(self) -> None:
        if self._settled:
            raise AgentReplayError("a call was made after its test had ended.")
        if self.target == self.path:
            self.target = Path(tempfile.mkdtemp(prefix="agent-replay-"), self.path.name)
        super().check_writable()

    def append(self, line: Line, content: Content | None = None, *, sync: bool = False) -> None:
        self.check_writable()
        super().append(line, content)

    def settle(self, *, keep: bool) -> None:
        """Put the new calls into the cassette, or forget them. `written` then tells which."""
        drafted, self.written, self._settled = self.written, False, True
        try:
            if keep and drafted:
                draft = self._dated(self.target.read_bytes())
                self.written = writing.rewrite(self.path, lambda old: self._merged(old, draft))
        except OSError as error:
            raise AgentReplayError(
                f"{self.path}: cannot write the cassette: {cause_of(error, self.path)}."
            ) from None
        finally:
            if self.target != self.path:
                shutil.rmtree(self.target.parent, ignore_errors=True)

    def _dated(self, draft: bytes) -> bytes:
        """An answer is as old as its recording."""
        lines = []
        for row in rows(draft):
            each = self.borrowings.get(row.line.key) if row.line and row.line.key else None
            if row.line and each and each.at:
                lines.append(encode_line(structs.replace(row.line, at=each.at)))
            else:
                lines.append(row.data + b"\n")
        return b"".join(lines)

    def _merged(self, old: bytes, draft: bytes) -> bytes | None:
        now = parse(old, self.path)
        if _identity(now) != _identity(self.cassette):
            return None  # Another worker ran the same fixture, and was first.
        if any(each.fault is Fault.CONFLICT for each in now.skipped):
            raise AgentReplayError(f"{self.path}: not rewritten, as it has a merge conflict.")
        replaced = {
            each.line.key for each in self.borrowings.values() if each.line and each.line.key
        }
        finishes = parse(draft, self.path).finishes
        totals = finishes[-1].totals if finishes else None
        return without(as_utf8(old) + b"\n" + draft, self.path, replaced, totals)


def _identity(cassette: Cassette) -> set[tuple[Key, str]]:
    return {(key, line.run) for key, line in cassette.answers.items()}
