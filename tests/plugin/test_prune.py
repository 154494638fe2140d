"""Pruning removes what is provably dead, and nothing in use."""

import json
import shutil

import httpx
import pytest

from pytest_agentreplay import recorded, use_cassette
from tests.support import seams
from tests.support.command import output_of
from tests.support.provider import error
from tests.support.stand_ins import stand_in

PRUNE = "--agent-replay-prune"


def files(suite):
    found = [*suite.cassettes(), *suite.root.rglob("*.jsonl.new")]
    return {path.relative_to(suite.root).as_posix(): path.read_bytes() for path in found}


def changed(suite, before):
    """The names of the files that are gone or different."""
    now = files(suite)
    return {name.rpartition("/")[2] for name in before if now.get(name) != before[name]}


def prompts(suite, cassette):
    calls = suite.lines(cassette, "call")
    return [call["request"]["json"]["messages"][0]["content"] for call in calls]


def test_unused_calls_and_orphans_go_and_the_rest_still_replays(chat_suite, provider):
    suite = chat_suite("""
        import os, uuid
        from pytest_agentreplay import recorded

        OLD = "OLD" in os.environ
        ID = str(uuid.uuid4())

        def test_volatile(tmp_path):
            if OLD:
                ask(f"dead {ID}")  # The line that lists the run's ids.
            assert ask(f"live {ID} in {tmp_path}").endswith(f"{ID} in {tmp_path}")

        @recorded
        def look_up(topic):
            return ask(f"inside {topic}")

        def test_nested():
            look_up("kept")
            if OLD:
                look_up("dropped")

        def test_repeats():
            for _ in range(3 if OLD else 2):
                ask("again")

        def test_silent():
            if OLD:
                ask("no more")

        @pytest.mark.parametrize("case", ["a", "b"] if OLD else ["a"])
        def test_cases(case):
            ask(case)

        def test_deleted():
            ask("deleted")
    """)
    chat_suite("def test_gone():\n    ask('gone')", "sub/test_gone.py")
    chat_suite("def test_retried():\n    ask('retried')", "test_retry.py")
    provider.queue(error(500))
    suite.run("--record", "test_retry.py").assert_outcomes(failed=1)
    suite.edit("test_retry.py", "ask('retried')", "ask('other')")
    suite.run("--record", env={"OLD": 1}).assert_outcomes(passed=9)
    totals = suite.lines("test_x/test_repeats", "finished")[-1]["totals"]
    suite.edit("test_x.py", 'def test_deleted():\n    ask("deleted")', "")
    (suite.root / "sub/test_gone.py").unlink()

    result = suite.run_unplugged(PRUNE).assert_outcomes(passed=6)

    assert "test_silent.jsonl: no call was made at all" in result.output
    suite.cassette("test_x/test_silent").unlink()
    assert sorted(path.stem for path in suite.cassettes()) == [
        "test_cases[a]", "test_nested", "test_repeats", "test_retried", "test_volatile",
    ]  # fmt: skip
    assert prompts(suite, "test_x/test_nested") == ["inside kept"]
    assert prompts(suite, "test_x/test_repeats") == ["again", "again"]
    assert prompts(suite, "test_retry/test_retried") == ["other"]
    assert len(prompts(suite, "test_x/test_volatile")) == 1
    last = suite.lines("test_x/test_repeats")[-1]
    assert (last["type"], last["owner"], last["totals"]["calls"]) == ("finished", "test_repeats", 2)
    assert 0 < last["totals"]["tokens"] < totals["tokens"]
    assert "test_deleted.jsonl: its test is gone" in result.output
    assert "test_gone.jsonl: its module is gone" in result.output
    assert 'chat/completions  user "again"' in result.output
    assert "removed 8 calls and 3 files" in result.output

    moved = suite.copy_to("elsewhere")
    before = files(moved)
    assert "nothing to remove" in moved.run_unplugged(PRUNE).assert_outcomes(passed=6).output
    assert files(moved) == before


