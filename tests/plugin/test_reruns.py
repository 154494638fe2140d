"""Some tests run again in a new process, which tells what became of each and leaves no trace."""

import json

from tests.support import seams

WORD = "def pytest_addoption(parser): parser.addoption('--word', action='append')\n"
AGAIN = """
import json, os, pathlib, pytest

# As late as can be, so that nothing writes over what the new process may have left.
def pytest_unconfigure(config):
    if "SECOND" in os.environ:
        return
    def files():
        found = (path for path in config.rootpath.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in found if path.suffix != ".pyc"}

    names = "passes", "fails", "skips", "misses", "breaks_last", "is_gone"
    before, tests = files(), [f"test_x.py::test_{name}" for name in names]
    rerun = run_again(config, tests, arguments=["--word=b"], environment={"SECOND": "1"})
    found = {
        kind: sorted(test.partition("::test_")[2] for test in getattr(rerun.results, kind))
        for kind in ("passed", "failed", "skipped")
    }
    found |= {"trouble": rerun.trouble, "left no trace": files() == before}
    found["bad flag"] = run_again(config, tests, arguments=["--no-such-flag"]).trouble
    pathlib.Path("found.json").write_text(json.dumps(found))
"""


def test_it_keeps_the_users_options_and_leaves_their_reports_cache_and_journal(chat_suite):
    suite = chat_suite("""
        import logging, os

        SECOND = "SECOND" in os.environ

        def test_fails():
            assert not SECOND

        def test_passes(pytestconfig):
            logging.warning("in process %d", os.getpid())
            assert pytestconfig.option.word == (["a", "b"] if SECOND else ["a"])
            ask("a")

        def test_skips():
            if SECOND:
                pytest.skip()

        def test_misses():
            ask(f"b {SECOND}")

        def test_breaks_last(request):
            request.addfinalizer(lambda: 1 / (not SECOND))

        def test_not_asked_for():
            pass
    """)
    suite.write("conftest.py", WORD)
    suite.run("--record", "--word=a").assert_outcomes(passed=6)
    suite.write("conftest.py", seams.RUN_AGAIN + WORD + AGAIN)
    suite.write("pytest.ini", "[pytest]\naddopts = --junitxml=report.xml\nlog_file = tests.log")

    suite.run_unplugged("--replay", "--word=a", "-x", "--sw", "--debug").assert_outcomes(passed=6)

    assert json.loads((suite.root / "found.json").read_text()) == {
        "passed": ["passes"],
        "failed": ["breaks_last", "fails", "misses"],
        "skipped": ["skips"],
        "trouble": "",
        "left no trace": True,
        "bad flag": "pytest ended with status 4",
    }
