"""What a plain `pytest` does with a recorded suite: it spends nothing, and tells what it skips."""

import json

import pytest

from tests.support.provider import Raw

KEY = "sk-proj-Zq3vT8mK1xW5nR7bY2cD9fH4jL6pS0aE"
TWO_STEPS = """
    import os

    def test_a():
        ask("draft")
        if not os.environ.get("SKIP"):
            ask("review")
"""


@pytest.mark.parametrize("ini", ["", "agent_replay_dir = tapes"])
def test_a_recorded_test_replays_with_no_flag_and_no_marker(chat_suite, provider, ini):
    suite = chat_suite(TWO_STEPS, "tests/test_x.py")
    suite.write("pytest.ini", f"[pytest]\n{ini}")
    suite.run("--agent-replay").assert_outcomes(passed=1)
    assert "2 replayed, 0 recorded" in suite.run().assert_outcomes(passed=1).output
    suite.edit("tests/test_x.py", '"review"', '"another review"')
    suite.run().assert_outcomes(failed=1)
    assert len(provider.requests) == 2


def test_a_test_without_a_cassette_stays_live_beside_one_that_has(chat_suite, provider):
    suite = chat_suite("def test_a(): ask('a')\ndef test_b(): ask('b')")
    suite.run("--record", "-k", "test_a").assert_outcomes(passed=1)
    assert "1 replayed, 0 recorded" in suite.run().assert_outcomes(passed=2).output
    assert len(provider.requests) == 2


@pytest.mark.parametrize("keyword", ["enabled=False", "mode='off'"])
def test_a_marker_still_makes_a_recorded_test_live(chat_suite, provider, keyword):
    suite = chat_suite("import pytest\ndef test_a(): ask('a')")
    suite.run("--record").assert_outcomes(passed=1)
    suite.edit("test_x.py", "def test_a", f"@pytest.mark.agent_replay({keyword})\ndef test_a")
    suite.run().assert_outcomes(passed=1)
    assert len(provider.requests) == 2


@pytest.mark.parametrize("body", ["ask('own')", "pass"])
def test_a_recorded_fixture_replays_whether_or_not_its_test_calls(suite, provider, body):
    ask = "import httpx2\ndef ask(text): httpx2.post('http://api.example.test/', content=text)\n"
    fixture = "import pytest\n@pytest.fixture(scope='session')\ndef index(): ask('index')"
    suite.write("conftest.py", ask + fixture)
    suite.write("tests/unit/test_x.py", f"{ask}def test_a(index): {body}")
    suite.run("--record").assert_outcomes(passed=1)
    paid = len(provider.requests)
    assert f"{paid} replayed" in suite.run().assert_outcomes(passed=1).output
    assert len(provider.requests) == paid > 0


def test_the_summary_names_a_test_that_skipped_a_recorded_call(chat_suite):
    suite = chat_suite(TWO_STEPS)
    suite.run("--record").assert_outcomes(passed=1)
    assert "not made" not in suite.run().output
    output = suite.run(env={"SKIP": "1"}).assert_outcomes(passed=1).output
    assert "1 test passed without making all the recorded calls:" in output
    assert "test_x.py::test_a (1 call not made)" in output


def test_all_used_is_a_setting_which_a_marker_overrides_and_a_prune_satisfies(chat_suite):
    suite, env = chat_suite(TWO_STEPS), {"SKIP": "1"}
    suite.write("pytest.ini", "[pytest]\nagent_replay_all_used = true")
    suite.run("--record").assert_outcomes(passed=1)
    assert "all_used is set" in suite.run(env=env).assert_outcomes(failed=1).output
    lenient = suite.copy_to("lenient")
    marker = "import pytest\n@pytest.mark.agent_replay(all_used=False)\ndef test_a"
    lenient.edit("test_x.py", "def test_a", marker)
    lenient.run(env=env).assert_outcomes(passed=1)
    suite.run("--agent-replay-prune", env=env).assert_outcomes(passed=1)
    suite.run(env=env).assert_outcomes(passed=1)


