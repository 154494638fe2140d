import json
import subprocess
import sys

import pytest

from pytest_agentreplay import Journal


@pytest.fixture
def journal(tmp_path):
    journal = Journal(tmp_path / "log")
    journal.extend("job", [{"kind": kind, "n": n} for n, kind in enumerate("abab")])
    return journal


@pytest.mark.parametrize(
    ("options", "offsets"),
    [
        ("", [0, 1, 2, 3]),
        ("job --offset 1 --limit 2", [1, 2]),
        ("--kind b", [1, 3]),
        ("--kind b --kind a --offset 3", [3]),
        ("--kind b --offset 2 --limit 1", [3]),
        ("--limit 0", []),
    ],
)
def test_events_are_chosen_by_offset_limit_and_kind(command, journal, options, offsets):
    out = command("events", "--journal", "log", "--json", *options.split()).out
    assert [json.loads(line)["offset"] for line in out.splitlines()] == offsets


def test_an_event_is_one_line_of_plain_text(command, journal):
    journal.append("job", {"kind": "x\ny", "test": "a\n\x1b[2Jb", "note": "c\nd"})
    out = command("events", "--journal", "log", "--offset", 4).out
    assert out.split() == ["4", r"x\ny", r"a\n\x1b[2Jb", r'note="c\nd"']


def test_a_run_that_is_not_there_is_a_wrong_call(command, journal):
    printed = command("events", "jbo", "--journal", "log")
    assert (printed.status, "Did you mean 'job'?" in printed.err) == (2, True)
    assert "Run pytest first" in command("events").err


def test_follow_prints_events_as_they_come(journal):
    arguments = ["events", "--journal", journal.folder, "--follow", "--offset=3", "--limit=2"]
    program = [sys.executable, "-m", "pytest_agentreplay", *arguments]
    with subprocess.Popen(program, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "n=3" in process.stdout.readline()
            journal.append("job", {"kind": "late"})
            assert "late" in process.communicate(timeout=60)[0]
        finally:
            process.kill()
    assert process.returncode == 0


def test_the_last_pytest_run_shows_the_step_that_died(command, suite, monkeypatch):
    suite.write("pytest.ini", "[pytest]\ncache_dir = state\n")
    suite.write(
        "tests/test_x.py",
        """
        import os, httpx

        def test_a(agent_replay):
            with agent_replay.phase("act", cycle=2):
                httpx.get("https://shop.example/stock")
                os._exit(9)
        """,
    )
    assert suite.run("--record").exit_code == 9
    monkeypatch.chdir(suite.root / "tests")
    printed = command("events")
    phase, call = (line.split() for line in printed.out.splitlines())
    assert phase[-3:] == ["tests/test_x.py::test_a", "act_002", "executing"]
    assert {"recorded", "GET", "https://shop.example/stock"} <= set(call)
    assert "step act_002 of tests/test_x.py::test_a was left executing" in printed.err
