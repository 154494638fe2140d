"""Where pytest-recording, pytest-vcr and cassetter keep a test's cassette."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from typing import Any

import pytest

from ..._vcr.options import Options

_LONGEST_NAME = 255


def sources(
    request: pytest.FixtureRequest, options: Options, plugins: set[str], named: object = None
) -> list[Path]:
    """The test's files, or the one that it has `named`. If there is none, the usual places."""
    item, module = request.node, request.path
    folders = [Path(request.getfixturevalue("vcr_cassette_dir"))]
    if library := options.values.get("cassette_library_dir"):
        folders.insert(0, Path(library))
    if own := options.values.get("cassette_dir"):
        folders.insert(0, module.parent / own / module.stem)
    if not plugins:
        folders.append(module.parent / "cassettes")  # It may have been pytest-vcr.
    arguments = [str(name) for marker in item.iter_markers("vcr") for name in marker.args]
    usual = _names(request)
    # An argument of the marker is cassetter's one cassette, and one more for pytest-recording.
    groups = [usual, *([name] for name in arguments)]
    if arguments and "cassetter" in plugins:
        groups = groups[1:2]
    if named:
        groups = [[str(named)]]
    found = [
        next(filter(_is_file, (folder / f for folder in folders for f in _files(g, options))), None)
        for g in groups
    ]
    looked_for = [folder / _files(groups[-1], options)[0] for folder in folders]
    return list(dict.fromkeys([*filter(None, found)] or looked_for))


def usual_name(request: pytest.FixtureRequest) -> str:
    name: str = request.node.name
    return f"{request.cls.__name__}.{name}" if request.cls else name


def _names(request: pytest.FixtureRequest) -> list[str]:
    """One that the suite chose, or else the test's own, as each plugin spells it."""
    if (marker := request.node.get_closest_marker("default_cassette")) and marker.args:
        return [str(marker.args[0])]
    usual = [re.sub(r"""[<>?%*:|"'/\\]""", "-", usual_name(request)), usual_name(request)]
    chosen = (_optional(request, name) for name in ("default_cassette_name", "vcr_cassette_name"))
    return [str(name) for name in chosen if name and name not in usual] or usual


def _files(names: list[str], options: Options) -> list[str]:
    serializer = options.values.get("serializer")
    suffixes = [f".{serializer}"] if isinstance(serializer, str) else []
    transform = options.values.get("path_transformer")
    files = [str(transform(name)) for name in names] if callable(transform) else []
    for name in names:
        # As pytest-recording measures it, where a serializer has no dot.
        suffix = serializer if isinstance(serializer, str) else ".yaml"
        if len(name) + len(suffix) > _LONGEST_NAME:
            digest = hashlib.md5(name.encode(), usedforsecurity=False).hexdigest()
            name = f"{name[: _LONGEST_NAME - len(suffix) - len(digest) - 3]}...{digest}"
        files += [name + each for each in (*suffixes, ".yaml", "")]
    return files


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False  # A name that is too long.


def _optional(request: pytest.FixtureRequest, fixture: str) -> Any:
    try:
        return request.getfixturevalue(fixture)
    except pytest.FixtureLookupError:
        return None
