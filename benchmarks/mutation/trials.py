"""Runs tests against mutants, each in a fork of one pytest process that has warmed up."""

import gc
import os
import signal
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol
from _pytest.warnings import catch_warnings_for_item

from benchmarks.mutation.mutants import reached
from tests.support.provider import server

SPARE_CPU_SECONDS = 2
SPARE_SECONDS = 30


class Trials:
    """A pytest plugin. It calls `report(mutant, killer)`, with `None` for a survivor."""

    def __init__(self, mutants, tries, report, out):
        self._mutants, self._tries, self._report, self._out = mutants, tries, report, out
        self._seen, self._cost, self._rarities = {}, {}, {}
        self._kills = defaultdict(Counter)
        self._sound = set()
        self._is_fork = False

    def pytest_collection_modifyitems(self, items):
        # A child process would import the code as it is on disk.
        items[:] = [item for item in items if "suite" not in item.fixturenames]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call):
        if self._is_fork and call.excinfo:
            os._exit(1)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session):
        if session.testsfailed:
            raise session.Interrupted("the tests could not be collected")
        server.POLL_SECONDS = 0.002  # Each test waits for it once.
        self._survey(session.items)
        gc.collect()
        gc.freeze()
        for mutant in self._mutants:
            self._report(mutant, self._killer(mutant))
        return True

    def _survey(self, items):
        """Finds out what each test reaches, and how long it takes."""
        modules = {mutant.module for mutant in self._mutants}
        for module in modules:
            module.add_probes()
        for item in items:
            reached.clear()
            for module in modules:
                module.clear_caches()
            start = time.process_time()
            reports = _run(item)
            if any(report.failed for report in reports):
                self._leave_out(item)
            elif all(report.passed for report in reports):
                self._seen[item], self._cost[item] = set(reached), time.process_time() - start
        for module in modules:
            module.install()

    def _killer(self, mutant):
        while item := self._first_failure(self._candidates(mutant), mutant):
            if item in self._sound or not self._first_failure([item], None):
                self._sound.add(item)
                self._kills[mutant.function][item] += 1
                self._kills[mutant.module][item] += 1
                return item.nodeid
            self._leave_out(item)
        return None

    def _leave_out(self, item):
        self._seen.pop(item, None)
        print(f"left out, since it fails with no mutant: {item.nodeid}", file=self._out)

    def _candidates(self, mutant):
        """First what is quick, killed its neighbours, and reaches code that few other tests do."""
        items = [item for item, seen in self._seen.items() if mutant.is_reached_by(seen)]
        rarity = self._rarity(mutant.module, mutant.function)

        def rank(item):
            near, far = self._kills[mutant.function][item], self._kills[mutant.module][item]
            return self._cost[item] / rarity[item] / (1 + min(near, 1) * 4 + min(far, 1))

        # The cases of one test are much alike, so they take turns with other tests.
        cases, ranks = Counter(), {}
        for item in sorted(items, key=rank):
            cases[item.function] += 1
            ranks[item] = rank(item) * cases[item.function]
        return sorted(items, key=ranks.get)[: self._tries]

    def _rarity(self, module, function):
        if function not in self._rarities:
            weights = {id(m.node): 5 if m.function == function else 1 for m in module.mutants}
            own = {
                item: [each for each in seen if each[0] in weights]
                for item, seen in self._seen.items()
            }
            tests = Counter(each for seen in own.values() for each in seen)
            self._rarities[function] = {
                item: sum(weights[each[0]] / tests[each] for each in seen)
                for item, seen in own.items()
            }
        return self._rarities[function]

    def _first_failure(self, items, mutant):
        if not items:
            return None
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as progress:
            if not (child := os.fork()):
                try:
                    self._try(items, mutant, folder, progress)
                    os._exit(0)
                finally:
                    os._exit(1)
            _, status = os.waitpid(child, 0)
            started = os.fstat(progress.fileno()).st_size
        if not started:
            raise RuntimeError(f"could not apply {mutant.key}")
        return items[started - 1] if status else None

    def _try(self, items, mutant, folder, progress):
        self._is_fork = True
        items[0].config._tmp_path_factory._basetemp = Path(folder).resolve()
        os.environ["HOME"] = tempfile.tempdir = folder  # Where a failed write is rescued to.
        if mutant:
            mutant.apply()
        for item in items:
            os.write(progress.fileno(), b".")
            # Either signal ends the process: one for a loop, the other for a deadlock.
            signal.setitimer(signal.ITIMER_PROF, SPARE_CPU_SECONDS + 5 * self._cost[item])
            signal.setitimer(signal.ITIMER_REAL, SPARE_SECONDS + 50 * self._cost[item])
            _run(item)


def _run(item):
    with catch_warnings_for_item(item.config, item.ihook, "runtest", item):
        return runtestprotocol(item, log=False, nextitem=item.session)  # Keeps wide fixtures.
