"""What a process tells of the tests that may be run again, and what their new process is told."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

import msgspec
import pytest
from msgspec import Struct

from .._cassette.stamps import Stamp

ORDERS = "AGENT_REPLAY_ORDERS"
"""The variable that names the file with a round's orders."""
BEGAN = "agent_replay_began"
"""In the input of a worker whose controller will run tests again: the date of the run."""
HELD_BACK = "agent_replay_outcome"
"""The attribute that has the real outcome of a report which does not count yet."""
FIRST_FAILURES = "agent-replay/failed-on-fixtures"
"""In pytest's cache: since when each test has failed on new answers of its fixtures."""
FRESH_SINCE = pytest.StashKey[str]()
"""The date of the `--fresh` that this run goes on with, if it does."""
OWN_DOLLARS = pytest.StashKey[Callable[[], float]]()
"""Tells what this process has spent of the budget, which its report has only at the end."""

Calls = dict[str, set[Stamp]]
"""By the path of their cassette."""


class Unproven(Struct):
    """The answers on which a test has failed, and with which it has never passed."""

    own: Calls = {}
    of_fixtures: Calls = {}


class Fixture(Struct):
    """A wide fixture that has made calls."""

    users: set[str] = set()
    is_renewable: bool = False
    """Whether all the tests that may quote it are in this run."""
    is_fresh: bool = False


class Attempts(Struct):
    """What came of one attempt at each test. Tests go by node id, and cassettes by path."""

    stopped: dict[str, dict[str, set[str]]] = {}
    """For each test, the services that must be live, by cassette."""
    unproven: dict[str, Unproven] = {}
    """Of the tests that are to be retried."""
    failed_on_fixtures: set[str] = set()
    fixtures: dict[str, Fixture] = {}
    spent: dict[str, float] = {}
    """The dollars of each cassette that has a budget of its own."""
    paid: Calls = {}
    used: Calls = {}
    """These two are noted only for a retry, and only of cassettes that are appended to."""


class Orders(Struct):
    """What the process of a round is told."""

    began: str
    reports: str = ""
    """The file for pytest's reports of its tests."""
    fresh_since: str = ""
    live: dict[str, set[str]] = {}
    """By cassette, the services that have stopped a test."""
    not_resumed: dict[str, set[str]] = {}
    """Those that have done so twice."""
    attempts: dict[str, int] = {}
    """The number of each test's attempt, unless it is the first."""
    fixtures: dict[str, Fixture] = {}
    reopened: set[str] = set()
    """The cassettes of the fixtures that are asked anew, or have a service live."""
    first_failures: dict[str, str] = {}
    spent: dict[str, float] = {}


def orders_for(config: pytest.Config) -> Orders | None:
    """`None` unless this process runs a round."""
    path = os.environ.get(ORDERS) if config.option.agent_replay_rerun else None
    return msgspec.json.decode(Path(path).read_bytes(), type=Orders) if path else None


def first_failures(config: pytest.Config) -> dict[str, str]:
    found = config.cache.get(FIRST_FAILURES, {}) if hasattr(config, "cache") else {}
    return {test: str(since) for test, since in found.items()} if isinstance(found, dict) else {}
