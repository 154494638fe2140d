"""What the `agent_replay` fixture and `use_cassette` give."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._engine.session import Session
from .._errors import AgentReplayError

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from contextlib import AbstractContextManager

    from .._dialects import ToolCall, Usage
    from .calls import Call


class Replay:
    """An open cassette."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def __repr__(self) -> str:
        return f"<Replay {self.mode} {self.path}>"

    @property
    def mode(self) -> str:
        """`auto`, `replay`, `record`, `fresh` or `off`."""
        return self._session.mode.value

    @property
    def path(self) -> Path:
        return self._session.tape.path

    @property
    def calls(self) -> list[Call]:
        """This run's HTTP calls so far, in the order sent."""
        from .calls import calls_of

        return calls_of(self._session)

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The tools that the models called, in order."""
        return [tool_call for call in self.calls for tool_call in call.tool_calls]

    @property
    def usage(self) -> Usage:
        from .calls import usage_of

        return usage_of(self.calls)

    @property
    def cost(self) -> float | None:
        """Dollars for all model calls, live or replayed. `None` if any has no known price."""
        from .calls import cost_of

        return cost_of(self.calls)

    def volatile(self, value: Any) -> None:
        """Declare a value that differs between runs, or an `re.Pattern` for such values.

        Values pair up with the recorded ones by the order in which they are declared.
        """
        try:
            self._session.declare_volatile(_declared(value, "volatile"))
        except ValueError as error:
            raise AgentReplayError(f"Bad volatile value: {error}.") from None

    def secret(self, value: str | re.Pattern[str]) -> None:
        """Declare a value, or an `re.Pattern` for values, that must never be written."""
        declared = _declared(value, "secret")
        if isinstance(declared, str) and len(declared) < 4:
            raise AgentReplayError("A secret needs 4 characters, or it would be found everywhere.")
        self._session.secrets.declare(declared)

    def proxy(self) -> AbstractContextManager[Any]:
        """Serve the cassette to child processes, which are given the proxy's `env`."""
        from .._proxy import serve

        return serve(self._session)

    def run_agent(
        self,
        name: str,
        args: Sequence[str],
        cwd: str | os.PathLike[str] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> Any:
        """Run a coding agent, with its model calls going through the proxy."""
        from .._agents import run_agent

        return run_agent(self._session, name, args, cwd, tags)


def _declared(value: Any, what: str) -> str | re.Pattern[str]:
    if isinstance(value, re.Pattern):
        return value
    if value is None or isinstance(value, bytes) or not str(value):
        raise AgentReplayError(f"A {what} value is text that is not empty, or an re.Pattern.")
    return str(os.fspath(value) if isinstance(value, os.PathLike) else value)
