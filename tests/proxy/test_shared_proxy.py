"""The fixture `agent_replay_proxy`, with an app in another process that many tests share."""

import json
import re
import textwrap
import threading
from pathlib import Path

import pytest

from tests.support.provider import Answer, error
from tests.support.suite import KEYS

CONFTEST = """
import os, subprocess, sys
import httpx, pytest

CLIENT = httpx.Client(verify=False, timeout=60)

class App:
    def __init__(self, proxy, process):
        self.process = process
        if "TELL_BY_INPUT" in os.environ:
            print(proxy.env["OPENAI_BASE_URL"], file=process.stdin, flush=True)
        self.url = f"http://127.0.0.1:{int(process.stdout.readline())}"

    def __call__(self, text, path="/v1/chat/completions"):
        text = text.replace("$WORD", os.environ.get("WORD", "usual"))
        body = {"model": "gpt-4o", "messages": [{"role": "user", "content": text}]}
        reply = CLIENT.post(self.url + path, json=body).json()
        assert reply["pid"] == self.process.pid, "today's app did not answer"
        return reply["text"]

@pytest.fixture(scope="session")
def app(agent_replay_proxy):
    env = {**os.environ, **agent_replay_proxy.env}
    if "TELL_BY_INPUT" in os.environ:
        env = {name: value for name, value in env.items() if agent_replay_proxy.url not in value}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "app.py"], env=env, text=True, **pipes) as process:
        yield App(agent_replay_proxy, process)
"""

TESTS = """
import pytest

@pytest.fixture(scope="module")
def greeting(app):
    yield app("hello")
    assert app("goodbye").endswith("to: goodbye")

def test_a(app, agent_replay):
    assert app("same") == agent_replay.calls[0].text
    assert len(agent_replay.calls) == 1

def test_b(app, greeting):
    assert app("same").endswith("to: same")
    app(f"$WORD after {greeting}")

def test_c(app, greeting):
    assert app("no model") == "none"
    assert "/agent-replay-" in app("I am at $URL")
"""


@pytest.fixture
def project(suite):
    suite.write("conftest.py", CONFTEST)
    suite.write("app.py", Path(__file__).with_name("shared_app.py").read_text())

    def write(source):
        suite.write("test_x.py", textwrap.dedent(source))
        return suite

    return write


def answered(suite):
    """For each cassette, the first words of the prompts that its answers quote."""
    return {
        path.stem: re.findall(r"answer \d+ to: (\w+)", json.dumps(responses))
        for path in suite.cassettes()
        if (responses := [line["response"] for line in suite.lines(path, "call")])
    }


PROMPTS = {
    "fixture@greeting": ["hello", "goodbye"],
    "test_a": ["same"],
    "test_b": ["same", "usual", "hello"],
    "test_c": ["I"],
}


def test_any_selection_and_order_replays_and_a_swallowed_miss_fails_its_test(project, provider):
    suite = project(TESTS)
    suite.run("--record", "-n2", "-Werror", plugins=["xdist"]).assert_outcomes(passed=3)
    assert answered(suite) == PROMPTS
    assert len(provider.requests) == 6
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEYS['OPENAI_API_KEY']}"
    assert not any(KEYS["OPENAI_API_KEY"] in path.read_text() for path in suite.cassettes())

    elsewhere = suite.copy_to("elsewhere")
    backwards = elsewhere.run_unplugged("--replay", "test_x.py::test_c", "test_x.py::test_a")
    backwards.assert_outcomes(passed=2)
    changed = elsewhere.run_unplugged("--replay", "-n2", plugins=["xdist"], env={"WORD": "other"})
    changed.assert_outcomes(passed=2, failed=1)
    assert "FAILED test_x.py::test_b" in changed.output
    assert "[-usual-]{+other+}" in changed.output


