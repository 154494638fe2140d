"""The adapter for the `mcp` package's client, which starts stubs for the listed servers."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any

from ..._engine.runtime import runtime
from ..._support.patching import Patches

_STARTER = "_create_platform_compatible_process"


def patch(module: ModuleType, patches: Patches) -> None:
    start = getattr(module, _STARTER)

    @functools.wraps(start)
    async def start_ours(command: str, args: list[str], *more: Any, **keywords: Any) -> Any:
        session = runtime.current()
        if session and session.settings.mcp:
            from .commands import is_listed
            from .serving import command_for

            if is_listed([command, *args], session.settings.mcp):
                command, *args = command_for(session, [command, *args])
        return await start(command, args, *more, **keywords)

    patches.set(module, _STARTER, start_ours)
