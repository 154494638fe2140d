"""What a session reads from its file, which it does only when that is first needed.

A session's helpers hold this in place of the session. So nothing points back to that, and it is
freed as soon as its test ends.
"""

from __future__ import annotations

from functools import cached_property

from .._cassette.reading import Cassette
from .._matching.matcher import Matcher
from .._matching.surroundings import Surroundings
from .._support.model import Mode
from .._support.settings import Settings
from .file import CassetteFile


class Reading:
    """The matcher for one file, and whether that file may be recorded to."""

    def __init__(
        self, file: CassetteFile, mode: Mode, settings: Settings, around: Surroundings
    ) -> None:
        self._file = file
        self._mode = mode
        self._around = around
        self.settings = settings
        self.begun: Matcher | None = None
        """The matcher, once the file has been read."""

    def matcher(self) -> Matcher:
        if self.begun is None:
            self.begun = Matcher(self._file.cassette, self.settings, self._around)
        return self.begun

    def cassette(self) -> Cassette:
        return self.matcher().cassette

    def change_settings(self, settings: Settings) -> None:
        self.settings = settings
        if self.begun:
            self.begun.settings = settings

    @cached_property
    def may_record(self) -> bool:
        mode = self._mode
        return mode.may_record and not (mode is Mode.AUTO and self._file.cassette.finished)
