"""Without a settings file, pytest's root is the folder in which it is started."""

import pytest

TEST = """
    from pathlib import Path
    from openai import OpenAI

    def test_a():
        prompt = f"read {Path(__file__).with_name('data.txt')}"
        for _ in range(2):
            messages = [{"role": "user", "content": prompt}]
            reply = OpenAI().chat.completions.create(model="gpt-4o", messages=messages)
            assert reply.choices[0].message.content.endswith(prompt)
"""
both_ways = pytest.mark.parametrize(("then", "today"), [(".", "tests"), ("tests", ".")])


@both_ways
def test_the_same_paths_replay_from_another_folder(suite, provider, then, today):
    suite.write("tests/test_x.py", TEST)
    suite.run("--record", cwd=then).assert_outcomes(passed=1)
    suite.run_unplugged(cwd=today).assert_outcomes(passed=1)
    suite.run("--agent-replay-update", cwd=today).assert_outcomes(passed=1)
    assert len(provider.requests) == 2


@both_ways
def test_in_another_checkout_the_miss_names_the_file_that_mends_it(suite, then, today):
    suite.write("tests/test_x.py", TEST)
    suite.run("--record", cwd=then).assert_outcomes(passed=1)
    clone = suite.copy_to("clone")
    output = clone.run_unplugged(cwd=today).assert_outcomes(failed=1).output
    assert "Only pytest's root folder differs" in output
    assert f"create an empty file: {clone.root / then / 'pytest.ini'}" in output
    assert "--agent-replay-update" not in output
    clone.write(f"{then}/pytest.ini", "")
    clone.run_unplugged(clone.root / "tests", cwd=today).assert_outcomes(passed=1)


def test_a_path_that_has_changed_is_still_a_miss_for_an_update(suite):
    suite.write("tests/test_x.py", TEST.replace(".with_name", ".parent.with_name"))
    suite.run("--record").assert_outcomes(passed=1)
    suite.write("tests/test_x.py", TEST)
    for each in suite, suite.copy_to("clone"):
        output = each.run_unplugged().assert_outcomes(failed=1).output
        assert "--agent-replay-update" in output
        assert "root folder" not in output
