"""Find what is wrong with cassettes. The exit status is 1 if anything is.

It finds torn lines, merge conflicts, recordings that a merge has mixed, keys that don't fit their
requests, unfinished cassettes, and anything that looks like a secret, which is never printed.
"""

from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path

from .._explain.prompt_cache.breaks import CacheBreak
from .._review.findings import Finding, findings
from .._support.figures import counted
from . import paths
from .prompt_cache import breaks_in, by_cause
from .secrets import add_env_option, secrets_by_file
from .terminal import print_json, say

EXAMPLE = """
agent-replay check tests
agent-replay check --prompt-cache
agent-replay check --env CUSTOMER_NAME
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    paths.add_paths_argument(parser)
    add_env_option(parser)
    parser.add_argument(
        "--prompt-cache",
        action="store_true",
        help="also find calls that change the start of their conversation's prompt",
    )


def main(args: argparse.Namespace) -> int:
    secrets_of = secrets_by_file(args.env)
    files = paths.some(paths.cassettes(args.paths, paths.ALL_CASSETTES), args.paths)
    breaks: list[tuple[Path, list[CacheBreak]]] = []

    def check(path: Path) -> list[Finding]:
        faults = findings(path, secrets_of(path))
        if args.prompt_cache and all(fault.kind != "unreadable" for fault in faults):
            its_breaks, unread = breaks_in(path, secrets_of(path))
            breaks.append((path, its_breaks))
            faults += unread
        return faults

    batch = paths.Batch(files, "Checking", check)
    found = [finding for each in batch for finding in each]
    found += by_cause(breaks)
    if args.json:
        print_json(list(map(asdict, found)))
    else:
        for each in found:
            place = f"{each.path}:{each.line}" if each.line else str(each.path)
            first, *others = each.message.split("\n")
            say((f"{place}: ", "bold"), (f"{each.kind}: ", "red"), first)
            for line in others:
                say(line)
        checked = counted(len(files) - len(batch.failed), "cassette")
        say(f"{counted(len(found), 'finding') if found else 'No findings'} in {checked}.")
    return int(bool(found)) or batch.status
