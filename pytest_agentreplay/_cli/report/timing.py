"""Where each call lies on its cassette's timeline."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from ..._review import Call


def starts(calls: Sequence[Call]) -> list[float]:
    """Seconds from the first call. Runs follow each other, without the days between them."""
    runs: dict[str, list[Call]] = {}
    for call in calls:
        runs.setdefault(call.line.run, []).append(call)
    found: dict[Call, float] = {}
    end = 0.0
    for run in runs.values():
        clock = {call: time for call in run if (time := _started(call)) is not None}
        offset = end - min(clock.values(), default=0)
        for call in run:
            found[call] = clock[call] + offset if call in clock else end
            end = max(end, found[call] + call.seconds)
    return [round(found[call], 3) for call in calls]


def _started(call: Call) -> float | None:
    try:
        return datetime.fromisoformat(call.at.replace("Z", "+00:00")).timestamp() - call.seconds
    except (ValueError, OverflowError, OSError):
        return None
