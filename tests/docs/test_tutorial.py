"""The tutorial is followed from top to bottom in one shell, with no key and no network.

Only its `sh` block, which installs the packages, is left out: the tests have those already.
"""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"
PORT = "8765"
TIMEOUT_SECONDS = 180


def shows(expected, output):
    """Whether the output is what the page shows, where `...` stands for any text."""
    return bool(re.fullmatch(".*".join(map(re.escape, expected.split("..."))), output, re.DOTALL))


def wait_until(condition, what):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.02)


class Shell:
    """One bash, so that variables, the folder and background jobs last between commands."""

    def __init__(self, process, scratch):
        self._process, self._scratch, self._count = process, scratch, 0

    def run(self, command):
        """Give the exit status and the output. For a background job, that is its first line."""
        self._count += 1
        output, status = (self._scratch / f"{self._count}.{end}" for end in ("output", "status"))
        script = f"{{ {command}\n}} </dev/null >'{output}' 2>&1; echo $? >'{status}'"
        print(script, file=self._process.stdin, flush=True)
        wait_until(lambda: status.exists() and status.read_text(), command)
        if command.endswith("&"):
            wait_until(lambda: output.read_text("utf-8").endswith("\n"), command)
        return int(status.read_text()), output.read_text("utf-8")


@contextmanager
def shell_in(suite, scratch):
    env = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1,
        "PYTEST_ADDOPTS": "-p agent_replay",
        "PYTHONDONTWRITEBYTECODE": 1,
        **{
            f"GIT_{who}_{what}": "t"
            for who in ("AUTHOR", "COMMITTER")
            for what in ("NAME", "EMAIL")
        },
    }
    with subprocess.Popen(
        ["bash"],
        cwd=suite.root,
        env=suite.environment(env, unplugged=True),
        stdin=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield Shell(process, scratch)
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def type_in(shell, block):
    for command, expected in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block):
        status, output = shell.run(command)
        assert shows(expected, output), f"$ {command}\n{output}"
        is_a_finding = "1 failed" in expected or "cassette changed" in expected
        assert status == (1 if is_a_finding else 0), f"$ {command}\n{output}"


@pytest.mark.skipif(sys.platform == "win32", reason="the tutorial is written for bash")
def test_every_step_of_the_tutorial_gives_the_output_that_it_shows(suite, tmp_path_factory):
    page = PAGE.read_text("utf-8").replace(PORT, free_port())
    installation, *steps = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page)
    assert installation[0] == "sh"
    suite = suite.copy_to("shop")
    with shell_in(suite, tmp_path_factory.mktemp("shell")) as shell:
        for language, block in steps:
            if language == "python":
                suite.write(block.partition("\n")[0].removeprefix("# "), block)
            elif language == "diff":
                name, old, new = block.splitlines()
                suite.edit(name.removeprefix("--- "), old[1:], new[1:])
            else:
                assert (language, block[:2]) == ("console", "$ ")
                type_in(shell, block)
        assert shell.run("git status --short") == (0, "")
    assert "terse" in suite.cassette("test_agent/test_order").read_text("utf-8")


@pytest.mark.parametrize(
    ("expected", "is_shown"),
    [("...\n1 passed in ...\n", True), ("...\n2 passed in ...\n", False), ("", False)],
)
def test_only_the_dots_in_the_output_stand_for_other_text(expected, is_shown):
    assert shows(expected, ".\n1 passed in 0.1s\n") is is_shown
