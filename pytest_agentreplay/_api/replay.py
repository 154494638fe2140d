"""What the `agent_replay` fixture and `use_cassette` give."""

from __future__ import annotations

import os
import re
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from .._engine.events import EventLog, diaries
from .._engine.session import Session
from .._functions.declared import declare
from .._support.errors import AgentReplayError

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from contextlib import AbstractContextManager

    import respx

    from .._agents.running import AgentRun
    from .._clients.proxy.serving import Proxy
    from .._functions.phases import Step
    from .._functions.windows import Instant, Window, Windows
    from .._journal.journal import Journal
    from .._providers.meaning import ToolCall, Usage
    from .._review.call import Call

Result = TypeVar("Result")


class Replay:
    """An open cassette."""

    def __init__(self, session: Session, diary: EventLog | None = None) -> None:
        self._session = session
        self._diary = diary or diaries.get(session) or EventLog(session, None, "")

    def __repr__(self) -> str:
        return f"<Replay {self.mode} {self.path}>"

    @property
    def mode(self) -> str:
        """`auto`, `replay`, `record`, `fresh` or `off`."""
        return self._session.mode.value

    @property
    def path(self) -> Path:
        return self._session.file.path

    @property
    def calls(self) -> list[Call]:
        """This run's HTTP calls so far, in the order sent."""
        from .._review.session_calls import calls_of

        return calls_of(self._session)

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The tools that the models called, in order."""
        from .._review.call import tool_calls_of

        return tool_calls_of(self.calls)

    @property
    def usage(self) -> Usage:
        from .._review.call import usage_of

        return usage_of(self.calls)

    @property
    def cost(self) -> float | None:
        """Dollars for all model calls, live or replayed. `None` if any has no known price."""
        from .._review.call import cost_of

        return cost_of(self.calls)

    def volatile(self, value: Any) -> None:
        """Declare a value that differs between runs, or an `re.Pattern` for such values.

        Values pair up with the recorded ones by the order in which they are declared.
        """
        try:
            declare(self._session, _declared(value, "volatile"))
        except ValueError as error:
            raise AgentReplayError(f"Bad volatile value: {error}.") from None

    def secret(self, value: str | re.Pattern[str]) -> None:
        """Declare a value, or an `re.Pattern` for values, that must never be written."""
        declared = _declared(value, "secret")
        if isinstance(declared, str) and len(declared) < 4:
            raise AgentReplayError("A secret needs 4 characters, or it would be found everywhere.")
        self._session.secrets.declare(declared)

    @cached_property
    def routes(self) -> respx.Router:
        """Asked before the cassette, whichever client calls. What it answers is not recorded."""
        from .routes import router_for

        return router_for(self._session)

    def window(
        self,
        start: Instant,
        end: Instant,
        fn: Callable[[], Result],
        name: str | None = None,
        signature: Any = None,
        *,
        note: str = "",
    ) -> Result:
        """Call `fn()` unless this range is done, and give its result. Await it if `fn` is async.

        `signature` is whatever else the result depends on. `note` says why, and is not in the key.
        """
        __tracebackhide__ = True
        result: Result = self._windows.run(start, end, fn, name, signature, note)
        return result

    @property
    def windows(self) -> list[Window]:
        """The windows that are done, in this run or an earlier one."""
        return self._windows.done()

    @cached_property
    def _windows(self) -> Windows:
        from .._functions.windows import Windows

        return Windows(self._session)

    def phase(self, name: str, cycle: int = 1) -> AbstractContextManager[Step]:
        """Journal a block's start and its outcome. Calls and misses within it name its step."""
        from .._functions.phases import phase

        return phase(self._diary, name, cycle)

    @property
    def events(self) -> list[dict[str, Any]]:
        """The hits, recordings, misses and phases since the cassette was opened."""
        return self._diary.events()

    @property
    def left_executing(self) -> list[str]:
        """The ids of the steps that began and have not ended, also in a process that was killed."""
        return self._diary.left_executing()

    @property
    def journal(self) -> Journal | None:
        """Where events go, under `run_id`. All that has happened is in it when it is given."""
        self._diary.is_wanted = True
        self._diary.flush()
        return self._diary.journal

    @property
    def run_id(self) -> str:
        return self._diary.run_id

    def proxy(self) -> AbstractContextManager[Proxy]:
        """Serve the cassette to child processes, which are given the proxy's `env`."""
        from .._clients.proxy.serving import serve

        return serve(self._session)

    def run_agent(
        self,
        name: str,
        args: Sequence[str],
        cwd: str | os.PathLike[str] | None = None,
        tags: Mapping[str, str] | None = None,
        home: str | os.PathLike[str] | None = None,
    ) -> AgentRun:
        """Run a coding agent, with its model calls going through the proxy.

        `home` is a folder for its settings and logs, in place of one that is thrown away.
        """
        __tracebackhide__ = True
        from .._agents.running import run_agent

        return run_agent(self._session, name, args, cwd, tags, home, self._diary)


def _declared(value: Any, what: str) -> str | re.Pattern[str]:
    if isinstance(value, re.Pattern):
        return value
    if value is None or isinstance(value, bytes) or not str(value):
        raise AgentReplayError(f"A {what} value is text that is not empty, or an re.Pattern.")
    return str(os.fspath(value) if isinstance(value, os.PathLike) else value)
