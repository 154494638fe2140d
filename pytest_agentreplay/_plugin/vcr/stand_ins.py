"""The fixtures of the vcrpy plugins, for a suite that no longer has one installed.

Each is as wide as the widest of its originals, so that any override can build on it.
"""

from __future__ import annotations

from typing import Any

import pytest

from ..._support.errors import AgentReplayError
from .layouts import usual_name


class NoCassette:
    """What a test gets that asks for the other recorder's cassette."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise AgentReplayError(
            f"The test uses `{name}` of a vcrpy cassette, but pytest-agent-replay handles this "
            "test, so there is none. The agent_replay fixture has the test's calls."
        )


@pytest.fixture(scope="session")
def vcr() -> NoCassette:
    return NoCassette()


@pytest.fixture(scope="session")
def vcr_cassette() -> NoCassette:
    return NoCassette()


@pytest.fixture(scope="session")
def vcr_config() -> dict[str, Any]:
    return {}


@pytest.fixture(scope="session")
def record_mode() -> str:
    return "none"


@pytest.fixture(scope="module")
def vcr_cassette_dir(request: pytest.FixtureRequest) -> str:
    return str(request.path.parent / "cassettes" / request.path.stem)


@pytest.fixture
def default_cassette_name(request: pytest.FixtureRequest) -> str:
    return usual_name(request)


@pytest.fixture
def vcr_cassette_name(request: pytest.FixtureRequest) -> str:
    return usual_name(request)
