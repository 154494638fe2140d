"""The settings for a suite that has its own habits about keys and telemetry."""

import os

import httpx
import pytest

from pytest_agentreplay import CassetteMiss, use_cassette


def test_without_placeholders_a_suite_sees_its_keys_unset(suite):
    source = """
        import os, pytest

        AT_IMPORT = os.environ.get("GROQ_API_KEY")

        @pytest.mark.skipif(not AT_IMPORT, reason="no key")
        def test_switched_on():
            pass

        def test_own_default():
            assert os.environ.get("AZURE_OPENAI_ENDPOINT", "ours") == "ours"

        @pytest.mark.agent_replay(placeholders=False)
        def test_marked():
            assert "GROQ_API_KEY" not in os.environ
    """
    suite.write("test_x.py", source)
    suite.run("--replay").assert_outcomes(passed=2, failed=1)
    suite.write("pytest.ini", "[pytest]\nagent_replay_placeholders = false")
    suite.run("--replay").assert_outcomes(passed=2, skipped=1)


def test_a_block_can_do_without_placeholders(tmp_path, monkeypatch):
    monkeypatch.delenv("GROQ_API_KEY", raising=False)
    with use_cassette(tmp_path / "a.jsonl", "replay", placeholders=False):
        assert "GROQ_API_KEY" not in os.environ


def test_a_named_telemetry_host_is_sent_to_while_recording_and_answered_on_replay(
    tmp_path, network, provider
):
    path, hosts = tmp_path / "a.jsonl", {"telemetry_hosts": ["*.usage.test/events"]}
    with use_cassette(path, "record", **hosts):
        httpx.post("http://eu.usage.test/events/1", json={"took": 1})
    assert [request.path for request in provider.requests] == ["/events/1"]
    assert not path.exists()
    network.unplug()
    with use_cassette(path, "replay", **hosts):
        assert httpx.post("http://eu.usage.test/events/2", json={"took": 2}).json() == {}
    with pytest.raises(CassetteMiss), use_cassette(path, "replay", **hosts):
        httpx.get("http://eu.usage.test/prompts")
