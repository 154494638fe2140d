"""The way back from a cassette to its module and its owner, and the parts of an owner's name."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

import pytest

from ..._cassette.owners import owner_of
from .. import modules, names


def folders_of_cassettes(
    config: pytest.Config, setting: str, tops: list[Path], known: Iterable[Path]
) -> dict[Path, Path]:
    """Each with its module, which may be gone. They are under `tops`, or of `known` modules."""
    root, found = config.rootpath, set(known)
    store = Path(os.path.abspath(root / Path(setting).expanduser()))
    if not setting:
        for folder, _ in modules.walk(config, tops):
            found.update(folder / f"{each.name}.py" for each in folder.glob("cassettes/*"))
    elif store.is_relative_to(root):  # One outside it may serve other projects too.
        for folder in {path.parent for path in store.rglob("*.jsonl")} - {store}:
            found.add(root / f"{folder.relative_to(store)}.py")
    folders = {names.folder_for(module, root, setting): module for module in found}
    return {
        folder: module
        for folder, module in folders.items()
        if folder.is_dir() and not (folder.is_symlink() or folder.parent.is_symlink())
    }


def proven_owner(path: Path) -> str:
    """Only a file that lies under the name of the owner that it names is provably ours."""
    owner = owner_of(path)
    prefix = names.FIXTURE_PREFIX if owner.startswith(names.FIXTURE_PREFIX) else ""
    return owner if path.name == names.file_name(owner.removeprefix(prefix), prefix) else ""


def owner_by_name(path: Path) -> str:
    """For a cassette that names no owner yet: the one that would have a file of this name."""
    prefix = names.FIXTURE_PREFIX if path.name.startswith(names.FIXTURE_PREFIX) else ""
    function, bracket, case = path.stem.removeprefix(prefix).partition("~")[0].partition("[")
    name = (function if prefix else function.replace(".", "::")) + bracket + case
    return prefix + name if names.file_name(name, prefix) == path.name else ""


def function_of(owner: str) -> str:
    """Without its parameters."""
    return owner.partition("[")[0]


def bare_name_of(owner: str) -> str:
    """The name of its function alone, with no class and no parameters."""
    return function_of(last_name_of(owner))


def last_name_of(owner: str) -> str:
    """Without its class, which is often renamed along with its module."""
    function, bracket, parameters = owner.partition("[")
    last = names.fixture_of(owner) or function.rpartition("::")[2]
    return last + bracket + parameters
