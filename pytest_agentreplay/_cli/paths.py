"""The files that a command works on, found from the files and folders on its command line."""

from __future__ import annotations

import argparse
import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from .._cassette.reading import as_utf8
from .._support.errors import AgentReplayError
from .terminal import complain, progress

Result = TypeVar("Result")

CASSETTES = (".jsonl",)
NEW_CASSETTES = (".jsonl.new",)
ALL_CASSETTES = CASSETTES + NEW_CASSETTES
_NOT_THE_PROJECT = ("node_modules", "__pycache__", "site-packages")


def add_paths_argument(parser: argparse.ArgumentParser, *, required: bool = False) -> None:
    parser.add_argument(
        "paths",
        metavar="PATH",
        type=Path,
        nargs="+" if required else "*",
        default=None if required else [Path()],
        help="a cassette, or a folder to search" + ("" if required else " (default: this folder)"),
    )


def cassettes(paths: Iterable[Path], suffixes: tuple[str, ...] = CASSETTES) -> list[Path]:
    """A folder may hold other JSON Lines files too, such as data sets. Those are left out."""
    return expand(paths, lambda path: path.name.endswith(suffixes) and is_cassette(path))


def expand(paths: Iterable[Path], wanted: Callable[[Path], bool]) -> list[Path]:
    """Each file that is named, and the `wanted` ones in each folder, once and in order."""
    found: dict[str, Path] = {}
    for given in paths:
        for path in _existing(given):
            for file in filter(wanted, _files_in(path)) if path.is_dir() else [path]:
                found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def some(found: list[Path], paths: Iterable[Path], what: str = "cassettes") -> list[Path]:
    """`found`, which must not be empty."""
    if not found:
        raise AgentReplayError(f"no {what} in {', '.join(str(p.absolute()) for p in paths)}")
    return found


def is_cassette(path: Path) -> bool:
    """Whether it holds a line of ours, or is a damaged file where only cassettes lie."""
    return "cassettes" in path.absolute().parts[-3:-1] or has_our_lines(start_of(path))


def has_our_lines(data: bytes) -> bool:
    return re.search(rb'"v": ?\d+, ?"type":|"content_hash": ?"\w{64}"', data) is not None


def start_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return as_utf8(file.read(2**16))
    except OSError as error:
        complain(error)
        return b""


class Batch(Generic[Result]):
    """The results of `work` on each file, with a progress bar. A bad file is named and skipped."""

    def __init__(self, files: Sequence[Path], doing: str, work: Callable[[Path], Result]) -> None:
        self._files, self._doing, self._work = files, doing, work
        self.failed: list[Path] = []

    def __iter__(self) -> Iterator[Result]:
        for path in progress(self._files, self._doing):
            try:
                result = self._work(path)
            except (AgentReplayError, OSError) as error:
                complain(error)
                self.failed.append(path)
            else:
                yield result

    @property
    def status(self) -> int:
        return 1 if self.failed else 0


def _existing(path: Path) -> list[Path]:
    if path.exists():
        return [path]
    # The shells of Windows leave patterns to the program.
    if "*" in str(path) and (matches := sorted(glob.glob(str(path), recursive=True))):
        return list(map(Path, matches))
    raise AgentReplayError(f"{path}: no such file or folder")


def _files_in(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top, onerror=complain):
        folders[:] = sorted(
            name
            for name in folders
            if not (name.startswith(".") or name in _NOT_THE_PROJECT)
            and not Path(folder, name, "pyvenv.cfg").exists()
        )
        yield from filter(Path.is_file, (Path(folder, name) for name in sorted(files)))
