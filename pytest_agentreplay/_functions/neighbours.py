"""The recorded coroutines that run live beside one that is refused.

`gather` raises at once, and the test's end then cancels them, though they have been paid for. So
the refusal is held back until they are done.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .._engine.runtime import runtime
from .._support.tasks import asyncio_task

if TYPE_CHECKING:
    from asyncio import Future

_PATIENCE_SECONDS = 10
_running: dict[Future[None], str] = {}
"""By a future that its end resolves: the key's name of each one that is being recorded."""


@contextlib.contextmanager
def among_them(name: str) -> Iterator[None]:
    """Around a live run. `name` is that of its key."""
    if (task := asyncio_task()) is None:
        yield
        return
    ended = task.get_loop().create_future()
    _running[ended] = name
    try:
        yield
    finally:
        del _running[ended]
        ended.set_result(None)


async def let_them_end() -> None:
    """Not those with a refusal within them, which may be waiting for this one."""
    if (task := asyncio_task()) is None or (session := runtime.current()) is None:
        return
    import asyncio

    refused = {name for refusal in session.refusals for name in refusal.within}
    running = dict(_running).items()
    loop = task.get_loop()
    if others := [end for end, name in running if end.get_loop() is loop and name not in refused]:
        await asyncio.wait(others, timeout=_PATIENCE_SECONDS)
