"""`--agent-replay-update` and `--agent-replay-max-age`."""

import threading

import pytest

from tests.support.command import main
from tests.support.provider import error

MANY = """
@pytest.mark.parametrize("n", range(6))
def test_many(n):
    ask(f"Unchanged {n}")
    first = chat(f"Question {n}")
    ask(f"Check this: {first}")

@pytest.mark.agent_replay(all_used=True)
def test_shrinks():
    ask("stays")
    if not word("tone"):
        ask("goes")

def test_stops_calling():
    if not word("tone"):
        ask("the only call")

def test_ids(tmp_path):
    import uuid
    order = uuid.uuid4()
    chat(f"Open {order}")
    assert str(order) in ask(f"Echo {order} in {tmp_path}")
    chat(f"Close {order}")

def test_untouched():
    ask("the same")
"""


def test_a_changed_word_is_told_once_and_one_command_pays_only_for_it(project, provider):
    it, numbered = project(MANY), provider.respond
    provider.respond = lambda chat: chat.last_text if "Echo" in chat.last_text else numbered(chat)
    it.update(pays=25).assert_outcomes(passed=10)
    before = it.files()

    missed = it.offline("--replay", "-k", "many", tone="terse").assert_outcomes(failed=6).output
    summary = missed.partition("= agent-replay =")[2].partition("short test summary")[0]
    assert summary.count("terse") == summary.count("--agent-replay-update") == 1
    assert "To pay only for what changed: pytest --agent-replay-update -k many\n" in summary
    assert "what changed: pytest --agent-replay-update 'test_x.py::test_many[3]'\n" in missed

    output = it.update("-n2", pays=14, tone="terse").assert_outcomes(passed=10).output
    assert "\n[-helpful-]{+terse+}\n  14 calls in 7 tests, $0.001" in output
    assert "updated 8 cassettes, and removed 15 unused calls" in output
    assert "test_stops_calling.jsonl: no call was made at all" in output
    it.suite.cassette("test_x/test_stops_calling").unlink()
    many = {f"test_many[{n}]": 3 for n in range(6)}
    assert it.counts() == {**many, "test_shrinks": 1, "test_ids": 3, "test_untouched": 1}
    after = it.files()
    assert after["test_untouched.jsonl"] == before["test_untouched.jsonl"]
    assert all(data.count(b'"finished"') <= 2 for data in after.values())
    assert it.passes_check()
    assert b"helpful" not in b"".join(after.values())
    it.offline("--replay", tone="terse").assert_outcomes(passed=10)

    assert "nothing to update" in it.update(pays=0, tone="terse").output
    assert it.files() == after


def test_only_a_pass_changes_a_cassette_and_nothing_is_paid_for_twice(project):
    it = project("""
        @pytest.fixture
        def fails_last():
            yield
            assert not word("end")

        @pytest.mark.parametrize("end", ["fail", "skip", "xfail", "exit"])
        def test_ends(end):
            chat(end)
            if word("end"):
                getattr(pytest, end)("early")
            ask("later")

        def test_a_teardown(fails_last):
            chat("teardown")
        """)
    it.update(pays=9)
    before = it.files()
    order = "test_x.py::test_a_teardown", "test_x.py::test_ends"
    output = it.update(*order, pays=5, tone="terse", end="1").output
    assert "did not update 5 cassettes. The old recordings still replay, and the next" in output
    assert it.cassettes() == before
    it.offline("--replay").assert_outcomes(passed=5)
    waiting = it.files()
    it.update(pays=0).assert_outcomes(passed=5)
    assert it.files() == waiting

    it.update(pays=0, tone="terse").assert_outcomes(passed=5)
    assert it.files().keys() == before.keys()
    assert sum(it.counts().values()) == 9
    replay = it.offline("--agent-replay", tone="terse").assert_outcomes(passed=5)
    assert "9 replayed, 0 recorded" in replay.output


