"""The scope of a wide fixture: which tests may use it, and whether this run has them all."""

from __future__ import annotations

import os
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Any

import pytest

from . import modules, names, options
from .options import COLLECTED


@dataclass(eq=False)
class WideFixture:
    """A wide fixture in one of its scopes."""

    definition: pytest.FixtureDef[Any]
    node: Any
    is_dynamic: bool
    """Whether it was asked for by `getfixturevalue`."""
    scopes: Scopes
    is_held_back: bool = False
    """Whether it would be renewed, but only some of its tests run."""

    @property
    def users(self) -> list[pytest.Item]:
        """If one test has asked for it by `getfixturevalue`, any test in its scope may."""
        if self.is_dynamic:
            return self.scopes.tests_in(self.node)
        return self.scopes.asking_for(self.definition.argname, self.node)

    @cached_property
    def runs_whole(self) -> bool:
        return self.scopes.runs_whole(self.definition, self.node)

    def may_renew(self) -> bool:
        """Ask this before replacing an answer, which a test outside this run may quote."""
        self.is_held_back = not self.runs_whole
        return self.runs_whole


class Scopes:
    """The tests that run and those that were left out, by scope. Ask only after collection.

    So it is no plugin: older versions of pytest read every property of one before they collect.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._collected_whole = True
        self._has_all_modules_under = cache(self._find_all_modules_under)

    def note_error_in_collection(self) -> None:
        self._collected_whole = False

    def tests_in(self, node: Any) -> list[pytest.Item]:
        """Those that run."""
        return self._running.get(node, [])

    def asking_for(self, name: str, node: Any) -> list[pytest.Item]:
        """The tests that run, and name the fixture."""
        return self._asking.get((name, node), [])

    def runs_whole(self, fixturedef: pytest.FixtureDef[Any], node: Any) -> bool:
        option, left_out = self._config.option, self._left_out.get(node, [])
        if not self._collected_whole or getattr(option, "lf", False):
            return False
        if fixturedef.scope in ("class", "module"):
            return not left_out and self._is_selected(node.path, names.name_in_module(node))
        home = names.home_of(fixturedef, node)
        is_local = modules.is_test_module(self._config, home)
        reach = home.parent if home.name == "conftest.py" else self._config.rootpath
        for item in left_out:
            # Any test that can see the fixture may ask for it by `getfixturevalue`.
            sees_it = item.path.is_relative_to(home if is_local else reach)
            if sees_it or fixturedef.argname in getattr(item, "fixturenames", ()):
                return False
        if is_local:
            return self._is_selected(home)
        return not (option.ignore or option.ignore_glob) and self._has_all_modules_under(reach)

    @cached_property
    def _running(self) -> dict[Any, list[pytest.Item]]:
        return _by_scope(self._session.items)

    @cached_property
    def _asking(self) -> dict[tuple[str, Any], list[pytest.Item]]:
        found: dict[tuple[str, Any], list[pytest.Item]] = {}
        for item in self._session.items:
            for key in product(getattr(item, "fixturenames", ()), item.listchain()):
                found.setdefault(key, []).append(item)
        return found

    @cached_property
    def _left_out(self) -> dict[Any, list[pytest.Item]]:
        running = set(self._session.items)
        collected = self._config.stash.get(COLLECTED, [])
        return _by_scope([item for item in collected if item not in running])

    @property
    def _session(self) -> pytest.Session:
        session: Any = self._config.pluginmanager.get_plugin("session")
        assert isinstance(session, pytest.Session)
        return session

    @cached_property
    def _arguments(self) -> dict[Path, set[str]]:
        """The names that the command line selects in each path. An empty one is for all."""
        found, here = defaultdict(set), self._config.invocation_params.dir
        for argument in self._config.args:
            path, _, name = argument.partition("::")
            found[Path(os.path.abspath(here / path))].add(name)
        return dict(found)

    def _is_selected(self, module: Path, name: str = "") -> bool:
        parts = name.split("::")
        around = {"::".join(parts[:depth]) for depth in range(len(parts) + 1)}
        given = (self._arguments.get(path, ()) for path in (module, *module.parents))
        return not all(map(around.isdisjoint, given))

    def _find_all_modules_under(self, reach: Path) -> bool:
        """A selected one may still have skipped itself, or be ignored by a conftest.py."""
        config, setting = self._config, options.settings(self._config).dir
        tops = [top for top in modules.test_paths(config) if top.is_relative_to(reach)]
        collected = {item.path for item in config.stash.get(COLLECTED, [])}
        for module in modules.under(config, tops or [reach]):
            has_cassettes = names.folder_for(module, config.rootpath, setting).exists()
            if not self._is_selected(module) or (has_cassettes and module not in collected):
                return False
        return True


def _by_scope(items: list[pytest.Item]) -> dict[Any, list[pytest.Item]]:
    found: dict[Any, list[pytest.Item]] = {}
    for item in items:
        for node in item.listchain():
            found.setdefault(node, []).append(item)
    return found
