"""Print one cassette as a conversation for `git diff`, which starts this twice for each file.

To start quickly it loads no prices, settings or plugins. Like git, it hides no secret.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from .._cassette.reading import parse
from .._providers.dialects import pytest_agent_replay_dialect
from .._review.sequence import calls_in
from .._support.errors import AgentReplayError
from .terminal import say
from .transcript import print_calls

if TYPE_CHECKING:
    import argparse

EXAMPLE = """
echo '**/cassettes/**/*.jsonl diff=cassette' >> .gitattributes
git config diff.cassette.textconv 'agent-replay textconv'
git config diff.cassette.cachetextconv true
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="one version of a cassette")


def main(args: argparse.Namespace) -> int:
    return convert(args.file)


def convert(file: str) -> int:
    path = Path(file)
    data = path.read_bytes()
    try:
        cassette = parse(data, path)
        calls, damage = calls_in(cassette, path, pytest_agent_replay_dialect)
    except AgentReplayError:
        calls = []
    if not calls or damage or cassette.skipped:
        # Git would stop at an error, and a conversation would hide the lines that are damaged.
        sys.stdout.buffer.write(data)
        return 0
    owner = cassette.finishes[-1].owner if cassette.finishes else ""
    say(owner, "" if cassette.finished else " [unfinished]")
    print_calls(calls, full=False, priced=False)
    return 0
