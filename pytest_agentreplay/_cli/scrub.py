"""Take secrets out of cassettes, so that they still replay.

It removes what `agent-replay check` finds. A file without secrets is not touched.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from .._cassette.reading import Fault
from .._engine.scrub import leaking_rows, scrub
from .._review.reading import bytes_of, parsed
from .._support.errors import AgentReplayError
from .._support.figures import counted
from . import paths
from .secrets import add_env_option, secrets_by_file
from .terminal import print_json, say

EXAMPLE = """
agent-replay scrub tests
LEAKED=hunter2-2024 agent-replay scrub tests --env LEAKED
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    paths.add_paths_argument(parser)
    add_env_option(parser)


def main(args: argparse.Namespace) -> int:
    secrets_of = secrets_by_file(args.env)

    def cleaned(path: Path) -> dict[str, Any]:
        data, secrets = bytes_of(path), secrets_of(path)
        in_conflict = any(each.fault is Fault.CONFLICT for each in parsed(data, path).skipped)
        lines = [row.number for row in leaking_rows(data, path, secrets)]
        if lines and in_conflict:  # A rewrite keeps one line for each key, and so only one side.
            raise AgentReplayError(
                f"{path}: holds a secret, but was not scrubbed. Resolve its merge conflict first."
            )
        return {"path": path, "changed": bool(lines) and scrub(path, secrets), "lines": lines}

    files = paths.some(paths.cassettes(args.paths, paths.ALL_CASSETTES), args.paths)
    batch = paths.Batch(files, "Scrubbing", cleaned)
    results = list(batch)
    changed = [each for each in results if each["changed"]]
    if args.json:
        print_json(results)
    elif changed:
        for each in changed:
            say(f"Scrubbed {counted(len(each['lines']), 'line')} of {each['path']}")
        say("A secret that was ever committed is still in the history: revoke it.")
    elif results:
        say(f"No secrets in {counted(len(results), 'cassette')}.")
    return batch.status
