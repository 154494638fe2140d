"""The fixtures that all tests share. `tests.support` has the guide to them."""

import importlib.util
import os
import re
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support import seams
from tests.support.network import TRUST_VARIABLES, Network
from tests.support.provider import Authority, Provider
from tests.support.suite import Suite

OUTSIDE_INFLUENCE = re.compile(
    r"CI|TOX_ENV_DIR|(HTTPS?|ALL|NO|WSS?)_PROXY|.*_API_KEY"
    r"|(AGENT_REPLAY|OPENAI|ANTHROPIC|AZURE|AWS|GOOGLE|GCLOUD|GEMINI|VERTEXAI|CLOUD_ML|GROQ|MISTRAL"
    r"|CO|COHERE|OLLAMA|LITELLM|LANGCHAIN|LANGSMITH|LOGFIRE|OTEL)_.*",
    re.IGNORECASE,
)

# Its cassettes have no tests here, so to come upon them would switch the plugin on for this run.
collect_ignore = ["format/released_suite"]

if "MUTANT_UNDER_TEST" in os.environ:
    sys.setrecursionlimit(3000)  # mutmut puts two frames of its own around each of ours.


def pytest_itemcollected(item):
    if "suite" in getattr(item, "fixturenames", ()):
        item.add_marker("subprocess")


@pytest.fixture(autouse=True)
def _clean_environment(monkeypatch):
    for name in list(os.environ):
        if OUTSIDE_INFLUENCE.fullmatch(name):
            monkeypatch.delenv(name)


@pytest.fixture
def blocked(monkeypatch):
    """Without blockbuster other tests still run, and `contract/test_event_loop.py` fails."""
    if not importlib.util.find_spec("blockbuster"):
        yield []
        return
    from tests.support import blocking

    seams.reach_the_disk_through_os(monkeypatch.setattr)
    with blocking.watching() as calls:
        yield calls
        monkeypatch.undo()  # Or it would put blockbuster's own patches back afterwards.
    assert not calls, calls[0]


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def provider(authority):
    with Provider(authority) as provider:
        yield provider


@pytest.fixture
def network(provider, monkeypatch):
    for name in TRUST_VARIABLES:
        monkeypatch.setenv(name, str(provider.ca_file))
    if connector := sys.modules.get("aiohttp.connector"):
        # aiohttp read those variables when it was imported.
        connector._SSL_CONTEXT_VERIFIED.load_verify_locations(provider.ca_file)
    network = Network(provider.port)
    network.install(monkeypatch.setattr)
    return network


@pytest.fixture
def suite(tmp_path, tmp_path_factory, provider):
    with ExitStack() as cleanup:
        yield Suite(tmp_path / "project", tmp_path_factory.mktemp("suite"), provider, cleanup)


@pytest.fixture(scope="session")
def shared_cassettes():
    folder = Path(__file__).resolve().parents[2] / "shared" / "cassettes"
    if not folder.is_dir():
        pytest.skip("the public cassettes are not in ../shared/cassettes")
    return folder


@pytest.fixture
def bare_answers(provider):
    """No cookies, organisation id or compression, so that all in an answer is the test's own."""
    provider.dress = lambda reply, request, number: reply
