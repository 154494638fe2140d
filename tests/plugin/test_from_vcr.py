"""Moving a suite from vcrpy, against the real plugins."""

from importlib.util import find_spec

import pytest

from tests.support.provider import Raw

MOVE = "--agent-replay-from-vcr"
PLUGINS = {
    "recording": ("pytest_recording", ["--record-mode=once"]),
    "vcr": ("pytest_vcr", []),
    "cassetter": ("cassetter", ["--record-mode=once"]),
}


def record_with(plugin, suite, **outcomes):
    module, arguments = PLUGINS[plugin]
    if find_spec(module) is None:
        pytest.skip(f"{module} is not installed")
    suite.run("-p", "no:agent_replay", *arguments, plugins=[plugin]).assert_outcomes(**outcomes)


def sources(suite):
    return {path: path.read_bytes() for path in suite.root.rglob("*.yaml")}


def marks(suite, cassette):
    return [call.get("drifted", False) for call in suite.lines(cassette, "call")]


@pytest.mark.parametrize("plugin", PLUGINS)
def test_a_suite_moves_in_one_run_and_replays_without_its_plugin_and_yaml(chat_suite, plugin):
    suite = chat_suite("""
        @pytest.mark.vcr
        def test_drifted():
            assert ask("one").endswith("to: one")
            assert ask("two, in old words").endswith("to: two, in old words")

        @pytest.mark.vcr
        class TestGroup:
            @pytest.mark.parametrize("model", ["openai:gpt-4o", "plain"])
            def test_model(self, model, vcr):
                assert ask(model).endswith(model)

        @pytest.mark.vcr
        def test_breaks():
            assert ask("three")

        def test_unmarked():
            pass
    """)
    record_with(plugin, suite, passed=5)
    yaml = sources(suite)
    suite.edit("test_x.py", 'ask("two, in old words")', 'ask("two, in new words")')
    suite.edit("test_x.py", 'assert ask("three")', 'assert not ask("three")')
    gone = suite.copy_to("plugin-gone")

    result = suite.run_unplugged(MOVE, plugins=[plugin]).assert_outcomes(passed=4, failed=1)

    assert sources(suite) == yaml
    assert len(suite.cassettes()) == 3
    assert marks(suite, "test_x/test_drifted") == [False, True]
    assert "marked 1 call as drifted" in result.output
    assert 'messages[0].content "old" → "new"' in result.output
    gone.run_unplugged(MOVE, "-Werror").assert_outcomes(passed=4, failed=1)
    assert len(gone.cassettes()) == 3

    for path in yaml:
        path.unlink()
    suite.write("pytest.ini", "[pytest]\nagent_replay_vcr = true\naddopts = --strict-markers")
    suite.run_unplugged("-k", "not breaks", "-Werror").assert_outcomes(passed=4)
    suite.edit("test_x.py", '"one")', '"changed")')
    suite.run_unplugged("-k", "drifted", plugins=[plugin]).assert_outcomes(failed=1)


def test_real_sdks_move_on_workers_and_need_no_setting_afterwards(suite):
    source = """
        import anthropic, openai, pytest

        pytestmark = pytest.mark.vcr
        ASK = {"messages": [{"role": "user", "content": "Hello"}]}

        @pytest.fixture(scope="module")
        def vcr_config():
            return {"filter_headers": ["authorization", ("x-api-key", "X"), "user-agent"]}

        def test_openai():
            reply = openai.OpenAI().chat.completions.create(model="gpt-4o", **ASK)
            assert reply.choices[0].message.content.endswith("Hello")

        def test_anthropic_stream():
            with anthropic.Anthropic().messages.stream(model="c", max_tokens=9, **ASK) as stream:
                assert "".join(stream.text_stream).endswith("Hello")
    """
    suite.write("test_x.py", source)
    record_with("recording", suite, passed=2)
    suite.edit("test_x.py", "max_tokens=9", "max_tokens=99")
    result = suite.run_unplugged(MOVE, "-n2", "--block-network", plugins=["recording", "xdist"])
    result.assert_outcomes(passed=2)
    assert "max_tokens 9 → 99" in result.output
    assert "set agent_replay_vcr = true" in result.output
    for path in sources(suite):
        path.unlink()
    suite.run_unplugged("--replay").assert_outcomes(passed=2)


