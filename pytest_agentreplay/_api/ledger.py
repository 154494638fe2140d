"""The ledger of a budget: what each live call has cost, or has reserved while it is under way."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from .._support import disk, files
from .._support.errors import AgentReplayError
from .._support.locks import native_lock


class Entry(Struct):
    """The latest that is known of one call."""

    call: str
    model: str
    dollars: float | None
    """`None` where no price is known."""
    at_most: float | None = None
    """What it reserves, while it is under way. `dollars` is then its likely price."""
    is_void: bool = False
    """Whether it was not sent after all."""


class Spent(NamedTuple):
    """The live calls so far, and the sum of the prices that are known."""

    calls: int
    dollars: float
    unpriced: int


class Ledger:
    """The entries of one process, or with a `folder` those of all that share it."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.under_way: dict[str, Entry] = {}
        self.dearest: dict[str, float] = {}
        """The price of the dearest answer of each model."""
        self._ended: dict[str, float | None] = {}
        self._dollars, self._unpriced = 0.0, 0
        self._unread: deque[Entry] = deque()
        self._read_up_to = 0
        self._lock = native_lock()
        self._is_reading = False

    def add(self, entry: Entry) -> None:
        """It takes no lock, since the garbage collector may end a stream at any moment."""
        if self.folder is None:
            self._unread.append(entry)
            return
        with _shared():
            disk.make_folder(self.folder)
            files.append_unlocked(self.folder / "entries", msgspec.json.encode(entry) + b"\n")

    @contextlib.contextmanager
    def turn(self) -> Iterator[Spent]:
        """No other thread or process lets a call start within."""
        with self._lock, contextlib.ExitStack() as stack:
            if self.folder:
                with _shared():
                    stack.enter_context(files.locked(self.folder / "turn"))
            yield self.spent()

    def spent(self) -> Spent:
        with self._lock:
            if not self._is_reading:
                self._is_reading = True
                try:
                    self._catch_up()
                finally:
                    self._is_reading = False
            return Spent(len(self._ended), round(self._dollars, 12), self._unpriced)

    def _catch_up(self) -> None:
        if self.folder:
            with (
                contextlib.suppress(FileNotFoundError),
                disk.opened(self.folder / "entries") as file,
            ):
                file.seek(self._read_up_to)
                data = file.read()
                whole = data[: data.rfind(b"\n") + 1]  # The rest is still being written.
                self._read_up_to += len(whole)
                self._unread += msgspec.json.Decoder(Entry).decode_lines(whole)
        while self._unread:
            self._take_in(self._unread.popleft())

    def _take_in(self, entry: Entry) -> None:
        if entry.at_most is not None:
            self.under_way[entry.call] = entry
            return
        self.under_way.pop(entry.call, None)
        if entry.is_void:
            return
        before = self._ended.get(entry.call, 0.0)  # A stream's line may be written again.
        self._ended[entry.call] = entry.dollars
        self._dollars += (entry.dollars or 0.0) - (before or 0.0)
        self._unpriced += (entry.dollars is None) - (before is None)
        if entry.dollars:
            self.dearest[entry.model] = max(entry.dollars, self.dearest.get(entry.model, 0.0))


@contextlib.contextmanager
def _shared() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AgentReplayError(f"cannot tell other workers what was spent: {error}") from None
