"""Measures this plugin, cassetter, vcrpy and a floor with no recorder, in one run.

Run it with `tox -e speed`. `docs/speed.md` has the method and the latest figures.
"""

import argparse
import json
import os
import platform
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import workloads

HERE = Path(__file__).parent
US = "agent-replay"
PEERS = ("cassetter-yaml", "cassetter-toml", "vcrpy")
PLUGINS = {US: "agent_replay", "cassetter": "cassetter", "vcrpy": "recording"}
DEPENDENCIES = ("respx", "anyio")  # Installing us also installs their plugins.
ENV = {**os.environ, "PYTHONPATH": str(HERE), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "CI": ""}
ENV.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each run would compile every recorder again.
ORDER = random.Random(0)

SUITE = """
import os, httpx2, pytest, workloads

is_mocked = os.environ["RECORDER"] == "floor" and "LIVE" not in os.environ
client = httpx2.Client(transport=workloads.floor_transport(httpx2) if is_mocked else None)
pytestmark = pytest.mark.vcr

@pytest.fixture(scope="module")
def vcr_config():
    body = "raw_body" if os.environ["RECORDER"] == "vcrpy" else "body"
    return {"match_on": ["method", "uri", body]}

@pytest.mark.parametrize("n", range(300))
def test_calls(n):
    workloads.small(client, os.environ["URL"], 3, 3 * n)
"""


def shuffled(items):
    """A process is a little slower or quicker for the one that ran before it."""
    return ORDER.sample(list(items), len(items))


