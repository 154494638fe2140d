"""The plugin of the process that tries cassettes. It replays, and changes no file of the user's."""

from __future__ import annotations

import os
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from ..._cassette.lines import Line
from ..._engine.file import CassetteFile
from ..._engine.runtime import runtime
from ..._engine.session import Observer, Session, Setup
from ..._explain.counterparts import Counterparts
from ..._matching.content import Parsed
from ..._matching.matcher import Matcher, Unmatched
from ..._support.errors import AgentReplayError
from ..._support.files import append_unlocked
from ..._support.model import Mode
from .messages import Order, Trial
from .shelf import Shelf

_JOBS = "update", "estimate", "prune", "accept_drift", "from_vcr"
_MOST_LEADS = 6


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--agent-replay-trial")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None]:
    """A conftest.py may make calls before the command line has been read in full."""
    _only_replay(vars(early_config.known_args_namespace))
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    _only_replay(vars(config.option))


def pytest_collectreport(report: pytest.CollectReport) -> None:
    """Stop at a module that fails: its tests would fit no cassette, and be paid for again."""
    if report.failed:
        pytest.exit("an error in collection")


def _only_replay(option: dict[str, object]) -> None:
    """Turn the options of an update or a prune into those of a replay in one process."""
    option |= {f"agent_replay_{job}": False for job in _JOBS}
    option |= {
        "agent_replay_switch": ["replay"],
        "agent_replay_mode": None,
        "agent_replay_retry": 0,
    }
    if "numprocesses" in option:
        option |= {"numprocesses": 0, "tx": [], "dist": "no", "distload": False}


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Trials(Path(config.option.agent_replay_trial)))


def results_of(order: Path) -> Path:
    return order.with_name("trials.jsonl")


class _Offline(Observer):
    """The refusal of live calls by `use_cassette`, which has a mode of its own."""

    def before_live_call(self, session: Session, parsed: Parsed) -> None:
        raise AgentReplayError("cassettes are tried offline, so the call was not made.")


class Trials:
    """The feature that gives a trial to each cassette that is missing or named in the order."""

    def __init__(self, file: Path) -> None:
        self._order = msgspec.json.decode(file.read_bytes(), type=Order)
        self._results = results_of(file)
        self._shelf = Shelf(self._order)
        self._test = ""
        if runtime.project:
            runtime.project.observers.append(_Offline())

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._test = nodeid

    @pytest.hookimpl(optionalhook=True)
    def pytest_agentreplay_opening(self, setup: Setup) -> None:
        path = str(setup.file.path)
        source = self._order.given.get(path, "")
        if setup.mode is Mode.OFF or (os.path.lexists(path) and not source):
            return
        if source:
            setup.file = CassetteFile(Path(source))
        setup.settings = replace(setup.settings, all_used=False)
        trial = Trial(path, setup.owner, self._test, source, False, 0, 0, 0, [])
        setup.observers.append(_Trying(trial, self._shelf, self._results))


class _Trying(Observer):
    """One trial. A call that misses gets the answer of the nearest, so that the test goes on."""

    def __init__(self, trial: Trial, shelf: Shelf, results: Path) -> None:
        self._trial = trial
        self._shelf = shelf
        self._results = results
        self._counterparts: Counterparts | None = None
        self._guessed: set[Line] = set()

    def unanswered(self, session: Session, unmatched: Unmatched, matcher: Matcher) -> Line | None:
        trial = self._trial
        is_first = not (trial.source or trial.misses)
        line = self._begin(unmatched, matcher) if is_first else None
        if line:
            return line
        trial.misses += 1
        if len(trial.leads) < _MOST_LEADS:
            trial.leads += self._shelf.with_call(unmatched, trial.source)
        self._counterparts = self._counterparts or Counterparts(matcher, matcher.cassette.calls)
        found = self._counterparts.take_for(unmatched, in_place=True)
        if found:
            self._guessed.add(found.line)
        return found.line if found else None

    def _begin(self, first: Unmatched, matcher: Matcher) -> Line | None:
        """Choose a stray: the likeliest that answers the first call, or else the likeliest."""
        trial, shelf = self._trial, self._shelf
        parsed, parent = first.sent.parsed, first.key.parent

        def answers(stray: str) -> bool:
            other = matcher.afresh(shelf.cassettes[stray], matcher.settings)
            return isinstance(other.find(parsed, parent), Line)

        strays = shelf.for_first_call(trial.path, trial.owner, first)
        if not strays:
            return None
        answering = next(filter(answers, strays), None)
        trial.source = answering or strays[0]
        cassette = shelf.cassettes[trial.source]
        matcher.give_back(first.key)
        matcher.extend(cassette, "")
        if answering is None:
            return None
        shelf.take(answering)
        found = matcher.find(parsed, parent)
        return found if isinstance(found, Line) else None

    def closing(self, session: Session, passed: bool) -> None:
        trial, shelf = self._trial, self._shelf
        if not trial.source:
            return
        calls = session.cassette().calls
        trial.passed, trial.calls = passed, len(calls)
        trial.hits = len(session.used().intersection(calls) - self._guessed)
        if trial.hits and trial.source in shelf.cassettes:
            trial.leads += shelf.beginning_like(trial.source)
        trial.leads = shelf.untried(trial.path, trial.owner, trial.leads)
        # Now, since the test may run in a fork.
        append_unlocked(self._results, msgspec.json.encode(trial) + b"\n")
