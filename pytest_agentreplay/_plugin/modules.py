"""The test modules on disk, found by pytest's rules. A run may have collected only some."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path

import pytest


def test_paths(config: pytest.Config) -> list[Path]:
    """Not by `Path.glob`, which refuses `.` and absolute paths."""
    root, patterns = config.rootpath, config.getini("testpaths")
    found = (path for each in patterns for path in glob.glob(each, root_dir=root, recursive=True))
    return [Path(os.path.abspath(root / path)) for path in found]


def is_test_module(config: pytest.Config, path: Path) -> bool:
    return _matches(path, config.getini("python_files"))


def under(config: pytest.Config, tops: list[Path]) -> Iterator[Path]:
    """One of `tops` that is a file counts whatever its name, as it does for pytest."""
    yield from filter(Path.is_file, tops)
    for folder, files in walk(config, tops):
        yield from (folder / name for name in files if is_test_module(config, folder / name))


def walk(config: pytest.Config, tops: list[Path]) -> Iterator[tuple[Path, list[str]]]:
    """Each folder that may hold tests, with the names of its files."""
    skipped = ["cassettes", "__pycache__", *config.getini("norecursedirs")]
    for top in dict.fromkeys(tops):
        for folder, folders, files in os.walk(top):
            is_venv = "pyvenv.cfg" in files or "conda-meta" in folders
            folders[:] = [
                name for name in folders if not (is_venv or _matches(Path(folder, name), skipped))
            ]
            yield Path(folder), files


def _matches(path: Path, patterns: Iterable[str]) -> bool:
    """A pattern is for the name, or for the end of the path if it has a separator."""
    return any(
        fnmatch(str(path), os.path.join("*", pattern))
        if "/" in pattern or os.sep in pattern
        else fnmatch(path.name, pattern)
        for pattern in patterns
    )
