"""A test may mock files, clocks or hashes around its calls, and we do not trip on that."""

import pytest

from tests.support.network import LOG_VARIABLE

NO_LOG = {LOG_VARIABLE: None}  # The mock network would write its log through the mocks.
SECRET = "Zq8Lw3Rt6Yp1Vn4Xs7Kd2"
MOCKS = """
    import contextlib, traceback
    from unittest import mock

    import httpx

    NAMES = {
        "builtins": "open",
        "os": "access chmod getcwd listdir makedirs mkdir remove rename replace scandir stat "
        "unlink walk",
        "os.path": "exists getsize isdir isfile lexists",
        "pathlib.Path": "exists glob is_dir is_file iterdir mkdir open read_bytes read_text stat "
        "touch unlink write_bytes write_text",
        "shutil": "copy copyfile",
    }
    client = httpx.Client(verify=False)
    async_client = httpx.AsyncClient(verify=False)

    @contextlib.contextmanager
    def mocked_files():
        callers = []

        def called(*args, **keywords):
            stack = traceback.walk_stack(None)
            callers.append([f"{frame.f_code.co_filename}:{line}" for frame, line in stack][:8])
            return mock.DEFAULT

        with contextlib.ExitStack() as stack:
            for owner, names in NAMES.items():
                for name in names.split():
                    stack.enter_context(mock.patch(f"{owner}.{name}", side_effect=called))
            yield
        assert not callers, "\\n".join(callers[0])

    def ask(prompt, client=client, **details):
        body = {"model": "gpt-4o", "messages": [{"role": "user", "content": prompt}]}
        return client.post("http://api.example.test/v1/chat/completions", json=body, **details)
"""
TESTS = f"""
    import asyncio
    from mocks import ask, async_client, mocked_files
    from pytest_agentreplay import recorded

    @recorded
    def tool(number):
        return number + 1

    def test_plain(agent_replay):
        with mocked_files():
            assert "first" in ask("first").text
            assert tool(1) == 2

    def test_async(agent_replay):
        with mocked_files():
            assert "second" in asyncio.run(ask("second", async_client)).text

    def test_late_secret(agent_replay):
        with mocked_files():
            ask("{SECRET}")
            ask("third", headers={{"x-api-key": "{SECRET}"}})
"""


@pytest.fixture
def project(suite):
    suite.write("mocks.py", MOCKS)
    suite.write("test_x.py", TESTS)
    return suite


@pytest.mark.parametrize("mode", ["--record", "--agent-replay-update"])
def test_calls_are_recorded_and_scrubbed_and_replay(project, provider, mode):
    # A budget needs this package, which itself reads files as it is imported.
    project.write("conftest.py", "import genai_prices")
    project.run(mode, "--agent-replay-budget=1", env=NO_LOG).assert_outcomes(passed=3)
    assert len(provider.requests) == 4
    assert len(project.cassettes()) == 3
    for path in project.root.rglob("*.jsonl*"):
        assert SECRET not in path.read_text("utf-8")
    project.run_unplugged("--replay", env=NO_LOG).assert_outcomes(passed=3)


@pytest.mark.parametrize(
    ("mode", "paid"),
    [("--agent-replay-update", 1), ("--fresh", 4), ("--agent-replay-accept-drift", 0)],
)
def test_an_edit_misses_and_is_mended(project, provider, mode, paid):
    project.run("--record", env=NO_LOG).assert_outcomes(passed=3)
    project.edit("test_x.py", 'ask("first")', 'ask("first of all")')
    result = project.run_unplugged("--replay", env=NO_LOG)
    assert "first{+ of all+}" in result.assert_outcomes(passed=2, failed=1).output
    project.run(mode, env=NO_LOG).assert_outcomes(passed=3)
    assert len(provider.requests) == 4 + paid
    project.run_unplugged("--replay", env=NO_LOG).assert_outcomes(passed=3)


def test_a_block_may_be_opened_under_the_mocks(project, provider):
    project.write(
        "test_x.py",
        """
        from mocks import ask, mocked_files
        from pytest_agentreplay import use_cassette

        def test_block(tmp_path):
            for mode in "record", "fresh", "replay":
                with mocked_files(), use_cassette(tmp_path / "new" / "calls.jsonl", mode):
                    assert "first" in ask("first").text
        """,
    )
    project.run(env=NO_LOG).assert_outcomes(passed=1)
    assert len(provider.requests) == 2


@pytest.mark.parametrize(
    "mock",
    [
        '"hashlib.sha256", return_value=hashlib.sha256(b"fixed")',
        '"time.time_ns", return_value=10**12',
        '"time.time_ns"',
        '"time.strftime"',
        '"time.gmtime"',
    ],
)
def test_each_call_keeps_its_answer_under_a_mock_of_one_function(project, provider, mock):
    project.write(
        "test_x.py",
        f"""
        import hashlib
        from unittest import mock
        from mocks import ask

        def test_mocked(agent_replay):
            with mock.patch({mock}):
                for prompt in ["first", "second"]:
                    assert prompt in ask(prompt).text
        """,
    )
    project.run("--record").assert_outcomes(passed=1)
    project.edit("test_x.py", '["first", "second"]', '["second", "first"]')
    project.run_unplugged("--replay").assert_outcomes(passed=1)
    assert len(provider.requests) == 2
