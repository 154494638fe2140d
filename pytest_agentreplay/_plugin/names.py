"""Where a cassette lies. A name is legal on Windows, and no two differ only by case."""

from __future__ import annotations

import inspect
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import pytest

from .._providers.variables import PLACEHOLDER
from .._secrets.secrets import Secrets
from .._support.hashing import sha256

SECRETS = pytest.StashKey[Secrets]()
"""Those that no name may hold."""
FIXTURE_PREFIX = "fixture@"
_PLAIN = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))[a-z0-9_][a-z0-9_.\[\]-]{0,89}")
_XUNIT = re.compile(r"_(?:xunit|unittest)_(setup_module|setup_class|setUpClass)_fixture_")


def file_name(name: str, prefix: str = "") -> str:
    """A name that loses anything on the way gets a hash, after a sign that no plain one has."""
    if not _PLAIN.fullmatch(name):
        readable = re.sub(r"[^A-Za-z0-9_.\[\]-]+", "_", name.replace("::", "."))[:80]
        readable = re.sub(r"(?i)^(?=\.|(?:con|prn|aux|nul|com\d|lpt\d)\.)", "_", readable)
        name = f"{readable}~{sha256(name.encode(errors='replace')).hexdigest()[:10]}"
    return f"{prefix}{name}.jsonl"


def name_in_module(node: pytest.Item | pytest.Collector) -> str:
    """The node id after its first `::`, without what xdist adds to it."""
    names = []
    for each in reversed(node.listchain()):
        if isinstance(each, pytest.File):
            break
        names.append(each.name)
    return "::".join(reversed(names))


@lru_cache(maxsize=64)
def folder_for(module: Path, root: Path, setting: str) -> Path:
    if not setting:
        return module.parent / "cassettes" / module.stem
    inside = module.parent.relative_to(root) if module.is_relative_to(root) else Path()
    return root / Path(setting).expanduser() / inside / module.stem


def of_test(item: pytest.Item, setting: str, its_owner: str = "") -> Path:
    name = file_name(its_owner or owner(item, setting))
    return folder_for(item.path, item.config.rootpath, setting) / name


def owner(item: pytest.Item, setting: str) -> str:
    """The name that a test's cassette has for it. A case whose id is secret goes by its position.

    A cassette that exists settles it, since a machine without the key cannot tell such a case.
    """
    name, case = name_in_module(item), getattr(item, "callspec", None)
    if case is None:
        return name
    position = "-".join(map(str, case.indices.values()))
    by_position = f"{name.partition('[')[0]}[#{position}]"
    folder = folder_for(item.path, item.config.rootpath, setting)
    for each in name, by_position:
        if os.path.lexists(folder / file_name(each)):
            return each
    return by_position if is_secret(case.id, item.config.stash[SECRETS]) else name


def is_secret(text: str, secrets: Secrets) -> bool:
    """Whether a parameter's id holds a secret, or the placeholder for one."""
    secrets.learn_environment()
    return PLACEHOLDER in text or secrets.redact(text) != text


def fixture_name(fixturedef: pytest.FixtureDef[Any], node: Any, parameters: list[str]) -> str:
    """By its scope node, its definition and its parameters."""
    if (plain := plain_name(fixturedef.argname)) != fixturedef.argname:
        return ".".join(filter(None, [*name_in_module(node).split("::"), plain]))
    function = inspect.unwrap(fixturedef.func)
    names = getattr(function, "__qualname__", "").split(".")[:-1]
    if "<locals>" in names:
        names = []
    if fixturedef.scope in ("class", "module"):
        scope = [name for name in name_in_module(node).split("::") if name]
        # A fixture may build on another of the same name from further out.
        origin = [] if (home := home_of(fixturedef, node)) == node.path else [home.stem]
        names = scope + origin + (names if names != scope else [])
        if scope and names == scope and "." not in getattr(function, "__qualname__", ""):
            names.append(node.path.stem)
    name = "::".join([*names, fixturedef.argname]).replace("::", ".")
    return f"{name}[{'-'.join(parameters)}]" if parameters else name


def plain_name(argname: str) -> str:
    """pytest names its fixtures for xunit methods after the module, as it was imported."""
    match = _XUNIT.match(argname)
    return match[1] if match else argname


def fixture_of(owner: str) -> str:
    """The name that tests ask for a cassette's owner by, if it is a fixture."""
    if not owner.startswith(FIXTURE_PREFIX):
        return ""
    return owner.removeprefix(FIXTURE_PREFIX).partition("[")[0].rpartition(".")[2]


def fixtures_used_by(item: pytest.Item) -> list[str]:
    """While it runs, also those of `getfixturevalue`, which only its request knows."""
    return list(getattr(getattr(item, "_request", None) or item, "fixturenames", ()))


def of_fixture(fixturedef: pytest.FixtureDef[Any], node: Any, name: str, setting: str) -> Path:
    module = node.path if fixturedef.scope in ("class", "module") else home_of(fixturedef, node)
    return folder_for(module, node.config.rootpath, setting) / file_name(name, FIXTURE_PREFIX)


def home_of(fixturedef: pytest.FixtureDef[Any], node: Any) -> Path:
    """The file that defines a fixture. One from an installed plugin counts as being at the root."""
    function = inspect.unwrap(fixturedef.func)
    root: Path = node.config.rootpath
    path = Path(getattr(inspect.getmodule(function), "__file__", None) or "")
    path = Path(getattr(function, "__globals__", {}).get("__file__") or path)
    if path.is_relative_to(root) and "site-packages" not in path.relative_to(root).parts:
        return path
    return root / f"{getattr(function, '__module__', 'plugin').replace('.', '_')}.py"