def test_a_new_test_that_fails_is_told_of_no_old_cassette(project):
    it = project("def test_a():\n    assert not ask('one')")
    output = it.update(pays=1).assert_outcomes(failed=1).output
    assert "kept aside, for `agent-replay diff` and `agent-replay accept`: cassettes" in output
    assert "did not update 1 cassette. The next update goes on from what was paid for" in output
    assert " old " not in output.partition("= agent-replay =")[2]


@pytest.mark.parametrize(
    ("flag", "tone"), [("--agent-replay-update", "terse"), ("--fresh", "helpful")]
)
def test_paid_calls_that_no_test_needs_stay_and_their_file_is_named(project, capsys, flag, tone):
    it = project("def test_a():\n    chat('one')\n    assert not word('fail')")
    it.update(pays=1)
    it.run(flag, pays=1, tone=tone, fail="1").assert_outcomes(failed=1)
    before = it.files()
    assert (
        "nothing to update\n"
        "left 1 .new file whose paid calls no test has used:\n"
        "  cassettes/test_x/test_a.jsonl.new\n"
        "  Delete each, or make it the cassette with `agent-replay accept`.\n"
    ) in it.update(pays=0).output
    assert it.files() == before
    assert not it.passes_check()
    assert "If the test passes and this file stays, delete it, or" in capsys.readouterr().out

    assert main(["accept", str(it.suite.root / "cassettes")]) == 0
    assert ".new" not in it.update(pays=0).assert_outcomes(passed=1).output
    assert it.passes_check()


def test_the_summary_counts_a_fixture_that_missed_as_a_fixture(project):
    it = project("""
        @pytest.fixture(scope="module")
        def plan():
            return chat("Plan")

        @pytest.mark.parametrize("n", range(3))
        def test_uses(plan, n):
            pass

        def test_alone():
            chat("Plan")
        """)
    it.update(pays=2)
    assert "\n1 fixture: messages[0]" in it.offline("--replay", "-kuses", tone="terse").output
    assert "\n1 test and 1 fixture: messages[0]" in it.offline("--replay", tone="terse").output


def test_a_killed_update_loses_neither_recording_and_an_error_is_not_kept(project, provider):
    it = project("def test_a():\n    ask(chat(chat('one')))")
    it.update(pays=3)
    before = it.files()
    provider.queue("first", threading.Event())
    process = it.suite.start("--agent-replay-update", env={"WORD_tone": "terse"})
    provider.wait_for(5)
    process.kill()
    process.wait()
    provider.queue(error(500))
    it.update(pays=1, tone="terse").assert_outcomes(failed=1)
    assert it.cassettes() == before
    it.update(pays=2, tone="terse").assert_outcomes(passed=1)
    assert it.counts() == {"test_a": 3}
    it.offline("--replay", tone="terse").assert_outcomes(passed=1)


def test_old_and_drifted_calls_are_renewed_under_the_same_key(project, provider):
    it = project("""
        @recorded
        def look_up(what):
            return ask("inner old") + ask("inner young")

        def test_old():
            ask("twice"), ask("twice")
            ask(f"Check this: {ask('root')}")
            assert not word("fail")

        def test_function():
            look_up("x")

        def test_drifted():
            chat("drifts")
        """)
    it.update(pays=7)
    it.offline("--agent-replay-accept-drift", tone="terse").assert_outcomes(passed=3)
    it.age("test_old")
    it.age("test_function", only="inner old")
    before, age = it.files(), "--agent-replay-max-age=30"
    output = it.offline("--replay", age, tone="terse").assert_outcomes(passed=3).output
    renew = f"To renew them: pytest --agent-replay-update {age}"
    assert f"5 replayed calls older than 30 days. {renew}" in output

    output = it.update(age, pays=6, tone="terse", fail="1").output
    assert "too old\n  6 calls in 2 tests" in output
    assert "marked as drifted\n  1 call in 1 test" in output
    assert it.files()["test_old.jsonl"] == before["test_old.jsonl"]
    it.update("-o", "agent_replay_max_age=30", pays=0, tone="terse").assert_outcomes(passed=3)
    assert it.counts() == {"test_old": 4, "test_function": 3, "test_drifted": 1}
    assert not any(b'"at":"2020' in data or b'"drifted"' in data for data in it.files().values())

    provider.respond = lambda chat: "always the same"
    it.update("--agent-replay-max-age=0", pays=7, tone="terse").assert_outcomes(passed=3)
    assert it.counts() == {"test_old": 4, "test_function": 3, "test_drifted": 1}
    assert it.passes_check()
    it.offline("--replay", tone="terse").assert_outcomes(passed=3)


