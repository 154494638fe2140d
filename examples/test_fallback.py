import httpx
import pytest
from fallback import reply

QUESTION = "How many days do I have to return an item?"


@pytest.fixture
def first_provider(agent_replay):
    return agent_replay.routes.post(path__regex="/chat/completions$")


def test_one_rate_limit_is_retried(first_provider, agent_replay):
    first_provider.side_effect = [httpx.Response(429)]
    assert "45 days" in reply(QUESTION)
    assert first_provider.call_count == 1
    assert [call.provider for call in agent_replay.calls] == ["openai"]


def test_the_second_provider_answers_when_the_first_times_out(first_provider, agent_replay):
    first_provider.side_effect = httpx.ReadTimeout
    assert "45 days" in reply(QUESTION)
    assert first_provider.call_count == 2
    assert [call.provider for call in agent_replay.calls] == ["anthropic"]
