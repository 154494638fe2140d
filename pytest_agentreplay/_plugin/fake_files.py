"""The refusal of calls under pyfakefs, where a cassette would be looked for in vain, and lost."""

from __future__ import annotations

import os
from types import ModuleType

from .._engine.session import Observer, Session, Setup
from .._support.errors import AgentReplayError


def are_real() -> bool:
    name: object = os  # pyfakefs puts an object of its own in this name, in every module.
    return isinstance(name, ModuleType)


class _RealFiles(Observer):
    """The check, before each call, that files are real."""

    def before_call(self, session: Session) -> None:
        if not are_real():
            raise AgentReplayError(
                "pyfakefs hides the real file system, so the cassette cannot be used.\n  The call "
                "was not made. Put it between fs.pause() and fs.resume(), or use tmp_path."
            )


def pytest_agentreplay_opening(setup: Setup) -> None:
    setup.observers.append(_RealFiles())
