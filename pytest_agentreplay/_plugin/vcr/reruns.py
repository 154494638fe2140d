"""Reruns of some of a move's tests, each in a new process with the user's own command line.

Only a new process shows what differs between runs, such as a value that is made at import.
"""

from __future__ import annotations

import enum
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import pytest
from msgspec import Struct, field

from ..._support.figures import counted
from ..options import ENVIRONMENT
from ..report import MoveFindings, Report

# As with the `pytest` program, and unlike `-m pytest`, the working folder shadows no package.
_PROGRAM = (
    "import sys; sys.path[:] = filter(None, sys.path); import pytest; sys.exit(pytest.main())"
)
_ENDED_WELL = pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED


class Step(enum.Enum):
    """What a rerun is for. Neither writes a cassette."""

    CHECK = "replaying {} in a new process"
    TRIAL = "trying {} again without placeholders"


class _Order(Struct):
    """What the new process is to do."""

    step: Step
    tests: set[str]
    record_hosts: set[str]


class Rerun(Struct):
    """What came of it."""

    findings: MoveFindings = field(default_factory=MoveFindings)
    causes: dict[str, list[str]] = {}
    """The tests that missed, by cause."""
    trouble: str = ""
    """Why it did not run to its end."""


class Reruns:
    """The starter of reruns. Within one, `step` and `tests` tell what it is for."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._environment = config.stash.get(ENVIRONMENT, dict(os.environ))
        file = config.option.agent_replay_rerun
        self._file = Path(file) if file else None
        order = self._file and msgspec.json.decode(self._file.read_bytes(), type=_Order)
        self.step = order.step if order else None
        self.tests = order.tests if order else None
        self.record_hosts = order.record_hosts if order else set()

    def run(self, step: Step, tests: set[str], record_hosts: set[str]) -> Rerun:
        config = self._config
        if terminal := config.pluginmanager.get_plugin("terminalreporter"):
            terminal.write(f"\nagent-replay: {step.value.format(counted(len(tests), 'test'))}")
            terminal.flush()
        with tempfile.TemporaryDirectory(
            prefix="agent-replay-", ignore_cleanup_errors=True
        ) as folder:
            order = Path(folder, "order.json")
            order.write_bytes(msgspec.json.encode(_Order(step, tests, record_hosts)))
            status = subprocess.run(
                self._command(step, order),
                cwd=config.invocation_params.dir,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                check=False,
            ).returncode
            if status not in _ENDED_WELL:
                return Rerun(trouble=f"pytest ended with status {status}")
            try:
                return msgspec.json.decode(order.with_suffix(".done").read_bytes(), type=Rerun)
            except OSError:
                return Rerun(trouble="pytest did not run to its end")

    def hand_back(self, report: Report) -> None:
        if self._file:
            rerun = Rerun(report.move, report.tally.causes)
            self._file.with_suffix(".done").write_bytes(msgspec.json.encode(rerun))

    def _command(self, step: Step, order: Path) -> list[str]:
        config, given = self._config, self._config.invocation_params
        ours = [f"--agent-replay-rerun={order}", f"--basetemp={order.parent / 'tmp'}"]
        ours += ["--maxfail=0", "--continue-on-collection-errors"]
        ours += [f"-p{name}" for name in given.plugins or () if isinstance(name, str)]
        if hasattr(config, "cache"):
            ours += ["-o", f"cache_dir={order.parent / 'cache'}"]
        if hasattr(config.option, "no_cov"):
            ours += ["--no-cov"]
        if step is Step.TRIAL:
            ours += ["-o", "agent_replay_placeholders=false"]
        end = given.args.index("--") if "--" in given.args else len(given.args)
        has_cwd = str(given.dir) == sys.path[0]
        program = ["-m", "pytest"] if has_cwd else ["-c", _PROGRAM]
        return [sys.executable, *program, *given.args[:end], *ours, *given.args[end:]]
