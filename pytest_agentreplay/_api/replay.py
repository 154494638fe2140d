"""What the `agent_replay` fixture and `use_cassette` give."""

from __future__ import annotations

import os
import re
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from .._engine.events import Event, EventLog
from .._engine.session import Session
from .._support.errors import AgentReplayError
from .._support.settings import parse_volatile
from .routes import Routes
from .script import Script

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from contextlib import AbstractContextManager

    import respx

    from .._agents.running import AgentRun
    from .._clients.proxy.serving import Proxy
    from .._explain.prompt_cache.breaks import CacheBreak
    from .._functions.phases import Step
    from .._functions.windows import Instant, Window, Windows
    from .._journal.journal import Journal
    from .._providers.meaning import ToolCall, Usage
    from .._providers.shares import Seen
    from .._review.call import Call
    from .._support.model import Request

Result = TypeVar("Result")


class Replay:
    """An open cassette."""

    def __init__(self, session: Session, events: EventLog, routes: Routes, script: Script) -> None:
        self._session = session
        self._events = events
        self._routes = routes
        self._script = script

    def __repr__(self) -> str:
        return f"<Replay {self.mode} {self.path}>"

    @property
    def mode(self) -> str:
        """`auto`, `replay`, `record`, `fresh` or `off`."""
        return self._session.mode.value

    @property
    def path(self) -> Path:
        return self._session.path

    @property
    def now(self) -> datetime:
        """When this test was first recorded, in UTC. It stays so until `--fresh`."""
        return datetime.fromtimestamp(self._session.original.first_recorded(), timezone.utc)

    @property
    def calls(self) -> list[Call]:
        """This run's HTTP and MCP calls so far, in the order sent."""
        from .._review.session_calls import calls_of, views_of

        session = self._session.original
        if not isinstance(session, Session):
            return views_of(session.shown_calls(), self._session.hooks)
        # aiohttp gives no way to await the line of a stream that its caller has dropped.
        session.backlog.wait()
        return calls_of(session)

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The tools that the models called, in order. It raises if some may be lacking."""
        __tracebackhide__ = True
        from .._providers.totals import all_tool_calls

        return all_tool_calls(self._seen(), self._session.redact)

    @property
    def usage(self) -> Usage:
        """The tokens of all model calls. It raises if those of any are unknown."""
        __tracebackhide__ = True
        from .._providers.totals import whole_usage

        return whole_usage(self._seen(), self._session.redact)

    @property
    def cost(self) -> float | None:
        """Dollars for all model calls, live or replayed. `None` if a part of that is unknown."""
        from .._review.call import cost_of

        return None if self._let_out() else cost_of(self.calls)

    @property
    def cache_breaks(self) -> list[CacheBreak]:
        """The calls that go on with a conversation, but change its tools, prompt or messages."""
        __tracebackhide__ = True
        from .._explain.prompt_cache.breaks import cache_breaks
        from .._providers.totals import unread_among

        calls = self._seen()
        if unread := unread_among(calls):
            raise AgentReplayError(self._session.redact(f"`cache_breaks` {unread}"))
        return cache_breaks(calls, redact=self._session.redact)

    def _seen(self) -> list[Seen]:
        from .._providers.shares import Gap, Seen

        unread = (Seen(each, None, None, Gap.LET_OUT, lambda _: ()) for each in self._let_out())
        return [*(call._seen for call in self.calls), *unread]

    def _let_out(self) -> list[Request]:
        session = self._session.original
        return session.models_let_out if isinstance(session, Session) else []

    def volatile(self, value: Any) -> None:
        """Declare a value that differs between runs, or an `re.Pattern` for such values.

        Values pair up with the recorded ones by the order in which they are declared.
        """
        declared = _declared(value, "volatile")
        if isinstance(declared, str):
            return self._session.original.declare_volatile(declared)
        try:
            pattern = parse_volatile(declared)
        except ValueError as error:
            raise AgentReplayError(f"Bad volatile value: {error}.") from None
        return self._session.original.declare_pattern(pattern)

    def secret(self, value: str | re.Pattern[str]) -> None:
        """Declare a value, or an `re.Pattern` for values, that must never be written."""
        declared = _declared(value, "secret")
        if isinstance(declared, str) and len(declared) < 4:
            raise AgentReplayError("A secret needs 4 characters, or it would be found everywhere.")
        with self._session.original.secrets() as secrets:
            secrets.declare(declared)

    @property
    def routes(self) -> respx.Router:
        """Asked before the cassette, whichever client calls. What it answers is not recorded."""
        return self._routes.router

    def script(self, *replies: Any, when: str | Callable[[Call], object] | None = None) -> None:
        """Queue one reply for each coming model call. One that is never used fails the test.

        A reply is a `str`, a `ToolCall` or a list of them, a dict or a pydantic model, a `Reply`,
        or a function of the `Call` that returns one of these. `when` is a text that the call's
        last message must hold, or a function of the call.
        """
        __tracebackhide__ = True
        self._script.add(replies, when)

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

        return phase(self._add_event, name, cycle)

    def _add_event(self, event: Event) -> None:
        session = self._session.original
        if isinstance(session, Session):
            self._events.add(session, event)
        else:
            session.add_event(event)

    @property
    def events(self) -> list[dict[str, Any]]:
        """The hits, recordings, misses and phases since the cassette was opened."""
        return self._events.events(self._own_session("events"))

    @property
    def left_executing(self) -> list[str]:
        """The ids of the steps that began and have not ended, also in a process that was killed."""
        return self._events.left_executing(self._own_session("left_executing"))

    @property
    def journal(self) -> Journal | None:
        """Where events go, under `run_id`. All that has happened is in it when it is given."""
        self._events.flush(self._session, is_wanted=True)
        return self._events.journal

    @property
    def run_id(self) -> str:
        return self._events.run_id

    def proxy(self) -> AbstractContextManager[Proxy]:
        """Serve the cassette to child processes, which are given the proxy's `env`."""
        from .._clients.proxy.serving import serve

        return serve(self._own_session("proxy"))

    def mcp(self, command: Sequence[str | os.PathLike[str]]) -> list[str]:
        """The command to start in place of an MCP server that speaks over standard input.

        It runs the real server only for what must be recorded, and serves until the test ends.
        """
        from .._clients.mcp.serving import command_for

        return command_for(self._session.original, command)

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

        return run_agent(self._own_session("run_agent"), name, args, cwd, tags, home, self._events)

    def claude_env(self, cwd: str | os.PathLike[str] | None = None) -> dict[str, str]:
        """The `env` for the Claude Agent SDK's options, with the proxy and rules of `run_agent`.

        It holds until the cassette is closed. `cwd` is that of the options.
        """
        from .._agents.claude_sdk import claude_env

        return claude_env(self._own_session("claude_env"), cwd)

    def _own_session(self, member: str) -> Session:
        """The session, for what only the process that has opened it can do."""
        if self._session.original is not self._session:
            raise AgentReplayError(
                f"A forked child cannot use `{member}` of its parent's cassette. "
                "Use it in the parent, and hand the child what it needs of that."
            )
        return self._session


def _declared(value: Any, what: str) -> str | re.Pattern[str]:
    if isinstance(value, re.Pattern):
        return value
    if value is None or isinstance(value, bytes) or not str(value):
        raise AgentReplayError(f"A {what} value is text that is not empty, or an re.Pattern.")
    return str(os.fspath(value) if isinstance(value, os.PathLike) else value)
