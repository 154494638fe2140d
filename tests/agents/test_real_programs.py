"""Claude Code, Codex, OpenCode and the Node SDK of OpenAI, against the scripted provider."""

import json
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from pytest_agentreplay import CassetteMiss, use_cassette
from tests.support.provider import ToolCall
from tests.support.provider.exchange import event_stream
from tests.support.suite import KEYS

PROMPT = "Fix the typo in note.txt"
# 26 hours apart, so it is never the same date in both.
EAST, WEST = "Etc/GMT-14", "Etc/GMT+12"


def custom_tool_call(number, source):
    """Codex's default model calls its tools from JavaScript, which it sends as plain text."""
    item = {"type": "custom_tool_call", "id": f"ctc_{number}", "call_id": f"js_{number}"}
    item |= {"name": "exec", "input": source, "status": "completed"}
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    response = {"id": f"resp_js_{number}", "object": "response", "output": [item], "usage": usage}
    events = [
        {"type": "response.created", "response": {**response, "output": [], "usage": None}},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": {**response, "status": "completed"}},
    ]
    return event_stream(events, named=True)


def claude_script(file):
    edit = {"file_path": file, "old_string": "helo", "new_string": "hello"}
    return [["I will look.", ToolCall("Read", {"file_path": file})], ToolCall("Edit", edit)]


def codex_script(file):
    patch = (
        f"*** Begin Patch\n*** Update File: {file}\n@@\n-helo world\n+hello world\n*** End Patch"
    )
    return [
        custom_tool_call(
            1, f"text(await tools.exec_command({json.dumps({'cmd': f'cat {file}'})}))"
        ),
        custom_tool_call(2, f"text(await tools.apply_patch({json.dumps(patch)}))"),
    ]


def codex_function_script(file):
    commands = f"cat {file}", f"sed -i s/helo/hello/ {file}"
    return [ToolCall("exec_command", {"cmd": command}) for command in commands]


def opencode_script(file):
    edit = {"filePath": file, "oldString": "helo", "newString": "hello"}
    return [ToolCall("read", {"filePath": file}), ToolCall("edit", edit)]


def opencode_shell_script(file):
    edit = {"command": f"sed -i s/helo/hello/ {file}", "description": "Fix it"}
    return [ToolCall("read", {"filePath": file}), ToolCall("bash", edit)]


@dataclass
class Case:
    name: str
    options: str
    script: Callable
    tools: list[str]

    def run(self, replay, folder, prompt=PROMPT):
        folder.mkdir(parents=True)
        (folder / "note.txt").write_text("helo world\n")
        return replay.run_agent(self.name, [*self.options.split(), prompt], cwd=folder)


# Codex's sandbox needs namespaces that cannot be made within ours on every kernel.
CODEX = "exec --skip-git-repo-check -s danger-full-access -c approval_policy=never"
CASES = {
    "claude": Case("claude", "--permission-mode acceptEdits -p", claude_script, ["Read", "Edit"]),
    "codex": Case("codex", CODEX, codex_script, ["exec"] * 2),
    "codex-functions": Case("codex", CODEX, codex_function_script, ["exec_command"] * 2),
    "opencode": Case(
        "opencode", "run -m anthropic/claude-sonnet-4-5", opencode_script, ["read", "edit"]
    ),
    "opencode-openai": Case(
        "opencode", "run -m openai/gpt-5", opencode_shell_script, ["read", "bash"]
    ),
}


@pytest.fixture
def plugged(provider, monkeypatch):
    """The variables of a machine that can record. Calling it takes them away."""
    variables = {
        **KEYS,
        "ANTHROPIC_BASE_URL": provider.url,
        "OPENAI_BASE_URL": f"{provider.url}/v1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("TZ", EAST)

    def unplug():
        for name in variables:
            monkeypatch.delenv(name)
        monkeypatch.setenv("TZ", WEST)
        provider.requests.clear()

    return unplug


@pytest.mark.parametrize("case", CASES.values(), ids=list(CASES))
def test_an_edit_replays_in_another_folder_on_another_date(
    programs, case, provider, plugged, tmp_path, monkeypatch
):
    cassette, first, second = tmp_path / "c.jsonl", tmp_path / "a", tmp_path / "z" / "elsewhere"
    (users_home := tmp_path / "users-home").mkdir()
    monkeypatch.setenv("HOME", str(users_home))
    provider.queue(*case.script(str(first / "note.txt")), "It is fixed.")
    with use_cassette(cassette, "record") as replay:
        recorded = case.run(replay, first)
    assert (first / "note.txt").read_text() == "hello world\n", recorded
    assert len(provider.requests) == 3
    assert b"helo world" in provider.requests[1].body
    assert any(key in str(provider.requests[0].headers) for key in KEYS.values())
    assert not any(key in cassette.read_text() for key in KEYS.values())

    plugged()
    (first / "note.txt").write_text("helo world, untouched\n")
    with use_cassette(cassette, "replay", all_used=True) as replay:
        run = case.run(replay, second)
    assert (second / "note.txt").read_text() == "hello world\n"
    assert (first / "note.txt").read_text() == "helo world, untouched\n"
    assert (run.exit_status, run.output.strip().splitlines()[-1]) == (0, "It is fixed.")
    assert [call.replayed for call in run.calls] == [True] * 3
    assert [call.name for call in run.tool_calls] == case.tools
    assert (run.usage.total_tokens, run.ingested.usage.total_tokens) == (45, 45)
    assert (run.ingested.turns, len(run.conversations)) == (3, 1)
    assert run.conversations != recorded.conversations

    with pytest.raises(CassetteMiss) as miss, use_cassette(cassette, "replay") as replay:
        case.run(replay, tmp_path / "changed", "Fix the grammar in note.txt")
    assert "grammar" in str(miss.value)
    assert len(replay._session.halts) == 1, "the agent tried again"
    assert not provider.requests
    assert not list(users_home.iterdir())


NODE_APP = """
const OpenAI = require("openai");
const messages = [{ role: "user", content: process.argv[1] }];
new OpenAI().chat.completions.create({ model: "gpt-5", messages, stream: true })
  .then(async (stream) => {
    for await (const chunk of stream) process.stdout.write(chunk.choices[0]?.delta.content ?? "");
  })
  .catch((error) => console.error(error.message));
"""


def test_the_node_sdk_replays_and_cannot_swallow_a_miss(programs, provider, plugged, tmp_path):
    results = []

    def node(mode, prompt):
        with use_cassette(tmp_path / "c.jsonl", mode) as replay, replay.proxy() as proxy:
            command, env = ["node", "-e", NODE_APP, prompt], {**os.environ, **proxy.env}
            results.append(
                subprocess.run(command, cwd=programs, env=env, capture_output=True, text=True)
            )
        return results[-1].stdout

    assert node("record", "Hello") == "answer 1 to: Hello"
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEYS['OPENAI_API_KEY']}"
    plugged()
    assert node("replay", "Hello") == "answer 1 to: Hello"
    with pytest.raises(CassetteMiss) as miss:
        node("replay", "Goodbye")
    assert results[-1].returncode == 0
    assert str(miss.value).splitlines()[0] in results[-1].stderr
    assert not provider.requests