@pytest.mark.parametrize("told", [{}, {"TELL_BY_INPUT": 1}], ids=["known", "unknown"])
def test_an_app_like_its_model_server_runs_in_an_estimate_and_an_update(project, provider, told):
    """The app passes each request on as it came, to the same path on loopback."""
    suite, env = project(TESTS), {"OPENAI_BASE_URL": f"{provider.url}/v1", **told}
    suite.run("--record", env=env).assert_outcomes(passed=3)
    assert answered(suite) == PROMPTS

    env["WORD"] = "other"
    estimate = suite.run_unplugged("--agent-replay-estimate", env=env)
    estimate.assert_outcomes(passed=2, skipped=1)
    assert "an update would make 1 call" in estimate.output
    suite.run("--agent-replay-update", env=env).assert_outcomes(passed=3)
    assert len(provider.requests) == 7
    assert answered(suite) == PROMPTS | {"test_b": ["same", "other", "hello"]}
    suite.run_unplugged("--replay", env={"WORD": "other", **told}).assert_outcomes(passed=3)


def test_a_budget_stops_the_apps_calls_and_the_next_run_goes_on(project, provider):
    suite = project("""
        def test_a(app): app("one")
        def test_b(app): app("two")
    """)
    stopped = suite.run("--record", "--agent-replay-budget=0.0000001")
    stopped.assert_outcomes(passed=1, failed=1)
    assert "the budget is spent" in stopped.output
    assert len(provider.requests) == 1
    suite.run("--record", "--agent-replay-budget=0.0000001").assert_outcomes(passed=2)
    assert answered(suite) == {"test_a": ["one"], "test_b": ["two"]}


@pytest.mark.parametrize("flag", ["--fresh", "--agent-replay-update"])
def test_a_stream_that_outlives_its_test_stays_in_that_cassette(project, provider, flag):
    suite = project("""
        def test_a(app):
            assert app("slow", "/begin").startswith("data:")

        def test_b(app):
            app("release")
            assert app("slow", "/finish").endswith("[DONE]\\n\\n")
    """)
    gate = threading.Event()

    def respond(chat):
        if len(provider.requests) == 1:
            return Answer("A long way round", midway=gate)
        gate.set()
        return "Released"

    provider.respond = respond
    # With an old cassette, the test's end moves the new file that the stream was going to.
    suite.write("cassettes/test_x/test_a.jsonl", "")
    suite.run(flag).assert_outcomes(passed=2)
    assert not list(suite.root.rglob("*.new"))
    assert "[DONE]" in suite.cassette("test_x/test_a").read_text()
    assert len(suite.lines("test_x/test_b", "call")) == 1
    assert "slow" not in suite.cassette("test_x/test_b").read_text()
    suite.run_unplugged("--replay").assert_outcomes(passed=2)


def test_an_error_that_comes_after_its_test_is_not_to_be_retried_in_the_next(project, provider):
    suite = project("""
        import time

        def test_a(app, agent_replay):
            app("late", "/aside")
            while not agent_replay.calls:
                time.sleep(0.01)

        def test_b(app):
            app("release")
            assert app("late", "/join") == "sorry 429 retry=false"
    """)
    gate = threading.Event()

    def respond(chat):
        if "late" in str(chat):
            gate.wait(60)
            return error(429)
        gate.set()
        return "Released"

    provider.respond = respond
    suite.run("--record").assert_outcomes(passed=2)
    assert len(suite.lines("test_x/test_b", "call")) == 1


def test_a_call_that_was_sent_just_before_its_test_ended_is_that_tests(project):
    suite = project("""
        import http.client, pytest

        @pytest.mark.parametrize("n", range(20))
        def test_a(agent_replay_proxy, n):
            host, _, path = agent_replay_proxy.url.removeprefix("http://").partition("/")
            if n % 2:
                connection = http.client.HTTPConnection(host)
                connection.request("POST", f"/{path}/openai/chat/completions", b"{}")
                CONNECTIONS.append(connection)

        CONNECTIONS = []
    """)
    result = suite.run_unplugged("--replay")
    failed = re.findall(r"(?m)^(?:FAILED|ERROR) test_x.py::test_a\[(\d+)\]", result.output)
    assert sorted(map(int, failed)) == list(range(1, 20, 2)), result.output


