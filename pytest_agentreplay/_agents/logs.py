"""The reader of logs that an agent is writing. The format is not ours: odd records are skipped."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from .adapter import LogReader
from .conversations import AgentTurn

ODD_RECORD = (LookupError, TypeError, ValueError, AttributeError, RecursionError)


def json_lines(
    root: Path, pattern: str, turn_of: Callable[[Any, dict[str, Any]], AgentTurn | None]
) -> LogReader:
    """`turn_of` takes a record, and a dict in which to keep notes on that record's file."""
    positions: dict[Path, int] = {}
    notes: dict[Path, dict[str, Any]] = {}

    def read() -> Iterator[AgentTurn]:
        for path in sorted(root.glob(pattern)):
            with contextlib.suppress(OSError), path.open("rb") as file:
                file.seek(positions.setdefault(path, 0))
                for line in file:
                    turn = None
                    with contextlib.suppress(*ODD_RECORD):
                        turn = turn_of(json.loads(line), notes.setdefault(path, {}))
                    if turn:
                        yield turn
                    if not line.endswith(b"\n"):
                        break  # It may be half written, so it is read again next time.
                    positions[path] += len(line)

    return read


def seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp()


def count(counts: Any, name: str) -> int:
    return int(counts.get(name) or 0)
