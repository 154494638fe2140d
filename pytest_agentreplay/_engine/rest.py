"""The watch for the moment at which this process is at rest: each of its threads waits.

A live answer takes so long that all else gets as far as it can meanwhile. This tells when that
has happened, without knowing what the threads and their event loops are doing.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Container

from .._support.clock import clock, process_time, thread_time

_LONGEST_SECONDS = 1.0
_SHORTEST_SECONDS = 0.004
_NOISE_SECONDS = 0.00005
_THREADS = "/proc/self/task"
# Where the system does not tell which threads wait for a processor, they get time to have one.
_LOOK_SECONDS = 0.0001 if os.path.isdir(_THREADS) else 0.005
_WATCHER = "agent-replay-order"
_one_at_a_time = threading.Lock()  # Or else two watchers would each see the other at work.


class RestWatch:
    """The watch of one session. It waits less and less for a process that never rests."""

    thread_name = _WATCHER
    """That of the thread which uses it."""

    def __init__(self) -> None:
        self._seconds = _LONGEST_SECONDS

    def wait(self, asleep: Container[int]) -> None:
        """`asleep` has the native ids of the threads that are known to wait."""
        deadline = clock() + self._seconds
        while not _is_at_rest(asleep):
            if clock() > deadline:
                self._seconds = max(self._seconds / 4, _SHORTEST_SECONDS)
                return
        self._seconds = min(self._seconds * 2, _LONGEST_SECONDS)


def _is_at_rest(asleep: Container[int]) -> bool:
    if not _one_at_a_time.acquire(timeout=_LONGEST_SECONDS):
        return False
    try:
        before = process_time() - thread_time()
        threading.Event().wait(_LOOK_SECONDS)  # Tests replace `time.sleep`.
        others = {each.native_id for each in threading.enumerate() if each.name != _WATCHER}
        others.discard(threading.get_native_id())  # Greenlets have one between them.
        if any(each is None or (each not in asleep and _wants_to_run(each)) for each in others):
            return False
        return process_time() - thread_time() - before < _NOISE_SECONDS
    finally:
        _one_at_a_time.release()


def _wants_to_run(native_id: int) -> bool:
    """On a busy machine a thread may have been woken long before it uses any time."""
    try:
        file = os.open(f"{_THREADS}/{native_id}/stat", os.O_RDONLY)
        try:
            return os.read(file, 128).rpartition(b") ")[2][:1] in (b"R", b"D")
        finally:
            os.close(file)
    except OSError:
        return False