def test_a_call_while_nothing_covered_runs_is_refused_and_named(project, provider):
    suite = project("""
        import pytest

        def test_unmarked(app):
            assert app("one") == "sorry 400 retry=false"

        @pytest.mark.agent_replay(enabled=False)
        def test_left_alone(app):
            assert app("two") == app("three") == "sorry 400 retry=false"

        @pytest.mark.agent_replay(mode="off")
        def test_live(app):
            assert app("four") == "answer 1 to: four"
    """)
    result = suite.run("-n2", "-Werror", plugins=["xdist"]).assert_outcomes(passed=3)
    assert (
        "refused by agent_replay_proxy, as no covered test or fixture was running:\n"
        "  POST /openai/chat/completions during test_x.py::test_left_alone (2 calls)\n"
        "  POST /openai/chat/completions during test_x.py::test_unmarked (1 call)\n"
    ) in result.output
    assert (len(provider.requests), suite.cassettes()) == (1, [])


def test_other_callers_and_servers_keep_their_parts_beside_the_app(project, provider):
    suite = project("""
        import asyncio, multiprocessing, os, threading
        from http.server import BaseHTTPRequestHandler, HTTPServer
        import httpx
        from conftest import CLIENT

        BODY = {"model": "gpt-4o", "messages": [{"role": "user", "content": "direct"}]}

        def test_a_model_server_on_loopback_is_recorded(app):
            app("first")
            reply = CLIENT.post(os.environ["JUDGE"] + "/v1/chat/completions", json=BODY)
            assert "to: direct" in reply.text

        def test_a_route_answers_the_app(app, agent_replay):
            agent_replay.routes.post("https://api.openai.com/v1/chat/completions").respond(503)
            assert app("routed").startswith("sorry 503")

        def test_a_script_answers_the_app_and_not_the_test(app, agent_replay):
            agent_replay.script("As scripted")
            assert app("anything") == "As scripted"

        def test_an_async_client_reaches_the_app(app):
            async def post():
                async with httpx.AsyncClient(verify=False) as client:
                    return await client.post(app.url + "/v1/chat/completions", json=BODY)

            assert asyncio.run(post()).json()["pid"] == app.process.pid

        def pid_at(url):
            return httpx.post(url + "/v1/chat/completions", json=BODY, verify=False).json()["pid"]

        def test_a_child_reaches_the_app(app):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                assert pool.apply(pid_at, [app.url]) == app.process.pid

        def test_an_app_of_this_process_runs(agent_replay_proxy):
            class Handler(BaseHTTPRequestHandler):
                def do_POST(self):
                    self.rfile.read(int(self.headers["content-length"]))
                    url = agent_replay_proxy.url + "/openai/chat/completions"
                    served.append(CLIENT.post(url, json=BODY).status_code)
                    self.send_response(204)
                    self.end_headers()

            served = []
            with HTTPServer(("127.0.0.1", 0), Handler) as server:
                threading.Thread(target=server.handle_request, daemon=True).start()
                CLIENT.post(f"http://127.0.0.1:{server.server_port}/v1/chat/completions", json=BODY)
            assert served == [200]
    """)
    env = {"JUDGE": provider.url}
    suite.run("--record", env=env).assert_outcomes(passed=6)
    suite.run_unplugged("--replay", env=env).assert_outcomes(passed=6)


def test_a_bad_base_url_is_named(project):
    result = project("def test_a(app): pass").run(env={"OPENAI_BASE_URL": "gateway"})
    result.assert_outcomes(errors=1)
    assert "OPENAI_BASE_URL is not an http or https URL" in result.output
