"""Cassettes follow tests that were renamed or moved."""

import shutil

import pytest

SHOP = """
@pytest.fixture(scope="module")
def plan():
    return chat("Make a plan.")

@pytest.fixture(scope="module", params=["red"], ids=["crimson"])
def colour(request):
    return chat(f"Describe {request.param}.")

class TestOrders:
    @pytest.fixture(scope="class")
    def customer(self):
        return chat("Invent a customer.")

    @pytest.mark.parametrize("n", [1, 2], ids=["one", "two"])
    def test_refund(self, n, plan, customer):
        chat(f"Refund {n} by {chat(plan + customer)}")

def test_greeting(colour):
    import uuid
    chat(f"Greet {uuid.uuid4()} in {colour}")

def test_plain():
    chat("Plain.")
"""
FULL_DISK = """
import errno, os

def fsync(file):
    raise OSError(errno.ENOSPC, "No space left on device")

os.fsync = fsync
"""
UPDATE, PRUNE = "--agent-replay-update", "--agent-replay-prune"


def answers(it):
    lines = (line for path in it.suite.cassettes() for line in it.suite.lines(path, "call"))
    return sorted(str(line["response"]) for line in lines)


def names(it):
    return sorted(
        path.name.partition("~")[0].removesuffix(".jsonl") for path in it.suite.cassettes()
    )


@pytest.mark.parametrize("flags", [[UPDATE], [PRUNE], [UPDATE, PRUNE, "-n2"]])
def test_cassettes_follow_every_kind_of_rename_at_once_offline(project, flags):
    it = project(SHOP)
    it.update(pays=9)
    before = answers(it)
    for old, new in [
        ("TestOrders", "TestSales"),
        ('"one", "two"', '"first", "second"'),
        ("crimson", "scarlet"),
        ("test_greeting", "test_hello"),
        ("def test_plain():", "class TestRest:\n  def test_plain(self):"),
    ]:
        it.suite.edit("test_x.py", old, new)
    (it.suite.root / "shop").mkdir()
    (it.suite.root / "test_x.py").rename(it.suite.root / "shop/test_shop.py")

    result = it.offline(*flags).assert_outcomes(passed=4)
    assert "moved 7 cassettes along with renamed tests" in result.output
    assert "nothing to update" not in result.output
    assert "= agent-replay: update =" not in result.output
    assert answers(it) == before
    assert {path.parent for path in it.suite.cassettes()} == {
        it.suite.root / "shop/cassettes/test_shop"
    }
    assert not (it.suite.root / "cassettes/test_x").exists()
    finished = it.suite.lines("shop/test_shop/test_hello[scarlet]", "finished")
    assert [line["owner"] for line in finished] == ["test_hello[scarlet]"]


def test_cassettes_follow_within_a_module_and_a_fixture_needs_no_renamed_test(project):
    it = project(SHOP)
    it.update(pays=9)
    before = answers(it)
    it.suite.edit("test_x.py", "def plan()", "def route()")
    it.suite.edit("test_x.py", "n, plan,", "n, route,")
    it.suite.edit("test_x.py", "plan + ", "route + ")
    it.suite.edit("test_x.py", "crimson", "scarlet")
    it.suite.edit("test_x.py", "def test_plain():", "class TestRest:\n  def test_plain(self):")
    estimate = it.offline("--agent-replay-estimate").assert_outcomes(passed=4)
    assert "an update would make 0 calls" in estimate.output
    assert "fixture@plan" in names(it)
    it.offline(PRUNE).assert_outcomes(passed=4)
    assert {"fixture@route", "fixture@colour[scarlet]", "TestRest.test_plain"} < set(names(it))
    assert answers(it) == before


def test_cassettes_follow_a_folder_in_one_store_for_all(project):
    it = project("def test_a(): chat('One.')")
    it.suite.write("pytest.ini", "[pytest]\nagent_replay_dir = tapes")
    (it.suite.root / "old").mkdir()
    shutil.move(it.suite.root / "test_x.py", it.suite.root / "old")
    it.update(pays=1)
    (it.suite.root / "old").rename(it.suite.root / "new")
    it.offline(UPDATE, "new/test_x.py::test_a").assert_outcomes(passed=1)
    assert it.suite.cassettes() == [it.suite.root / "tapes/new/test_x/test_a.jsonl"]


def test_cases_that_begin_alike_get_their_own_cassettes_in_any_order(project):
    it = project("""
        # The answers have numbers too, which make false clues.
        CASES = list(range(30))[:: -1 if word("id") else 1]

        @pytest.mark.parametrize("n", CASES, ids=lambda n: f"{word('id')}{n * 7}")
        def test_case(n):
            with open("runs", "a") as file:
                file.write(".")
            chat(f"{chat('Begin.')} Order {n}")
        """)
    it.update(pays=60)
    (it.suite.root / "runs").unlink()
    it.offline(UPDATE, id="new").assert_outcomes(passed=30)
    assert len(names(it)) == 30
    assert len((it.suite.root / "runs").read_text()) <= 4 * 30, "a few trials each, not 30"