QUOTED = """
@pytest.fixture(scope="module")
def plan():
    return chat("Make a plan.")

@pytest.mark.parametrize("name", ["one", "two", "three"])
def test_step(plan, name):
    ask(f"Do step {name} of this: {plan}")
    assert word("fail") != name
    if word("crash") == name:
        os._exit(1)
"""


def test_a_changed_fixture_keeps_its_old_answer_until_all_its_tests_have_the_new(project):
    it = project(QUOTED)
    it.update(pays=4)
    output = it.update("-k", "one", pays=2, tone="terse").assert_outcomes(passed=1).output
    assert "quoting a new answer of the fixture plan\n  1 call in 1 test" in output
    assert it.counts()["fixture@plan"] == 2
    it.offline("--replay", "-k", "not one").assert_outcomes(passed=2)
    it.update(pays=2, tone="terse", fail="two").assert_outcomes(passed=2, failed=1)
    it.offline("--replay", "-k", "two").assert_outcomes(passed=1)
    it.update(pays=0, tone="terse").assert_outcomes(passed=3)
    assert set(it.counts().values()) == {1}
    it.offline("--replay", tone="terse").assert_outcomes(passed=3)


def test_an_old_fixture_is_renewed_once_and_only_with_all_its_tests(project):
    it = project(QUOTED)
    it.update(pays=4)
    it.age("fixture@plan")
    before, age = it.files(), "--agent-replay-max-age=30"
    assert "replayed, not renewed" in it.update(age, "-k", "one", pays=0).output
    it.update(age, "-n2", pays=4, crash="two").assert_outcomes(passed=2, failed=1)
    assert it.cassettes() == before
    output = it.update(age, pays=0, fail="two").assert_outcomes(passed=2, failed=1).output
    assert "these did not pass:\n  test_x.py::test_step[two]" in output
    assert it.cassettes() == before
    it.update(age, pays=0).assert_outcomes(passed=3)
    assert it.counts() == dict.fromkeys((name.removesuffix(".jsonl") for name in before), 1)
    assert all(it.files()[name] != data for name, data in before.items())
    it.offline("--replay").assert_outcomes(passed=3)


