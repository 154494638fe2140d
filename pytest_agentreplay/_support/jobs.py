"""The jobs of pools, threads and event loops, each named by the order in which it was submitted.

Which of several jobs makes its call first is chance. Which was submitted first is not.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .tasks import this_caller

OUR_THREADS = "agent-replay"
"""The start of their names."""

_running: dict[object, Job] = {}
"""By thread, or by thread and task. No context variable would do: jobs bring their own contexts."""


@dataclass(eq=False)
class Batch:
    """The jobs that one submitter has given to one pool."""

    owner: object
    """Tells the batches of one cassette from those of another. `None` is another process."""
    parent: Job | None
    submitter: int = field(default_factory=threading.get_ident)
    """Its thread."""
    unfinished: dict[str, Job] = field(default_factory=dict)
    _numbers: itertools.count[int] = field(default_factory=itertools.count)

    def add(self, thread: threading.Thread | None = None) -> Job:
        name = self.next_name()
        job = self.unfinished[name] = Job(name, self, thread, name)
        return job

    def next_name(self) -> str:
        number = next(self._numbers)
        return f"{self.parent.name}.{number}" if self.parent else str(number)


@dataclass(eq=False)
class Job:
    """A task, or a function in another thread. The third job of the first is named `0.2`."""

    name: str
    """A worker has that of the last item that it took from a queue."""
    batch: Batch
    thread: threading.Thread | None
    """Its own, unless it is a pool's or a task."""
    name_in_batch: str = ""
    is_a_task: bool = False

    @staticmethod
    def of_another_process(name: str) -> Job:
        return Job(name, Batch(None, None), None)

    def __reduce__(self) -> tuple[Any, ...]:
        return Job.of_another_process, (self.name,)

    def lineage(self) -> Iterator[Job]:
        """Itself, and the jobs that it comes from."""
        job: Job | None = self
        while job:
            yield job
            job = job.batch.parent

    def follow(self, task: Any) -> None:
        """Be the job of a task of this thread, until `end_of_task`."""
        _running[threading.get_ident(), id(task)], self.is_a_task = self, True

    def run(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        thread = threading.get_ident()
        _running[thread] = self
        try:
            return function(*args, **keywords)
        finally:
            self._end(thread)

    def _end(self, runner: object) -> None:
        _running.pop(runner, None)
        self.batch.unfinished.pop(self.name_in_batch, None)

    def has_outlived(self, name: str) -> bool:
        """Whether the job of that name was submitted before this one, and has ended."""
        parts = name.split(".")
        for job in self.lineage():
            if job.name != job.name_in_batch:
                return False  # It is not known when the others end.
            *way, own = job.name.split(".")
            if parts[: len(way)] == way and len(parts) > len(way):
                other = parts[len(way)]
                is_earlier = (len(other), other) < (len(own), own)
                return is_earlier and ".".join([*way, other]) not in job.batch.unfinished
        return False


def end_of_task(task: Any) -> None:
    caller = threading.get_ident(), id(task)
    if job := _running.get(caller):
        job._end(caller)


def this_job() -> Job | None:
    if not _running:
        return None
    caller = this_caller()
    return _running.get(caller) or _running.get(caller[0])
