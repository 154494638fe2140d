"""The place of each call on its cassette's timeline."""

from __future__ import annotations

from collections.abc import Sequence

from ..._cassette.lines import Line
from ..._matching.clock.now import sent_at


def starts(lines: Sequence[Line]) -> list[float]:
    """Seconds from the first call. Runs follow each other, without the days between them."""
    runs: dict[str, list[Line]] = {}
    for line in lines:
        runs.setdefault(line.run, []).append(line)
    found: dict[Line, float] = {}
    end = 0.0
    for run in runs.values():
        clock = {line: time for line in run if (time := sent_at(line)) is not None}
        offset = end - min(clock.values(), default=0)
        for line in run:
            found[line] = clock[line] + offset if line in clock else end
            end = max(end, found[line] + line.seconds)
    return [round(found[line], 3) for line in lines]