MIXED = """
    import os

    def extra(name):
        if "OLD" in os.environ:
            ask(f"dead in {name}")

    def trouble(name):
        return name in os.environ.get("TROUBLE", "").split()

    @pytest.fixture
    def around():
        yield
        assert not trouble("teardown")
        ask("in teardown")

    def test_first():
        ask("first")
        extra("first")

    def test_raises():
        ask("before")
        if trouble("interrupt"):
            raise KeyboardInterrupt
        if trouble("exit"):
            pytest.exit("enough", returncode=0)
        if trouble("crash"):
            os._exit(1)
        assert not trouble("raise")
        ask("after")

    @pytest.mark.slow
    def test_slow(around):
        ask("slow")

    def test_skips():
        ask("before the skip")
        if trouble("skip"):
            pytest.skip()
        ask("after the skip")

    @pytest.mark.xfail(trouble("skip"), reason="known")
    def test_xfails():
        assert not trouble("skip")
        ask("xfail")

    if not trouble("skip"):
        def test_conditional():
            ask("conditional")

    @pytest.mark.parametrize("model", [] if trouble("skip") else ["m"])
    def test_models(model):
        ask(model)

    @pytest.mark.agent_replay(enabled=not trouble("skip"))
    def test_opts_out():
        if not trouble("skip"):
            ask("covered")
"""
OPTIONAL = """
    import os
    if "skip" in os.environ.get("TROUBLE", ""):
        pytest.skip(allow_module_level=True)
    assert "import" not in os.environ.get("TROUBLE", "")
    globals()["test_made"] = lambda: ask("optional") and None
"""


@pytest.fixture
def mixed(chat_suite):
    """One unused call, in test_first, and one orphan, test_old."""
    chat_suite(OPTIONAL, "test_y.py")
    suite = chat_suite(MIXED + "\n    def test_old(): ask('old')")
    suite.write("pytest.ini", "[pytest]\nmarkers = slow")
    suite.run("--record", env={"OLD": 1}).assert_outcomes(passed=10)
    return chat_suite(MIXED)


def test_a_partial_run_removes_only_what_it_proves(mixed):
    both, before = {"test_first.jsonl", "test_old.jsonl"}, files(mixed)
    for number, (arguments, trouble, expected) in enumerate([
        (["-k", "not first", "-m", "slow"], "", {"test_old.jsonl"}),
        (["test_x.py::test_first"], "", {"test_first.jsonl"}),
        (["--ignore", "test_x.py"], "", set()),
        (["-x"], "raise", both),
        ([], "skip teardown raise", both),
        (["-n2", "-p", "xdist"], "skip raise", both),
    ]):  # fmt: skip
        suite = mixed.copy_to(f"copy{number}")
        result = suite.run_unplugged(PRUNE, *arguments, env={"TROUBLE": trouble})
        assert changed(suite, before) == expected, result.output

    mixed.run_unplugged("--replay", env={"TROUBLE": "raise"}).assert_outcomes(passed=8, failed=1)
    mixed.run_unplugged(PRUNE, "--lf").assert_outcomes(passed=1)
    assert files(mixed) == before


def test_nothing_is_removed_after_a_run_that_went_wrong(mixed):
    before = files(mixed)
    for arguments, trouble, reason in [
        ([], "import", "there was an error in collection"),
        (["--continue-on-collection-errors"], "import", "there was an error in collection"),
        ([], "interrupt", "the run was interrupted"),
        ([], "exit", "the run was interrupted"),
        (["--setup-only"], "", "no test was run"),
        (["-n1", "-p", "xdist"], "crash", "a worker crashed"),
    ]:
        result = mixed.run_unplugged(PRUNE, *arguments, env={"TROUBLE": trouble})
        assert f"refused to prune, since {reason}" in result.output
        assert files(mixed) == before


