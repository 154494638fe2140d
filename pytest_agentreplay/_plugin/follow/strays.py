"""The strays, which are the cassettes of tests and wide fixtures that provably exist no more."""

from __future__ import annotations

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatch
from functools import cache, cached_property
from pathlib import Path

import pytest

from ..._cassette.reading import load
from ..._support.errors import AgentReplayError
from .. import modules, names
from ..coverage import Coverage
from ..prune.definitions import Definitions
from ..prune.owners import (
    bare_name_of,
    folders_of_cassettes,
    function_of,
    owner_by_name,
    proven_owner,
)

_MADE_UP = re.compile(r"\d+|[0-9a-f]{8}")
"""A fixture's parameter that goes by its index or by a hash, which no test's id shows."""


class StrayFinder:
    """The finder of strays. It sets all collected tests, selected or not, against the files."""

    def __init__(self, config: pytest.Config, coverage: Coverage, items: Iterable[pytest.Item]):
        self._config = config
        self._setting = coverage.project.dir
        self._definitions = cache(Definitions)
        self._owned: set[Path] = set()
        self._functions: dict[Path, set[str]] = defaultdict(set)
        self._fixtures: dict[Path, set[str]] = defaultdict(set)
        """The names that the tests of each module ask for."""
        self._parameters: dict[Path, set[str]] = defaultdict(set)
        self._without_cases: set[tuple[Path, str]] = set()
        """The functions that are skipped here, as with a list of parameters that is empty."""
        for item in items:
            self._take_in(item, coverage)

    def _take_in(self, item: pytest.Item, coverage: Coverage) -> None:
        try:
            setting = coverage.from_markers(item)[1].dir
        except AgentReplayError:  # A bad marker fails its own test.
            setting = self._setting
        module, function = item.path, function_of(names.name_in_module(item))
        self._owned.add(names.of_test(item, setting))
        self._functions[module].add(function)
        self._fixtures[module].update(map(names.plain_name, getattr(item, "fixturenames", ())))
        if case := getattr(item, "callspec", None):
            plain = (each for each in case.params.values() if isinstance(each, str | int | float))
            for text in case.id, *map(str, plain):
                self._parameters[module].update(text.split("-"))
            if _is_for_no_case(case):
                self._without_cases.add((module, function))

    def strays(self) -> dict[Path, str]:
        """All those of the project, each with the owner that it names."""
        return self._in(self._folders)

    def of_lost_functions(self) -> list[Path]:
        """The strays but those of lost cases, which may only be another platform's."""
        return [
            path
            for path, owner in self.strays().items()
            if function_of(owner) not in self._functions.get(self._folders[path.parent], ())
        ]

    def nearby(self) -> dict[Path, str]:
        """Those of the collected modules, and of any that are gone from their folders or above.

        It is quick enough for every run, since the cassettes of other modules are not read.
        """
        root, known = self._config.rootpath, set(self._functions)
        for folder in {each for module in known for each in module.parents}:
            if folder.is_relative_to(root):
                store = names.folder_for(folder / "any.py", root, self._setting).parent
                beside = (folder / f"{each.name}.py" for each in store.glob("*"))
                known.update(module for module in beside if not os.path.lexists(module))
        return self._in({names.folder_for(each, root, self._setting): each for each in known})

    def _in(self, folders: dict[Path, Path]) -> dict[Path, str]:
        """The strays in these folders, each of which is given with its module."""
        files = {path: folders[each] for each in folders for path in each.glob("*.jsonl")}
        links = set(filter(Path.is_symlink, files))
        shared = set(map(os.path.realpath, links))
        found = {}
        for path in sorted(files.keys() - self._owned - links):
            owner = proven_owner(path) or self._owner_of_unfinished(path)
            if owner and self._is_gone(files[path], owner) and os.path.realpath(path) not in shared:
                found[path] = owner
        return found

    def _owner_of_unfinished(self, path: Path) -> str:
        """The owner by the file's name, for a cassette whose test has never passed."""
        owner = owner_by_name(path)
        last, patterns = bare_name_of(owner), self._config.getini("python_functions")
        is_a_test = any(last.startswith(each) or fnmatch(last, each) for each in patterns)
        if not (is_a_test or names.fixture_of(owner)):
            return ""  # Such as a file that `use_cassette` opens.
        try:
            return "" if load(path).finishes else owner
        except AgentReplayError:
            return ""

    def _is_gone(self, module: Path, owner: str) -> bool:
        if not os.path.lexists(module):
            return self._is_module_gone(module)
        if names.fixture_of(owner):
            return self._is_fixture_gone(module, owner)
        function, collected = function_of(owner), self._functions.get(module, set())
        if function in collected:
            return (module, function) not in self._without_cases
        if "." in function or function == module.stem:
            return False  # A doctest, which is collected only on request.
        definitions = self._definitions(module)
        if not collected and re.search(r"import \*|globals\(\)|setattr\(", definitions.source):
            return False  # Only an import would show its tests.
        return not definitions.may_hold(function, collected)

    def _is_module_gone(self, module: Path) -> bool:
        if module.name == "conftest.py":
            return True
        # An installed plugin's fixtures are filed under the name of its module, at the root.
        is_a_plugin = module.parent == self._config.rootpath and module.stem in self._plugins
        if is_a_plugin or not modules.is_test_module(self._config, module):
            return False
        # A module of that name may keep its cassettes here, by a marker.
        unseen = self._by_name.get(module.name, set()) - self._functions.keys()
        return not any("dir=" in self._definitions(each).source for each in unseen)

    def _is_fixture_gone(self, module: Path, owner: str) -> bool:
        name, _, parameters = owner.removeprefix(names.FIXTURE_PREFIX).partition("[")
        *around, fixture = name.split(".")
        definitions, is_collected = self._definitions(module), module in self._functions
        if around and not is_collected and modules.is_test_module(self._config, module):
            return False  # It may be defined elsewhere, and be used without being named.
        if around and around[0] not in {*definitions.names, *self._module_names}:
            return True  # Its class.
        asked = self._fixtures.get(module, set())
        is_quoted = re.search(rf"""["']{re.escape(fixture)}["']""", definitions.source)
        if not (fixture in asked or fixture in definitions.names or is_quoted):
            return True
        if not (parameters and is_collected and fixture in asked):
            return False
        lacking = set(parameters.removesuffix("]").split("-")) - self._parameters[module]
        return any(each.isascii() and not _MADE_UP.fullmatch(each) for each in lacking)

    @cached_property
    def _folders(self) -> dict[Path, Path]:
        """Each folder of cassettes in the project, with its module."""
        root = self._config.rootpath
        return folders_of_cassettes(self._config, self._setting, [root], self._functions)

    @cached_property
    def _plugins(self) -> set[str]:
        of_tests = {module.stem for module in self._functions}
        return {name.replace(".", "_") for name in list(sys.modules)} - of_tests

    @cached_property
    def _module_names(self) -> set[str]:
        """A fixture that is defined outside its tests' module has that file's name before it."""
        return {
            "conftest",
            *self._plugins,
            *(each.rpartition(".")[2] for each in list(sys.modules)),
        }

    @cached_property
    def _by_name(self) -> dict[str, set[Path]]:
        found = defaultdict(set)
        for module in modules.under(self._config, [self._config.rootpath]):
            found[module.name].add(module)
        return found


def _is_for_no_case(case: object) -> bool:
    """pytest makes up one skipped case for an empty list of parameters."""
    values = getattr(case, "params", {}).values()
    return any(type(value).__name__ == "NotSetType" for value in values)
