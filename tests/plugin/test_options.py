"""Flags, settings, markers, hooks and placeholder keys."""

import pytest

from tests.support.stand_ins import stand_in

MODE = "def test_a(agent_replay): print('MODE', agent_replay.mode)"


@pytest.mark.parametrize(
    ("arguments", "env", "ini", "message"),
    [
        (["--record", "--fresh"], {}, "", "--fresh and --record cannot be used together"),
        (["--agent-replay-accept-drift", "--record"], {}, "", "works offline"),
        ([], {"AGENT_REPLAY_MODE": "reply"}, "", "Did you mean 'replay'"),
        ([], {}, "agent_replay_mod = replay", "Did you mean 'agent_replay_mode'"),
        ([], {}, "AGENT_REPLAY_MODE = replay", "Did you mean 'agent_replay_mode'"),
        ([], {}, "agent_replay_mode = reply", "bad agent_replay_mode"),
        ([], {}, "agent_replay_ignore = a[", "bad agent_replay_ignore: 'a['"),
        (["-o", "agent_replay_volatil=date"], {}, "", "Did you mean 'agent_replay_volatile'"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_wrong_call_is_a_usage_error_that_names_the_cause(suite, arguments, env, ini, message):
    suite.write("test_x.py", MODE)
    suite.write("pytest.ini", f"[pytest]\n{ini}\n")
    result = suite.run(*arguments, env=env)
    assert (result.exit_code, message in result.output) == (4, True), result.output


def test_a_bad_marker_fails_its_test_only(suite):
    suite.write(
        "test_x.py",
        """
        import pytest

        @pytest.mark.agent_replay(enable=False)
        def test_misspelt(): pass

        @pytest.mark.agent_replay("record")
        def test_positional(): pass

        def test_other(caplog): pass
        """,
    )
    result = suite.run().assert_outcomes(errors=2, passed=1)
    assert "unknown setting 'enable'. Did you mean 'enabled'?" in result.output


@pytest.mark.parametrize("where", ["conftest.py", "tests/conftest.py"])
def test_a_conftest_keeps_a_short_flag_that_it_owns(chat_suite, where):
    suite = chat_suite(f"{MODE}\ndef test_b(agent_replay): ask('a')", "tests/test_x.py")
    suite.write(
        where,
        "def pytest_addoption(parser): parser.addoption('--record', dest='x', action='store_true')",
    )
    result = suite.run("--record", "-s").assert_outcomes(passed=1, failed=1)
    assert "MODE replay" in result.output
    assert "--record belongs to another plugin or a conftest.py" in result.output
    untyped = suite.run().assert_outcomes(passed=1, failed=1)
    assert "pytest --agent-replay-update tests/test_x.py::test_b" in untyped.output
    assert "MODE fresh" in suite.run("--fresh", "tests", "-s").assert_outcomes(passed=2).output


def test_a_plugin_keeps_its_replay_flag_and_the_environment_stays_real(suite):
    suite.write("other.py", "def pytest_addoption(parser): parser.addoption('--replay', nargs='*')")
    suite.write("test_x.py", "import os\ndef test_a(): assert 'GROQ_API_KEY' not in os.environ")
    suite.run("--replay", plugins=["other"]).assert_outcomes(passed=1)


def test_an_unused_plugin_imports_and_patches_next_to_nothing(suite):
    suite.write(
        "test_x.py",
        """
        import socket, sys

        def test_a():
            assert "guard" not in socket.socket.connect.__qualname__
            assert not {"msgspec", "httpx2"} & set(sys.modules)
            ours = [name.split(".") for name in sys.modules if "pytest_agentreplay." in name]
            assert {name[2] for name in ours if name[2:]} == {
                *["runtime", "options", "plain_imports", "clock"],
                *["folders", "generated", "hookspecs", "patching"],
            }
        """,
    )
    assert "agent-replay" not in suite.run("-q").assert_outcomes(passed=1).output


def test_a_plain_replay_imports_nothing_that_records_explains_or_prices(suite):
    suite.write(
        "test_x.py",
        """
        import asyncio, httpx2

        def test_a(agent_replay):
            body = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]}
            httpx2.post("http://api.example.test/v1/chat/completions", json=body, verify=False)
        """,
    )
    suite.run("--record").assert_outcomes(passed=1)
    suite.write(
        "conftest.py",
        """
        import sys

        sys.modules["trio"] = None  # httpcore imports it wherever it is installed.

        def pytest_unconfigure():
            print("LOADED", *sys.modules)
        """,
    )
    output = suite.run_unplugged("--replay").assert_outcomes(passed=1).output
    loaded = {
        name.removeprefix("pytest_agentreplay.") for name in output.split("LOADED")[1].split()
    }
    assert "_engine.playback" in loaded
    unwanted = """dotenv genai_prices psutil pydantic rich yaml _agents _cli _functions _review _vcr
        _api.router _cassette.writing _children.host _clients.mcp _engine.recording
        _clients.proxy.gateway _clients.proxy.server cryptography
        _engine.writer _explain.miss _plugin.prune _plugin.vcr _providers.bodies _providers.meaning
        _providers.prices _providers.writing _cassette.migration _engine.sweep _engine.turns
        _engine.updating _matching.loose _wire.rewrite"""
    assert not loaded.intersection(unwanted.split())


def test_our_modules_are_not_parsed_again_to_rewrite_their_assertions(suite):
    suite.write(
        "test_x.py",
        """
        import importlib.util, pytest

        def test_a():
            name = "pytest_agentreplay.__main__"
            pytest.register_assert_rewrite(name)  # As for a wheel.
            assert type(importlib.util.find_spec(name).loader).__name__ == "SourceFileLoader"
        """,
    )
    suite.run().assert_outcomes(passed=1)


def test_patches_and_placeholders_are_undone_at_the_end(chat_suite):
    suite = chat_suite("def test_a(): ask('a')")
    suite.write(
        "main.py",
        """
        import asyncio, os, socket, sys, time, uuid
        import httpx, pytest

        def state():
            return (
                httpx.HTTPTransport.handle_request, socket.getaddrinfo, socket.socket.connect,
                time.sleep, asyncio.sleep, uuid.uuid4.__code__, [*sys.meta_path], {**os.environ},
            )

        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        before = state()
        assert pytest.main(["-p", "agent_replay", "--record"]) == 0
        assert state() == before
        """,
    )
    suite.python("main.py").assert_outcomes(passed=1)


def test_placeholders_let_clients_be_built_and_never_leave_the_machine(suite, provider):
    suite.write("conftest.py", "import os\nEARLY = os.environ['OPENAI_API_KEY']")
    suite.write(".env", "export GROQ_API_KEY=from-the-file\n")
    suite.write(
        "test_x.py",
        f"""
        import os, openai, pytest

        MESSAGES = [{{"role": "user", "content": "Hello"}}]

        def test_environment():
            assert os.environ["ANTHROPIC_API_KEY"] == "mine"
            assert "GROQ_API_KEY" not in os.environ

        @pytest.mark.agent_replay(enabled=False)
        def test_left_alone():
            assert "OPENAI_API_KEY" not in os.environ

        def test_local_model():
            client = openai.OpenAI(base_url="{provider.url}/v1")
            client.chat.completions.create(model="m", messages=MESSAGES)

        def test_remote():
            openai.OpenAI().chat.completions.create(model="m", messages=MESSAGES)
        """,
    )
    result = suite.run("--agent-replay", env={"OPENAI_API_KEY": None, "ANTHROPIC_API_KEY": "mine"})
    result.assert_outcomes(passed=3, failed=1)
    assert "OPENAI_API_KEY is not set, and a live call to api.openai.com needs it" in result.output
    assert (len(provider.requests), result.lookups) == (1, [])


def test_settings_markers_and_hooks_add_up_on_an_old_cassette(chat_suite):
    suite = chat_suite("""
        import os

        N = os.environ["N"]
        pytestmark = pytest.mark.agent_replay(ignore=["seed"])

        @pytest.mark.agent_replay(volatile=[r"ORD-\\d"])
        def test_a():
            assert ask(f"ORD-{N} for patient P-12345", seed=N, user=N, trace=N).count(f"ORD-{N}")
    """)
    redact = "def pytest_agent_replay_redact(text): return re.findall(r'P-\\d+', text)\n"
    suite.write("conftest.py", f"import re\n{redact}")
    suite.run("--record", env={"N": 1}).assert_outcomes(passed=1)
    assert "P-12345" not in suite.cassette("test_x/test_a").read_text()
    suite.write("pyproject.toml", '[tool.pytest.ini_options]\nagent_replay_ignore = ["user"]\n')
    suite.run(env={"N": 2}).assert_outcomes(failed=1)
    normalize = "def pytest_agent_replay_normalize(request): del request.body['trace']\n"
    suite.write("conftest.py", f"import re\n{redact}{normalize}")
    suite.run(env={"N": 2}).assert_outcomes(passed=1)


def test_a_script_gets_the_projects_settings_and_installed_hooks(chat_suite):
    suite = chat_suite(
        """
        import sys
        from pytest_agentreplay import use_cassette

        with use_cassette("tape.jsonl", mode=sys.argv[1]):
            print(ask(f"P-12345 in {__file__}", user=sys.argv[1]))
        """,
        "script.py",
    )
    suite.write("pyproject.toml", '[tool.pytest.ini_options]\nagent_replay_ignore = ["user"]\n')
    suite.write("ward.py", "def pytest_agent_replay_redact(text): return ['P-12345']")
    suite.write("ward-1.dist-info/METADATA", "Name: ward\nVersion: 1\n")
    suite.write("ward-1.dist-info/entry_points.txt", "[pytest11]\nward = ward\n")
    assert suite.python("script.py", "record").exit_code == 0
    other = suite.copy_to("elsewhere")
    output = other.python("script.py", "replay", unplugged=True).output
    assert output == f"answer 1 to: P-12345 in {other.root / 'script.py'}\n"
    stored = (suite.root / "tape.jsonl").read_text()
    assert (stand_in("P-12345") in stored, "P-12345" in stored) == (True, False)


def test_paths_and_ids_replay_under_another_folder_basetemp_and_worker(chat_suite, tmp_path):
    suite = chat_suite("""
        from uuid import uuid4

        SESSION = uuid4()

        def test_a(tmp_path, tmp_path_factory, pytestconfig):
            prompt = f"{SESSION} {tmp_path / 'a'} "
            prompt += f"{tmp_path_factory.mktemp('x')} {pytestconfig.rootpath}"
            assert ask(prompt).endswith(prompt)
    """)
    suite.run("--record").assert_outcomes(passed=1)
    elsewhere = suite.copy_to("elsewhere")
    arguments = "--replay", "-n1", f"--basetemp={tmp_path / 'base'}"
    elsewhere.run_unplugged(*arguments, plugins=["xdist"]).assert_outcomes(passed=1)
