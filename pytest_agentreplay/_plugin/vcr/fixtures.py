"""Fixtures that switch another recorder's plugin off for our tests, or stand in for it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import pluggy
import pytest

from . import stand_ins

_OPENS_THE_CASSETTE = {"recording": "vcr", "vcr": "vcr_cassette", "cassetter": "cassette"}
_MARKERS = "vcr", "default_cassette", "block_network", "allowed_hosts"


def plugins(
    config: pytest.Config, installed: set[str], is_ours: Callable[[pytest.Item], bool]
) -> Iterator[object]:
    for plugin in installed:
        yield _overriding(_OPENS_THE_CASSETTE[plugin], is_ours)
    if not installed:
        yield from (stand_ins.AsInPytestVcr(), stand_ins)
        for marker in _MARKERS:
            config.addinivalue_line("markers", f"{marker}: as in pytest-recording.")
    if "recording" not in installed:
        config.pluginmanager.add_hookspecs(_RecordingHooks)


def _overriding(name: str, is_ours: Callable[[pytest.Item], bool]) -> object:
    """Of two plugins' fixtures the later wins, and can ask for the earlier by the same name."""

    class Override:
        """A plugin with one fixture."""

        @pytest.fixture(name=name)
        def cassette(self, request: pytest.FixtureRequest) -> Any:
            return request.getfixturevalue("_agent_replay_vcr" if is_ours(request.node) else name)

    return Override()


class _RecordingHooks:
    """The hook of pytest-recording."""

    @pluggy.HookspecMarker("pytest")
    def pytest_recording_configure(self, config: pytest.Config, vcr: Any) -> None:
        """Register matchers, serializers or a persister with `vcr`."""
