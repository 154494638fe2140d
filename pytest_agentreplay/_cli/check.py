"""Find what is wrong with cassettes. The exit status is 1 if anything is.

It finds torn lines, merge conflicts, recordings that a merge has mixed, keys that don't fit their
requests, unfinished cassettes, and anything that looks like a secret, which is never printed.
"""

from __future__ import annotations

import argparse
from dataclasses import asdict

from .._review.findings import findings
from .._support.figures import counted
from . import paths
from .secrets import add_env_option, secrets_by_file
from .terminal import print_json, say

EXAMPLE = """
agent-replay check tests
agent-replay check --env CUSTOMER_NAME
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    paths.add_paths_argument(parser)
    add_env_option(parser)


def main(args: argparse.Namespace) -> int:
    secrets_of = secrets_by_file(args.env)
    files = paths.some(paths.cassettes(args.paths, paths.ALL_CASSETTES), args.paths)
    batch = paths.Batch(files, "Checking", lambda path: findings(path, secrets_of(path)))
    found = [finding for each in batch for finding in each]
    if args.json:
        print_json(list(map(asdict, found)))
    else:
        for each in found:
            place = f"{each.path}:{each.line}" if each.line else str(each.path)
            say((f"{place}: ", "bold"), (f"{each.kind}: ", "red"), each.message)
        checked = counted(len(files) - len(batch.failed), "cassette")
        say(f"{counted(len(found), 'finding') if found else 'No findings'} in {checked}.")
    return int(bool(found)) or batch.status
