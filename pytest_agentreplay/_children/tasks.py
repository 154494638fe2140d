"""The tasks of process pools, each of which belongs where it was submitted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .._engine.context import holding, serving
from .._providers.variables import replace_placeholders
from .._support.errors import Refusal
from .invitation import Invitation
from .remote import joined_parent


@dataclass
class Task:
    """A function for a worker, which may have been started before any cassette was open."""

    invitation: Invitation
    """First, so that it is accepted before the function's module is imported."""
    function: Callable[..., Any]
    port: int = field(default_factory=serving.get)
    """That of the server whose handler submitted it."""

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        parent = joined_parent()
        if parent:
            parent.ticket = self.invitation.ticket
        try:
            with holding(serving, self.port):
                return self.function(*args, **keywords)
        except Refusal as refusal:
            raise _Refused(refusal).with_traceback(refusal.__traceback__) from None
        finally:
            replace_placeholders(parent.placeholders if parent else {})


class _Refused(Exception):
    """A refusal on its way out of a worker, which would die of anything but an `Exception`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _itself, self.args


def _itself(refusal: Refusal) -> Refusal:
    return refusal
