import re

from pytest_agentreplay import Journal

TESTS = """
import httpx, pytest

def ask(prompt):
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": prompt}]}
    httpx.post("http://api.example.test/v1/chat/completions", json=body, verify=False)

def test_a(agent_replay):
    with agent_replay.phase("act"):
        ask("one")
    assert len(agent_replay.events) == 3

def test_b(agent_replay):
    ask("two")
    ask("three")
"""
CONFTEST = """
import sys

def pytest_unconfigure():
    print("prices loaded:", "genai_prices" in sys.modules)
"""


def amount(result, verb):
    return re.search(rf"{verb} (\d+ tokens \(\$[\d.]+\))", result.output)[1]


def test_runs_are_journalled_and_a_replay_saves_what_recording_spent(suite):
    suite.write("test_x.py", TESTS)
    suite.write("conftest.py", CONFTEST)
    journal = Journal(suite.root / ".pytest_cache/d/agent-replay")

    def last_run():
        events = journal.read_from(journal.runs()[-1])
        assert [event["offset"] for event in events] == list(range(len(events)))
        return sorted((event["test"][-1], event.get("status", event["kind"])) for event in events)

    phase = [("a", "completed"), ("a", "executing")]
    recording = suite.run("--record")
    assert last_run() == [*phase, ("a", "recorded"), ("b", "recorded"), ("b", "recorded")]

    replay = suite.run_unplugged("-p", "no:cacheprovider")
    replay.assert_outcomes(passed=2)
    assert amount(replay, "saved") == amount(recording, "spent") == "45 tokens ($0.000225)"
    assert "prices loaded: False" in replay.output

    suite.edit("test_x.py", "three", "four")
    partial = suite.run_unplugged("-n2", plugins=["xdist"])
    partial.assert_outcomes(passed=1, failed=1)
    assert amount(partial, "saved") != amount(recording, "spent")
    assert len(journal.runs()) == 2
    assert last_run() == [*phase, ("a", "hit"), ("b", "hit"), ("b", "miss")]
