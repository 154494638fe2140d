"""Fixtures that switch another recorder's plugin off for our tests, or stand in for it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import pluggy
import pytest

from .._errors import AgentReplayError
from .vcr_layouts import usual_name

_OPENS_THE_CASSETTE = {"recording": "vcr", "vcr": "vcr_cassette", "cassetter": "cassette"}
_MARKERS = "vcr", "default_cassette", "block_network", "allowed_hosts"


class NoCassette:
    """What a test gets that asks for the other recorder's cassette."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise AgentReplayError(
            f"The test uses `{name}` of a vcrpy cassette, but pytest-agent-replay handles this "
            "test, so there is none. The agent_replay fixture has the test's calls."
        )


def plugins(
    config: pytest.Config, installed: set[str], is_ours: Callable[[pytest.Item], bool]
) -> Iterator[object]:
    for plugin in installed:
        yield _overriding(_OPENS_THE_CASSETTE[plugin], is_ours)
    if not installed:
        yield _StandIns()
        for marker in _MARKERS:
            config.addinivalue_line("markers", f"{marker}: as in pytest-recording.")
    if "recording" not in installed:
        config.pluginmanager.add_hookspecs(_RecordingHooks)


def _overriding(name: str, is_ours: Callable[[pytest.Item], bool]) -> object:
    """Of two plugins' fixtures the later wins, and can ask for the earlier by the same name."""

    class Override:
        @pytest.fixture(name=name)
        def cassette(self, request: pytest.FixtureRequest) -> Any:
            return NoCassette() if is_ours(request.node) else request.getfixturevalue(name)

    return Override()


class _StandIns:
    """As wide as the widest of the originals, so that any override can build on them."""

    @pytest.fixture(scope="session")
    def vcr(self) -> NoCassette:
        return NoCassette()

    @pytest.fixture(scope="session")
    def vcr_cassette(self) -> NoCassette:
        return NoCassette()

    @pytest.fixture(scope="session")
    def vcr_config(self) -> dict[str, Any]:
        return {}

    @pytest.fixture(scope="session")
    def record_mode(self) -> str:
        return "none"

    @pytest.fixture(scope="module")
    def vcr_cassette_dir(self, request: pytest.FixtureRequest) -> str:
        return str(request.path.parent / "cassettes" / request.path.stem)

    @pytest.fixture
    def default_cassette_name(self, request: pytest.FixtureRequest) -> str:
        return usual_name(request)

    @pytest.fixture
    def vcr_cassette_name(self, request: pytest.FixtureRequest) -> str:
        return usual_name(request)


class _RecordingHooks:
    @pluggy.HookspecMarker("pytest")
    def pytest_recording_configure(self, config: pytest.Config, vcr: Any) -> None:
        """Never called. Without it, pytest would refuse a conftest.py that still has this hook."""
