import httpx
import pytest

from pytest_agentreplay import use_cassette


@pytest.fixture
def cassette(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def opened(cassette, tmp_path):
    """Opens the test's cassette in a mode."""
    return lambda mode, **more: use_cassette(cassette, mode, journal=tmp_path / "journal", **more)


@pytest.fixture
def twice(opened):
    """Runs a function of the `Replay` recording, then replaying, and gives both results."""

    def run(body):
        with opened("record") as replay:
            live = body(replay)
        with opened("replay", all_used=True) as replay:
            return live, body(replay)

    return run


@pytest.fixture
def ask(provider):
    with httpx.Client(base_url=provider.url, verify=False) as client:

        def ask(prompt, model="gpt-4o"):
            body = {"model": model, "messages": [{"role": "user", "content": prompt}]}
            reply = client.post("/v1/chat/completions", json=body).raise_for_status()
            return reply.json()["choices"][0]["message"]["content"]

        yield ask
