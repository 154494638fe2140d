"""Print cassettes as conversations: roles, joined streams, tool calls and usage.

History that a request repeats is folded away.
"""

from __future__ import annotations

import argparse

from .._review import display
from .._review.reading import read
from .._review.recorded import ReviewedCassette
from . import json_output, paths
from .secrets import secrets_by_file
from .terminal import complain, print_json, say
from .transcript import print_calls

EXAMPLE = """
agent-replay show tests/cassettes/test_agent/test_refund.jsonl
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    paths.add_paths_argument(parser)
    parser.add_argument(
        "--full", action="store_true", help="repeat the history, and cut no body short"
    )


def main(args: argparse.Namespace) -> int:
    files = paths.some(paths.cassettes(args.paths), args.paths)
    secrets_of = secrets_by_file()
    batch, listed = paths.Batch(files, "Reading", lambda path: read(path, secrets_of(path))), []
    for index, reviewed in enumerate(batch):
        complain(*reviewed.warnings)
        if args.json:
            listed.append(json_output.cassette(reviewed, args.full))
            continue
        # Git hands its textconv a temporary file, whose name would show in every diff.
        if files != args.paths[:1]:
            say(("\n" * bool(index) + str(reviewed.path), "bold underline"))
        _show(reviewed, args.full)
    if args.json:
        print_json(listed)
    return batch.status


def _show(reviewed: ReviewedCassette, full: bool) -> None:
    facts = [reviewed.owner, f"recorded {reviewed.totals.recorded_at[:10] or 'on an unknown date'}"]
    unfinished = "" if reviewed.cassette.finished else " [unfinished]"
    say((", ".join(filter(None, facts)), "dim"), (unfinished, "red"))
    print_calls(reviewed.calls, full=full, priced=True)
    say()
    say(("Total: " + display.summary(reviewed.totals), "bold"))
