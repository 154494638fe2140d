"""Class, module, package and session fixtures, in any order and on any number of workers."""

import socket
import subprocess
import sys

import pytest

from tests.plugin.conftest import PRELUDE

FIXTURES = """
@pytest.fixture(scope="session")
def persona():
    yield ask("persona")
    ask("farewell")

@pytest.fixture(scope="session", params=["en", "fr"])
def language(request):
    return request.param

@pytest.fixture(scope="module")
def greeting(language):
    return ask("greeting")
"""
TESTS = """
import os

@pytest.fixture(scope="module")
def persona(persona):
    return ask(persona)

def test_a(persona, greeting):
    ask(persona + greeting)

class TestB:
    @pytest.fixture(scope="class")
    @staticmethod
    def topic():
        return ask("topic")

    def test_b(self, persona, topic):
        ask(persona + topic)
        assert "BREAK" not in os.environ
"""


@pytest.fixture
def project(chat_suite):
    chat_suite(FIXTURES, "conftest.py")
    chat_suite(TESTS, "test_x.py")
    return chat_suite(TESTS, "test_y.py")


CALLS = 2 + 2 * (4 + 3)


def contents(suite):
    return {path: path.read_bytes() for path in suite.cassettes()}


def test_any_selection_or_order_replays(project, provider):
    project.run("--record").assert_outcomes(passed=6)
    assert "fixture@persona.jsonl" in [path.name for path in project.cassettes()]
    assert len(provider.requests) == CALLS
    before = contents(project)
    project.run_unplugged("--replay", "test_y.py::test_a[fr]").assert_outcomes(passed=1)
    project.run_unplugged("--replay", "-k", "TestB").assert_outcomes(passed=2)
    shuffled = "--agent-replay", "-p", "randomly", "-p", "no:cacheprovider", "--randomly-seed=7"
    project.run_unplugged(*shuffled).assert_outcomes(passed=6)
    assert contents(project) == before


def test_workers_share_one_answer_and_one_summary(project, provider):
    for mode, calls in ("--agent-replay", CALLS), ("--fresh", 2 * CALLS):
        result = project.run(mode, "-n3", plugins=["xdist"]).assert_outcomes(passed=6)
        assert len(provider.requests) == calls
        assert result.output.count(f" {CALLS} recorded, 0 missed") == 1
        assert not list(project.root.rglob("*.new"))
        project.run_unplugged("--replay").assert_outcomes(passed=6)
    assert not list(project.temp.glob("agent-replay-*"))


def test_fresh_renews_a_fixture_only_together_with_all_its_tests(project):
    project.run("--record").assert_outcomes(passed=6)
    before = contents(project)
    persona = project.cassette("conftest/fixture@persona")

    project.run("--fresh", env={"BREAK": 1}).assert_outcomes(passed=4, failed=2)
    assert contents(project) == before
    assert len(list(project.root.rglob("*.new"))) == len(before)
    assert project.lines(persona.with_suffix(".jsonl.new"))[-1]["type"] == "finished"

    result = project.run("--fresh", "test_x.py").assert_outcomes(passed=3)
    changed = {path for path, data in contents(project).items() if data != before[path]}
    assert changed == {path for path in before if path.parent.name == "test_x"}
    assert "not renewed" in result.output
    assert persona.name in result.output
    project.run_unplugged("--replay").assert_outcomes(passed=6)

    project.run("--fresh").assert_outcomes(passed=6)
    assert persona.read_bytes() != before[persona]
    assert not list(project.root.rglob("*.new"))
    project.run_unplugged("--replay").assert_outcomes(passed=6)


def test_a_fixture_is_covered_by_any_user_and_its_miss_fails_them_all(chat_suite, provider):
    suite = chat_suite("""
        import contextlib

        @pytest.fixture(scope="module")
        def swallows():
            with contextlib.suppress(BaseException):
                ask("a")

        @pytest.fixture(scope="module")
        def unmarked_users_only():
            ask("live")

        def test_unmarked(swallows, unmarked_users_only): pass

        @pytest.mark.agent_replay
        def test_marked(swallows): pass

        def test_unrelated(): pass
    """)
    result = suite.run().assert_outcomes(errors=2, passed=1)
    assert result.output.count("fixture@swallows.jsonl") >= 2
    assert [request.json["messages"][0]["content"] for request in provider.requests] == ["live"]


def test_a_worker_with_its_own_checkout_replays_and_says_where_it_recorded(chat_suite):
    suite = chat_suite("def test_a(): ask('a')\ndef test_b(): ask('b')")
    suite.run("--record", "-k", "test_a").assert_outcomes(passed=1)
    remote = suite.root.with_name("remote")
    remote.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "execnet.script.socketserver", f"127.0.0.1:{port}"]
    env = suite.environment({"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1})
    with subprocess.Popen(command, cwd=remote, env=env, stdout=subprocess.PIPE) as server:
        try:
            assert b"Accept" in server.stdout.readline()
            gateway = f"socket=127.0.0.1:{port}//chdir={remote}"
            arguments = "--record", "-d", f"--tx={gateway}", f"--rsyncdir={suite.root}"
            result = suite.run(*arguments, plugins=["xdist"]).assert_outcomes(passed=2)
        finally:
            server.kill()
    assert "1 replayed, 1 recorded" in result.output
    (written,) = remote.rglob("test_b.jsonl")
    assert f"{written} on worker gw0 (127.0.0.1:{port})" in result.output


def test_a_call_belongs_to_the_test_that_was_running_when_it_was_sent(suite, provider):
    import threading

    suite.write(
        "test_x.py",
        PRELUDE
        + """
import time
from concurrent.futures import ThreadPoolExecutor

pool, late = ThreadPoolExecutor(2), []

def test_first(agent_replay):
    pool.submit(ask, "first").result()
    late.append(pool.submit(ask, "late"))
    while len(agent_replay.calls) < 2:
        time.sleep(0.01)

def test_second():
    pool.submit(ask, "second").result()
    late[0].result()
""",
    )
    second_was_sent = threading.Event()

    def respond(chat):
        if "second" in str(chat):
            second_was_sent.set()
        elif "late" in str(chat):
            second_was_sent.wait(60)
        return "ok"

    provider.respond = respond
    suite.run("--record").assert_outcomes(passed=2)
    assert "late" not in suite.cassette("test_x/test_second").read_text()
    assert suite.lines("test_x/test_first")[-1]["type"] == "finished"
    suite.run_unplugged("--replay").assert_outcomes(passed=2)
