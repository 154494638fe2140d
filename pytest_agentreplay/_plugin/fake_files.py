"""Under pyfakefs a cassette would be looked for, and written, in a file system that vanishes."""

from __future__ import annotations

import os
from types import ModuleType

from .._support.errors import AgentReplayError


def refuse() -> None:
    name: object = os  # pyfakefs puts an object of its own in this name, in every module.
    if not isinstance(name, ModuleType):
        raise AgentReplayError(
            "pyfakefs hides the real file system, so the cassette cannot be used.\n"
            "  The call was not made. Put it between fs.pause() and fs.resume(), or use tmp_path."
        )
