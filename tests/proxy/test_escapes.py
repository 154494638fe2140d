"""The ways by which a child's call could leave a replay unnoticed."""

import json
import os
import sys

import httpx2
import pytest

from pytest_agentreplay import AgentReplayError
from tests.proxy.programs import URL, curl, needs, output, python, try_curl
from tests.support.provider import Raw
from tests.support.suite import KEYS

pytestmark = needs("curl")

# A child of a hook, or of the imports

HOOK = """
    import subprocess

    def pytest_sessionstart(session):
        loop = 'while read url; do curl -qsS -d "$BODY" "$url"; echo; done'
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        child = subprocess.Popen(["sh", "-c", loop], **pipes)
        session.config.add_cleanup(child.communicate)

        def post(url):
            print(url, file=child.stdin, flush=True)
            return child.stdout.readline()

        session.config.post = post
        # At the start.
"""
TESTS = """
    import pytest

    def test_covered(pytestconfig):
        pytestconfig.post("https://api.acme.test/covered")

    def test_live_host(pytestconfig):
        assert "/live" in pytestconfig.post("https://live.acme.test/live")

    @pytest.mark.agent_replay(enabled=False)
    def test_not_covered(pytestconfig):
        assert "answer" in pytestconfig.post("https://llm.acme.test/v1/chat/completions")
"""
CHAT = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi"}]})


@pytest.mark.parametrize("workers", [[], ["-n1"]], ids=["alone", "xdist"])
def test_a_hooks_child_fails_the_replayed_test_that_it_calls_in(suite, provider, workers):
    suite.write("conftest.py", HOOK)
    suite.write("test_x.py", TESTS)
    live = "-oagent_replay_live_hosts=live.acme.test"
    env = {"BODY": CHAT, "https_proxy": provider.url}  # So that even curl could get out.
    replay = suite.run("--replay", live, *workers, plugins=["xdist"], env=env)
    replay.assert_outcomes(passed=2, failed=1)
    assert "FAILED test_x.py::test_covered" in replay.output
    assert "Start it in a wide fixture" in replay.output
    assert [each.path for each in provider.requests] == ["/live", "/v1/chat/completions"]


def test_between_tests_a_hooks_child_is_held_to_the_rule_of_the_hook(suite, provider):
    calls = 'post("https://hub.acme.test/status"); post("https://llm.acme.test/v1/responses")'
    suite.write("conftest.py", HOOK.replace("# At the start.", calls))
    suite.write("test_x.py", "def test_a(): pass")
    env = {"BODY": "{}", "https_proxy": provider.url}
    replay = suite.run("--replay", env=env).assert_outcomes(passed=1, exit_code=1)
    assert "A call to llm.acme.test was made outside any test" in replay.output
    assert "no test or fixture was running: calls to hub.acme.test" in replay.output
    assert [each.path for each in provider.requests] == ["/status"]


def test_the_proof_says_what_to_do_with_a_hooks_child(suite, provider):
    source = """
        import urllib.request

        def test_a(pytestconfig):
            urllib.request.urlopen("https://api.acme.test/own")
            pytestconfig.post("https://api.acme.test/childs")
    """
    suite.proves = True
    suite.write("conftest.py", HOOK)
    suite.write("test_x.py", source)
    recording = suite.run("--record", env={"https_proxy": provider.url})
    assert "test_a: a hook's child made a call, so start it in a wide fixture" in recording.output
    assert [each.path for each in provider.requests] == ["/own", "/childs"]


