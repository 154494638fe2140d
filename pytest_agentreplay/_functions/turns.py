"""Replayed coroutines that are ready together go on in the order in which they had ended.

None waits for another: the event loop's next turn lets all go, so nothing here can hang.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Future

    from .._cassette.lines import Line
    from .._engine.session import Session

    Ready = dict[AbstractEventLoop, list[tuple[Line, Future[None]]]]

_ready: WeakKeyDictionary[Session, Ready] = WeakKeyDictionary()
_positions: WeakKeyDictionary[Session, dict[Line, int]] = WeakKeyDictionary()


async def take_turn(session: Session, line: Line) -> None:
    try:
        loop = sys.modules["asyncio"].current_task().get_loop()
    except (KeyError, RuntimeError, AttributeError):
        return  # Trio, which runs its tasks in no fixed order.
    turn = loop.create_future()
    ready = _ready.setdefault(session, {}).setdefault(loop, [])
    if not ready:
        loop.call_soon(_release, session, loop)
    ready.append((line, turn))
    await turn


def _release(session: Session, loop: AbstractEventLoop) -> None:
    ready = _ready[session].pop(loop)
    if session not in _positions:  # A line is written when its function ends.
        lines = list(session.file.cassette.answers.values())
        _positions[session] = {line: position for position, line in enumerate(lines)}
    positions = _positions[session]
    for _, turn in sorted(ready, key=lambda each: positions.get(each[0], len(positions))):
        if not turn.done():
            turn.set_result(None)
