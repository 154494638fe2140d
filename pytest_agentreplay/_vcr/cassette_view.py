"""One of our sessions in the guise of a vcrpy cassette, for tests and fixtures that read one."""

from __future__ import annotations

import enum
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._cassette.lines import Line
from .._cassette.requests import stored_request
from .._engine.answer import restore
from .._engine.calls import Origin
from .._engine.session import Session
from .._support.errors import AgentReplayError
from .._support.model import CallKind, Mode, Request, Response
from .filters import filtered_request
from .interaction import Interaction
from .messages import VcrRequest, their_request, their_response
from .options import Options


class _RecordMode(str, enum.Enum):
    """vcrpy's modes, for a suite that has not imported its own."""

    NONE = "none"
    ONCE = "once"
    NEW_EPISODES = "new_episodes"
    ALL = "all"


_MODES = {Mode.REPLAY: "none", Mode.AUTO: "once", Mode.RECORD: "new_episodes"}


class _Entry(NamedTuple):
    """A call in the cassette. Its two halves are made only for a test that reads them."""

    is_played: bool
    request: Callable[[], Request | None]
    response: Callable[[], Response | None]


class CassetteView:
    """The test's cassette, to be read. `unplayed` gives what is left of the one that it moves from.

    A call that was made shows the request of today, so an assertion on it tests today's code.
    """

    def __init__(
        self, session: Session, options: Options, unplayed: Callable[[], Sequence[Interaction]]
    ) -> None:
        self._session = session
        self._options = options
        self._unplayed = unplayed

    @property
    def record_mode(self) -> str:
        modes = getattr(sys.modules.get("vcr.record_mode"), "RecordMode", _RecordMode)
        return modes(_MODES.get(self._session.mode, "all"))

    @property
    def write_protected(self) -> bool:
        return not self._session.may_go_live()

    @property
    def requests(self) -> list[VcrRequest]:
        requests = filter(None, (entry.request() for entry in self._entries()))
        return [filtered_request(each, self._options) or their_request(each) for each in requests]

    @property
    def responses(self) -> list[dict[str, Any]]:
        return [their_response(r) for entry in self._entries() if (r := entry.response())]

    @property
    def data(self) -> list[tuple[VcrRequest, dict[str, Any]]]:
        return list(zip(self.requests, self.responses, strict=False))

    @property
    def play_counts(self) -> Counter[int]:
        return Counter(index for index, entry in enumerate(self._entries()) if entry.is_played)

    @property
    def play_count(self) -> int:
        return len(self.play_counts)

    @property
    def all_played(self) -> bool:
        return all(entry.is_played for entry in self._entries())

    def __len__(self) -> int:
        return len(self._entries())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise _NotOffered(
            f"The test uses `{name}` of a vcrpy cassette, but pytest-agent-replay handles this "
            "test, and does not offer that. The agent_replay fixture has the test's calls."
        )

    def _entries(self) -> list[_Entry]:
        cassette = self._session.cassette()

        def stored(line: Line) -> _Entry:
            return _Entry(
                False, lambda: stored_request(cassette, line), lambda: restore(line, None).response
            )

        def made(call: Any, is_played: bool) -> _Entry:
            return _Entry(is_played, lambda: call.request, lambda: call.response)

        entries = {line: stored(line) for line in cassette.calls if line.kind is CallKind.HTTP}
        for call in self._session.calls():
            if call.kind is CallKind.HTTP and call.request and call.origin is not Origin.GIVEN:
                entries[call.line] = made(call, call.replayed)
        return [*entries.values(), *(made(each, False) for each in self._unplayed())]


class _NotOffered(AgentReplayError, AttributeError):
    """The error for the rest of vcrpy's cassette. `getattr` with a default gets its default."""
