"""The order of replayed coroutines: those that are ready together go on as they had ended.

None waits for another: the event loop's next turn lets all go, so nothing here can hang.
"""

from __future__ import annotations

import sys
from operator import itemgetter

from .._engine.runtime import runtime


async def take_turn(position: int) -> None:
    try:
        loop = sys.modules["asyncio"].current_task().get_loop()
    except (KeyError, RuntimeError, AttributeError):
        return  # Trio, which runs its tasks in no fixed order.

    def release() -> None:
        for _, turn in sorted(runtime.ready.pop(loop), key=itemgetter(0)):
            if not turn.done():
                turn.set_result(None)

    if loop not in runtime.ready:
        loop.call_soon(release)
    runtime.ready.setdefault(loop, []).append((position, turn := loop.create_future()))
    await turn
