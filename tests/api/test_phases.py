from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_agentreplay import AgentReplayError, CassetteMiss, Journal, recorded, use_cassette
from tests.support.stand_ins import stand_in


def outline(events):
    return [(e.get("status", e["kind"]), e.get("step") or e.get("phase")) for e in events]


def test_a_phase_is_on_disk_before_its_body_and_calls_name_it(opened, ask, tmp_path):
    def on_disk():
        return outline(Journal(tmp_path / "journal").read_from("job"))

    with opened("record", run_id="job") as replay:
        with replay.phase("act", cycle=2) as step, ThreadPoolExecutor() as pool:
            assert (step.id, on_disk()) == ("act_002", [("executing", "act_002")])
            pool.submit(ask, "one").result()
            assert on_disk()[1:] == [("recorded", "act_002")]
            assert replay.left_executing == ["act_002"]
        ask("two")
        assert [call.phase for call in replay.calls] == ["act_002", ""]
        assert replay.left_executing == []
    assert on_disk()[2:] == [("completed", "act_002"), ("recorded", None)]
    assert outline(replay.events) == on_disk()


def test_equal_results_have_equal_hashes(opened):
    with opened("record") as replay:
        for result in {"a": 1, "b": (2,)}, {"b": (2,), "a": 1}, {"a": 1, "b": [2]}:
            with replay.phase("plan") as step:
                step.result = result
    starts, ends = replay.events[::2], replay.events[1::2]
    assert len({event["start_hash"] for event in starts}) == 1
    for name in "result_hash", "end_hash":
        assert ends[0][name] == ends[1][name] != ends[2][name]


def test_a_failure_is_journalled_without_secrets_and_raised_again(opened, tmp_path):
    with opened("record") as replay:
        replay.secret("hunter-two")
        with pytest.raises(OSError, match="hunter-two"), replay.phase("act") as step:
            raise OSError("bad password hunter-two")
    last = replay.journal.read_from(replay.run_id)[-1]
    assert (step.status, last["status"], last["error"]) == ("failed", "failed", "OSError")
    assert last["message"].startswith("bad password ")
    assert "hunter-two" not in last["message"]


def test_a_miss_names_its_phase(opened, ask):
    with pytest.raises(CassetteMiss, match="act_001"), opened("replay") as r, r.phase("act"):
        ask("new")
    assert outline(r.events) == [(each, "act_001") for each in ("executing", "miss", "failed")]


def test_a_journal_that_cannot_be_written_is_an_error_before_the_body(cassette, tmp_path):
    (tmp_path / "taken").touch()
    with (
        pytest.raises(AgentReplayError, match="cannot write the journal"),
        use_cassette(cassette, "record", journal=tmp_path / "taken") as replay,
        replay.phase("act"),
    ):
        pytest.fail("the body ran")


@pytest.mark.parametrize("arguments", [("",), ("act", -1), ("act", "2")])
def test_a_bad_phase_is_explained(opened, arguments):
    with opened("record") as replay, pytest.raises(AgentReplayError, match="A phase's"):
        replay.phase(*arguments).__enter__()


def test_a_killed_script_finds_the_step_it_died_in_with_no_set_up(suite):
    suite.write(
        "job.py",
        """
        import os
        from pytest_agentreplay import use_cassette

        with use_cassette("job.jsonl", mode="record") as replay:
            print(replay.left_executing, flush=True)
            with replay.phase("plan"):
                pass
            with replay.phase("act", cycle=2):
                os._exit(9)
        """,
    )
    assert "[]" in suite.python("job.py").output
    assert "['act_002']" in suite.python("job.py").output
    assert (suite.root / ".pytest_cache/.gitignore").read_text() == "*\n"
    assert "act_002 was left executing" in suite.python("-m", "pytest_agentreplay", "events").output
    journal = Journal(suite.root / ".pytest_cache/d/agent-replay")
    assert [event["step"] for event in journal.left_executing(journal.runs()[-1])] == ["act_002"]


def test_a_call_in_a_replayed_window_keeps_an_inner_phase_and_takes_todays_outer(opened, ask):
    def work():
        ask("one")
        with replay.phase("inner"):
            ask("two")

    for cycle, mode in enumerate(["record", "replay"]):
        with opened(mode) as replay, replay.phase("outer", cycle):
            replay.window("2025-03-01", "2025-03-02", work)
        assert [call.phase for call in replay.calls] == [f"outer_00{cycle}", "inner_001"]


@pytest.mark.parametrize("known", ["before", "after"])
def test_a_secret_in_a_phases_name_or_a_url_is_in_no_file(opened, ask, tmp_path, known):
    secret = "Zq9f8e7d6c5b4a3Zx81m"
    with opened("record") as replay:
        if known == "before":
            replay.secret(secret)
        with replay.phase(f"log in {secret}"):
            ask("one")
            recorded(lambda: 1, name=f"fetch/{secret}")()
        replay.secret(secret)
    files = [path.read_text() for path in tmp_path.rglob("*.jsonl")]
    assert [secret in text for text in files] == [False, False]
    events = replay.journal.read_from(replay.run_id)
    assert [event["offset"] for event in events] == [0, 1, 2, 3]
    word = stand_in(secret) if known == "before" else "__REDACTED__"
    assert (events[2]["url"], replay.left_executing) == (f"fetch/{word}", [])
