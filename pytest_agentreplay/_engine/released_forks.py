"""The way of a forked child through the lines that the first release recorded.

There each child had a copy of the session that was open at the fork. So identical calls in several
processes share one line, and a pool's calls are in the cassette of the fixture that started it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from .._cassette.lines import Line
from .._matching.content import Parsed
from .._matching.matcher import Matcher


class ReleasedCopy:
    """A matcher of one child's own, which starts from the lines that were `used` at the fork."""

    def __init__(self, original: Callable[[], Matcher], used: set[Line]) -> None:
        self._original = original
        self._used = used

    def find(self, parsed: Parsed, parent: str) -> Line | None:
        matcher = self.matcher
        if len(matcher.used) >= len(matcher.cassette.calls):
            return None
        found = matcher.as_sent(parsed, parent) or matcher.find(parsed, parent)
        if isinstance(found, Line):
            return found
        # Or else a call that the child makes once more than it did would be answered after all.
        self._original().used.update(filter(self._released.__contains__, matcher.used))
        return None

    @functools.cached_property
    def matcher(self) -> Matcher:
        original = self._original()
        matcher = original.afresh(original.cassette, original.settings)
        matcher.used.update(self._used, set(original.cassette.calls) - self._released)
        return matcher

    @functools.cached_property
    def _released(self) -> set[Line]:
        calls = self._original().cassette.calls
        later = {line.run for line in calls if line.v > 1}
        return {line for line in calls if line.run not in later}
