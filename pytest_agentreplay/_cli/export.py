"""Convert cassettes to YAML that vcrpy replays: NAME.jsonl gives NAME.yaml."""

from __future__ import annotations

import argparse
from pathlib import Path

from .._review.reading import bytes_of, without_secrets
from .._secrets.secrets import Secrets
from .._vcr.exporting import interactions_of
from .._vcr.writing import dump
from . import converting, paths
from .secrets import secrets_by_file

EXAMPLE = """
agent-replay export tests/cassettes -o vcr_cassettes
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    paths.add_paths_argument(parser, required=True)
    converting.add_options(parser)


def main(args: argparse.Namespace) -> int:
    sources = paths.some(paths.cassettes(args.paths), args.paths)
    secrets_of = secrets_by_file()
    return converting.convert_all(
        args, sources, _name_for, lambda path: _convert(path, secrets_of(path))
    )


def _name_for(source: Path) -> str:
    return source.name.removesuffix(".jsonl") + ".yaml"


def _convert(source: Path, secrets: Secrets) -> converting.Converted:
    cassette, warnings = without_secrets(bytes_of(source), source, secrets)
    interactions, notes = interactions_of(cassette)
    data = dump(interactions).encode()
    return converting.Converted(data, len(interactions), warnings + notes)