def test_files_that_are_not_provably_dead_cassettes_stay(chat_suite):
    names = "plain", "waiting", "unfinished", "newer", "conflict", "linked"
    source = "".join(f"def test_{name}(): ask('{name}')\n" for name in names)
    chat_suite("def test_old_name(): ask('renamed')", "test_renamed.py")
    chat_suite("def test_a(): ask('moved')", "a/test_moved.py")
    suite = chat_suite(source)
    suite.run("--record").assert_outcomes(passed=8)
    path = {name: suite.cassette(f"test_x/test_{name}") for name in names}
    folder = path["plain"].parent
    shutil.copy(path["plain"], folder / "a_copy.jsonl")
    shutil.copy(path["waiting"], folder / "test_waiting.jsonl.new")
    (folder / "test_data.jsonl").write_text('{"question": 1}\n')
    (folder / "test_link.jsonl").symlink_to(path["linked"])
    path["unfinished"].write_bytes(path["unfinished"].read_bytes().splitlines()[0])
    path["newer"].write_bytes(b'{"v":99,"type":"call"}\n' + path["newer"].read_bytes())
    path["conflict"].write_bytes(b"<<<<<<< HEAD\n" + path["conflict"].read_bytes())
    chat_suite("def test_link(): ask('linked')")
    suite.edit("test_renamed.py", "test_old_name", "test_new_name")
    suite.edit("test_renamed.py", "ask('renamed')", "ask('and rewritten')")
    (suite.root / "a/test_moved.py").unlink()
    chat_suite("def test_a(): ask('and rewritten')", "test_moved.py")
    before = files(suite)

    result = suite.run_unplugged(PRUNE).assert_outcomes(passed=1, failed=2)

    assert changed(suite, before) == {"test_plain.jsonl"}
    assert "test_waiting.jsonl alone: a .new recording waits beside it" in result.output


def test_cassettes_that_tests_open_themselves_stay(chat_suite):
    suite = chat_suite("def test_old(): ask('old')\ndef test_own(): ask('own')")
    suite.run("--record").assert_outcomes(passed=2)
    before = files(suite)
    chat_suite("""
        from pytest_agentreplay import use_cassette

        def test_own():
            for name in "old", "own":
                with use_cassette(f"cassettes/test_x/test_{name}.jsonl", mode="replay"):
                    ask(name)
    """)
    suite.run_unplugged(PRUNE).assert_outcomes(passed=1)
    assert files(suite) == before


def test_a_fixture_is_pruned_only_when_all_of_its_tests_passed(chat_suite):
    suite = chat_suite("""
        import os

        @pytest.fixture(scope="module")
        def made():
            things = [ask("set up")]
            if "OLD" in os.environ:
                ask("dead")
            yield things
            for thing in things[1:]:
                ask(f"clean up {thing}")

        def test_a(made, shared): made.append("a")
        def test_b(made): made.append("b")

        @pytest.fixture(scope="module")
        def old(): return ask("old fixture")
        def test_c(old, retired): pass
    """)
    chat_suite("def test_late(request): request.getfixturevalue('late')", "test_y.py")
    fixtures = "@pytest.fixture(scope='session')\ndef {0}(): return ask('{0}')\n"
    chat_suite("".join(map(fixtures.format, ["shared", "late", "retired"])), "conftest.py")
    suite.run("--record", env={"OLD": 1}).assert_outcomes(passed=4)
    source = (suite.root / "test_x.py").read_text()
    suite.write("test_x.py", source[: source.rindex("@pytest.fixture")])
    before = files(suite)

    suite.run_unplugged(PRUNE, "-k", "test_a").assert_outcomes(passed=1)
    assert files(suite) == before
    suite.run_unplugged(PRUNE, "test_x.py").assert_outcomes(passed=2)
    assert changed(suite, before) == {"fixture@made.jsonl", "fixture@old.jsonl"}
    assert prompts(suite, "test_x/fixture@made") == ["set up", "clean up a", "clean up b"]
    before = files(suite)
    # Each worker tears down what its own tests made.
    suite.run_unplugged(PRUNE, "-n2", plugins=["xdist"]).assert_outcomes(passed=3)
    assert changed(suite, before) == {"fixture@retired.jsonl"}


def test_a_call_that_a_cache_or_a_rerun_may_hide_is_kept(chat_suite):
    pytest.importorskip("pytest_rerunfailures")
    suite = chat_suite("""
        import functools, os

        models = functools.cache(lambda: ask("list the models"))
        attempts = []

        def test_a(): models(); ask("a")
        def test_b(): models(); ask("b")

        def test_flaky():
            attempts.append(1)
            if len(attempts) == 1:
                ask("first attempt")
                assert "FLAKY" not in os.environ
            ask("always")
    """)
    suite.run("--record", "-k", "test_b").assert_outcomes(passed=1)
    suite.run("--record").assert_outcomes(passed=3)
    before = files(suite)
    result = suite.run_unplugged(PRUNE, "--reruns=1", plugins=["rerunfailures"], env={"FLAKY": 1})
    result.assert_outcomes(passed=3, rerun=1)
    assert files(suite) == before
    assert "kept 1 unused call in" in result.output


