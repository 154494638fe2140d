"""Silence looks like success, so the summary names a marked test that made no call."""

SOURCE = """
import httpx, pytest

marked = pytest.mark.agent_replay

@pytest.fixture(scope="module")
def fetched():
    return httpx.get("https://api.example.com/a")

@marked
def test_silent(): ...

def test_silent_with_the_fixture(agent_replay): ...

def test_covered_only_by_the_flag(): ...

@marked
def test_calling():
    httpx.get("https://api.example.com/b")

@marked
def test_served_by_a_fixture(fetched): ...

def test_routed(agent_replay):
    agent_replay.routes.get("https://api.example.com/c").respond(204)
    httpx.get("https://api.example.com/c")

def test_scripted(agent_replay):
    agent_replay.script("Hi")
    httpx.post("https://api.openai.com/v1/responses", json={"model": "m", "input": "Hi"})

@marked
def test_skipped():
    pytest.skip()
"""


def test_only_marked_tests_without_any_call_are_named(suite):
    suite.write("test_x.py", SOURCE)
    result = suite.run("--record", "-Werror").assert_outcomes(passed=7, skipped=1)
    assert "2 tests: marked, but made no call" in result.output
    assert "  test_x.py::test_silent\n  test_x.py::test_silent_with_the_fixture\n" in result.output
