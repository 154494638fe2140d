"""The writes of one live call. On an event loop they go to the session's backlog."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import Any

from .backlog import Job
from .runtime import runtime
from .session import Session


class Writes:
    """Those that a task must wait for before it may see its call's end."""

    def __init__(self, session: Session, *, is_on_a_loop: bool) -> None:
        self._backlog = session.backlog if is_on_a_loop and not runtime.link else None
        self._jobs: deque[Job[Any]] = deque()

    def add(self, write: Callable[[], object]) -> None:
        if self._backlog is None:
            write()
        else:
            self.follow(self._backlog.add(write))

    def follow(self, job: Job[Any]) -> None:
        self._jobs.append(job)

    async def done(self) -> None:
        """What went wrong in a write is raised here."""
        __tracebackhide__ = True
        while self._jobs:
            job = self._jobs[0]
            try:
                await job.outcome()
            finally:
                if self._jobs and self._jobs[0] is job:  # Another task may have waited too.
                    self._jobs.popleft()

    @contextlib.asynccontextmanager
    async def awaited(self) -> AsyncIterator[None]:
        """At the block's end, unless its coroutine is being thrown away, and so cannot wait."""
        try:
            yield
        except GeneratorExit:
            raise
        except BaseException:
            await self.done()
            raise
        await self.done()
