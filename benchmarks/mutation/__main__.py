"""Mutation testing: `python -m benchmarks.mutation`, on Linux.

It fails if a mutant survives the tests and has no explanation in `survivors.txt`.
"""

import argparse
import os
import sys
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.mutation.mutants import Module
from benchmarks.mutation.trials import Trials

SCOPE = {
    "_matching": "content matcher loose shortcut renaming masks stable walk holes ids places "
    "rebind rules literals",
    "_wire": "canonical",
    "_engine": "session tape answer entries scribe storing scope recording playback",
    "_cassette": "lines parts reading rebuilding writing",
}
PACKAGES = {name: package for package, names in SCOPE.items() for name in names.split()}
TESTS = ["tests/engine", "tests/api", "tests/contract", "tests/cli"]
SURVIVORS = Path(__file__).with_name("survivors.txt")
ISOLATED = "MUTATION_IS_ISOLATED"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help=f"of: {', '.join(PACKAGES)}")
    parser.add_argument("--tests", nargs="+", default=TESTS)
    parser.add_argument("--tries", type=int, help="the most tests to run against one mutant")
    parser.add_argument("--log", type=Path, help="notes each kill, and skips those already in it")
    arguments = parser.parse_args()
    if unknown := set(arguments.modules) - set(PACKAGES):
        parser.error(f"not in the scope: {', '.join(sorted(unknown))}")
    leave_the_network()

    names = arguments.modules or PACKAGES
    modules = [Module(f"pytest_agentreplay.{PACKAGES[name]}.{name}") for name in names]
    mutants = [mutant for module in modules for mutant in module.mutants]
    explained = explained_keys()
    log = arguments.log or Path(os.devnull)
    log.touch()
    killed = {line.partition("\t")[0] for line in log.read_text("utf-8").splitlines()}

    # pytest captures the standard output.
    with open(os.dup(1), "w", buffering=1) as out, log.open("a", 1, "utf-8") as kills:

        def report(mutant, killer):
            if killer:
                killed.add(mutant.key)
                print(mutant.key, killer, sep="\t", file=kills)
            else:
                print(f"survived, line {mutant.node.lineno}: {mutant.key}", file=out)

        settled = killed | explained
        to_try = [mutant for mutant in mutants if mutant.key not in settled]
        trials = Trials(to_try, arguments.tries, report, out)
        options = ["-qq", "--assert=plain", "--disable-warnings", "-p", "no:cacheprovider"]
        if status := pytest.main([*options, *arguments.tests], [trials]):
            return status

    for key in sorted(explained - {mutant.key for mutant in mutants}):
        if key.partition(".")[0] in names:
            print(f"explained, but no longer a mutant: {key}")
    return 1 if summarise(modules, killed, explained) else 0


def leave_the_network():
    """A mutant may switch off what keeps a test from calling out."""
    if ISOLATED not in os.environ:
        os.environ[ISOLATED] = "1"
        shell = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        command = [sys.executable, "-m", "benchmarks.mutation", *sys.argv[1:]]
        user = ["--map-root-user"] if os.geteuid() else []
        os.execvp("unshare", ["unshare", "--net", *user, *shell, *command])


def explained_keys():
    lines = SURVIVORS.read_text("utf-8-sig").splitlines()
    return {line.strip() for line in lines if line.startswith(" ") and line.strip()}


def summarise(modules, killed, explained):
    """Prints the counts, and gives the number of survivors that have no explanation."""
    rows = {
        module.name: Counter(
            "killed" if each.key in killed else "explained" if each.key in explained else "left"
            for each in module.mutants
        )
        for module in modules
    }
    rows["all"] = sum(rows.values(), Counter())
    columns = "killed", "explained", "left"
    print(f"{'':12}{'mutants':>10}", *(f"{column:>10}" for column in columns))
    for name, counts in rows.items():
        print(f"{name:12}{counts.total():10}", *(f"{counts[column]:10}" for column in columns))
    return rows["all"]["left"]


if __name__ == "__main__":
    sys.exit(main())
