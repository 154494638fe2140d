"""Many writers on one cassette, and many tests in one run."""

import json
import logging
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2

from benchmarks import crashes, provider
from pytest_agentreplay import use_cassette
from tests.support.command import bodies_in, shown

SUITE = """
import gc, json, os, sys
import httpx2, pytest
from benchmarks import provider, workloads

COUNT = int(os.environ["COUNT"])
floor = provider.floor_transport(httpx2) if os.environ["RUN"] == "floor" else None
client = httpx2.Client(transport=floor)
marks = []

@pytest.mark.parametrize("n", range(COUNT))
def test_call(n):
    workloads.small(client, os.environ["URL"], 1, n % 10)
    if n in (COUNT // 5, COUNT - 1):
        gc.collect()
        marks.append((len(os.listdir("/dev/fd")), sys.getallocatedblocks()))
        json.dump(marks, open("marks.json", "w"))
"""


def shared_cassette_campaign(processes=8, threads=16, calls=5):
    def work(url, path, mode, numbers):
        def ask(number):
            # The same system prompt throughout, so that writers race for its part too.
            history = [provider.prose(0, 2000), *(f"turn {n}" for n in range(number % calls))]
            body = {"model": "m", "messages": history, "number": number}
            assert int(client.post(url, json=body).text) == 1

        with (
            use_cassette(path, mode),
            httpx2.Client(timeout=120) as client,
            ThreadPoolExecutor(threads) as pool,
        ):
            list(pool.map(ask, numbers))

    # The replay mixes the calls of all writers, and so is told that their order is not kept.
    logging.getLogger("pytest_agentreplay").addFilter(
        lambda note: "its turn" not in note.getMessage()
    )
    total = processes * threads * calls
    with crashes.provider() as url, tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "shared.jsonl")
        children = [
            crashes.fork(lambda n=n: work(url, path, "record", range(n, total, processes)))
            for n in range(processes)
        ]
        assert [os.waitpid(child, 0)[1] for child in children] == [0] * processes
        read = shown(path)
        assert (len(read), all(bodies_in(read))) == (total, True)
        assert all(map(json.loads, path.read_bytes().splitlines()))  # No line is torn.
        assert os.waitpid(crashes.fork(lambda: work(url, path, "replay", range(total))), 0)[1] == 0
    yield f"{processes} processes of {threads} threads: all {total} calls replay"


def leak_campaign(tests=10_000):
    """pytest keeps a report for each test, so growth is measured against a run without us."""
    url, growth = provider.serve(), {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_many.py").write_text(SUITE)
        for run in "floor", "record", "replay":
            flags = [] if run == "floor" else ["-p", "agent_replay", f"--{run}"]
            env = {
                "PYTHONPATH": str(Path(__file__).parents[1]),
                "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            }
            env |= {"RUN": run, "URL": url, "COUNT": str(tests)}
            command = [sys.executable, "-m", "pytest", "-q", *flags]
            subprocess.run(
                command, cwd=folder, env=os.environ | env, check=True, capture_output=True
            )
            first, last = json.loads(Path(folder, "marks.json").read_text())
            assert first[0] == last[0], f"{run}: open files went from {first[0]} to {last[0]}"
            growth[run] = (last[1] - first[1]) / (tests * 0.8)
    for run in "record", "replay":
        # The summary keeps the name of each file written. A leaked test would be hundreds.
        kept = growth[run] - growth["floor"]
        assert kept < 10, f"{run}: {kept:.1f} blocks of memory kept for each test"
        yield f"{run} of {tests:,} tests: no file left open, {kept:.1f} objects kept for each test"
