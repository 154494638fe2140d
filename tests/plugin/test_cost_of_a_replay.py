"""What a replayed test leaves undone. It is counted and not timed, so a busy machine passes too."""

import json

from pytest_agentreplay import Journal

TESTS = """
import os

@pytest.mark.parametrize("n", range(6))
def test_a(n):
    ask(f"Question {n}")
    if os.environ.get("STOP") == str(n):
        END
"""


def cases_with_hits(suite):
    journal = Journal(suite.root / ".pytest_cache/d/agent-replay")
    events = journal.read_from(journal.runs()[-1])
    assert [event["offset"] for event in events] == list(range(len(events)))
    return [int(event["test"][-2]) for event in events if event["kind"] == "hit"]


def record(chat_suite, end="pass"):
    suite = chat_suite(TESTS.replace("END", end))
    suite.run("--record", "-o", "agent_replay_prove=false").assert_outcomes(passed=6)
    return suite


def test_hits_that_have_waited_are_in_the_journal_when_the_run_ends(chat_suite):
    suite = record(chat_suite, "raise KeyboardInterrupt")
    suite.run_unplugged().assert_outcomes(passed=6)
    assert cases_with_hits(suite) == [0, 1, 2, 3, 4, 5]
    suite.run_unplugged(env={"STOP": "4"})
    assert cases_with_hits(suite) == [0, 1, 2, 3, 4]


def test_a_test_that_asks_for_the_journal_finds_the_hits_of_those_before_it(chat_suite):
    suite = record(chat_suite)
    suite.write(
        "test_y.py",
        """
        def test_b(agent_replay):
            assert len(agent_replay.journal.read_filtered(agent_replay.run_id, 0, ["hit"])) == 6
        """,
    )
    suite.run_unplugged().assert_outcomes(passed=7)


def test_a_cassette_is_freed_when_its_test_ends_and_not_by_the_collector(chat_suite):
    suite = record(chat_suite)
    suite.write(
        "conftest.py",
        """
        import gc

        gc.disable()

        def pytest_unconfigure():
            held = gc.get_referents(*gc.get_objects())  # It does not track a line itself.
            print("LINES", len({id(each) for each in held if type(each).__name__ == "CallLine"}))
        """,
    )
    output = suite.run_unplugged().assert_outcomes(passed=6).output
    assert "LINES 1\n" in output  # That of the last test.


def test_the_port_of_the_recording_is_not_looked_for_among_the_sockets(chat_suite, provider):
    suite = chat_suite(
        f"""
        import posix

        def test_a(monkeypatch):
            listed, listdir = [], posix.listdir
            monkeypatch.setattr(posix, "listdir", lambda it: listed.append(it) or listdir(it))
            httpx.post("{provider.url}/v1/chat/completions", json={{"model": "m", "messages": []}})
            print("LISTED", "/dev/fd" in listed)
        """
    )
    assert "LISTED True" in suite.run("--record", "-s").assert_outcomes(passed=1).output
    assert ":port" in json.dumps(suite.lines("test_x/test_a"))
    assert "LISTED False" in suite.run("-s").assert_outcomes(passed=1).output
