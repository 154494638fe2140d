"""A named stretch of a run. The journal knows of it before its body runs."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .._engine import context
from .._engine.events import Event
from .._support.errors import AgentReplayError
from .._support.hashing import sha256
from . import threads
from .exceptions import message_of
from .values import Encoder, Unstorable


@dataclass(slots=True)
class Step:
    """A phase in one cycle."""

    id: str
    status: str = "executing"
    """Then `completed` or `failed`."""
    result: Any = None
    """Set it to have its hash journalled. The value itself is not written."""


@contextlib.contextmanager
def phase(add: Callable[[Event], None], name: str, cycle: int) -> Iterator[Step]:
    __tracebackhide__ = True
    if not isinstance(name, str) or not name:
        raise AgentReplayError(f"A phase's name is a string that is not empty, not {name!r}.")
    if type(cycle) is not int or cycle < 0:
        raise AgentReplayError(f"A phase's cycle is a whole number, 0 or more, not {cycle!r}.")
    step = Step(f"{name}_{cycle:03d}")
    start = {"kind": "phase", "step": step.id, "status": step.status, "name": name, "cycle": cycle}
    start["start_hash"] = _hash(start)
    add(start)
    try:
        with threads.followed(), context.holding(context.phase, step.id):
            yield step
        try:
            result_hash = _hash(Encoder().encode(step.result, "its result"))
        except Unstorable as error:
            raise AgentReplayError(f"Cannot hash what {step.id} gave: {error}.") from None
    except BaseException as error:
        step.status = "failed"
        outcome = {"error": type(error).__name__, "message": message_of(error)}
        add(start | {"status": step.status} | outcome)
        raise
    step.status = "completed"
    end = start | {"status": step.status, "result_hash": result_hash}
    add(end | {"end_hash": _hash(end)})


def _hash(document: Any) -> str:
    text = json.dumps(document, sort_keys=True, separators=(",", ":"))
    return sha256(text.encode()).hexdigest()
