"""The lock for state that all threads share."""

from __future__ import annotations

import _thread


def native_lock() -> _thread.RLock:
    """gevent replaces `threading.RLock` with one that can lose a wake-up from a real thread."""
    return _thread.RLock()
