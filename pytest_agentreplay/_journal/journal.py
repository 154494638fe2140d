"""The journal: for each run, a stream of events that can be read while it is added to."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from io import BufferedReader
from itertools import islice
from pathlib import Path
from typing import Any

from .._support import disk
from .._support.errors import AgentReplayError
from . import stream
from .folder import derive_run_id, is_plain, stream_path, streams, trim

__all__ = ["Journal", "derive_run_id", "left_executing", "trim"]


class Journal:
    """The events of runs, kept in `folder`. Threads and processes may share it.

    An event is a mapping of JSON values with a `kind`. It is read back as a dict that
    also holds its `offset`. Once appended, it survives the death of the process.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).absolute()

    def __repr__(self) -> str:
        return f"Journal({str(self.folder)!r})"

    def append(self, run_id: str, event: Mapping[str, Any]) -> int:
        """Add an event and return its offset. A run's offsets count from 0, without gaps."""
        return self.extend(run_id, [event])[0]

    def extend(self, run_id: str, events: Iterable[Mapping[str, Any]]) -> range:
        """Add events in one write and return their offsets. If one is invalid, none is added."""
        return stream_of(self.folder, run_id).extend(events)

    def read_from(self, run_id: str, offset: int = 0) -> list[dict[str, Any]]:
        """The events at `offset` and after it. An unknown run has none."""
        return list(self._events(run_id, _count("offset", offset)))

    def read_window(self, run_id: str, offset: int, limit: int) -> list[dict[str, Any]]:
        """At most `limit` events, from `offset` on."""
        return list(islice(self._events(run_id, _count("offset", offset)), _count("limit", limit)))

    def read_filtered(
        self, run_id: str, offset: int = 0, kinds: Iterable[str] | None = None
    ) -> list[dict[str, Any]]:
        """The events of these kinds, from `offset` on. No kinds means all."""
        wanted = {kinds} if isinstance(kinds, str) else set(kinds or ())
        events = self._events(run_id, _count("offset", offset))
        return [event for event in events if not wanted or event["kind"] in wanted]

    def left_executing(self, run_id: str) -> list[dict[str, Any]]:
        """The first event of each phase that has not ended: where a run is, or where it died."""
        return left_executing(self.read_filtered(run_id, 0, ["phase"]))

    def runs(self) -> list[str]:
        """The ids of all runs, the one written most recently last."""
        run_ids = []
        for name, _ in streams(self.folder):
            path = self.folder / name
            if is_plain(path.stem):
                run_ids.append(path.stem)
                continue
            with suppress(FileNotFoundError), BufferedReader(disk.opened(path)) as file:
                if run_id := stream.title(file):
                    run_ids.append(run_id)
        return run_ids

    def _events(self, run_id: str, offset: int) -> Iterator[dict[str, Any]]:
        path = stream_path(self.folder, run_id)
        with suppress(FileNotFoundError), BufferedReader(disk.opened(path)) as file:
            yield from stream.events(file, offset)


def stream_of(folder: Path, run_id: str) -> stream.Stream:
    return stream.Stream(stream_path(folder, run_id), "" if is_plain(run_id) else run_id)


def left_executing(events: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    begun: dict[tuple[str, str], dict[str, Any]] = {}
    for event in events:
        if event["kind"] == "phase" and "step" in event:
            step = str(event.get("test")), str(event["step"])
            begun.pop(step, None)
            if event.get("status") == "executing":
                begun[step] = event
    return list(begun.values())


def _count(name: str, value: int) -> int:
    if not isinstance(value, int) or value < 0:
        raise AgentReplayError(f"The {name} is a whole number, 0 or more, not {value!r}.")
    return min(value, sys.maxsize)
