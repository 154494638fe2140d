"""The report of a run, which every feature adds to. A worker or a forked test sends it on."""

from __future__ import annotations

import shutil
from typing import Any

import msgspec
import pytest
from msgspec import Struct, field

from .._cassette.lines import Totals
from .options import NAME

Test = tuple[str, str]
"""A module's path, and a name in it."""
LineId = tuple[str, str, int]
COUNTS = "agent_replay_counts"
"""In a worker's input: whether the controller wants to know of each live call."""


class Amount(Struct):
    """Tokens and their price."""

    tokens: int = 0
    dollars: float = 0.0
    unpriced: bool = False


class Tally(Struct):
    """What the summary tells."""

    replayed: int = 0
    recorded: int = 0
    missed: int = 0
    spent: Amount = field(default_factory=Amount)
    saved: Amount = field(default_factory=Amount)
    hosts: dict[str, int] = {}
    unrecorded_hosts: set[str] = set()
    refused_by_proxy: dict[str, int] = {}
    """The calls to the shared proxy that came while nothing covered was running."""
    causes: dict[str, list[str]] = {}
    notices: dict[str, list[str]] = {}
    """The tests that each is about."""
    mendable: set[str] = set()
    """The tests and fixtures whose miss an update would mend."""
    aged: dict[str, int] = {}
    """The replayed calls that are older than the maximum age, by that age."""
    written: set[str] = set()
    unaccepted: set[str] = set()
    held_back: set[str] = set()
    elsewhere: dict[str, str] = {}
    """For a file in a worker's own copy of the checkout: that worker."""
    problems: list[str] = []
    unreported: dict[str, None] = {}
    """The refusals that failed no test, and so fail the run."""
    in_the_way: list[str] = []
    """The tests that kept a renewed fixture from being accepted."""
    renewed_tests: dict[str, tuple[bool, str]] = {}
    renewed_fixtures: dict[str, set[str]] = {}
    """The tests of each."""
    failed_fixtures: set[str] = set()


class Use(Struct):
    """One opening of a cassette."""

    path: str
    owner: str
    scope: str
    """The module or folder of the tests that it was opened for."""
    passed: bool = False
    unused: set[LineId] = set()
    maybe_cached: set[LineId] = set()
    """Unused calls that were made earlier in the same process, whose result may have been kept."""
    totals: Totals | None = None


class Evidence(Struct):
    """What a run that prunes has seen of which tests exist, and which calls they use."""

    doubts: set[str] = set()
    """Why nothing may be removed."""
    modules: set[str] = set()
    partial: set[str] = set()
    """The modules in which something was skipped before it could be collected."""
    probing: set[str] = set()
    """The modules and folders in which a call failed during collection."""
    tests: set[Test] = set()
    """Deselected ones too."""
    users: set[tuple[str, Test]] = set()
    """A fixture's name, and a test that asks for it."""
    passed: set[Test] = set()
    failed: set[Test] = set()
    """Also skipped, or passed only when it was run again."""
    opened: set[Test] = set()
    """Those that opened a cassette."""
    skipped: set[Test] = set()
    owned: set[str] = set()
    """The cassette of each test that exists, and of each fixture that ran."""
    bare: set[Test] = set()
    """The covered tests that had no cassette when they were collected."""
    by_hand: set[str] = set()
    """The real paths of the cassettes that `use_cassette` opened."""
    uses: list[Use] = []


class MoveFindings(Struct):
    """What a move from vcrpy has found. Tests go by their node ids."""

    ours: set[str] = set()
    had_a_cassette: set[str] = set()
    written: set[str] = set()
    paired_anew: set[str] = set()
    """Those in which a call got another answer than vcrpy would have given it."""
    left_with_vcrpy: set[str] = set()
    passed: set[str] = set()
    skipped: set[str] = set()
    failed: set[str] = set()
    record_hosts: set[str] = set()
    telemetry_hosts: set[str] = set()
    rules: set[tuple[str, str]] = set()
    """A setting for matching, and an entry for it."""

    @property
    def good(self) -> set[str]:
        """The tests that passed in every phase."""
        return self.passed - self.failed

    def unproven_by(self, check: MoveFindings) -> set[str]:
        """The tests that got a cassette and did not replay, and any other that then failed."""
        return (self.written - check.good) | check.failed


