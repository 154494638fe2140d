"""Which tests are covered, in which mode, and with which settings."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cached_property
from typing import Any

import pytest
from msgspec import Struct

from .._support.errors import AgentReplayError
from .._support.model import Mode
from .._support.settings import NAMES, Settings, check_name
from . import names, options
from .options import NAME

_OTHER_RECORDERS = {
    "pytest_recording.plugin": "recording",
    "pytest_vcr": "vcr",
    "cassetter.pytest_plugin": "cassetter",
}


def other_recorders(config: pytest.Config) -> set[str]:
    """By module, since a plugin is registered under whatever name it was loaded by."""
    modules = (getattr(plugin, "__name__", "") for plugin in config.pluginmanager.get_plugins())
    return {_OTHER_RECORDERS[module] for module in modules if module in _OTHER_RECORDERS}


def is_for_vcr(item: pytest.Item) -> bool:
    asks = "vcr_cassette" in getattr(item, "fixturenames", ())
    return asks or item.get_closest_marker("vcr") is not None


def is_marked(item: pytest.Item) -> bool:
    asks = NAME in getattr(item, "fixturenames", ())
    return asks or item.get_closest_marker(NAME) is not None or is_for_vcr(item)


class Plan(Struct, frozen=True):
    """The mode and settings of one cassette."""

    mode: Mode
    settings: Settings


class Coverage:
    """What flags, settings and markers add up to for each test."""

    def __init__(self, config: pytest.Config) -> None:
        self.project = options.settings(config)
        self.all = options.covers_all(config)
        self.forced = options.forced_mode(config)
        self._takes_over_vcr = self.project.vcr or config.option.agent_replay_from_vcr
        self._config = config
        self.heirs: set[pytest.Item] = set()
        """The tests whose cassettes may still lie under their old names."""

    @property
    def mode(self) -> Mode:
        """For a test whose markers name none."""
        return self.forced or self.project.mode or Mode.REPLAY

    @cached_property
    def _has_other_recorder(self) -> bool:
        """One that is switched off would let its tests go live."""
        is_off = getattr(self._config.option, "disable_recording", False)
        return bool(other_recorders(self._config)) and not is_off

    def plan(
        self, item: pytest.Item, *, asked: bool = False, is_recorded: bool = False
    ) -> Plan | None:
        """`None` leaves the test alone. A bad marker is an `AgentReplayError`.

        `is_recorded` asks on behalf of one of the test's wide fixtures, which has a cassette.
        """
        asked = asked or NAME in getattr(item, "fixturenames", ())
        enabled, settings = self.from_markers(item)
        if enabled is None and not asked and is_for_vcr(item):
            if self._takes_over_vcr:
                enabled = True
            elif self._has_other_recorder:
                enabled = False
        mode = Mode.OFF if enabled is False else self.forced or settings.mode or Mode.REPLAY
        if self._config.option.agent_replay_prune:
            settings = replace(settings, all_used=False)  # Calls that are not made are to go.
        # With the fixture, a live test still gets to see its calls.
        if asked:
            return Plan(mode, settings)
        if mode is Mode.OFF:
            return None
        is_recorded = is_recorded or item in self.heirs
        if enabled or self.all or is_recorded or os.path.lexists(names.of_test(item, settings.dir)):
            return Plan(mode, settings)
        return None

    def from_markers(self, node: Any) -> tuple[bool | None, Settings]:
        """Whether markers turn us on or off, if there are any, and the settings with theirs."""
        enabled, settings = None, self.project
        for marker in reversed(list(node.iter_markers(NAME))):
            where, keywords = f"@pytest.mark.{NAME} on {node.name}", dict(marker.kwargs)
            if marker.args:
                raise AgentReplayError(f'{where}: it takes keywords only, such as mode="replay".')
            for name in keywords:
                check_name(name, ("enabled", *NAMES), where)
            enabled = keywords.pop("enabled", True)
            if not isinstance(enabled, bool):
                raise AgentReplayError(f"{where}: bad enabled: it is True or False.")
            settings = settings.updated(keywords, where)
        return enabled, settings

    def for_fixture(self, node: Any, user: Plan) -> Plan:
        """Settings come from the scope's node alone, so they hold for any selection of tests."""
        return Plan(user.mode, replace(self.from_markers(node)[1], all_used=False))
