"""A client that is built at import, under a plain `pytest` with no key."""

import pytest

APP = """
import os
from openai import OpenAI

client = OpenAI()

def ask(text):
    return client.chat.completions.create(
        model="gpt-4o", messages=[{"role": "user", "content": text}]
    )
"""
STEP = "To set placeholders before anything is imported: pytest --replay"
TESTS = """
import os, pytest

def test_recorded():
    ask("a")

@pytest.mark.skipif(not os.getenv("OPENAI_API_KEY"), reason="live")
def test_live():
    ask("b")

@pytest.mark.skipif("OPENAI_API_KEY" not in os.environ, reason="live")
def test_live_too():
    ask("c")

def test_environment():
    assert "agent-replay-placeholder" not in str(os.environ)
"""


def record(suite):
    suite.run("--record", "-k", "test_recorded").assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("head", "flags"),
    [
        (APP, []),
        (APP.replace("I()", 'I(api_key=os.environ["OPENAI_API_KEY"])'), []),
        ("from app import ask", []),
        (APP, ["--import-mode=importlib"]),
        (APP, ["-p", "xdist", "-n1"]),
    ],
    ids=["module", "subscript", "app", "importlib", "xdist"],
)
def test_it_replays_while_live_tests_still_skip(suite, head, flags):
    suite.write("app.py", APP)
    suite.write("test_x.py", head + TESTS)
    record(suite)
    result = suite.run_unplugged(*flags).assert_outcomes(passed=2, skipped=2)
    assert "1 replayed" in result.output


def test_an_uncovered_module_may_be_the_first_to_import_the_app_but_sends_no_placeholder(suite):
    suite.write("app.py", APP)
    suite.write("test_a.py", "import app\ndef test_unit(): pass\ndef test_live(): app.ask('b')")
    suite.write("test_x.py", "import app\ndef test_recorded(): app.ask('a')")
    record(suite)
    result = suite.run_unplugged().assert_outcomes(passed=2, failed=1)
    assert "OPENAI_API_KEY is not set, and a live call" in result.output
    assert result.lookups == []


def test_anthropics_client_replays_although_it_was_built_with_no_key(suite):
    source = """
        import anthropic, pytest

        client = anthropic.Anthropic()

        def test_recorded():
            messages = [{"role": "user", "content": "a"}]
            client.messages.create(model="claude-haiku-4-5", max_tokens=9, messages=messages)

        def test_uncovered():
            with pytest.raises(TypeError, match="authentication"):
                test_recorded()
    """
    suite.write("test_x.py", source)
    record(suite)
    suite.run_unplugged().assert_outcomes(passed=2)


@pytest.mark.parametrize(
    ("name", "exit_code"), [("conftest.py", 4), ("unit/conftest.py", 2), ("test_live.py", 2)]
)
def test_where_it_cannot_load_the_error_names_the_step(suite, name, exit_code):
    suite.write("unit/test_x.py", APP + "def test_recorded(): ask('a')")
    suite.write(name, APP)
    assert STEP not in suite.run_unplugged().output  # Nothing has been recorded yet.
    record(suite)
    result = suite.run_unplugged()
    assert (result.exit_code, STEP in result.output) == (exit_code, True), result.output
    suite.run_unplugged("--replay").assert_outcomes(passed=1)


def test_a_module_that_fails_for_another_reason_is_loaded_once(chat_suite):
    suite = chat_suite("def test_recorded(): ask('a')")
    record(suite)
    chat_suite("open('loads', 'a').write('.')\n1 / 0")
    assert STEP not in suite.run_unplugged().assert_outcomes(errors=1, exit_code=2).output
    assert (suite.root / "loads").read_text() == "."
