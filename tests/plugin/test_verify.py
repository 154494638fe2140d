"""`--agent-replay-verify` asks the model again, tells what it now does, and changes no file."""

import re
from pathlib import Path

import pytest

from tests.support.provider import Answer, Raw, ToolCall, error

VERIFY, NO_PROOF = "--agent-replay-verify", "-oagent_replay_prove=false"
ASK = """
import httpx, pytest

def ask(*texts):
    roles = ["user", "assistant"] * 9
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts)]
    sent = {"model": "gpt-4o", "messages": messages}
    answer = httpx.post("https://api.openai.com/v1/chat/completions", json=sent)
    return "choices" in answer.json() and answer.json()["choices"][0]["message"]["content"]
"""
FIND, TRACK = ToolCall("find", {"id": 1}), ToolCall("track", {})
CUT = Raw(body={"choices": [{"message": {"content": "It ha"}, "finish_reason": "length"}]})
BROKEN = Raw(body={"choices": [{"message": {"content": "It ha"}}]})
CASES = {
    "words": ("Yes.", "Certainly.", None),
    "values": ('{"n": 1, "tags": []}', '{"tags": ["a"], "n": 2.5}', None),
    "arguments": (FIND, ToolCall("find", {"id": 2}), None),
    "order": ([FIND, TRACK], [TRACK, FIND], None),
    "tool": (FIND, TRACK, "call 1 now calls track, and did call find"),
    "no_tool": (FIND, "No need.", "now calls no tool"),
    "finish": ("It has shipped.", CUT, 'now finishes with "length", and did with "stop"'),
    "field": ('{"a": {"b": 1}}', '{"c": {"b": 1}}', "another JSON shape: a is gone; c is new"),
    "type": ('[{"n": 1}]', '[{"n": "1"}]', "[].n is a string, and was a number"),
    "fence": ('{"n": 1}', '```json\n{"n": 1}\n```', "within a code fence, and did in JSON"),
    "shape": (FIND, ToolCall("find", {"number": 1}), "gives find arguments of another shape"),
    "excused": ("Yes.", Raw(body={"error": {"message": "Busy"}}), "now fails, with an error"),
    "allowed": (error(400), "Yes.", "call 1 is now answered, and did fail with status 400"),
    "broken": ("Yes.", BROKEN, 'now breaks off, and did finish with "stop"'),
    "retired": ("Yes.", error(404), "call 1 now fails, with status 404"),
}


def files(suite):
    return {path: path.read_bytes() for path in suite.root.glob("cassettes/**/*") if path.is_file()}


def test_it_names_each_test_whose_model_behaves_otherwise(suite, provider):
    tests = "".join(f"def test_{name}(): ask({name!r})\n" for name in CASES)
    suite.write("test_x.py", ASK + tests)
    provider.respond = lambda chat: CASES[chat.last_text][0]
    suite.run("--record", NO_PROOF).assert_outcomes(passed=len(CASES))
    before = files(suite)
    suite.write("test_x.py", ASK + tests + "def test_new(): ask('words')\n")
    provider.respond = lambda chat: CASES[chat.last_text][1]
    run = suite.run(VERIFY, env={"CI": "true"})
    run.assert_outcomes(passed=len(CASES) + 1, exit_code=1)
    told = run.output.partition("agent-replay: verify")[2].splitlines()
    assert told[1] == "4 as recorded, 11 changed, 1 not compared"
    for name, (_, _, line) in CASES.items():
        if line:
            assert line in told[told.index(f"test_x.py::test_{name}") + 1]
    assert "not compared: test_x.py::test_new: it has no cassette" in told
    assert "wrote" not in run.output
    assert files(suite) == before


TURNS = """
@pytest.fixture(scope="module")
def greeting():
    return ask("Greet")

@pytest.mark.parametrize("n", "ab")
def test_turns(greeting, n):
    for topic in ORDER:
        ask(topic, ask(topic), f"More of {greeting}")
"""


def test_other_words_in_another_order_pass_with_workers_and_fixtures(suite, provider):
    provider.respond = lambda chat: '{"n": 1}' if chat.last_text == "json" else None
    suite.write("test_x.py", ASK + "ORDER = 'json', 'text'" + TURNS)
    suite.run("--record", NO_PROOF).assert_outcomes(passed=2)
    before, recorded = files(suite), len(provider.requests)
    suite.edit("test_x.py", "'json', 'text'", "'text', 'json'")
    run = suite.run(VERIFY, "-n2", plugins=["xdist"]).assert_outcomes(passed=2, exit_code=0)
    assert "3 as recorded, 0 changed" in run.output
    assert f" replayed, {recorded} live, 0 missed\n" in run.output
    assert f"\ncalled api.openai.com ({recorded})\n" in run.output
    assert len(provider.requests) == 2 * recorded
    provider.queue(FIND)
    run = suite.run(VERIFY, "test_x.py::test_turns[a]").assert_outcomes(passed=1, exit_code=1)
    assert "greeting\n  call 1 now calls find" in run.output
    assert files(suite) == before


VERDICT = """
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from openai import OpenAI


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        message = {"content": os.environ.get("ANSWER", '{"refund": true}')}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())


@pytest.fixture
def client():
    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever).start()
        yield OpenAI(base_url=f"http://127.0.0.1:{server.server_port}/v1")
        server.shutdown()


def test_refund(client):
    messages = [{"role": "user", "content": "May order 17 be refunded?"}]
    answer = client.chat.completions.create(model="gpt-4o", messages=messages)
    assert json.loads(answer.choices[0].message.content)["refund"]
"""