@pytest.mark.parametrize("flags", [["--record"], ["--record", "-n2"], ["--agent-replay-update"]])
def test_a_child_of_the_imports_replays_under_a_plain_pytest(suite, provider, flags):
    """Though nothing calls at import, and so nothing else would make the plugin active by then."""
    source = """
        import atexit, subprocess

        loop = 'while read path; do curl -qsS "https://api.acme.test/$path"; echo; done'
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        child = subprocess.Popen(["sh", "-c", loop], **pipes)
        atexit.register(child.communicate)

        def test_a():
            print("things", file=child.stdin, flush=True)
            assert "/things" in child.stdout.readline()
    """
    suite.write("test_x.py", source)
    recording = suite.run(*flags, plugins=["xdist"]).assert_outcomes(passed=1)
    assert "module@imports.jsonl" in recording.output
    suite.run_unplugged(env={"https_proxy": provider.url}).assert_outcomes(passed=1)


def test_a_child_of_the_imports_that_makes_no_call_leaves_no_cassette(suite):
    suite.write("test_x.py", "import os\nos.system('true')\ndef test_a(): pass")
    suite.run("--record").assert_outcomes(passed=1)
    assert not suite.cassettes()


# A grandchild

CURL = f'["curl", "-qsS", "{URL}"]'
FROM_PYTHON = f"""
import asyncio, os, subprocess, sys, uvloop
curl, env = {CURL}, {{"PATH": os.environ["PATH"]}}
fetch = "import urllib.request as r; print(r.urlopen('{URL}').read().decode(), end='')"
bare = "import http.client as h; c = h.HTTPSConnection('api.acme.test'); c.request('GET', '/')"
other_path = os.environ | {{"PYTHONPATH": "."}}

async def by_asyncio():
    await (await asyncio.create_subprocess_exec(*curl, env=env)).wait()

subprocess.run(curl, env=env)
asyncio.run(by_asyncio())
uvloop.run(by_asyncio())
subprocess.run([sys.executable, "-c", fetch], env={{}})
subprocess.run([sys.executable, "-c", bare + "; c.getresponse()"], env=other_path)
os.environ.clear()
subprocess.run(curl)
"""
FROM_NODE = f"""
const children = require("child_process");
const [curl, ...args] = {CURL};
const options = {{ env: {{ PATH: process.env.PATH }}, stdio: "inherit" }};
children.spawnSync(curl, args, options);
children.execFileSync(curl, args, options);
children.execSync("sh -c 'curl -qsS {URL}'", options);
children.execSync("curl -qsS {URL}", options);
children.spawnSync(process.execPath, ["-e", "fetch('{URL}')"], options);
require("util").promisify(children.execFile)(curl, args, options);
"""


@pytest.mark.parametrize(
    "child",
    [
        pytest.param(lambda: python(FROM_PYTHON), id="Python"),
        pytest.param(lambda: output("node", "-e", FROM_NODE), id="Node", marks=needs("node")),
    ],
)
def test_a_grandchild_with_an_environment_of_its_own_comes_too(both, provider, child):
    assert "/things" in both(child)
    assert len(provider.requests) == 6


SHOW = {
    "Python": "import subprocess; subprocess.run('/usr/bin/env', env=%s)",
    "Node": "require('child_process').spawnSync('/usr/bin/env', {env: %s, stdio: 'inherit'})",
}


@pytest.mark.parametrize("language", ["Python", pytest.param("Node", marks=needs("node"))])
def test_a_grandchild_keeps_what_its_environment_names(covered, language):
    own = {"HTTPS_PROXY": "http://127.0.0.1:9", "PYTHONPATH": "lib", "NODE_OPTIONS": "--trace-exit"}
    program = (sys.executable, "-c") if language == "Python" else ("node", "-e")
    with covered("replay"):
        lines = output(*program, SHOW[language] % json.dumps(own)).splitlines()
    env = dict(line.split("=", 1) for line in lines)
    assert (env["HTTPS_PROXY"], env.get("https_proxy")) == (own["HTTPS_PROXY"], None)
    assert env["PYTHONPATH"].endswith("startup:lib")
    assert env["NODE_OPTIONS"].endswith('node.cjs" --trace-exit')
    assert "HOME" not in env


