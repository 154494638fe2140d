"""The orphans: cassettes whose owner is gone. Whatever cannot be proved is left alone."""

from __future__ import annotations

import ast
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path

import pytest

from ..._cassette.reading import load
from ..._support.errors import AgentReplayError
from .. import modules, names
from ..evidence import Evidence, Opening, Test


class OrphanFinder:
    """The run's evidence, set against the files."""

    def __init__(self, config: pytest.Config, evidence: Evidence, setting: str) -> None:
        self._config = config
        self._census = census = evidence.census
        self._setting = setting
        self._root = config.rootpath
        self._owned = census.owned | {each.path for each in evidence.openings}
        self._definitions = cache(_definitions)
        probing = {m for m in census.modules if any(map(Path(m).is_relative_to, evidence.probing))}
        # Only a test that had a cassette open shows anything about cassettes.
        ran = {(each.scope, each.owner): each.test for each in evidence.openings if each.test}
        results = evidence.results
        self._skipped = {test for test, node in ran.items() if node in results.skipped}
        self._failed = {
            test
            for test, node in ran.items()
            if node in evidence.bypassed or not results.always_passed(node)
        }
        self._passed = {test for test in ran.keys() - self._failed if test[0] not in probing}
        # Both narrow collection itself, so what was left out is never seen.
        narrowed = getattr(config.option, "lf", False) or any("::" in arg for arg in config.args)
        whole = set() if narrowed else census.modules - census.partial - probing
        self._whole = set(map(Path, whole))
        self._cases: dict[Path, dict[str, set[str]]] = {}
        """The tests of each module, by their function."""
        for module, name in census.tests:
            self._cases.setdefault(Path(module), {}).setdefault(_function(name), set()).add(name)
        self._in_doubt = {(Path(module), _function(name)) for module, name in self._failed}
        self._users: dict[str, set[Test]] = {}
        for fixture, test in census.users:
            self._users.setdefault(fixture, set()).add(test)
        here = config.invocation_params.dir
        paths = (Path(os.path.abspath(here / arg)) for arg in config.args)
        self._given_folders = [path for path in paths if os.path.isdir(path)]

    def has_seen_its_scope(self, fixture: Opening) -> bool:
        """Whether that was collected whole, and all the tests that ask for the fixture passed."""
        users = self._users.get(names.fixture_of(fixture.owner))
        return self._all_passed(Path(fixture.scope), users or self._census.tests)

    def _all_passed(self, scope: Path, tests: set[Test]) -> bool:
        """Whether a module or folder was collected whole, and those of `tests` in it passed."""
        within = [scope] if scope.is_file() else [m for m in self._suite if m.is_relative_to(scope)]
        unproven = {module for module, _ in tests - self._passed}
        is_whole = self._whole.issuperset(within)
        return is_whole and not any(Path(module).is_relative_to(scope) for module in unproven)

    def orphans(self) -> Iterator[tuple[Path, str, Test | None]]:
        """Each with the reason, and with the test that may still need it."""
        for folder, module in sorted(self._folders.items()):
            paths = [p for p in sorted(folder.glob("*.jsonl")) if str(p) not in self._owned]
            owners = {path: owner for path in paths if (owner := _owner_of(path))}
            reasons = {path: self._why(module, owner) for path, owner in owners.items()}
            if any(reasons.values()):
                # One heir keeps them all, since it may have taken fixtures along.
                heir = next(self._heirs(module, owners.values()), None)
                yield from ((path, why, heir) for path, why in reasons.items() if why)

    @property
    def folders(self) -> set[Path]:
        """All those of cassettes that this run knows of."""
        return {*self._folders, *(Path(path).parent for path in self._owned)}

    def _heirs(self, module: Path, owners: Iterable[str]) -> Iterator[Test]:
        """Tests without a cassette that may be one of `owners`, renamed or moved."""
        owners = sorted(owners)
        functions = set(map(_function, owners))
        last_names = set(map(_last_name, owners))
        unproven = self._census.bare - self._passed
        for test in sorted(unproven):
            other, name = Path(test[0]), test[1]
            if other == module and test in self._skipped and _function(name) in functions:
                continue  # Its list of parameters is empty here, and `_why` keeps those cases.
            if other.stem == module.stem or _last_name(name) in last_names:
                yield test
        # A test that makes no call of its own has left only its fixtures' cassettes behind.
        fixtures = set(map(names.fixture_of, owners))
        users = set().union(*(self._users.get(name, ()) for name in fixtures))
        yield from sorted(unproven & users)
        for path, words in self._uncollected.items():
            folder = names.folder_for(path, self._root, self._setting)
            for owner in owners:
                is_named = words.issuperset(_function(owner).split("::"))
                if is_named and not os.path.lexists(folder / names.file_name(owner)):
                    yield str(path), owner

    @cached_property
    def _uncollected(self) -> dict[Path, set[str]]:
        """The words in each module whose tests this run has not all seen."""
        unseen = sorted(set(self._suite) - self._whole)
        return {module: set(re.findall(r"\w+", _source(module))) for module in unseen}

    def _why(self, module: Path, owner: str) -> str:
        if fixture := names.fixture_of(owner):
            return self._why_fixture(module, fixture)
        if self._is_gone(module):
            return "its module is gone"
        collected, function = self._cases.get(module, {}), _function(owner)
        if module not in self._whole or owner in collected.get(function, ()):
            return ""
        if "." in function or function == module.stem:
            return ""  # A doctest, which is collected only on request.
        if function in collected:
            # A list of parameters that is empty on this machine gives one skipped case.
            in_doubt = (module, function) in self._in_doubt
            return "" if in_doubt else "its test no longer has those parameters"
        # A test may be defined under a condition that does not hold here.
        written, parts = self._definitions(module), function.split("::")
        for depth, part in enumerate(parts, 1):
            if part not in written:
                return "its test is gone"
            prefix = "::".join([*parts[:depth], ""])
            if written[part] and not any(name.startswith(prefix) for name in collected):
                break  # Its tests are written elsewhere.
        return ""

    def _why_fixture(self, module: Path, fixture: str) -> str:
        # An installed plugin's fixtures are filed under the name of its module, at the root.
        if modules.is_test_module(self._config, module) and self._is_gone(module):
            plugins = {name.replace(".", "_") for name in list(sys.modules)}
            return "" if module.stem in plugins else "its module is gone"
        is_local = module in self._whole and not re.search(
            rf"\b{re.escape(fixture)}\b", _source(module)
        )
        if not (is_local or module.exists()):
            return ""
        is_unused = self._all_passed(module if is_local else self._root, self._census.tests)
        return "no test uses its fixture" if is_unused else ""

    def _is_gone(self, module: Path) -> bool:
        """A file of that name elsewhere may have moved there, or keep its cassettes here."""
        if os.path.lexists(module):
            return False
        return self._whole.issuperset(self._by_stem.get(module.stem, ()))

    @cached_property
    def _folders(self) -> dict[Path, Path]:
        """Each folder of cassettes that this run answers for, with its module."""
        found = set(self._whole)
        store = Path(os.path.abspath(self._root / Path(self._setting).expanduser()))
        if not self._setting:
            for folder, _ in modules.walk(self._config, self._given_folders):
                found.update(folder / f"{each.name}.py" for each in folder.glob("cassettes/*"))
        elif store.is_relative_to(self._root):  # One outside it may serve other projects too.
            for folder in {path.parent for path in store.rglob("*.jsonl")} - {store}:
                found.add(self._root / f"{folder.relative_to(store)}.py")
        folders = {
            names.folder_for(module, self._root, self._setting): module
            for module in found
            if module in self._whole or any(map(module.is_relative_to, self._given_folders))
        }
        return {
            folder: module
            for folder, module in folders.items()
            if folder.is_dir() and not (folder.is_symlink() or folder.parent.is_symlink())
        }

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for folder, files in modules.walk(self._config, [self._root, *self._given_folders]):
            for path in (folder / name for name in files):
                found.setdefault(path.stem, []).append(path)
        return found

    @cached_property
    def _suite(self) -> list[Path]:
        tops = modules.test_paths(self._config) or [self._root]
        return list(modules.under(self._config, [*tops, *self._given_folders]))