def test_a_cassette_whose_test_still_exists_is_never_taken(project):
    it = project("""
        def test_kept():
            chat("Same.")

        @pytest.mark.parametrize("n", [1, 2] if word("more") else [1])
        def test_cases(n):
            chat("Case.")

        @pytest.mark.parametrize("n", [] if word("more") else [1])
        def test_no_cases_here(n):
            chat("Same.")

        if word("more"):
            def test_copy():
                chat("Same.")
        else:
            def test_other_platform():
                chat("Same.")
        """)
    shutil.copy(it.suite.root / "test_x.py", it.suite.root / "test_y.py")
    it.update(pays=8)
    before = {path: path.read_bytes() for path in it.suite.cassettes()}
    it.update("test_x.py::test_copy", "test_x.py::test_cases[2]", pays=2, more="1")
    assert {path: path.read_bytes() for path in before} == before


def test_a_test_that_was_renamed_and_edited_pays_only_for_the_edit(project):
    it = project("""
        def test_old():
            chat(word("first", "One.")), chat("Two."), chat("Three.")

        def test_deleted():
            chat("Nothing like it.")
        """)
    it.update(pays=4)
    it.suite.edit("test_x.py", "test_old", "test_new")
    it.suite.edit("test_x.py", "test_deleted", "test_unrelated")
    it.suite.edit("test_x.py", "Nothing like it.", "Another matter.")
    result = it.update(pays=2, first="One!").assert_outcomes(passed=2)
    assert "took over 1 cassette of tests that are gone" in result.output
    assert it.counts() == {"test_new": 3, "test_unrelated": 1, "test_deleted": 1}


def test_a_cassette_follows_its_name_although_an_edit_has_changed_all_its_calls(project):
    it = project("""
        class TestOld:
            @pytest.mark.parametrize("n", range(3))
            def test_a(self, n):
                chat(f"Question {n}.")
        """)
    it.update("-oagent_replay_prove=false", pays=3)
    it.suite.edit("test_x.py", "TestOld", "TestNew")
    output = it.update("-oagent_replay_prove=false", pays=3, tone="terse").output
    assert "moved 3 cassettes" in output
    assert "[-helpful-]{+terse+}\n  3 calls in 3 tests" in output
    assert [name.partition(".")[0] for name in it.files()] == ["TestNew"] * 3


def test_a_selected_test_takes_no_cassette_that_fits_it_only_in_part(project):
    it = project("def test_old(): chat('Begin.'), chat('Old.')")
    it.update(pays=2)
    it.suite.edit("test_x.py", "def test_old", "def test_new(): chat('Begin.')\ndef test_renamed")
    it.update("-k", "test_new", pays=1)
    it.offline(UPDATE).assert_outcomes(passed=2)
    assert it.counts() == {"test_new": 1, "test_renamed": 2}


def test_calls_that_wait_follow_too(project):
    it = project("def test_old(): chat('One.'), chat(word('two', 'Two.')); assert not word('bug')")
    it.update(pays=2)
    it.update(pays=1, two="Second.", bug="1").assert_outcomes(failed=1)
    it.suite.edit("test_x.py", "test_old", "test_new")
    it.offline(UPDATE, two="Second.").assert_outcomes(passed=1)
    assert it.counts() == {"test_new": 2}


def test_nothing_is_paid_for_again_if_a_cassette_cannot_be_moved_or_tried(project):
    it = project("""
        def test_old():
            if word("crash") and not os.path.exists("crashed"):
                open("crashed", "w").close(), os._exit(9)
            chat("One.")
        """)
    it.update(pays=1)
    it.suite.edit("test_x.py", "test_old", "test_new")
    result = it.update(pays=0, crash="1").assert_outcomes(failed=1)
    assert "could not be tried offline for renames and merges, since pytest ended" in result.output
    it.suite.write("conftest.py", FULL_DISK)
    result = it.update(PRUNE, pays=0).assert_outcomes(passed=1)
    assert "test_old.jsonl: not moved to" in result.output
    assert it.counts() == {"test_old": 1}


def test_the_trial_makes_no_call_of_a_conftest_live(project):
    it = project("def test_old(): chat('One.')")
    conftest = """
        import httpx, os
        if os.path.exists("call"):
            httpx.get(f"http://api.example.test/process/{os.getpid()}")
        """
    it.suite.write("conftest.py", conftest)
    it.update(pays=1)
    it.suite.edit("test_x.py", "test_old", "test_new")
    (it.suite.root / "call").touch()
    result = it.update("-o", "agent_replay_prove=false", pays=1).assert_outcomes(failed=1)
    assert "could not be tried offline" in result.output
    assert it.counts()["test_old"] == 1