@pytest.mark.parametrize("key", [None, "dummy", "sk-proj-aaaaT8mK1xW5nR7bY2cD9fH4jL6pBBBB"])
def test_a_case_whose_id_is_a_key_goes_by_its_position(chat_suite, key):
    suite = chat_suite("""
        import os, pytest

        @pytest.mark.parametrize("key", ["plain", os.environ.get("OPENAI_API_KEY")])
        def test_a(key): ask("a")
    """)
    suite.run("--record", env={"OPENAI_API_KEY": KEY}).assert_outcomes(passed=2)
    ours = [*suite.root.rglob("*.jsonl")]
    assert len(ours) > 2  # The journal too.
    assert not any(KEY[-20:] in f"{path}{path.read_text()}" for path in ours)
    env = {"OPENAI_API_KEY": key} if key else {}
    assert "2 replayed" in suite.run(env=env).assert_outcomes(passed=2).output
    suite.run("--agent-replay-prune", env=env).assert_outcomes(passed=2)
    assert "2 replayed" in suite.run("--replay", env=env).assert_outcomes(passed=2).output


def test_the_summary_names_a_fixture_that_skipped_a_recorded_call(chat_suite):
    fixture = "\n    @pytest.fixture(scope='module')\n    def steps():"
    suite = chat_suite(
        TWO_STEPS.replace("\n    def test_a():", fixture) + "    def test_a(steps): 0"
    )
    suite.run("--record").assert_outcomes(passed=1)
    assert "not made" not in suite.run().output
    output = suite.run(env={"SKIP": "1"}).output
    assert "1 fixture passed without making all the recorded calls:" in output
    assert "fixture steps (1 call not made)" in output


def test_a_block_may_keep_its_cassette_where_its_tests_would_be(chat_suite):
    suite = chat_suite("""
        from pytest_agentreplay import use_cassette

        def test_a():
            with use_cassette("cassettes/test_x/test_a.jsonl", "auto"): ask("a")
    """)
    suite.run().assert_outcomes(passed=1)
    result = suite.run_unplugged("-o", "agent_replay_all_used=true").assert_outcomes(passed=1)
    assert "not made" not in result.output


@pytest.mark.parametrize(
    ("marker", "host", "step"),
    [
        ("enabled=False", "api.example.test", "--agent-replay-mode=off"),
        ("live_hosts=['live.example.test']", "live.example.test", "Add the host that hands out"),
        ("live_hosts=['127.0.0.1']", "127.0.0.1:{port}", "Add the host that hands out"),
    ],
)
def test_no_live_call_carries_a_fixtures_stand_in(chat_suite, provider, marker, host, step):
    provider.routes["/login"] = Raw(200, body=json.dumps({"access_token": KEY}))
    suite = chat_suite(f"""
        @pytest.fixture(scope="session")
        def token():
            return httpx.post("http://api.example.test/login").json()["access_token"]

        def test_recorded(token): ask("a")

        @pytest.mark.agent_replay({marker})
        def test_live(token):
            httpx.post("http://{host.format(port=provider.port)}/use", json={{"t": token}})

        @pytest.mark.agent_replay(enabled=False)
        def test_without_it(token): ask("b")
    """)
    suite.run("--record").assert_outcomes(passed=3)
    output = suite.run().assert_outcomes(passed=2, failed=1).output
    assert ("only a stand-in" in output, step in output) == (True, True)
    assert not any(b"REDACTED" in request.body for request in provider.requests)


def test_a_test_that_made_no_call_is_not_sent_to_a_prune_that_would_refuse(chat_suite):
    suite, env = chat_suite("import os\ndef test_a(): os.getenv('SKIP') or ask('a')"), {"SKIP": "1"}
    suite.run("--record").assert_outcomes(passed=1)
    for flags in [], ["-oagent_replay_all_used=true"]:
        output = suite.run(*flags, env=env).output
        assert "If no cache has answered, delete the cassette" in output
        assert "cassettes/test_x/test_a.jsonl" in output
        assert "prune" not in output.replace(str(suite.root), "")
