"""Other recorders and the user's own mocks are left alone."""

import asyncio
from importlib.util import find_spec

import httpx
import pytest
import respx

from pytest_agentreplay import use_cassette

URL = "http://api.example.test/v1/chat/completions"


def needs(module):
    return pytest.mark.skipif(find_spec(module) is None, reason=f"{module} is not installed")


def assert_left_alone(suite, arguments, plugins, tests, *, more_modes=()):
    """The other recorder records even while we are offline, and then replays in every mode."""
    suite.run("--replay", *arguments, plugins=plugins).assert_outcomes(passed=tests)
    assert len(list(suite.root.rglob("*.yaml"))) == tests
    for mode in ["--record"], ["--fresh"], *more_modes:
        suite.run_unplugged(*mode, plugins=plugins).assert_outcomes(passed=tests)
    assert not suite.cassettes()


@pytest.mark.parametrize(
    ("plugin", "arguments", "fixture"),
    [
        pytest.param("recording", ["--record-mode=once"], "", marks=needs("pytest_recording")),
        pytest.param("vcr", [], "vcr_cassette", marks=needs("pytest_vcr")),
        pytest.param("cassetter", ["--record-mode=once"], "", marks=needs("cassetter")),
    ],
)
def test_tests_of_another_recorders_plugin_are_its_own(chat_suite, plugin, arguments, fixture):
    suite = chat_suite(f"""
        @pytest.mark.vcr
        def test_marked():
            assert ask("marked").endswith("marked")

        {"" if fixture else "@pytest.mark.vcr"}
        def test_with_fixture({fixture or "vcr"}):
            assert ask("fixture").endswith("fixture")
            assert {fixture or "vcr"} is not None
    """)
    assert_left_alone(suite, arguments, [plugin], 2)
    # Taking over the marker still leaves a test to the other plugin if it opts out.
    suite.edit(
        "test_x.py", "def test_marked", "@pytest.mark.agent_replay(enabled=False)\ndef test_marked"
    )
    result = suite.run_unplugged("-o", "agent_replay_vcr=true", plugins=[plugin])
    result.assert_outcomes(passed=1, failed=1)
    assert "FAILED test_x.py::test_with_fixture" in result.output


@pytest.mark.parametrize("library", ["vcr", pytest.param("cassetter", marks=needs("cassetter"))])
def test_calls_inside_another_recorders_cassette_are_its_own(chat_suite, library):
    suite = chat_suite(f"""
        import asyncio, requests
        from concurrent.futures import ThreadPoolExecutor
        from {library} import use_cassette

        @pytest.fixture(scope="class")
        def taped():
            with use_cassette("fixture.yaml", record_mode="once"):
                yield

        class TestWide:
            def test_fixture(self, taped):
                assert ask("fixture").endswith("fixture")

        def test_block():
            with use_cassette("block.yaml", record_mode="once"), ThreadPoolExecutor() as pool:
                assert pool.submit(ask, "thread").result().endswith("thread")
                requests.get("http://api.example.test/rows").raise_for_status()

        def test_decorator():
            @use_cassette("decorator.yaml", record_mode="once")
            def inner():
                assert ask("decorator").endswith("decorator")
            inner()
    """)
    more = ["--agent-replay"], ["--agent-replay-from-vcr"]
    assert_left_alone(suite, [], [], 3, more_modes=more)
    suite.edit("test_x.py", "    inner()", "    inner()\n    ask('after the cassette')")
    result = suite.run_unplugged("--replay").assert_outcomes(passed=2, failed=1)
    assert "1 missed" in result.output


@needs("pytest_recording")
def test_a_recorder_that_is_switched_off_does_not_let_its_tests_go_live(chat_suite, provider):
    suite = chat_suite("@pytest.mark.vcr\ndef test_a(): ask('a')")
    suite.run("--replay", "--disable-recording", plugins=["recording"]).assert_outcomes(failed=1)
    assert not provider.requests


