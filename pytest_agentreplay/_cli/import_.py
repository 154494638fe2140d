"""Convert cassettes of vcrpy, pytest-recording and cassetter: NAME.yaml gives NAME.jsonl.

Secrets are removed, and the source is never changed. Requests are matched by their bodies
from then on. To move a suite whose bodies have drifted, use `pytest --agent-replay-from-vcr`.
"""

from __future__ import annotations

import argparse
import re
from functools import cache
from pathlib import Path

from .._support.errors import AgentReplayError
from .._support.settings import project_settings
from .._vcr.reading import read
from . import converting, paths
from .importing import as_cassette, caveats

EXAMPLE = """
agent-replay import tests/cassettes
agent-replay import old/test_refund.yaml -o tests/cassettes/test_agent
"""
_SUFFIX = re.compile(r"(?:\.(ya?ml|json|toml))?(?:\.gz)?\Z", re.IGNORECASE)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", metavar="SOURCE", type=Path, nargs="+", help="a cassette, or a folder to search"
    )
    converting.add_options(parser)


def main(args: argparse.Namespace) -> int:
    project_of = cache(project_settings)

    def convert(source: Path) -> converting.Converted:
        if source.suffix == ".jsonl" and paths.is_cassette(source):
            raise AgentReplayError(f"{source}: it is one of our cassettes already")
        root, settings = project_of((args.output or source.parent).absolute())
        interactions = read(source)
        try:
            data = as_cassette(interactions, root, settings)
        except AgentReplayError as error:
            raise AgentReplayError(f"Cannot import {source}: {error}") from None
        return converting.Converted(data, len(interactions), caveats(interactions, settings))

    sources = paths.some(paths.expand(args.paths, _is_source), args.paths, "vcrpy cassettes")
    return converting.convert_all(args, sources, _name_for, convert)


def _name_for(source: Path) -> str:
    return _SUFFIX.sub("", source.name) + ".jsonl"


def _is_source(path: Path) -> bool:
    """All YAML, so that a damaged cassette is named. JSON and TOML mostly hold other things."""
    suffix = _SUFFIX.search(path.name)
    kind = ((suffix and suffix[1]) or "").lower()
    if kind in ("json", "toml") and path.suffix != ".gz":
        return re.search(rb'"interactions"|\[\[interactions', paths.start_of(path)) is not None
    return bool(kind)