class Opening(Struct):
    """One opening of a cassette in an update. Lines go by their run and their number in it."""

    path: str
    owner: str
    existed: bool
    test: str = ""
    """The node id. A fixture has none."""
    passed: bool = False
    takes_new: bool = False
    """Whether it wrote to the `.new` file, or replayed from it."""
    is_bypassed: bool = False
    """Whether another recorder may have taken its calls."""
    used: set[tuple[str, int]] = set()
    unused: set[tuple[str, int]] = set()
    outdated: set[tuple[str, int]] = set()
    waiting: set[tuple[str, int]] = set()
    maybe_cached: set[tuple[str, int]] = set()
    totals: Totals | None = None
    fixtures: set[str] = set()
    """The cassettes of the wide fixtures that a test used."""
    users: set[str] = set()
    """The tests that ask for a fixture."""
    is_whole: bool = False
    """Whether all the tests in a fixture's scope were selected."""


class Change(Struct):
    """The live calls that one edit has caused, or would cause."""

    contexts: set[str] = set()
    """The edit, with the words around it in each place."""
    tests: set[str] = set()
    fixtures: set[str] = set()
    calls: int = 0
    dollars: float = 0.0
    unpriced: int = 0


class Update(Struct):
    """What an update, an estimate or a budget has seen."""

    openings: list[Opening] = []
    by_hand: set[str] = set()
    changes: dict[str, Change] = {}
    doubts: dict[str, Change] = {}
    """What an estimate cannot know."""
    unpriced: dict[str, int] = {}
    """The calls with no known price, by their model or host."""
    is_over_budget: bool = False
    estimates: dict[str, bytes] = {}
    """By cassette, and encoded so that they do not add up: each worker sets a fixture up."""

    def note_estimate(self, path: str, estimate: Update) -> None:
        self.estimates[path] = msgspec.json.encode(estimate)

    def add_estimates(self) -> None:
        while self.estimates:
            _added(self, msgspec.json.decode(self.estimates.popitem()[1], type=Update))


class Report(Struct):
    """All that one process has found. Reports add up."""

    tally: Tally = field(default_factory=Tally)
    evidence: Evidence = field(default_factory=Evidence)
    update: Update = field(default_factory=Update)
    drifted: dict[str, list[list[str]]] = {}
    """For each cassette that was written, the changes of each drifted call."""
    vcr_notes: set[str] = set()
    probes: set[str] = set()
    """The files that called a model as they were imported."""
    move: MoveFindings = field(default_factory=MoveFindings)
    temporary: set[str] = set()
    """The folders that workers share, which go at the end of the run."""

    def encoded(self) -> bytes:
        return msgspec.json.encode(self)

    def add(self, encoded: bytes) -> None:
        _added(self, msgspec.json.decode(encoded, type=Report))

    def clear(self) -> None:
        _cleared(self)

    def finish(self, config: pytest.Config) -> None:
        """A worker sends it on. For any other process, the run is over."""
        if hasattr(config, "workeroutput"):
            config.workeroutput[NAME] = str(config.rootpath), self.encoded()
            return
        for folder in self.temporary:
            shutil.rmtree(folder, ignore_errors=True)

    def receive(self, worker: Any) -> None:
        (root, data), worker.workeroutput[NAME] = worker.workeroutput[NAME], ("", None)
        if data is None:
            return  # xdist tells twice of a worker that was interrupted.
        theirs, spec = msgspec.json.decode(data, type=Report), worker.gateway.spec
        if root != str(worker.config.rootpath) or spec.ssh:
            where = f"worker {worker.gateway.id} ({spec.ssh or spec.socket or 'this machine'})"
            tally = theirs.tally
            tally.elsewhere = dict.fromkeys(tally.written | tally.unaccepted, where)
            tally.unaccepted |= {each.path for each in theirs.update.openings if each.takes_new}
            tally.written -= tally.unaccepted if theirs.update.openings else set()
            theirs.update.openings.clear()
            theirs.evidence = Evidence({"a worker has its own copy of the cassettes"})
        _added(self, theirs)


def _cleared(ours: Any) -> Any:
    """In place, as in `_added`."""
    match ours:
        case Struct():
            for name in ours.__struct_fields__:
                setattr(ours, name, _cleared(getattr(ours, name)))
        case dict() | set() | list():
            ours.clear()
        case _:
            return type(ours)()
    return ours


def _added(ours: Any, theirs: Any) -> Any:
    """Collections are added to in place, since features hold on to them."""
    match ours:
        case Struct():
            for name in ours.__struct_fields__:
                setattr(ours, name, _added(getattr(ours, name), getattr(theirs, name)))
        case dict():
            ours |= {key: _added(ours.get(key), value) for key, value in theirs.items()}
        case set() | bool():
            ours |= theirs
        case list() | int() | float():
            ours += theirs
        case _:
            return theirs
    return ours
