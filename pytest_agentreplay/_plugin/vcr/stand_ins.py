"""The fixtures of the vcrpy plugins, for a suite that no longer has one installed.

Each is as wide as the widest of its originals, so that any override can build on it. Only `vcr`
is two different things, so each test gets the one that it was written for.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pytest

from .layouts import usual_name
from .recorders import Recorder, wants_a_recorder


class AsInPytestVcr:
    """The plugin with the `vcr` that is a module's `VCR`. Register it before this module."""

    @pytest.fixture(scope="module", name="vcr")
    def recorder(self, request: pytest.FixtureRequest) -> Any:
        folder = Path(request.getfixturevalue("vcr_cassette_dir"))
        folder = folder.parent if folder == _usual_folder(request) else folder
        options = {"cassette_library_dir": str(folder), **request.getfixturevalue("vcr_config")}
        try:
            from vcr import VCR  # type: ignore[import-untyped]
        except ImportError:
            return Recorder(**options)
        return VCR(**{"path_transformer": VCR.ensure_suffix(".yaml"), **options})

    def pytest_itemcollected(self, item: Any) -> None:
        """Takes the other `vcr` out of the test's sight, since it is too narrow to build on."""
        if wants_a_recorder(item):
            fixtures = item._fixtureinfo.name2fixturedefs
            fixtures["vcr"] = [e for e in fixtures["vcr"] if e.func.__name__ != "_cassette_or_none"]
            item._initrequest()


@pytest.fixture(name="vcr", autouse=True)
def _cassette_or_none(request: pytest.FixtureRequest) -> Any:
    return request.getfixturevalue("_agent_replay_vcr")


@pytest.fixture
def vcr_cassette(_agent_replay_vcr: Any) -> Any:
    return _agent_replay_vcr


@pytest.fixture(scope="session")
def vcr_config() -> dict[str, Any]:
    return {}


@pytest.fixture(scope="session")
def record_mode() -> str:
    return "none"


@pytest.fixture(scope="session")
def disable_recording() -> bool:
    return False


@pytest.fixture
def block_network() -> None:
    pass


@pytest.fixture
def vcr_markers(request: pytest.FixtureRequest) -> list[pytest.Mark]:
    return list(request.node.iter_markers("vcr"))


@pytest.fixture(scope="module")
def vcr_cassette_dir(request: pytest.FixtureRequest) -> str:
    return str(_usual_folder(request))


@pytest.fixture
def default_cassette_name(request: pytest.FixtureRequest) -> str:
    return usual_name(request)


@pytest.fixture
def vcr_cassette_name(request: pytest.FixtureRequest) -> str:
    return usual_name(request)


def _usual_folder(request: pytest.FixtureRequest) -> Path:
    return request.path.parent / "cassettes" / request.path.stem
