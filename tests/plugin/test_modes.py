"""Whole pytest runs through the real SDKs, in each mode."""

import json

import pytest

BOTH_SDKS = """
    import asyncio

    from anthropic import Anthropic, AsyncAnthropic
    from openai import AsyncOpenAI, OpenAI

    openai, anthropic = OpenAI(), Anthropic()
    ASK = {"messages": [{"role": "user", "content": "Where is order 17?"}]}

    def test_openai():
        reply = openai.chat.completions.create(model="gpt-4o", **ASK)
        print("SAW", reply.model_dump_json())

    def test_openai_stream():
        async def main():
            stream = await AsyncOpenAI().chat.completions.create(model="gpt-4o", stream=True, **ASK)
            print("SAW", [chunk.model_dump_json() async for chunk in stream])
        asyncio.run(main())

    def test_anthropic():
        async def main():
            reply = await AsyncAnthropic().messages.create(model="claude-x", max_tokens=9, **ASK)
            print("SAW", reply.model_dump_json())
        asyncio.run(main())

    def test_anthropic_stream():
        with anthropic.messages.stream(model="claude-x", max_tokens=9, **ASK) as stream:
            print("SAW", list(stream.text_stream))

    def test_no_call():
        print("SAW nothing")
"""


def seen(result):
    return [line.partition("SAW")[2] for line in result.output.splitlines() if "SAW" in line]


def test_both_sdks_record_once_and_replay_elsewhere_without_keys(suite, provider):
    suite.write("test_x.py", BOTH_SDKS)
    recording = suite.run("--agent-replay", "-s").assert_outcomes(passed=5)
    assert len(provider.requests) == len(suite.cassettes()) == 4
    assert "0 replayed, 4 recorded, 0 missed" in recording.output
    assert "api.anthropic.com (2), api.openai.com (2)" in recording.output
    assert "test_openai_stream.jsonl" in recording.output
    assert [line["type"] for line in suite.lines("test_x/test_openai")] == ["call", "finished"]

    replay = suite.copy_to("elsewhere").run_unplugged("--agent-replay", "-s")
    replay.assert_outcomes(passed=5)
    assert seen(replay) == seen(recording)
    assert "4 replayed, 0 recorded, 0 missed" in replay.output
    assert replay.lookups == []


def test_each_mode_treats_recorded_and_new_calls_as_documented(chat_suite, provider):
    suite = chat_suite("def test_a(): ask('one')")
    cassette = suite.cassette("test_x/test_a")

    suite.run().assert_outcomes(passed=1)
    assert len(provider.requests) == 1, "a plain run leaves an unmarked test alone"
    suite.run("--replay").assert_outcomes(failed=1)
    suite.run("--agent-replay", env={"CI": "true"}).assert_outcomes(failed=1)
    suite.run("--agent-replay-mode=off").assert_outcomes(passed=1)
    assert len(provider.requests) == 2
    assert not (suite.root / "cassettes").exists()

    suite.run("--agent-replay", "test_x.py").assert_outcomes(passed=1)
    first = cassette.read_bytes()
    suite.run("--record").assert_outcomes(passed=1)
    assert (len(provider.requests), cassette.read_bytes()) == (3, first)

    suite.edit("test_x.py", "ask('one')", "ask('one'); ask('two')")
    suite.run("--agent-replay").assert_outcomes(failed=1)
    suite.run("--agent-replay", "--record").assert_outcomes(passed=1)
    assert len(provider.requests) == 4
    assert cassette.read_bytes().startswith(first)

    suite.run(env={"AGENT_REPLAY_MODE": "fresh"}).assert_outcomes(passed=1)
    assert len(provider.requests) == 6
    assert [line["type"] for line in suite.lines(cassette)] == ["call", "call", "finished"]
    assert [path.name for path in cassette.parent.iterdir()] == [cassette.name]


def test_a_plain_run_covers_only_tests_that_ask(chat_suite, provider):
    suite = chat_suite("""
        import os

        @pytest.mark.agent_replay
        class TestMarked:
            def test_marked(self):
                assert os.environ["GROQ_API_KEY"]
                ask("marked")

            @pytest.mark.agent_replay(enabled=False)
            def test_left_alone(self):
                assert "GROQ_API_KEY" not in os.environ
                ask("left alone")

        def test_fixture(agent_replay):
            assert agent_replay.path.name == "test_fixture.jsonl"
            ask("fixture")

        def test_late(request):
            request.getfixturevalue("agent_replay")
            ask("late")

        def test_unmarked():
            assert "GROQ_API_KEY" not in os.environ
            ask("unmarked")
    """)
    suite.run().assert_outcomes(passed=2, failed=3)
    assert [request.json["messages"][0]["content"] for request in provider.requests] == [
        "left alone",
        "unmarked",
    ]
    suite.run("--record", "-k", "not unmarked").assert_outcomes(passed=4)
    assert len(suite.cassettes()) == 3
    assert "3 replayed" in suite.run().assert_outcomes(passed=5).output


