"""`--agent-replay-retry`, and a `--fresh` that is killed."""

import threading
from xml.etree import ElementTree

import pytest

from tests.support.provider import Answer

JUDGED = """
def test_answer():
    assert chat("Question") != "bad"
    assert not word("bug")
"""
HINT = "failed on answers with which it has never passed. To ask anew, "


def attempts(it, name):
    return it.suite.lines(f"test_x/{name}", "finished")[-1].get("attempts", 1)


def test_a_bad_answer_names_the_flag_which_then_asks_anew_until_the_test_passes(project, provider):
    it = project(JUDGED)
    provider.queue("bad", "bad", "good")
    first = it.run("--agent-replay", pays=1).assert_outcomes(failed=1)
    assert HINT + "add --agent-replay-retry=2" in first.output
    assert HINT + "run with --agent-replay-update --agent-replay-retry=2" in it.offline().output

    result = it.run("--agent-replay", "--agent-replay-retry=5", pays=2)
    result.assert_outcomes(passed=1, rerun=1)
    assert "1 test: passed after 3 attempts\n  test_x.py::test_answer" in result.output
    assert it.counts() == {"test_answer": 1}
    assert attempts(it, "test_answer") == 3
    it.offline().assert_outcomes(passed=1)

    # It has passed with these answers, so its own code is to blame.
    broken = it.run("--record", "--agent-replay-retry=5", pays=0, bug="1")
    assert "never passed" not in broken.assert_outcomes(failed=1, rerun=0).output


@pytest.mark.parametrize(
    ("flag", "pays"), [("--agent-replay-update", 3), ("--record", 3), ("--fresh", 6)]
)
def test_only_the_new_answers_are_asked_anew_and_the_old_outlive_a_failure(
    project, provider, flag, pays
):
    it = project("def test_answer():\n    ask('same')\n    assert chat('Question') != 'bad'")
    it.update(pays=2)
    provider.respond = lambda chat: "bad"
    result = it.run(flag, "--agent-replay-retry=2", pays=pays, tone="terse")
    assert "1 test: failed 3 attempts" in result.assert_outcomes(failed=1, rerun=1).output
    assert "assert 'bad' != 'bad'" in result.output
    it.offline().assert_outcomes(passed=1)

    provider.respond = lambda chat: "good"
    provider.queue(*["fine", "bad"] * (flag == "--fresh"))
    it.run(
        flag, "--agent-replay-retry=2", pays=4 if flag == "--fresh" else 1, tone="terse"
    ).assert_outcomes(passed=1)
    assert it.counts() == {"test_answer": 3 if flag == "--record" else 2}
    assert attempts(it, "test_answer") == 2
    it.offline(tone="terse").assert_outcomes(passed=1)


WIDE = """
@pytest.fixture(scope="module")
def plan():
    return chat("Plan")

def test_judges_the_plan(plan):
    assert plan != "bad"

def test_quotes_the_plan(plan):
    assert ask(f"Follow {plan}") != "worse"
"""


@pytest.mark.parametrize("flag", ["--agent-replay", "--agent-replay-update", "--fresh"])
def test_a_fixtures_bad_answer_is_asked_anew_with_all_its_tests(project, provider, flag):
    it = project(WIDE)
    if flag != "--agent-replay":
        it.update(pays=2)
    provider.queue("bad")
    workers = ["-n2"] if flag == "--agent-replay" else []
    result = it.run(flag, "--agent-replay-retry=1", *workers, pays=4, tone="terse")
    result.assert_outcomes(passed=2, rerun=1)
    assert list(it.counts().values()) == [1, 1]
    assert b"Follow bad" not in b"".join(it.files().values())
    assert "without making" not in it.offline(tone="terse").assert_outcomes(passed=2).output


def test_a_fixture_that_has_served_another_test_keeps_its_answer_at_first(project, provider):
    it = project(WIDE)
    provider.queue("fine", "worse")
    it.run("--agent-replay", "--agent-replay-retry=2", pays=3).assert_outcomes(passed=2, rerun=1)
    it.offline().assert_outcomes(passed=2)


def test_a_later_run_knows_that_a_test_never_passed_with_its_fixture(project, provider):
    it = project(WIDE)
    provider.queue("bad")
    it.run("--agent-replay", pays=2).assert_outcomes(passed=1, failed=1)
    alone = it.run("--agent-replay", "--agent-replay-retry=1", "-k", "judges", pays=0)
    assert HINT + "run all the tests of their fixture" in alone.output
    it.run("--agent-replay", "--agent-replay-retry=1", pays=2).assert_outcomes(passed=2)
    it.offline().assert_outcomes(passed=2)


def test_retries_stay_within_the_budget(project, provider):
    it = project(JUDGED)
    provider.respond = lambda chat: Answer("bad", input_tokens=0, output_tokens=100_000)
    result = it.run("--record", "--agent-replay-retry=9", "--agent-replay-budget=2", pays=2)
    assert "spent $2.00 of $2.00" in result.assert_outcomes(failed=1).output
    assert it.counts() == {"test_answer": 1}


def test_a_markers_budget_holds_for_all_attempts_together(project, provider):
    it = project("@pytest.mark.agent_replay(budget=1.5)" + JUDGED)
    provider.respond = lambda chat: Answer("bad", input_tokens=0, output_tokens=100_000)
    result = it.run("--record", "--agent-replay-retry=9", pays=2).assert_outcomes(failed=1)
    assert "is spent, so a live call was not made" in result.output


def test_a_round_that_crashes_leaves_the_first_failure(project, provider):
    it = project("""
        def test_answer():
            if chat("Question") == "fatal":
                os._exit(9)
            assert False, "the first failure"
        """)
    provider.queue("bad", "fatal")
    output = it.run("--record", "--agent-replay-retry=3", pays=2).assert_outcomes(failed=1).output
    assert "the first failure" in output
    assert "could not run 1 test again: pytest ended with status 9" in output


def test_a_killed_fresh_goes_on_from_what_it_paid_for(project, provider):
    it = project("""
        def test_done():
            ask("one")

        def test_cut_short():
            ask("two"), ask("three")
        """)
    it.update(pays=3)
    provider.queue("new one", "new two", threading.Event())
    process = it.suite.start("--fresh")
    provider.wait_for(6)
    process.kill()
    process.wait()
    output = it.run("--fresh", pays=1).assert_outcomes(passed=2).output
    assert "went on with a --fresh that had not ended" in output
    assert "\nasked anew by --fresh\n  1 call in 1 test" in output
    assert it.counts() == {"test_done": 1, "test_cut_short": 2}
    assert b"new two" in it.files()["test_cut_short.jsonl"]
    it.run("--fresh", pays=3)


@pytest.mark.parametrize(("last", "children"), [("good", []), ("bad", ["failure"])])
def test_junit_xml_has_only_the_attempt_that_counts(project, provider, last, children):
    it = project(JUDGED + "def test_other(): pass")
    provider.queue("bad", last)
    flags = "--agent-replay-retry=1", "--junitxml=junit.xml", "-oagent_replay_prove=false"
    it.update(*flags, pays=2)
    cases = ElementTree.parse(it.suite.root / "junit.xml").iter("testcase")
    found = sorted((case.get("name"), [each.tag for each in case]) for case in cases)
    assert found == [("test_answer", children), ("test_other", [])]
