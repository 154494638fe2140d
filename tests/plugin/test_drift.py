"""Accepting drift: a miss borrows the nearest unused answer, which is kept only after a pass."""

import json

DRIFT = "--agent-replay-accept-drift"


def marks(suite, cassette):
    calls = sorted(suite.lines(cassette, "call"), key=lambda call: call.get("seq", 0))
    return [call.get("drifted", False) for call in calls]


def contents(suite):
    return {path.stem: path.read_bytes() for path in suite.cassettes()}


SUITE = """
    import os, uuid

    NEW = "NEW" in os.environ
    FIELDS = {"temperature": 1} if NEW else {}

    def test_field():
        assert ask("same").endswith("same")
        assert ask("one", **FIELDS).endswith("one")
        assert ask("one", **FIELDS).endswith("one")

    def test_reordered():
        for word in ["red", "green", "blue"][:: -1 if NEW else 1]:
            assert ask(f"Describe {word}" + " please" * NEW, **FIELDS).endswith(word)

    def test_reworded():
        assert ask("another question" if NEW else "the first thing").endswith("the first thing")
        assert ask("a later question").endswith("a later question")

    def test_volatile(tmp_path):
        order, trace = uuid.uuid4(), {"metadata": {"trace": str(uuid.uuid4())}} if NEW else {}
        answer = ask(f"{order} in {tmp_path}", **trace)
        assert answer.endswith(f"{order} in {tmp_path}")
        assert ask(f"next: {answer}").endswith(answer)

    @pytest.mark.agent_replay(all_used=True)
    def test_all_used():
        ask("all", **FIELDS)

    def test_unchanged():
        ask("unchanged")
"""


def test_drifted_calls_are_rewritten_and_stay_marked_until_recorded_again(chat_suite):
    suite, new = chat_suite(SUITE), {"NEW": 1}
    suite.run("--record").assert_outcomes(passed=6)
    path = suite.cassette("test_x/test_field")
    year = suite.lines(path)[0]["at"][:4].encode()
    path.write_bytes(path.read_bytes().replace(b'"at":"' + year, b'"at":"2001'))
    before, answers = contents(suite), [c["response"] for c in suite.lines(path, "call")]

    result = suite.run_unplugged(DRIFT, env=new).assert_outcomes(passed=6)

    assert "marked 8 calls as drifted" in result.output
    assert "temperature added: 1 (2 calls)" in result.output
    assert marks(suite, "test_x/test_field") == [False, True, True]
    assert marks(suite, "test_x/test_reworded") == [True, False]
    assert marks(suite, "test_x/test_volatile") == [True, False]
    calls = suite.lines(path, "call")
    assert [call["response"] for call in calls] == answers
    assert [call["request"]["json"].get("temperature") for call in calls] == [None, 1, 1]
    assert {call["at"][:4] for call in calls} == {"2001"}
    assert suite.lines(path)[-1]["totals"]["calls"] == 3
    assert contents(suite)["test_unchanged"] == before["test_unchanged"]
    assert not list(suite.temp.glob("agent-replay-*"))

    moved, after = suite.copy_to("elsewhere"), contents(suite)
    moved.run_unplugged("--replay", env=new).assert_outcomes(passed=6)
    moved.run_unplugged("--record", "--agent-replay-prune", env=new).assert_outcomes(passed=6)
    assert contents(moved) == after
    moved.run("--fresh", "-k", "field", env=new).assert_outcomes(passed=1)
    assert marks(moved, "test_x/test_field") == [False] * 3


def test_a_drifted_call_needs_no_key(chat_suite):
    suite = chat_suite("""
        import os

        def test_a():
            key = {"x-api-key": os.environ["OPENAI_API_KEY"]}
            body = {"model": "m", "messages": [], "seed": "NEW" in os.environ}
            httpx.post("http://api.example.test/v1/chat/completions", json=body, headers=key)
    """)
    suite.run("--record").assert_outcomes(passed=1)
    suite.run_unplugged(DRIFT, env={"NEW": 1}).assert_outcomes(passed=1)
    assert marks(suite, "test_x/test_a") == [True]