def test_one_folder_for_all_is_pruned_within_the_paths_given(chat_suite):
    for name in "a/test_one.py", "b/test_two.py", "a/test_stays.py":
        suite = chat_suite("def test_it(): ask('it')", name)
    suite.write("pytest.ini", "[pytest]\nagent_replay_dir = tapes")
    suite.run("--record").assert_outcomes(passed=3)
    (suite.root / "a/test_one.py").unlink()
    (suite.root / "b/test_two.py").unlink()
    suite.run_unplugged(PRUNE, "a").assert_outcomes(passed=1)
    assert sorted(files(suite)) == [
        "tapes/a/test_stays/test_it.jsonl",
        "tapes/b/test_two/test_it.jsonl",
    ]


def test_dropping_a_call_closes_the_gap_in_its_numbering(tmp_path, network):
    @recorded
    def fetch():
        body = {"text": "a long history " * 50}
        return httpx.post("http://example.test/echo", json=body).text

    path = tmp_path / "gap.jsonl"
    with use_cassette(path, mode="record"):
        answers = [fetch(), fetch()]
    lines = map(json.loads, path.read_bytes().splitlines())
    seams.prune(path, [line for line in lines if "key" in line][:2])  # With the call inside it.

    network.unplug()
    with use_cassette(path, mode="replay") as replay:
        assert fetch() == answers[1] != answers[0]
    assert [json.loads(call.request.body)["text"][:6] for call in replay.calls] == ["a long"]
    assert json.loads(output_of("show", "--json", path))[0]["finished"]


def test_cassettes_that_a_moved_and_rewritten_test_left_behind_stay(chat_suite):
    moves = "@pytest.fixture(scope='module')\ndef plan(): ask('plan')\ndef test_a(plan): ask('a')"
    chat_suite(moves, "test_old.py")
    chat_suite("def test_b(): ask('b')")
    suite = chat_suite("def test_c(): ask('c')", "test_gone.py")
    suite.run("--record").assert_outcomes(passed=3)
    before = files(suite)
    (suite.root / "test_old.py").unlink()
    chat_suite(moves.replace("ask('", "ask('another "), "test_new.py")
    (suite.root / "test_gone.py").unlink()
    chat_suite("")
    chat_suite("def test_b(): ask('b')", "test_y.py")

    suite.run_unplugged(PRUNE, "-k", "not test_b").assert_outcomes(errors=1)

    assert changed(suite, before) == {"test_c.jsonl"}


def test_tests_that_are_imported_or_inherited_only_on_another_machine_stay(chat_suite):
    shared = "class Base:\n    def test_a(self): ask('a')\ndef test_imported(): ask('i')"
    chat_suite(shared, "shared.py")
    suite = chat_suite("""
        import os, shared

        class TestHere(shared.Base):
            def test_dead(self): ask("dead")

        if "THERE" in os.environ:
            from shared import test_imported
            test_assigned = shared.test_imported
            class TestThere(shared.Base): pass
    """)
    suite.run("--record", env={"THERE": 1}).assert_outcomes(passed=5)
    suite.edit("test_x.py", "def test_dead", "def unused")
    before = files(suite)
    suite.run_unplugged(PRUNE).assert_outcomes(passed=1)
    assert [name.partition("~")[0] for name in changed(suite, before)] == ["TestHere.test_dead"]


RENAMED = """
    import os

    @pytest.mark.parametrize("case", ["old_case"])
    def test_cases(case):
        ask("case")

    def test_old_name():
        assert "FAIL" not in os.environ
        ask("paid for")

    @pytest.mark.agent_replay(enabled=False)
    def test_left_alone(): pass
"""