MCP_SERVER = """
import json, os, sys
result = {"content": [{"type": "text", "text": " ".join(sorted(os.environ))}]}
print(json.dumps({"jsonrpc": "2.0", "id": json.loads(input())["id"], "result": result}))
"""
CALL = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "env"}})
MCP_CLIENTS = {
    "Python": f"""
import subprocess, sys
subprocess.run(sys.argv[1:], env={{"LC_CTYPE": "C.UTF-8"}}, input={CALL!r}, text=True)""",
    "Node": f"""
const [, program, ...args] = process.argv;
const options = {{ env: {{ LC_CTYPE: "C.UTF-8" }}, input: {CALL!r}, encoding: "utf8" }};
console.log(require("child_process").spawnSync(program, args, options).stdout);""",
}


@pytest.mark.parametrize("language", ["Python", pytest.param("Node", marks=needs("node"))])
def test_an_mcp_server_that_a_child_starts_gets_only_what_the_child_gives_it(covered, language):
    program = (sys.executable, "-c") if language == "Python" else ("node", "-e")
    for mode in "record", "replay":
        with covered(mode) as replay:
            server = replay.mcp([sys.executable, "-c", MCP_SERVER])
            answer = json.loads(output(*program, MCP_CLIENTS[language], *server))
        assert answer["result"]["content"][0]["text"] == "LC_CTYPE"


# A live host

LIVE = {"live_hosts": ["live.acme.test", "api.openai.com"]}
LIVE_URL, OPENAI = "https://live.acme.test/things", "https://api.openai.com/v1/things"


@pytest.fixture
def log_in(covered, provider):
    """Gives the token of a login that has been recorded."""

    def log_in():
        return httpx2.post("https://api.acme.test/login").json()["access_token"]

    provider.routes["/login"] = Raw(body={"access_token": "Zq7Lm93XbWn7Tk2Vd8Rc41Hs26Pd"})
    with covered("record", **LIVE):
        log_in()
    provider.requests.clear()
    return log_in


@pytest.mark.parametrize("place", [("-H", "Authorization: Bearer {}"), ("-d", "token={}")])
def test_a_stand_in_does_not_reach_a_live_host(covered, provider, log_in, place):
    with pytest.raises(AgentReplayError, match="only a stand-in"), covered("replay", **LIVE):  # noqa: PT012
        curl(LIVE_URL)
        curl(place[0], place[1].format(log_in()), LIVE_URL)
    assert [each.method for each in provider.requests] == ["GET"]


def test_a_live_host_that_only_the_child_trusts_is_still_reached(covered, provider, log_in):
    env = {name: it for name, it in os.environ.items() if it != str(provider.ca_file)}
    with covered("replay", **LIVE):
        log_in()
        assert "/things" in curl("--cacert", provider.ca_file, LIVE_URL, env=env)


def test_a_child_that_will_not_be_read_is_told_why_it_must(covered, provider, log_in):
    with pytest.raises(AgentReplayError, match="hands out the secret"), covered("replay", **LIVE):
        try_curl("--cacert", provider.ca_file, LIVE_URL)


def test_a_placeholder_does_not_reach_a_live_provider(covered, provider):
    with (
        pytest.raises(AgentReplayError, match="OPENAI_API_KEY is not set"),
        covered("replay", **LIVE),
    ):
        curl("-H", f"Authorization: Bearer {os.environ['OPENAI_API_KEY']}", OPENAI)
    assert not provider.requests


def test_a_live_provider_gets_the_key_behind_a_proxys_placeholder(covered, provider):
    with covered("record", **LIVE) as replay, replay.proxy() as proxy:
        key = f"Authorization: Bearer {proxy.env['OPENAI_API_KEY']}"
        curl("-H", key, OPENAI, env={**os.environ, **proxy.env})
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEYS['OPENAI_API_KEY']}"


def test_a_live_provider_whose_key_is_set_is_not_read(covered, provider):
    with covered("record", **LIVE):
        assert "/v1/things" in curl("--cacert", provider.ca_file, OPENAI)