def test_the_manuals_example_prints_what_the_manual_says(suite):
    page = (Path(__file__).parents[2] / "docs/ci.md").read_text("utf-8")
    (shown,) = re.findall(r"(?ms)^```text\n(.*?)^```", page)
    suite.write("test_verdict.py", VERDICT)
    keyless = {"OPENAI_API_KEY": None}
    suite.run("--agent-replay", NO_PROOF, env=keyless).assert_outcomes(passed=1)
    run = suite.run(VERIFY, env=keyless | {"ANSWER": '{"refund": "no"}'})
    assert shown in run.assert_outcomes(passed=1, exit_code=1).output


POLLING = """
def test_polls():
    url = "https://api.openai.com/v1/responses"
    answer = httpx.post(url, json={"model": "gpt-4o", "input": "Go", "background": True})
    while answer.json()["status"] == "queued":
        answer = httpx.get(f"{url}/resp_1")

def test_unread():
    httpx.post("https://api.openai.com/v1/batches", json={})
"""


def test_polls_are_one_answer_and_an_unread_call_is_never_the_same(suite, provider):
    def queue(polls, tool):
        head = {"id": "resp_1", "model": "gpt-4o", "background": True}
        call = {"type": "function_call", "call_id": "c", "name": tool, "arguments": "{}"}
        provider.queue(*[Raw(body=head | {"status": "queued"})] * polls)
        provider.queue(Raw(body=head | {"status": "completed", "output": [call]}))

    suite.write("test_x.py", ASK + POLLING)
    queue(1, "find")
    suite.run("--record", NO_PROOF).assert_outcomes(passed=2)
    queue(3, "find")
    output = suite.run(VERIFY).assert_outcomes(passed=2, exit_code=1).output
    assert "test_x.py::test_unread\n  call 1, POST api.openai.com/v1/batches, cannot be" in output
    assert "1 as recorded, 1 changed" in output
    queue(2, "track")
    assert "call 3 now calls track, and did call find" in suite.run(VERIFY, "-kpolls").output


BY_HAND = """
from pytest_agentreplay import use_cassette

def test_block():
    with use_cassette("cassettes/block.jsonl", "record"):
        ask("Block")

def test_own_block(tmp_path):
    with use_cassette(tmp_path / "own.jsonl", "record"):
        ask("Own")
    assert (tmp_path / "own.jsonl").exists()

def test_secret(agent_replay):
    ask("The word is swordfish")
"""


def test_a_block_is_verified_and_a_new_secret_changes_no_cassette(suite, provider):
    suite.write("test_x.py", ASK + BY_HAND)
    suite.run("--record", NO_PROOF).assert_outcomes(passed=3)
    before = files(suite)
    suite.edit("test_x.py", 'ask("The', 'agent_replay.secret("swordfish"); ask("The')
    provider.queue(FIND)
    run = suite.run(VERIFY).assert_outcomes(passed=3, exit_code=1)
    assert "block.jsonl\n  call 1 now calls find" in run.output
    assert files(suite) == before


DIALECT = """
import json
from pytest_agentreplay import Meaning, Message, ToolCall

def pytest_agent_replay_dialect(request, response):
    if response and request.url.endswith("/ask"):
        sent, got = json.loads(request.body), json.loads(response.body)
        messages = tuple(Message(*each) for each in sent["prompt"])
        tools = (ToolCall(got["act"], {}),) if "act" in got else ()
        return Meaning("own", "m", messages, got.get("text", ""), tools)
"""
OWN_API = """
import httpx

def test_a(agent_replay):
    turns = [("user", "Hi"), ("assistant", "Hello"), ("user", "Go")]
    for step in 1, 3:
        prompt = [("system", f"You are at step {step}"), *turns[:step]]
        httpx.post("https://llm.test/ask", json={"model": "m", "prompt": prompt})
    assert "step [-1-]{+3+}" in str(agent_replay.cache_breaks)
"""


def test_a_users_dialect_serves_the_comparison_and_the_prompt_cache(suite, provider):
    suite.write("conftest.py", DIALECT)
    suite.write("test_x.py", OWN_API)
    provider.queue(Raw(body={"text": "Hello"}), Raw(body={"act": "find"}))
    suite.run("--record", NO_PROOF).assert_outcomes(passed=1)
    provider.queue(Raw(body={"text": "Hello"}), Raw(body={"act": "track"}))
    run = suite.run(VERIFY).assert_outcomes(passed=1, exit_code=1)
    assert "call 2 now calls track, and did call find" in run.output


def test_the_budget_holds(suite, provider):
    suite.write("test_x.py", ASK + "def test_a(): ask('a')\ndef test_b(): ask('b')\n")
    provider.respond = lambda chat: Answer("Yes", input_tokens=400_000)
    suite.run("--record", NO_PROOF).assert_outcomes(passed=2)
    run = suite.run(VERIFY, "--agent-replay-budget=0.5")
    assert (run.exit_code, len(provider.requests)) == (1, 3)
    assert "not compared: test_x.py::test_b: the budget is spent" in run.output


@pytest.mark.parametrize("flag", ["--replay", "--agent-replay-update", "--agent-replay-prune"])
def test_it_goes_with_nothing_that_replays_or_changes_cassettes(suite, flag):
    run = suite.run(VERIFY, flag)
    assert run.exit_code == pytest.ExitCode.USAGE_ERROR
    assert "cannot be used together" in run.output