@pytest.mark.parametrize(
    ("arguments", "variable", "marked", "unmarked"),
    [
        (["--fresh", "--agent-replay-mode=off"], "replay", "fresh", "fresh"),
        (["--agent-replay-mode=off"], "replay", "off", "off"),
        ([], "replay", "replay", "replay"),
        ([], None, "record", "auto"),
    ],
)
def test_the_mode_comes_from_the_first_source_that_has_one(
    suite, arguments, variable, marked, unmarked
):
    suite.write("pytest.ini", "[pytest]\nagent_replay_mode = auto\n")
    suite.write(
        "test_x.py",
        f"""
        import pytest

        @pytest.mark.agent_replay(mode="record")
        def test_marked(agent_replay): assert agent_replay.mode == "{marked}"

        def test_unmarked(agent_replay): assert agent_replay.mode == "{unmarked}"
        """,
    )
    suite.run(*arguments, env={"AGENT_REPLAY_MODE": variable}).assert_outcomes(passed=2)


def test_only_a_pass_finishes_a_cassette_and_nothing_is_paid_twice(chat_suite, provider):
    suite = chat_suite("""
        import os

        @pytest.fixture
        def fragile():
            yield
            assert "MENDED" in os.environ

        def test_fails():
            ask("a")
            assert "MENDED" in os.environ

        def test_skips():
            ask("b")
            "MENDED" in os.environ or pytest.skip()

        def test_teardown(fragile):
            ask("c")
    """)
    suite.run("--agent-replay").assert_outcomes(failed=1, skipped=1, passed=1, errors=1)
    assert [suite.lines(path)[-1]["type"] for path in suite.cassettes()] == ["call"] * 3
    suite.run("--replay", env={"MENDED": 1}).assert_outcomes(passed=3)
    assert [suite.lines(path)[-1]["type"] for path in suite.cassettes()] == ["call"] * 3
    suite.run("--agent-replay", env={"MENDED": 1}).assert_outcomes(passed=3)
    assert [suite.lines(path)[-1]["type"] for path in suite.cassettes()] == ["finished"] * 3
    assert len(provider.requests) == 3


def test_a_failed_fresh_run_leaves_the_old_cassette_whole(chat_suite):
    suite = chat_suite("def test_a(): assert 'answer 1 ' in ask('one')")
    suite.run("--fresh").assert_outcomes(passed=1)
    cassette = suite.cassette("test_x/test_a")
    old = cassette.read_bytes()
    for answer in "answer 2 ", "answer 3 ":
        result = suite.run("--fresh").assert_outcomes(failed=1)
        (call,) = suite.lines(cassette.with_suffix(".jsonl.new"))
        assert answer in json.dumps(call["response"]["json"])
        assert cassette.read_bytes() == old
    assert "test_a.jsonl.new" in result.output
    suite.run_unplugged("--replay").assert_outcomes(passed=1)


def test_finished_calls_survive_kill_9(chat_suite, provider):
    import threading

    suite = chat_suite("def test_a(): [ask(f'turn {n}') for n in range(6)]")
    provider.queue(*"abcde")
    provider.respond = lambda chat: threading.Event()
    process = suite.start("--record")
    provider.wait_for(6)
    process.kill()
    process.wait()
    provider.respond = lambda chat: "f"
    assert "5 replayed, 1 recorded" in suite.run("--record").assert_outcomes(passed=1).output
    assert len(provider.requests) == 7


def test_the_folder_setting_mirrors_the_tests_tree(chat_suite):
    suite = chat_suite("def test_a(): ask('one')", "one/test_x.py")
    chat_suite("def test_a(): ask('two')", "two/test_x.py")
    suite.write("pyproject.toml", '[tool.pytest.ini_options]\nagent_replay_dir = "tapes"\n')
    suite.run("--record", "--import-mode=importlib").assert_outcomes(passed=2)
    found = [path.relative_to(suite.root).as_posix() for path in suite.cassettes()]
    assert found == ["tapes/one/test_x/test_a.jsonl", "tapes/two/test_x/test_a.jsonl"]
    suite.run_unplugged("--replay", cwd="two").assert_outcomes(passed=1)