class Bench:
    def __init__(self, folder, repeats):
        self.folder, self.repeats, self.url = folder, repeats, workloads.serve()

    def python(self, *arguments, cwd=None, under=(), **env):
        """The output, and the milliseconds of the whole process."""
        began = time.perf_counter()
        done = subprocess.run(
            [*under, sys.executable, *map(str, arguments)],
            cwd=cwd or tempfile.mkdtemp(dir=self.folder),
            env=ENV | env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout, (time.perf_counter() - began) * 1e3

    def once(self, recorder, mode, work, count, folder):
        arguments = HERE / "measure.py", recorder, mode, work, count, self.url, folder
        return json.loads(self.python(*arguments)[0])

    def best(self, mode, *cases):
        """The least of each figure, by recorder, for each case of (work, count, peers).

        All take turns, so that they share any noise.
        """
        runs = {
            (name, work, count): []
            for work, count, peers in cases
            for name in ("floor", US, *peers)
        }
        folders = {each: tempfile.mkdtemp(dir=self.folder) for each in runs}
        for (name, *case), folder in folders.items() if mode == "replay" else ():
            if name != "floor":
                self.once(name, "record", *case, folder)
        for _ in range(self.repeats):
            for (name, *case), folder in shuffled(folders.items()):
                folder = folder if mode == "replay" else tempfile.mkdtemp(dir=self.folder)
                runs[(name, *case)].append(self.once(name, mode, *case, folder))
        least = {case[:2]: {} for case in cases}
        for (name, work, count), each in runs.items():
            least[work, count][name] = {k: min(run[k] for run in each) for k in each[0]}
        return list(least.values())

    def pytest(self, name, folder, *arguments, **options):
        plugin = [] if name == "floor" else ["-p", PLUGINS.get(name, name)]
        command = "-m", "pytest", "-q", "-W", "ignore", *plugin, *arguments
        return self.python(*command, cwd=folder, RECORDER=name, URL=self.url, **options)[1]

    def instructions(self, name, folder):
        """Of a pytest run, in millions. Unlike its time, they are the same in every run."""
        counts = Path(self.folder, "counts")
        valgrind = "valgrind", "--tool=cachegrind", "--cache-sim=no"
        under = *valgrind, f"--cachegrind-out-file={counts}"
        self.pytest(name, folder, under=under, PYTHONHASHSEED="0")
        return int(counts.read_text().rpartition("summary:")[2]) / 1e6


def row(title, figures, floor=0.0, unit="ms"):
    """Prints the figures over the floor, and how many times better ours is than the best peer's."""
    over = {name: value - floor for name, value in figures.items() if name != "floor"}
    cassetter = min((value for name, value in over.items() if "cassetter" in name), default=None)
    peers = [value for value in (cassetter, over.get("vcrpy")) if value is not None]
    cells = [floor or None, over[US], cassetter, over.get("vcrpy")]
    shown = ["" if value is None else f"{value:,.{2 if abs(value) < 2 else 1}f}" for value in cells]
    ratio = f"{min(peers) / over[US]:.1f}x" if peers and over[US] > 0 else ""
    print(f"| {title}, {unit} | {' | '.join(shown)} | {ratio} |", flush=True)


def times(title, results, figure="ms", per=1):
    figures = {name: each[figure] / per for name, each in results.items()}
    row(title, figures, figures["floor"])


def small(bench):
    [results] = bench.best("replay", ("small", 200, PEERS))
    times("200 small calls", results)
    times("Importing the recorder, and its first call", results, "first")


def many(bench):
    # vcrpy needs about a minute for 2,000, and cassetter as long for 20,000.
    some, more = bench.best("replay", ("small", 2000, PEERS[:2]), ("small", 20_000, ()))
    times("2,000 small calls", some)
    times("20,000 small calls", more)


def conversation(bench):
    plain, volatile = bench.best("replay", ("conversation", 100, PEERS), ("volatile", 100, ()))
    times("A conversation of 100 turns", plain)
    row("Its cassette", {name: each["kB"] for name, each in plain.items()}, unit="kB")
    memory = {name: each["MiB"] for name, each in plain.items()}
    row("Its peak memory", memory, memory["floor"], "MiB")
    times("The same with volatile values in every turn", volatile)


def streams(bench):
    times("20 streams of 2,000 events", *bench.best("replay", ("streams", 20, PEERS)))


def recording(bench):
    [results] = bench.best("record", ("small", 200, PEERS))
    times("Recording, for each of 200 small calls", results, per=200)


def suite(bench):
    recorded, replayed = ({name: [] for name in ("floor", *PLUGINS)} for _ in range(2))
    for _ in range(bench.repeats):
        for name in shuffled(recorded):
            folder = Path(tempfile.mkdtemp(dir=bench.folder))
            (folder / "test_suite.py").write_text(SUITE)
            flags = {"floor": [], US: ["--record"]}.get(name, ["--record-mode=once"])
            recorded[name].append(bench.pytest(name, folder, *flags, LIVE="1"))
            replayed[name].append(bench.pytest(name, folder, *["--replay"] * (name == US)))
    for title, runs in (
        ("A suite of 300 tests with 3 calls each", replayed),
        ("Recording it", recorded),
    ):
        best = {name: min(each) for name, each in runs.items()}
        row(f"{title}, whole process", best, best["floor"])


def startup(bench):
    folder = Path(tempfile.mkdtemp(dir=bench.folder))
    (folder / "test_idle.py").write_text("def test_nothing(): pass")
    names = "floor", *PLUGINS, *DEPENDENCIES
    rounds = [
        {name: bench.pytest(name, folder) for name in shuffled(names)}
        for _ in range(bench.repeats * 5)
    ]
    floor = statistics.median(each["floor"] for each in rounds)
    added = {
        name: statistics.median(each[name] - each["floor"] for each in rounds) for name in names
    }
    row("pytest with the plugin unused", {name: floor + added[name] for name in PLUGINS}, floor)
    if shutil.which("valgrind"):
        counts = {name: bench.instructions(name, folder) for name in ("floor", *PLUGINS)}
        row("The same", counts, counts["floor"], "million instructions")
    for name in DEPENDENCIES:
        row(f"The plugin of {name}, which comes with ours", {US: floor + added[name]}, floor)


def main():
    parts = {f.__name__: f for f in (small, many, conversation, streams, recording, suite, startup)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of: {', '.join(parts)}")
    parser.add_argument("--repeats", type=int, default=12)
    arguments = parser.parse_args()
    packages = "pytest httpx2 cassetter vcrpy pytest-recording".split()
    print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()},", end=" ")
    print(f"{os.cpu_count()} cores;", ", ".join(f"{name} {version(name)}" for name in packages))
    print("\n| Over the floor | Floor | Ours | cassetter | vcrpy | Against the best peer |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(folder, arguments.repeats)
        for name in arguments.parts or parts:
            parts[name](bench)


if __name__ == "__main__":
    main()
