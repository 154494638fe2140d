"""Every xdist worker runs a wide fixture. One records it, while the others wait and then replay."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from .._engine.session import Session


class Turns:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        run = getattr(config, "workerinput", {}).get("testrunuid") or os.urandom(8).hex()
        self._folder = folder_for(run)

    @contextlib.contextmanager
    def taken_by(self, session: Session | None) -> Iterator[None]:
        """The turn begins with the first call, so fixtures that make none never wait."""
        if session is None or not session.mode.may_record:
            yield
            return
        outer = session.before_call

        def begin() -> None:
            if outer:
                outer()
            session.before_call = outer
            self._begin(session, turn)

        with contextlib.ExitStack() as turn:
            session.before_call = begin
            try:
                yield
            finally:
                session.before_call = outer

    def finish(self) -> None:
        if not hasattr(self._config, "workerinput"):
            shutil.rmtree(self._folder, ignore_errors=True)

    def _begin(self, session: Session, turn: contextlib.ExitStack) -> None:
        from .._files import locked

        name = hashlib.sha256(os.fsencode(session.tape.path)).hexdigest()[:16]
        lock = turn.enter_context(locked(self._folder / name))
        turn.callback(lambda: session.tape.written and lock.write(b"written"))
        if lock.read():
            session.tape.resume()
            session.catch_up()


def folder_for(run: str) -> Path:
    """Not beside the cassettes, where a lock file would end up in version control."""
    return Path(
        tempfile.gettempdir(), f"agent-replay-{hashlib.sha256(run.encode()).hexdigest()[:16]}"
    )
