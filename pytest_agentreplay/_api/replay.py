"""What the `agent_replay` fixture and `use_cassette` give."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from .._engine.session import Session
from .._errors import AgentReplayError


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


def _declared(value: Any, what: str) -> str | re.Pattern[str]:
    if isinstance(value, re.Pattern):
        return value
    if value is None or isinstance(value, bytes) or not str(value):
        raise AgentReplayError(f"A {what} value is text that is not empty, or an re.Pattern.")
    return str(os.fspath(value) if isinstance(value, os.PathLike) else value)
