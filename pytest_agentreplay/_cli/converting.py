"""The part that `import` and `export` share: a new file for each source."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from .._cassette.reading import cause_of
from .._support import files
from .._support.errors import AgentReplayError
from .._support.figures import counted
from . import paths
from .terminal import print_json, say


class Converted(NamedTuple):
    """A new file's bytes, its number of calls, and notes on what was not carried over."""

    data: bytes
    calls: int
    notes: list[str]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FOLDER",
        type=Path,
        help="write into this folder, with the subfolders of a source folder "
        "(default: beside each source)",
    )
    parser.add_argument("--force", action="store_true", help="overwrite files that exist")


def convert_all(
    args: argparse.Namespace,
    sources: list[Path],
    name_for: Callable[[Path], str],
    convert: Callable[[Path], Converted],
) -> int:
    """No file is overwritten unasked."""
    if args.output and args.output.is_file():
        raise AgentReplayError(f"{args.output} is a file, and -o takes a folder")
    taken = {_identity(source): "is one of the sources" for source in sources}

    def write(source: Path) -> dict[str, Any]:
        target = _folder_for(source, args) / name_for(source)
        if clash := taken.get(_identity(target)):
            raise AgentReplayError(f"{source}: skipped, as {target} {clash}")
        if os.path.lexists(target) and not args.force:
            raise AgentReplayError(f"{source}: skipped, as {target} exists. --force overwrites it")
        data, calls, notes = convert(source)
        try:
            files.replace(target, data)
        except OSError as error:
            raise AgentReplayError(f"{target}: cannot write: {cause_of(error, target)}") from None
        taken[_identity(target)] = f"was just written from {source}"
        return {"source": source, "path": target, "calls": calls, "notes": notes}

    batch, written = paths.Batch(sources, "Converting", write), []
    for each in batch:
        written.append(each)
        if not args.json:
            say(f"Wrote {each['path']}", (f" ({counted(each['calls'], 'call')})", "dim"))
            for note in each["notes"]:
                say((f"  note: {note}", "yellow"))
    if args.json:
        print_json(written)
    elif len(sources) > 1:
        say(f"Converted {len(written):,} of {len(sources):,} files.")
    return batch.status


def _folder_for(source: Path, args: argparse.Namespace) -> Path:
    if args.output is None:
        return source.parent
    tops = (top for top in args.paths if top != source and source.is_relative_to(top))
    return Path(args.output, source.parent.relative_to(next(tops, source.parent)))


def _identity(path: Path) -> str:
    return os.path.normcase(os.path.realpath(path))
