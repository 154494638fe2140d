"""The search, which has tests tried until it is known which file each should replay."""

from __future__ import annotations

import tempfile
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec
import pytest

from ..._cassette.merging import Side, joined
from .. import names
from ..prune.owners import bare_name_of, last_name_of
from ..reruns import run_again
from . import trial
from .messages import Order, Trial

_ROUNDS = 6
"""The most processes that are started for one set of tests. One is usual."""
_MOST_NAMESAKES = 20
"""A name that more strays have says nothing about which module is which."""


class Test(NamedTuple):
    """A selected test that is covered."""

    node: str
    path: Path
    """Of its cassette."""
    owner: str


class SearchFailed(Exception):
    """The process that tries the tests did not get to its end."""


def _try(config: pytest.Config, tests: Collection[str], order: Order) -> list[Trial]:
    with tempfile.TemporaryDirectory(prefix="agent-replay-") as folder:
        file = Path(folder, "order.json")
        file.write_bytes(msgspec.json.encode(order))
        trial.results_of(file).touch()
        arguments = ["-p", trial.__name__, f"--agent-replay-trial={file}"]
        if trouble := run_again(config, tests, arguments=arguments, imports_all=False).trouble:
            raise SearchFailed(trouble)
        return msgspec.json.Decoder(Trial).decode_lines(trial.results_of(file).read_bytes())


class RenameSearch:
    """The pairing of strays with the tests and fixtures that have no cassette.

    `sees_all` says that no test was left out of the run, which might have a better claim.
    """

    def __init__(self, config: pytest.Config, strays: Mapping[Path, str], *, sees_all: bool):
        self._config = config
        self._strays = {str(path): owner for path, owner in strays.items()}
        self._sees_all = sees_all
        self._trials: list[Trial] = []
        self._old: dict[str, str] = {}

    def pairs(self, bare: list[Test], others: list[Test]) -> list[Trial]:
        """The trials that show a rename.

        `bare` tests have no cassette. `others` have, but may use a fixture that has none.
        """
        self._old = self._old_folders(bare)
        folders = {str(Path(path).parent) for path in self._strays} | self._old.keys()
        # Most tests with no cassette make no calls, so those near a stray are tried first.
        near = [test for test in bare if str(test.path.parent) in folders]
        self._search(near)
        left = self._left().values()
        rest = [test for test in bare if str(test.path.parent) not in folders] if left else []
        if any(map(names.fixture_of, left)):
            rest += others
        self._search(rest)
        return list(self._paired().values())

    def _search(self, tests: list[Test]) -> None:
        nodes = {test.node for test in tests}
        order = Order(self._left(), old_folders=self._old)
        for _ in range(_ROUNDS):
            if not nodes:
                return
            # A test needs its fixtures' answers, also of those that were paired earlier.
            paired = self._paired()
            order.given = {
                path: each.source for path, each in paired.items() if not order.leads.get(path)
            }
            found = _try(self._config, nodes, order)
            self._trials += [each for each in found if each.path not in order.given]
            paired = self._paired()
            leads: dict[str, list[str]] = defaultdict(list)
            unsettled = [
                each for each in self._trials if not self._is_settled(paired.get(each.path))
            ]
            for each in unsettled:
                order.tried.setdefault(each.path, set()).add(each.source)
            for each in reversed(unsettled):
                leads[each.path] += [it for it in each.leads if it not in order.tried[each.path]]
            order.leads = leads
            nodes = {each.test for each in unsettled if leads[each.path]}

    def _left(self) -> dict[str, str]:
        taken = {each.source for each in self._paired().values() if each.is_perfect}
        return {path: owner for path, owner in self._strays.items() if path not in taken}

    def _paired(self) -> dict[str, Trial]:
        """The best fits, one to one. Of equals the later wins, whose test had no other choice."""
        paired: dict[str, Trial] = {}
        taken = set()
        fitting = filter(self._fits, reversed(self._trials))
        for each in sorted(fitting, key=self._merit, reverse=True):
            if each.path not in paired and each.source not in taken:
                paired[each.path] = each
                taken.add(each.source)
        return paired

    def _fits(self, trial: Trial) -> bool:
        """Whether the stray is its own. An edited test makes some calls, or rewords them all."""
        if not trial.hits:
            return self._is_reworded(trial)
        if trial.is_perfect or self._has_its_name(trial):
            return True
        return self._sees_all and (trial.is_clean or 2 * trial.hits >= trial.calls)

    def _is_reworded(self, trial: Trial) -> bool:
        """Whether it passes on the stray's answers, one for each call, and has its name and place.

        An edit of a shared system prompt changes every call. The move then saves nothing, but the
        estimate and the review can compare, and no stray is left.
        """
        option = self._config.option
        if not (option.agent_replay_update or option.agent_replay_estimate):
            return False  # A prune would hand it to a test that then fails.
        folder, old = str(Path(trial.path).parent), str(Path(trial.source).parent)
        if not (self._sees_all and trial.passed and trial.misses == trial.calls):
            return False
        return old in (folder, self._old.get(folder)) and self._has_its_name(trial)

    def _is_settled(self, trial: Trial | None) -> bool:
        return trial is not None and (trial.is_perfect or not trial.hits)

    def _merit(self, trial: Trial) -> tuple[bool, bool, float, bool]:
        share = trial.hits / (trial.calls + trial.misses)
        return trial.is_perfect, trial.is_clean, share, self._has_its_name(trial)

    def _has_its_name(self, trial: Trial) -> bool:
        return last_name_of(self._strays[trial.source]) == last_name_of(trial.owner)

    def _old_folders(self, bare: list[Test]) -> dict[str, str]:
        """For each module, the folder of strays that has most of the names of its tests."""
        folders: dict[str, set[str]] = defaultdict(set)
        for path, owner in self._strays.items():
            folders[bare_name_of(owner)].add(str(Path(path).parent))
        votes: dict[str, Counter[str]] = defaultdict(Counter)
        for test in bare:
            found = folders.get(bare_name_of(test.owner), set())
            if 0 < len(found) <= _MOST_NAMESAKES:
                votes[str(test.path.parent)].update(sorted(found))
        return {folder: count.most_common(1)[0][0] for folder, count in votes.items()}


def better_sides(config: pytest.Config, tests: list[Test]) -> dict[str, Side]:
    """For merged cassettes in which both sides answer one request: whose answers leave less to pay.

    Where that is even, it is the later side, as in a replay.
    """
    best: dict[str, tuple[tuple[bool, int], Side]] = {}
    for side in Side.LATER, Side.EARLIER:
        if not tests:
            break
        with tempfile.TemporaryDirectory(prefix="agent-replay-") as folder:
            order = Order()
            for number, test in enumerate(tests):
                copy = Path(folder, f"{number}.jsonl")
                copy.write_bytes(joined(test.path.read_bytes(), test.path, side))
                order.given[str(test.path)] = str(copy)
            trials = _try(config, [test.node for test in tests], order)
        for each in trials:
            merit = each.is_clean, -each.misses
            if each.path not in best or merit > best[each.path][0]:
                best[each.path] = merit, side
        clean = {each.path for each in trials if each.is_clean}
        tests = [test for test in tests if str(test.path) not in clean]
    return {path: side for path, (_, side) in best.items()}