@pytest.mark.usefixtures("bare_answers")  # vcrpy cannot write a compressed body as JSON.
def test_the_suites_own_layout_and_matching_are_followed(chat_suite, provider):
    suite = chat_suite(f"""
        import os

        NEW = "NEW" in os.environ

        @pytest.fixture(scope="module")
        def vcr_cassette_dir():
            return "tapes"

        @pytest.mark.vcr(serializer="json")
        @pytest.mark.default_cassette("named")
        def test_named():
            ask("named")

        @pytest.mark.vcr
        def test_source():
            ask("shared")

        @pytest.mark.vcr("test_source.yaml", allow_playback_repeats=NEW)
        def test_extra():
            for _ in range(2 * NEW):
                assert ask("shared").endswith("shared")

        @pytest.mark.vcr(match_on=["method", "uri", "body"])
        def test_by_body():
            for word in ["a", "b"][:: -1 if NEW else 1]:
                assert ask(word).endswith(word)

        def hide(request):
            request.uri = "http://hidden.test/echo"
            return request

        @pytest.mark.vcr(before_record_request=hide)
        def test_rewritten():
            httpx.get("http://private.test/echo").raise_for_status()

        @pytest.mark.vcr
        def test_local_service():
            httpx.get("{provider.url}/rows").raise_for_status()

        @pytest.mark.vcr
        @pytest.mark.parametrize("name", ["x" * 300])
        def test_long(name):
            ask("long")

        @pytest.mark.vcr
        def test_bad_one_more():
            for _ in range(1 + NEW):
                ask("once")

        @pytest.mark.vcr
        def test_bad_missing():
            if NEW:
                ask("never recorded")

        @pytest.mark.vcr
        def test_bad_file():
            ask("spoilt")
    """)
    record_with("recording", suite, passed=10)
    (suite.root / "tapes/test_bad_file.yaml").write_text("interactions: [")
    result = suite.run_unplugged(MOVE, plugins=["recording"], env={"NEW": 1})
    result.assert_outcomes(passed=7, failed=2, errors=1)
    assert len(suite.cassettes()) == 7
    assert not [path for path in suite.cassettes() if "bad" in path.name]
    assert "no call was marked as drifted" in result.output
    assert "0 of its 1 calls are unplayed" in result.output
    assert "looked for: tapes" in result.output
    assert "Cannot read tapes" in result.output
    assert f"localhost:{provider.port}, add it to agent_replay_record_hosts" in result.output

    before = [path.read_bytes() for path in suite.cassettes()]
    hosts = f"agent_replay_record_hosts=localhost:{provider.port}"
    result = suite.run_unplugged(MOVE, "-k", "not bad", "-o", hosts, env={"NEW": 1})
    result.assert_outcomes(passed=7)
    assert [path.read_bytes() for path in suite.cassettes()] == before


def test_vcr_config_is_honoured_and_what_cannot_be_is_named(chat_suite, provider):
    suite = chat_suite("""
        import os

        WHO, PASS = os.environ["WHO"], os.environ["ENTRY"]

        @pytest.fixture(scope="module")
        def vcr_config():
            return {
                "filter_headers": ["X-Tenant"],
                "filter_query_parameters": [("who", "someone")],
                "filter_post_data_parameters": ["entry", "pin"],
                "ignore_hosts": ["live.test"],
                "before_record_response": lambda response: response,
            }

        @pytest.mark.vcr
        def test_filters(vcr):
            httpx.post(f"http://api.test/a?who={WHO}", json={"entry": PASS, "pin": len(WHO)})
            httpx.get("http://api.test/b", headers={"X-Tenant": PASS[::-1]})

        @pytest.mark.vcr(record_mode="all")
        def test_ignored_host():
            httpx.get("http://live.test/status")

        @pytest.mark.vcr
        def test_uses_the_cassette(vcr):
            assert (vcr.play_count, vcr.record_mode) == (0, "new_episodes")
            vcr.rewind()
    """)
    suite.write("conftest.py", "def pytest_recording_configure(config, vcr): pass")
    suite.write("pytest.ini", "[pytest]\nagent_replay_vcr = true")
    entry = "Qp81ZxVw03LkJh57Tr"
    provider.routes["/a"] = Raw(body={"echo": entry})
    provider.routes["/b"] = Raw(body={"tenant": entry[::-1]})

    result = suite.run("--record", env={"WHO": "alice", "ENTRY": entry})

    result.assert_outcomes(passed=2, failed=1)
    (path,) = suite.cassettes()
    assert not [value for value in ("alice", entry, entry[::-1]) if value in path.read_text()]
    assert "vcr option not honoured: before_record_response" in result.output
    assert "vcr option not honoured: record_mode" in result.output
    assert "The test uses `rewind` of a vcrpy cassette" in result.output
    other = {"WHO": "bob", "ENTRY": "none"}
    suite.run("-k", "not uses", env=other).assert_outcomes(passed=2)
    assert [request.path for request in provider.requests] == ["/a", "/b", "/status", "/status"]
