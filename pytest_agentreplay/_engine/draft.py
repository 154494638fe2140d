"""A draft, whose borrowed answers wait in a temporary file until the run is over."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path

from .._cassette.lines import AnyLine, Line
from .._cassette.reading import Cassette, load
from .._support import disk
from .._support.errors import AgentReplayError
from .._support.model import Content
from .fallback import Borrowed
from .file import CassetteFile, Renewal


class Draft(CassetteFile):
    """A cassette whose new lines go to a file in `folder`, where late secrets can be scrubbed."""

    def __init__(self, path: Path, folder: Path) -> None:
        super().__init__(path)
        self.renewal = Renewal.DRAFT
        self.borrowed: list[Borrowed] = []
        self._folder = folder
        self._has_ended = False

    @cached_property
    def cassette(self) -> Cassette:
        return load(self.path)

    @property
    def outdated(self) -> list[Line]:
        return [each.replaces for each in self.borrowed if each.replaces]

    @property
    def awaits_acceptance(self) -> bool:
        return self.written

    def accept(self) -> None:
        """It is settled when the run is over."""

    def end(self) -> None:
        """Refuse any further line, which would not be among those that its test passed with."""
        self._has_ended = True

    def check_writable(self) -> None:
        if self._has_ended:
            raise AgentReplayError("a call was made after its test had ended.")
        if self.target == self.path:
            private = self._folder / os.urandom(8).hex()
            disk.make_folder(private, 0o700)
            self.target = private / self.path.name
        super().check_writable()

    def append(self, line: AnyLine, content: Content | None = None, *, sync: bool = False) -> None:
        self.check_writable()
        super().append(line, content)
