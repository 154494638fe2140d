"""A draft, whose borrowed answers reach the cassette only if their test passes."""

from __future__ import annotations

import shutil
import tempfile
from functools import cached_property
from pathlib import Path

from .._cassette import writing
from .._cassette.lines import AnyLine, Key
from .._cassette.reading import Cassette, Fault, as_utf8, cause_of, load, parse
from .._cassette.rebuilding import without
from .._support.errors import AgentReplayError
from .._support.model import Content
from .file import CassetteFile
from .sources import Borrowed


class Draft(CassetteFile):
    """A cassette whose new lines wait in a temporary file, where late secrets can be scrubbed."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.borrowed: list[Borrowed] = []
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

    def append(self, line: AnyLine, content: Content | None = None, *, sync: bool = False) -> None:
        self.check_writable()
        super().append(line, content)

    def settle(self, *, keep: bool) -> None:
        """Put the new calls into the cassette, or forget them. `written` then tells which."""
        drafted, self.written, self._settled = self.written, False, True
        try:
            if keep and drafted:
                draft = self.target.read_bytes()
                self.written = writing.rewrite(self.path, lambda old: self._merged(old, draft))
        except OSError as error:
            raise AgentReplayError(
                f"{self.path}: cannot write the cassette: {cause_of(error, self.path)}."
            ) from None
        finally:
            if self.target != self.path:
                shutil.rmtree(self.target.parent, ignore_errors=True)

    def _merged(self, old: bytes, draft: bytes) -> bytes | None:
        now = parse(old, self.path)
        if _identity(now) != _identity(self.cassette):
            return None  # Another worker ran the same fixture, and was first.
        if any(each.fault is Fault.CONFLICT for each in now.skipped):
            raise AgentReplayError(f"{self.path}: not rewritten, as it has a merge conflict.")
        replaced = {
            each.replaces.key for each in self.borrowed if each.replaces and each.replaces.key
        }
        finishes = parse(draft, self.path).finishes
        totals = finishes[-1].totals if finishes else None
        return without(as_utf8(old) + b"\n" + draft, self.path, replaced, totals)


def _identity(cassette: Cassette) -> set[tuple[Key, str]]:
    return {(key, line.run) for key, line in cassette.answers.items()}
