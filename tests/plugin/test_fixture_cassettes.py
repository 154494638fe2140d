"""What a wide fixture's cassette is called, what it keeps secret, and when it is renewed."""

import pytest

from tests.support.provider import Raw
from tests.support.suite import KEYS

TOKEN = "tok9Zq81LmXw7Rt5Vb3Nc2Kd"


def contents(suite):
    return {path: path.read_bytes() for path in suite.cassettes()}


def test_a_name_holds_no_secret_and_is_the_same_everywhere(chat_suite):
    suite = chat_suite(
        """
        import os, unittest

        KEY = os.getenv("OPENAI_API_KEY")

        def setup_module(): ask("module")

        class T(unittest.TestCase):
            @classmethod
            def setUpClass(cls): ask("class")
            def test_a(self): pass

        @pytest.fixture(scope="module", params=[{"api_key": KEY}], ids=["openai"])
        def named(): ask("a")

        @pytest.fixture(scope="module", params=[pytest.param(KEY, id="key"), ("m", KEY)])
        def mixed(): ask("a")

        @pytest.fixture(scope="module")
        def agent(request): ask(request.param["model"])

        def test_own(named, mixed): pass

        @pytest.mark.parametrize("agent", [{"model": "a/b", "at": [KEY, __file__]}], indirect=True)
        def test_one(agent): pass

        @pytest.mark.parametrize("agent", [{"model": "c/d", "at": [KEY, __file__]}], indirect=True)
        def test_other(agent): pass
        """,
        "tests/test_x.py",
    )
    result = suite.run("--record").assert_outcomes(passed=5)
    names = [path.stem.removeprefix("fixture@").partition("~")[0] for path in suite.cassettes()]
    assert [name for name in names if not name.startswith("agent[")] == [
        "T.setUpClass",
        "mixed[1]",
        "mixed[key]",
        "named[openai]",
        "setup_module",
    ]
    assert len(names) == 7
    assert KEYS["OPENAI_API_KEY"] not in result.output + str(contents(suite))
    elsewhere = suite.copy_to("elsewhere")
    elsewhere.run_unplugged("--replay", "--import-mode=importlib").assert_outcomes(passed=5)


def test_a_token_of_a_fixture_is_never_written_nor_sent_redacted(chat_suite, provider):
    provider.routes["/token"] = Raw(body={"access_token": TOKEN})
    suite = chat_suite("""
        URL = "http://tools.example.test/"

        @pytest.fixture(scope="session")
        def token():
            reply = httpx.post(URL + "token", data={"grant_type": "client_credentials"})
            return reply.json()["access_token"]

        @pytest.fixture(scope="module")
        def brief(token): ask("brief " + token)

        def test_first(token): ask("first " + token)
        def test_second(token, brief): ask("second " + token)
        def test_new_header(token): httpx.get(URL, headers={"x-api-key": token})
        def test_new_query(token): httpx.get(URL, params={"access_token": token})
        def test_new_cookie(): httpx.get(URL, headers={"cookie": "AWSALB=__REDACTED__"})
    """)
    suite.run("--record", "-k", "not new").assert_outcomes(passed=2)
    assert len(suite.cassettes()) == 4
    assert TOKEN not in str(contents(suite))
    result = suite.run("--agent-replay").assert_outcomes(passed=3, failed=2)
    assert "would carry a replayed secret" in result.output
    assert len(provider.requests) == 5


def test_setup_only_neither_finishes_nor_replaces(chat_suite):
    suite = chat_suite("""
        @pytest.fixture
        def brief(): ask("brief")
        def test_a(brief): ask("a")
    """)
    suite.run("--agent-replay", "--setup-only")
    suite.run("--agent-replay").assert_outcomes(passed=1)
    before = contents(suite)
    assert "1 recorded" in suite.run("--fresh", "--setup-only").output
    assert contents(suite) == before


def test_fresh_keeps_a_fixture_and_all_that_may_quote_it_together(chat_suite):
    suite = chat_suite("""
        import os

        @pytest.fixture(scope="module")
        def brief(): return ask("brief")

        def test_a(brief): ask("a" + brief)

        @pytest.mark.xfail("BREAK" in os.environ, reason="")
        def test_dynamic(request):
            ask("b" + request.getfixturevalue("brief"))
            assert "BREAK" not in os.environ

        def test_new(brief): ask("c" + brief)
    """)
    suite.write(
        "conftest.py",
        """
        import os

        def pytest_collection_modifyitems(items):
            if "SHARD" in os.environ:
                del items[1:]
        """,
    )
    suite.run("--record", "-k", "not new").assert_outcomes(passed=2)
    brief = suite.cassette("test_x/fixture@brief")
    old = brief.read_bytes()
    assert "not renewed" in suite.run("--fresh", env={"SHARD": 1}).output
    assert "not renewed" in suite.run("--fresh", "-k", "not dynamic and not new").output
    assert brief.read_bytes() == old

    before = contents(suite)
    result = suite.run("--fresh", env={"BREAK": 1}).assert_outcomes(passed=2, xfailed=1)
    assert contents(suite) == before
    assert "did not pass:\n  test_x.py::test_dynamic\n" in result.output

    suite.run("--fresh").assert_outcomes(passed=3)
    assert brief.read_bytes() != old
    suite.run_unplugged("--replay").assert_outcomes(passed=3)


@pytest.mark.parametrize(
    ("settings", "arguments", "env"),
    [
        ("python_files = checks/on_*.py", ["checks/on_a.py"], {}),
        ("python_files = on_*.py\ntestpaths = checks/on_*.py", ["checks/on_a.py"], {}),
        ("python_files = on_*.py\ntestpaths = .", [], {"SKIP": 1}),
        ("python_files = on_*.py", [], {"IGNORE": 1}),
    ],
)
def test_fresh_keeps_a_fixture_that_a_module_outside_the_run_quotes(
    chat_suite, settings, arguments, env
):
    test = "def test_it(brief): ask(brief)"
    chat_suite(test, "checks/on_a.py")
    skip = "import os\nif 'SKIP' in os.environ: pytest.skip(allow_module_level=True)\n"
    chat_suite(skip + test, "checks/on_b.py")
    suite = chat_suite(
        """
        import os

        collect_ignore = ["checks/on_b.py"] if "IGNORE" in os.environ else []

        @pytest.fixture(scope="session")
        def brief(): return ask("brief")
        """,
        "conftest.py",
    )
    suite.write("pytest.ini", f"[pytest]\n{settings}")
    suite.run("--record").assert_outcomes(passed=2)

    result = suite.run("--fresh", *arguments, env=env)

    suite.run_unplugged("--replay").assert_outcomes(passed=2)
    assert "not renewed" in result.output
    assert "not renewed" not in suite.run("--fresh").assert_outcomes(passed=2).output


def test_fresh_keeps_a_fixture_whose_new_answer_fails_a_test_that_makes_no_call(chat_suite):
    suite = chat_suite("""
        @pytest.fixture(scope="module")
        def brief(): return ask("brief")

        def test_a(brief): assert brief.startswith("answer 1 ")
    """)
    suite.run("--record").assert_outcomes(passed=1)
    result = suite.run("--fresh").assert_outcomes(failed=1)
    assert "did not pass:\n  test_x.py::test_a\n" in result.output
    suite.run_unplugged("--replay").assert_outcomes(passed=1)