@needs("pytest_httpx")
def test_pytest_httpx_answers_what_it_mocks_and_we_record_the_rest(chat_suite, provider):
    suite = chat_suite("""
        REPLY = {"choices": [{"message": {"content": "mocked"}}]}

        def test_mocked(httpx_mock):
            httpx_mock.add_response(json=REPLY)
            assert ask("anything") == "mocked"

        @pytest.mark.httpx_mock(should_mock=lambda request: b"real" not in request.content)
        def test_partly(httpx_mock):
            httpx_mock.add_response(json=REPLY)
            assert ask("anything") == "mocked"
            assert ask("real").endswith("real")
    """)
    suite.run("--record", plugins=["pytest_httpx"]).assert_outcomes(passed=2)
    assert [path.stem for path in suite.cassettes()] == ["test_partly"]
    assert len(suite.lines("test_x/test_partly", "call")) == len(provider.requests) == 1
    suite.run_unplugged("--replay", plugins=["pytest_httpx"]).assert_outcomes(passed=2)


def post(prompt, is_async=False, **options):
    async def send():
        async with httpx.AsyncClient(verify=False, **options) as client:
            return await client.post(URL, json=body)

    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": prompt}]}
    if is_async:
        return asyncio.run(send()).text
    with httpx.Client(verify=False, **options) as client:
        return client.post(URL, json=body).text


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("using", ["httpcore", "httpx"])
def test_respx_routes_answer_and_what_passes_through_is_recorded(
    tmp_path, network, provider, using, is_async
):
    def run(mode):
        with use_cassette(tmp_path / "a.jsonl", mode=mode) as replay, respx.mock(using=using) as r:
            mocked = r.post(URL, json__messages__0__content="mocked").respond(text="from respx")
            r.post(URL, json__messages__0__content="down").mock(side_effect=httpx.ConnectError)
            r.post(URL).pass_through()
            assert post("mocked", is_async) == "from respx"
            with pytest.raises(httpx.ConnectError):
                post("down", is_async)
            answer = post("real", is_async)
        assert mocked.call_count == len(replay.calls) == 1
        return answer

    recorded = run("record")
    network.unplug()
    assert run("replay") == recorded
    assert len(provider.requests) == 1


@pytest.mark.parametrize("mode", ["record", "replay"])
def test_a_mock_transport_is_left_alone(tmp_path, mode):
    transport = httpx.MockTransport(lambda request: httpx.Response(200, text="mocked"))
    with use_cassette(tmp_path / "a.jsonl", mode=mode):
        assert post("a", transport=transport) == post("a", True, transport=transport) == "mocked"
    assert not list(tmp_path.iterdir())


@needs("starlette")
def test_an_asgi_client_is_left_alone_and_its_apps_call_is_recorded(chat_suite, provider):
    suite = chat_suite("""
        import asyncio
        from starlette.applications import Starlette
        from starlette.responses import PlainTextResponse
        from starlette.routing import Route
        from starlette.testclient import TestClient

        def chat(request):  # Starlette runs it in a thread.
            return PlainTextResponse(ask("from the app"))

        PATH = "/v1/chat/completions"
        app = Starlette(routes=[Route(PATH, chat, methods=["POST"])])

        @pytest.mark.agent_replay
        def test_client():
            assert TestClient(app).post(PATH).text.endswith("from the app")

        @pytest.mark.agent_replay
        def test_transport():
            client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app")
            assert asyncio.run(client.post(PATH)).text.endswith("from the app")

        def test_unmarked():
            assert TestClient(app).post(PATH).text.endswith("from the app")
    """)
    suite.run("--record", "-k", "not unmarked").assert_outcomes(passed=2)
    urls = [c["request"]["url"] for path in suite.cassettes() for c in suite.lines(path, "call")]
    assert urls == [URL, URL]
    suite.run().assert_outcomes(passed=3)
    assert (len(provider.requests), len(suite.cassettes())) == (3, 2)


def test_routes_work_with_respxs_own_plugin_switched_off(chat_suite):
    suite = chat_suite("""
        import httpx

        def test_it(agent_replay, pytestconfig):
            assert not pytestconfig.pluginmanager.has_plugin("respx")
            agent_replay.routes.get("https://example.test/").respond(418)
            assert httpx.get("https://example.test/").status_code == 418
    """)
    suite.run_unplugged("-p", "no:respx", plugins=["respx"]).assert_outcomes(passed=1)