@pytest.mark.parametrize(
    ("old", "new", "arguments", "env"),
    [
        ("old_name", "new_name", ["-k", "not new"], {}),
        ("old_name", "new_name", [], {"FAIL": 1}),
        ("old_case", "new_case", ["-k", "not new", "-n1"], {}),
        ("def test_old", "@pytest.mark.skip\ndef test_new", [], {}),
        ("def test_old", "@pytest.mark.agent_replay(oops=1)\ndef test_new", [], {}),
    ],
)
def test_a_renamed_tests_cassette_stays_until_that_test_has_passed(
    chat_suite, old, new, arguments, env
):
    suite = chat_suite(RENAMED)
    suite.run("--record").assert_outcomes(passed=3)
    before = files(suite)
    suite.edit("test_x.py", old, new)

    result = suite.run_unplugged(PRUNE, *arguments, plugins=["xdist"], env=env)

    assert files(suite) == before
    assert "alone: it may belong to test_x.py::test_" in result.output


def test_a_renamed_tests_old_cassette_goes_once_it_is_recorded_again(chat_suite):
    suite = chat_suite(RENAMED)
    suite.run("--record").assert_outcomes(passed=3)
    before = files(suite)
    suite.edit("test_x.py", "old_name", "new_name")
    result = suite.run(PRUNE, "--agent-replay-mode=off").assert_outcomes(passed=3)
    assert "refused to prune, since mode off" in result.output
    assert files(suite) == before
    suite.run(PRUNE, "--record").assert_outcomes(passed=3)
    assert changed(suite, before) == {"test_old_name.jsonl"}


def test_a_test_that_moved_to_a_module_outside_the_run_keeps_its_cassette(chat_suite):
    moves, stays = "def test_moves(): ask('moves')\n", "def test_stays(): ask('stays')"
    suite = chat_suite(moves + stays)
    suite.run("--record").assert_outcomes(passed=2)
    before = files(suite)
    chat_suite(stays)
    chat_suite(moves, "test_y.py")
    result = suite.run_unplugged(PRUNE, "test_x.py").assert_outcomes(passed=1)
    assert files(suite) == before
    assert "it may belong to test_y.py::test_moves" in result.output

    suite.run("--record", "test_y.py").assert_outcomes(passed=1)
    suite.run_unplugged(PRUNE, "test_x.py").assert_outcomes(passed=1)
    assert changed(suite, before) == {"test_moves.jsonl"}


def test_a_file_that_cannot_be_locked_is_named_and_stays(mixed):
    pytest.importorskip("fcntl")
    mixed.write(
        "conftest.py",
        """
        import errno, fcntl

        def flock(file, operation):
            raise OSError(errno.ENOLCK, "No locks available")

        fcntl.flock = flock
        """,
    )
    before = files(mixed)
    result = mixed.run_unplugged(PRUNE).assert_outcomes(passed=9)
    assert files(mixed) == before
    assert "test_first.jsonl alone: " in result.output
    assert "test_old.jsonl alone: " in result.output


def test_a_secret_in_a_removed_call_is_not_printed(chat_suite):
    secret = "Zq81mK4vTn7Lw2Xc9Rb5"
    suite = chat_suite(f"def test_a(): ask('a'); ask('Use {secret}')")
    suite.run("--record").assert_outcomes(passed=1)
    chat_suite("def test_a(): ask('a')")
    result = suite.run_unplugged(PRUNE, env={"SHOP_TOKEN": secret}).assert_outcomes(passed=1)
    assert f'user "Use {stand_in(secret)}"' in result.output


@pytest.mark.parametrize(
    "source",
    [
        "class TestOld:\n    def test_a(self): ask('a')",
        "@pytest.fixture(scope='module')\ndef plan(): ask('plan')\ndef test_a(plan): pass",
    ],
    ids=["with its class", "with only a fixture's calls"],
)
def test_a_rewritten_module_keeps_its_cassettes_until_its_tests_have_passed(chat_suite, source):
    suite = chat_suite(source, "test_old.py")
    suite.run("--record").assert_outcomes(passed=1)
    before = files(suite)
    (suite.root / "test_old.py").unlink()
    chat_suite(source.replace("Old", "New").replace("ask('", "ask('another "), "test_new.py")
    result = suite.run_unplugged(PRUNE)
    assert files(suite) == before
    assert "it may belong to test_new.py::" in result.output

    suite.run(PRUNE, "--record").assert_outcomes(passed=1)
    assert len(changed(suite, before)) == 1
