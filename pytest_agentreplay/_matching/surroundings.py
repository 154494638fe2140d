"""What all the matchers of one test have in common."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct

from .._secrets.secrets import Secrets
from .._support.clock import SeenClock
from .._support.model import Content
from .._support.settings import Settings
from .stored import StoredForms
from .volatile.machine import Machine

Normalize = Callable[[Settings, Content], None]


class Surroundings(Struct, frozen=True):
    """The test's secrets, machine and rules."""

    secrets: Secrets
    machine: Machine
    forms: StoredForms
    normalize: Normalize
    declared: list[str]
    """The values that the test has declared as volatile."""
    clock: SeenClock
