import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command import commands
from tests.support.provider import ToolCall

MODULE = [sys.executable, "-m", "pytest_agentreplay"]


@pytest.mark.parametrize("name", commands())
def test_every_command_has_help_with_an_example(command, name):
    printed = command(name, "--help")
    assert printed.status == 0
    assert f"agent-replay {name}" in printed.out.partition("examples:")[2]
    assert f"  {name} " in command("--help").out


def test_the_help_explains_the_exit_status(command):
    assert "1 for a finding and 2 for wrong usage" in command("--help").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "usage: agent-replay COMMAND"),
        (["shw"], "Did you mean 'show'?"),
        (["show", "--colour"], "unrecognized arguments"),
        (["show", "gone.jsonl"], "gone.jsonl: no such file or folder"),
        (["stats"], "no cassettes in"),
        (["import", "."], "no vcrpy cassettes in"),
        (["scrub", "--env", "hunter2-2024"], "--env takes the name"),
        (["events", "--limit", "-1"], "not a whole number"),
    ],
)
def test_a_wrong_call_exits_2_with_its_cause(command, arguments, message):
    printed = command(*arguments)
    assert (printed.status, printed.out) == (2, "")
    assert message in printed.err
    assert "hunter2" not in printed.err


def test_a_folder_gives_its_cassettes_once_and_no_other_files(command, chat, tmp_path):
    data = chat("b/one.jsonl", "Hi").read_bytes()
    for name in "a/two.jsonl", ".git/x.jsonl", "env/lib/x.jsonl", "a/two.jsonl.new":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    (tmp_path / "env/pyvenv.cfg").touch()
    (tmp_path / "training.jsonl").write_text('{"prompt": "Hi"}\n')
    listed = command("show", "--json", ".", "b/one.jsonl", "a/*.jsonl").json
    assert [each["path"].replace(os.sep, "/") for each in listed] == ["a/two.jsonl", "b/one.jsonl"]


def test_a_bad_file_is_named_and_the_rest_go_on(command, chat, tmp_path):
    chat("good.jsonl", "Hi")
    (tmp_path / "bad.jsonl").write_text("Dear diary\n")
    printed = command("stats", "bad.jsonl", "good.jsonl")
    assert printed.status == 1
    assert "bad.jsonl: no line of it belongs to a cassette" in printed.err
    assert "1 cassette" in printed.out


def test_the_manual_shows_what_the_commands_print(command, chat, provider):
    manual = (Path(__file__).parents[2] / "docs" / "commands.md").read_text(encoding="utf-8")
    show, diff = re.findall(r"```console\n.*?\n(.*?)```", manual, re.DOTALL)
    path = "tests/cassettes/test_agent/test_route.jsonl"
    tools = [{"type": "function", "function": {"name": "find_order"}}]
    provider.queue(ToolCall("find_order", {"id": 17}), "It has shipped.")
    chat(path, "Where is 17?", tools=tools)
    provider.queue(ToolCall("track", {"id": 17}), "It is lost.")
    chat(path, "Where is 17?", tools=tools, mode="fresh", fail=True)
    assert command("show", path).out.splitlines()[1:] == show.splitlines()[1:]
    assert command("diff").out.replace(os.sep, "/") == diff


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_long_work_shows_progress_in_a_terminal(command, chat, tmp_path):
    data = chat("a.jsonl", "Hi").read_bytes()
    for number in range(11):
        (tmp_path / f"{number}.jsonl").write_bytes(data)
    ours, theirs = os.openpty()
    streams, seen = {"stdout": theirs, "stderr": theirs}, b""
    with subprocess.Popen([*MODULE, "export", "."], env=os.environ | {"TERM": "xterm"}, **streams):
        os.close(theirs)
        while b"Converted 12 of 12" not in seen and (chunk := os.read(ours, 4096)):
            seen += chunk
    os.close(ours)
    assert b"12/12" in seen
    assert seen.count(b"\x1b[2KWrote ") == 12, "each line must first erase the bar"


def test_a_terminal_that_knows_only_ascii_gets_escapes(chat):
    path = chat("a.jsonl", "Grüße → 😀")
    env = os.environ | {"PYTHONIOENCODING": "ascii", "PYTHONUTF8": "0"}
    done = subprocess.run([*MODULE, "show", path], env=env, capture_output=True, check=True)
    assert rb"Gr\xfc\xdfe -> \U0001f600" in done.stdout


@pytest.mark.parametrize("colour", ["", "1"])
def test_a_reader_that_leaves_early_causes_no_traceback(chat, colour):
    path = chat("a.jsonl", "word " * 50_000)
    env = {k: v for k, v in os.environ.items() if k != "FORCE_COLOR"}
    env |= {"FORCE_COLOR": colour} if colour else {}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*MODULE, "show", path], env=env, **pipes) as process:
        process.stdout.read(1)
        process.stdout.close()
        assert process.stderr.read() == b""