def _function(test: str) -> str:
    return test.partition("[")[0]


def _last_name(test: str) -> str:
    """Without its class, which is often renamed along with its module."""
    function, bracket, parameters = test.partition("[")
    return function.rpartition("::")[2] + bracket + parameters


def _owner_of(path: Path) -> str:
    """Only a file that lies under the name of the owner that it names is provably ours."""
    try:
        finishes = load(path).finishes
    except AgentReplayError:
        return ""
    owner = finishes[-1].owner if finishes else ""
    prefix = names.FIXTURE_PREFIX if owner.startswith(names.FIXTURE_PREFIX) else ""
    return owner if path.name == names.file_name(owner.removeprefix(prefix), prefix) else ""


def _definitions(module: Path) -> dict[str, bool]:
    """Each name that the module binds, and whether it may hold tests that are written elsewhere."""
    found: dict[str, bool] = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Collection has shown them.
        try:
            tree = ast.parse(module.read_bytes())
        except (SyntaxError, ValueError):  # Another plugin's kind of module, or edited just now.
            return dict.fromkeys(re.findall(r"\w+", _source(module)), True)
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                found.setdefault(name, False)
            case ast.ClassDef(name=name, bases=bases):
                found[name] = found.get(name, False) or bool(bases)
            case ast.alias(name=name, asname=alias):
                found[alias or name] = True
            case ast.Name(id=name, ctx=ast.Store()):
                found[name] = True
    return found


def _source(module: Path) -> str:
    try:
        return module.read_text("utf-8-sig", "replace")
    except OSError:  # Such as a broken link, outside what this run has collected.
        return ""
