"""The gate that keeps a host's threads out of our code while the process forks.

A lock that one of them held at the fork would stay locked in the child for ever.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

_LOOKS, _SECONDS_PER_LOOK = 1000, 0.001


class Gate:
    """The count of the threads that are answering a child."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._busy: list[None] = []
        """A list, so that a thread can leave without the lock."""

    @contextlib.contextmanager
    def passed(self) -> Iterator[None]:
        """Around the answer to a message."""
        self._enter()
        try:
            yield
        finally:
            self._busy.pop()

    def wait_for(self, event: threading.Event) -> None:
        """Wait within `passed`, without holding a fork up."""
        self._busy.pop()
        event.wait()
        self._enter()

    @contextlib.contextmanager
    def shut(self) -> Iterator[None]:
        """Around a fork. Its patience ends, since a route may wait for the thread that forks."""
        with self._lock:
            for _ in range(_LOOKS):
                if not self._busy:
                    break
                threading.Event().wait(_SECONDS_PER_LOOK)  # Tests replace `time.sleep`.
            yield

    def _enter(self) -> None:
        with self._lock:
            self._busy.append(None)
