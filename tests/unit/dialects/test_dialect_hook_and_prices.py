import subprocess
import sys
from types import SimpleNamespace

import pluggy
import pytest

from pytest_agentreplay._providers import dialects
from pytest_agentreplay._providers.dialects import interpret
from pytest_agentreplay._providers.meaning import Meaning, Usage
from pytest_agentreplay._providers.prices import cost
from pytest_agentreplay._support.errors import AgentReplayWarning
from pytest_agentreplay._support.model import Request

OPENAI = "https://api.openai.com/v1/chat/completions"
GATEWAY = "http://localhost:4000/v1/chat/completions"
REQUEST = Request("POST", OPENAI, {}, b'{"model": "m", "messages": []}')


def hook_with(dialect):
    class Spec:
        @pluggy.HookspecMarker("pytest")(firstresult=True)
        def pytest_agent_replay_dialect(self, request, response): ...

    class Plugin:
        pytest_agent_replay_dialect = staticmethod(pluggy.HookimplMarker("pytest")(dialect))

    plugins = pluggy.PluginManager("pytest")
    plugins.add_hookspecs(Spec)
    plugins.register(Plugin())
    plugins.register(dialects)
    return plugins.hook.pytest_agent_replay_dialect


def test_a_users_dialect_is_asked_before_the_built_in_ones():
    assert interpret(REQUEST, None, hook_with(lambda: Meaning("mine", "x"))).provider == "mine"
    assert interpret(REQUEST, None, hook_with(lambda: None)).provider == "openai"


@pytest.mark.parametrize(
    ("dialect", "fault"),
    [
        (lambda request: int(request.body), r"raised ValueError at .*test_dialect_hook\w+\.py:\d+"),
        (lambda: SimpleNamespace(), "returned a SimpleNamespace"),
    ],
)
def test_a_broken_dialect_is_a_warning_that_quotes_no_body(dialect, fault):
    with pytest.warns(AgentReplayWarning, match=fault) as caught:
        assert interpret(REQUEST, None, hook_with(dialect)) is None
    assert '"model"' not in str(caught[0].message)


def test_usages_add_up_field_by_field():
    usages = [Usage(10, 20, 30, 1, 2, 3), Usage(100, 200, cache_read_tokens=4)]
    assert sum(usages, Usage()) == Usage(110, 220, 330, 5, 2, 3)


@pytest.mark.parametrize(
    ("model", "url", "usage", "dollars"),
    [
        ("gpt-4o-mini-2024-07-18", OPENAI, Usage(1000, 100), 0.00021),
        ("gpt-4o-mini", OPENAI, Usage(1000, 100, reasoning_tokens=60), 0.00021),
        ("gpt-4o-mini", OPENAI, Usage(1000, 100, cache_read_tokens=800), 0.00015),
        ("gpt-4o-mini", GATEWAY, Usage(1000, 100), 0.00021),
        ("openai/gpt-4o-mini", GATEWAY, Usage(1000, 100), 0.00021),
        ("claude-sonnet-4-5", GATEWAY, Usage(1000, 100, 0, 500, 400), 0.00345),
    ],
)
def test_a_call_costs_its_list_price(model, url, usage, dollars):
    assert cost(Meaning("openai", model, usage=usage), url) == pytest.approx(dollars)


@pytest.mark.parametrize(
    ("model", "url", "usage"),
    [
        ("never-heard-of", OPENAI, Usage(10, 10)),
        ("never-heard-of", GATEWAY, Usage(10, 10)),
        ("", OPENAI, Usage(10, 10)),
        ("gpt-4o-mini", OPENAI, None),
        ("gpt-4o-mini", OPENAI, Usage(10, 10, cache_read_tokens=99)),
        ("gemma-3", "https://generativelanguage.googleapis.com/v1", Usage(10, 10)),
    ],
)
def test_an_unknown_cost_is_none(model, url, usage):
    assert cost(Meaning("openai", model, usage=usage), url) is None


def test_importing_loads_no_dialect_and_no_price_list():
    code = "import sys; from pytest_agentreplay._providers import dialects, prices"
    code += "; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "pytest_agentreplay._providers.dialects" in loaded
    assert not loaded & {"genai_prices", "pytest_agentreplay._providers.bodies"}