def test_no_cassette_changes_unless_every_answer_fits_and_the_test_passes(chat_suite):
    suite = chat_suite("""
        import os

        NEW = "NEW" in os.environ

        def test_fails():
            ask("question", seed=NEW)
            assert not NEW

        def test_skips():
            ask("question", seed=NEW)
            if NEW:
                pytest.skip()

        def test_other_model():
            ask("question", model="gpt-5" if NEW else "gpt-4o")

        def test_other_endpoint():
            httpx.post(f"http://api.example.test/{NEW}", json={"model": "m"})

        def test_one_more():
            for _ in range(1 + NEW):
                ask("question", seed=NEW)

        def test_never_recorded():
            if NEW:
                ask("question")

        @pytest.fixture(scope="module")
        def plan():
            return ask("plan", seed=NEW)

        def test_with_fixture(plan):
            assert not NEW

        @pytest.fixture(scope="module")
        def late():
            return ask("late", seed=NEW)

        def test_with_late_fixture(request):
            request.getfixturevalue("late")
            assert not NEW

        def test_that_tears_the_fixtures_down():
            pass
    """)
    suite.run("--record").assert_outcomes(passed=9)
    before = contents(suite)
    result = suite.run_unplugged(DRIFT, env={"NEW": 1})
    result.assert_outcomes(failed=7, skipped=1, passed=1)
    assert contents(suite) == before
    assert "no call was marked as drifted" in result.output
    assert "wrote" not in result.output
    assert not list(suite.temp.glob("agent-replay-*"))


def test_a_later_call_keeps_its_own_answer(chat_suite):
    suite = chat_suite("""
        def test_a():
            ask("Tell me a joke about bread")
            ask("Sum up the report")
    """)
    suite.run("--record").assert_outcomes(passed=1)
    before = contents(suite)
    suite.edit("test_x.py", "Tell me a joke about bread", "Sum up the report briefly")

    result = suite.run_unplugged(DRIFT).assert_outcomes(failed=1)
    assert "an earlier call that had drifted took its answer" in result.output
    assert contents(suite) == before

    suite.run_unplugged(DRIFT).assert_outcomes(passed=1)
    kept, drifted = suite.lines("test_x/test_a", "call")
    assert "Sum up the report" in json.dumps(kept["response"]["json"])
    assert "drifted" not in kept
    assert "bread" in json.dumps(drifted["response"]["json"])


def test_streams_and_shared_fixtures_drift_on_workers_without_leaking_a_secret(suite):
    source = """
        import os, openai, pytest

        def stream(prompt):
            more = {"user": os.environ["MY_TOKEN"]} if "MY_TOKEN" in os.environ else {}
            chunks = openai.OpenAI().chat.completions.create(
                model="gpt-4o", messages=[{"role": "user", "content": prompt}], stream=True, **more
            )
            return "".join(c.choices[0].delta.content or "" for c in chunks if c.choices)

        @pytest.fixture(scope="session")
        def plan():
            return stream("plan")

        @pytest.mark.parametrize("n", range(4))
        def test_step(plan, n):
            assert stream(f"{n} of {plan}").endswith(f"{n} of {plan}")
    """
    suite.write("test_x.py", source)
    suite.run("--record").assert_outcomes(passed=4)
    env = {"MY_TOKEN": "Zk39dLq0Xw72MnB5vR18"}
    result = suite.run_unplugged(DRIFT, "-n2", plugins=["xdist"], env=env)
    result.assert_outcomes(passed=4)
    assert "marked 5 calls as drifted" in result.output
    assert marks(suite, "test_x/fixture@plan") == [True]
    assert env["MY_TOKEN"] not in result.output + b"".join(contents(suite).values()).decode()
    suite.run_unplugged("--replay", env=env).assert_outcomes(passed=4)


def test_in_a_long_cassette_each_call_finds_its_own_answer_and_a_change_its_place(chat_suite):
    suite = chat_suite("""
        import os

        NEW = "NEW" in os.environ
        post = httpx.Client(verify=False).post

        def send(messages, **fields):
            body = {"model": "gpt-4o", "messages": messages, **fields}
            reply = post("http://api.example.test/v1/chat/completions", json=body)
            return reply.json()["choices"][0]["message"]

        def test_backwards():
            for n in range(40)[:: -1 if NEW else 1]:
                question = {"role": "user", "content": f"Where is order {n}"}
                assert send([question], seed=NEW)["content"].endswith(f" {n}")

        def test_side_by_side():
            talks = {name: [{"role": "system", "content": "Be brief."}] * NEW for name in "ab"}
            for turn in range(8):
                for name, messages in talks.items():
                    end = "!" if NEW and (name, turn) == ("a", 4) else "?"
                    messages.append({"role": "user", "content": f"Turn {turn} of {name}{end}"})
                    messages.append(send(messages))
                    assert f"Turn {turn} of {name}" in messages[-1]["content"]
    """)
    suite.run("--record").assert_outcomes(passed=2)
    result = suite.run_unplugged(DRIFT, "-v", env={"NEW": 1}).assert_outcomes(passed=2)
    listed = result.output.partition("test_side_by_side.jsonl: 16 calls\n")[2].partition("\n\n")[0]
    assert listed.splitlines() == [
        '    messages[0] added: system "Be brief." (16 calls)',
        '    messages[9].content "?" → "!" (4 calls)',
    ]