def test_functions_and_proxied_calls_are_updated_and_a_cached_call_is_kept(project, provider):
    it = project(f"""
        import functools, subprocess, sys
        cached = functools.cache(ask)
        CHILD = '''
        import json, os, sys, urllib.request
        body = json.dumps({{"model": "gpt-4o", "messages": [{{"role": "user", "content": sys.argv[1]}}]}})
        url, headers = os.environ["OPENAI_BASE_URL"], {{"content-type": "application/json"}}
        urllib.request.urlopen(urllib.request.Request(url + "/chat/completions", body.encode(), headers)).read()
        '''

        @recorded
        def research(topic):
            return ask("about it")

        def test_function():
            research("kept"), research(f"a {{word('tone', 'helpful')}} topic")

        def test_proxy(agent_replay, monkeypatch):
            monkeypatch.setenv("OPENAI_BASE_URL", "{provider.url}/v1")
            with agent_replay.proxy() as proxy:
                for text in "kept", f"Be {{word('tone', 'helpful')}} now":
                    subprocess.run([sys.executable, "-c", CHILD, text], env=os.environ | proxy.env, check=True)

        def test_fills():
            cached("shared")

        def test_reads():
            cached("shared")

        def test_deleted():
            ask("orphan")
        """)  # noqa: E501
    it.update("-k", "not fills", pays=6)
    it.suite.edit("test_x.py", "test_deleted", "deleted")
    estimate = it.offline("--agent-replay-estimate", "-k", "function or proxy", tone="terse").output
    assert "an update would make 3 calls in 2 tests, about $0.000" in estimate
    assert "1 recorded function would run" in estimate
    output = it.update("--agent-replay-prune", pays=3, tone="terse").output
    assert "[-helpful-]{+terse+}\n  3 calls in 2 tests, $0.000150" in output
    assert "may have filled a cache" in output
    assert it.counts() == {"test_function": 4, "test_proxy": 2, "test_fills": 1, "test_reads": 1}
    it.offline("--replay", tone="terse").assert_outcomes(passed=4)


def test_cassettes_as_people_save_them_are_updated(project):
    it = project("@pytest.mark.parametrize('n', 'abcd')\ndef test_n(n):\n    ask(n), chat(n)")
    it.update(pays=8)
    changes = {
        "a": lambda text: ("\ufeff" + text.replace("\n", "\r\n\r\n").rstrip()).encode(),
        "b": lambda text: text.encode("utf-16"),
        "c": lambda text: f"<<<<<<< HEAD\n{text}=======\n>>>>>>> other\n".encode(),
    }
    for name, change in changes.items():
        path = it.suite.cassette(f"test_x/test_n[{name}]")
        path.write_bytes(change(path.read_text()))
    it.update(pays=4, tone="terse").assert_outcomes(passed=4)
    assert list(it.counts().values()) == [2] * 4
    assert b"<<<" not in it.files()["test_n[c].jsonl"]


def test_a_cassette_that_cannot_be_rewritten_holds_back_those_that_go_with_it(project):
    it = project(QUOTED + "\ndef test_apart():\n    ask('apart')")
    it.update(pays=5)
    it.age("fixture@plan")
    it.age("test_apart")
    pytest.importorskip("fcntl")
    no_lock = """
        import errno, fcntl

        def flock(file, operation, real=fcntl.flock):
            if str(file.name).endswith("test_step[two].jsonl"):
                raise OSError(errno.ENOLCK, "No locks available")
            real(file, operation)

        fcntl.flock = flock
        """
    conftest = it.suite.write("conftest.py", no_lock)
    before, age = it.cassettes(), "--agent-replay-max-age=30"
    it.update(age, pays=5).assert_outcomes(passed=4, exit_code=1)
    assert [name for name in before if it.files()[name] != before[name]] == ["test_apart.jsonl"]
    conftest.unlink()
    it.update(age, pays=0).assert_outcomes(passed=4)
    assert it.files().keys() == before.keys()
    it.offline("--replay").assert_outcomes(passed=4)


def test_no_rewrite_makes_several_calls_depend_on_one_line(project, provider):
    provider.routes["/busy"] = error(429)
    it = project("""
        def test_a():
            for n in range(2):
                httpx.get(f"http://api.example.test/busy?n={n}")
            chat("stays")
            if not word("short"):
                ask("goes")
        """)
    it.update(pays=4)
    first = it.suite.lines("test_x/test_a", "finished")[0]["run"]
    for job, pays, tone in ("prune", 0, "helpful"), ("accept-drift", 0, "kind"), ("update", 1, "b"):
        before = it.files()
        it.run(f"--agent-replay-{job}", pays=pays, short="1", tone=tone).assert_outcomes(passed=1)
        one, other = (e for e in it.suite.lines("test_x/test_a", "finished") if e["run"] == first)
        assert (one, it.files() != before, it.passes_check()) == (other, True, True), job
