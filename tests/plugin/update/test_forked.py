"""Under pytest-forked, each test runs in a child of its own, and the run still adds up."""

import importlib.util
import re

import pytest

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("pytest_forked"),
    reason="pytest-forked is in tox's `oldest` environment",
)

SUITE = """
    forked = pytest.mark.forked if word("marked") else lambda test: test

    @pytest.fixture(scope="module")
    def plan():
        yield chat("Plan.")

    def test_a(plan):
        chat(f"First of {plan}")

    @forked
    def test_b(plan):
        chat(f"Second of {plan}")
        if word("crash"):
            os._exit(9)
        assert not word("fail")

    @forked
    def test_c():
        chat("Alone.")
        if not word("shorter"):
            chat("And more.")
    """
WAYS = {
    "flag": (["--forked"], {}),
    "marker": ([], {"marked": "yes"}),
    "workers": (["--forked", "-n2"], {}),
}


class Forking:
    """A project whose runs all fork in one way."""

    def __init__(self, project, way):
        self.project = project
        flags, self._words = WAYS[way]
        self._flags = "-p", "pytest_forked", *flags

    def run(self, *args, pays, **words):
        return self.project.run(*args, *self._flags, pays=pays, **self._words, **words)

    def assert_replays(self, **words):
        self.project.offline("--replay", **words).assert_outcomes(passed=3)
        assert self.project.files() == self.project.cassettes()


@pytest.fixture(params=WAYS)
def forking(request, project):
    it = project(SUITE)
    it.run("--record", pays=5)
    return Forking(it, request.param)


@pytest.fixture
def by_flag(project):
    return Forking(project(SUITE), "flag")


def test_fresh_recordings_replace_the_old_ones(forking):
    old = forking.project.files()
    output = forking.run("--fresh", pays=5).assert_outcomes(passed=3).output
    assert re.search(r"\d replayed, 5 recorded, 0 missed", output)
    assert "recorded from api.example.test (5)\nwrote 4 cassettes:" in output
    assert all(data != old[name] for name, data in forking.project.files().items())
    forking.assert_replays()


def test_an_update_pays_for_what_changed_and_drops_the_rest(forking):
    result = forking.run("--agent-replay-update", pays=4, tone="terse", shorter="yes")
    assert "updated 4 cassettes, and removed 5 unused calls" in result.output
    forking.assert_replays(tone="terse", shorter="yes")


def test_a_prune_removes_the_unused_call_and_no_other(forking):
    result = forking.run("--agent-replay-prune", pays=0, shorter="yes").assert_outcomes(passed=3)
    assert "removed 1 call and 0 files" in result.output
    forking.assert_replays(shorter="yes")


@pytest.mark.parametrize(
    ("mode", "kept"),
    [("--fresh", ["fixture@plan", "test_a", "test_b"]), ("--agent-replay-update", ["test_b"])],
)
@pytest.mark.parametrize("trouble", ["fail", "crash"])
def test_a_failing_test_keeps_the_old_cassettes(by_flag, mode, kept, trouble):
    by_flag.run("--record", pays=5)
    old = by_flag.project.cassettes()
    result = by_flag.run(mode, pays=5, tone="terse", **{trouble: "yes"})
    result.assert_outcomes(passed=2, failed=1)
    same = [name for name, data in by_flag.project.cassettes().items() if data == old[name]]
    assert sorted(same) == [f"{name}.jsonl" for name in kept]
    assert "test_b.jsonl.new" in by_flag.project.files()


def test_nothing_is_pruned_after_a_crash(by_flag):
    by_flag.run("--record", pays=5)
    result = by_flag.run("--agent-replay-prune", pays=0, shorter="yes", crash="yes")
    assert "refused to prune, since a forked test crashed" in result.output


def test_misses_and_estimates_are_summed_up(by_flag):
    by_flag.run("--record", pays=5)
    output = by_flag.run("--replay", "-k", "test_c", pays=0, tone="terse").output
    assert "0 replayed, 0 recorded, 1 missed" in output
    assert "To pay only for what changed" in output
    output = by_flag.run("--agent-replay-estimate", pays=0, tone="terse").output
    assert "0 replayed, 0 recorded, 5 missed" in output
    assert "an update would make 5 calls" in output


@pytest.mark.parametrize("way", ["flag", "marker"])
def test_children_share_the_budget(project, at_a_dollar, way):
    it = Forking(project(SUITE), way)
    at_a_dollar()
    result = it.run("--record", "--agent-replay-budget=4", pays=4)
    result.assert_outcomes(passed=2, failed=1)
    assert "spent $4.00 of $4.00\nthe budget is spent" in result.output
    assert not list(it.project.suite.temp.glob("agent-replay-*"))


def test_a_fixture_that_a_child_inherits_and_tears_down_is_renewed(project):
    source = SUITE.replace('yield chat("Plan.")', 'yield chat("Plan.")\n        chat("Done.")')
    it = Forking(project(source), "marker")
    it.project.run("--record", pays=6)
    it.run("--fresh", pays=8).assert_outcomes(passed=3)  # Each process runs the teardown.
    it.run("--replay", pays=0).assert_outcomes(passed=3)
    it.assert_replays()
    assert it.project.passes_check()
