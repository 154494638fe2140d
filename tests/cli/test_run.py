"""`agent-replay run`, as a process of its own."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from pytest_agentreplay import Journal
from tests.support.command import main

MAIN = "-m", "pytest_agentreplay"
APP = """
import json, os, sys, urllib.request
prompt, status, *rest = sys.argv[1:]
body = {"model": "gpt-5", "messages": [{"role": "user", "content": f"{prompt} in {os.getcwd()}"}]}
url, key = os.environ["OPENAI_BASE_URL"] + "/chat/completions", os.environ["OPENAI_API_KEY"]
request = urllib.request.Request(url, json.dumps(body).encode(), {"authorization": f"Bearer {key}"})
try:
    print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"], rest)
except OSError:
    pass
sys.exit(int(status))
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


def arguments(*child, options=()):
    run = ["run", "exec", "--cassette", "c.jsonl", *options]
    return [*MAIN, *run, "--", sys.executable, "-c", *child]


def test_a_command_records_then_replays_in_another_folder_and_a_miss_fails_it(suite):
    options = "--record", "--tag", "ticket=17", "--journal", "journal"
    recorded = suite.python(*arguments(APP, "Hello", "0", "--", "--fresh", options=options))
    assert (recorded.exit_code, recorded.output.splitlines()) == (
        0,
        [
            f"answer 1 to: Hello in {suite.root} ['--', '--fresh']",
            "agent-replay: 0 calls replayed, 1 recorded, 0 missed; 0 turns ingested; 15 tokens",
        ],
    )
    journal = Journal(suite.root / "journal")
    stamp, call = journal.read_from(*journal.runs())
    assert (stamp["tags"], call["kind"]) == ({"ticket": "17"}, "recorded")

    moved = suite.copy_to("moved")
    replayed = moved.python(*arguments(APP, "Hello", "7"), unplugged=True)
    assert replayed.exit_code == 7
    assert f"answer 1 to: Hello in {moved.root} []" in replayed.output
    assert "1 call replayed, 0 recorded, 0 missed" in replayed.output

    missed = moved.python(*arguments(APP, "Goodbye", "0"), unplugged=True)
    assert missed.exit_code == 1
    assert "messages[0].content" in missed.output
    assert "agent-replay run exec --cassette c.jsonl --" in missed.output
    assert "0 calls replayed, 0 recorded, 1 missed" in missed.output.splitlines()[-1]


def test_fresh_replaces_the_cassette_only_if_the_command_succeeds(suite):
    cassette = suite.write("c.jsonl", "\n")
    failed = suite.python(*arguments(APP, "Hello", "2", options=["--fresh"]))
    assert (failed.exit_code, cassette.read_text()) == (2, "")
    assert "c.jsonl.new" in failed.output
    passed = suite.python(*arguments(APP, "Hello", "0", options=["--fresh"]))
    assert "c.jsonl.new" not in passed.output
    assert [line["type"] for line in suite.lines(cassette)][-2:] == ["call", "finished"]


DAEMON = """
import os, signal, sys, time
if not os.fork():
    os.setsid()
    if not os.fork():
        print(os.getpid(), flush=True)
        time.sleep(600)
    os._exit(0)
time.sleep(600)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")
def test_a_signal_reaches_the_command_and_no_daemon_is_left(suite):
    command, env = [sys.executable, *arguments(DAEMON)], suite.environment()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, cwd=suite.root, env=env, text=True, **pipes) as process:
        daemon = psutil.Process(int(process.stdout.readline()))
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
        assert not daemon.is_running() or daemon.status() == psutil.STATUS_ZOMBIE
        assert "0 calls replayed" in process.stderr.read()


AWAITS_ITS_DAEMON = """
import psutil, subprocess, sys, time
pid = int(subprocess.check_output("sleep 0.1 & echo $!", shell=True))
deadline = time.monotonic() + 30
while psutil.pid_exists(pid) and time.monotonic() < deadline:
    time.sleep(0.02)
sys.exit(psutil.pid_exists(pid))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")
def test_a_daemon_that_has_ended_is_gone_while_the_command_runs(suite):
    assert suite.python(*arguments(AWAITS_ITS_DAEMON)).exit_code == 0


def test_a_tag_without_a_journal_goes_where_events_looks(suite):
    suite.python(*arguments("pass", options=["--tag", "ticket=seventeen"]))
    assert "seventeen" in suite.python(*MAIN, "events", "--json").output


ON_A_TERMINAL = """
import signal, sys, time
interrupts = []
signal.signal(signal.SIGINT, lambda *_: interrupts.append(1))
print("got", input(), sys.stdout.isatty(), flush=True)
while not interrupts:
    time.sleep(0.01)
time.sleep(0.6)
sys.exit(40 + len(interrupts))
"""
WITH_THE_TERMINAL = """
import fcntl, runpy, termios
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
runpy.run_module("pytest_agentreplay", run_name="__main__")
"""


@posix
def test_the_command_has_the_terminal_and_gets_ctrl_c_once(suite):
    ours, its = os.openpty()
    command = [sys.executable, "-c", WITH_THE_TERMINAL, *arguments(ON_A_TERMINAL)[len(MAIN) :]]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], its)
    env = suite.environment()
    with (
        subprocess.Popen(
            command, cwd=suite.root, env=env, start_new_session=True, **streams
        ) as run,
        open(ours, "r+b", buffering=0) as terminal,
    ):
        os.close(its)
        terminal.write(b"typed\n")
        assert next(line for line in terminal if b"got" in line) == b"got typed True\r\n"
        terminal.write(b"\x03")
        assert run.wait(60) == 41


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("clod --cassette c -- x", "Choose from claude, codex, exec, opencode"),
        ("codex --cassette c -- exec hi", "npm install -g @openai/codex"),
        ("exec --cassette c", "needs a command"),
        ("exec --cassette c --home h -- node", "keeps your home"),
        ("exec -- node", "--cassette"),
        ("exec --cassette c --record --fresh -- node", "not allowed with"),
        ("exec --cassette c --tag ticket -- node", "KEY=VALUE"),
        ("exec --cassette . -- node", "cannot read"),
    ],
)
def test_a_wrong_call_exits_with_2(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["run", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_agents_can_be_listed(capsys):
    assert main(["run", "--list"]) == 0
    assert capsys.readouterr().out.split() == ["claude", "codex", "exec", "opencode"]
