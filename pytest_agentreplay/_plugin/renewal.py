"""`--fresh` for wide fixtures. Tests quote their fixtures' answers, so they change together.

A fixture is renewed only when all of its scope runs, and its new cassette is accepted only with
those of all its tests.
"""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from .._engine.session import Session
from .._engine.tape import accept, new_path
from .._errors import AgentReplayError
from .._model import Mode
from . import COLLECTED, modules, names, options
from .summary import Summary


class Renewal:
    def __init__(self, config: pytest.Config, summary: Summary) -> None:
        self._config = config
        self._summary = summary
        self._collected_whole = True
        self._users: dict[str, dict[str, None]] = {}
        self._waiting: set[str] = set()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._collected_whole &= not report.failed

    def runs_whole(self, fixturedef: pytest.FixtureDef[Any], node: Any) -> bool:
        option = self._config.option
        if not self._collected_whole or getattr(option, "lf", False):
            return False
        running = set(node.session.items)
        collected = self._config.stash.get(COLLECTED, [])
        left_out = [item for item in collected if item not in running and node in item.listchain()]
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

    def note_users(self, path: Path, users: list[pytest.Item]) -> None:
        ids = dict.fromkeys(user.nodeid for user in users)
        self._users.setdefault(str(path), {}).update(ids)
        self._waiting.update(ids)

    def renews(self, path: Path) -> bool:
        return bool(self._users) and str(path) in self._users

    def hold_back(self, item: pytest.Item, session: Session) -> None:
        """A test's first cassette, too, quotes an answer that may yet be rejected."""
        if self.waits_for(item) and session.mode is Mode.FRESH and not session.sent:
            session.tape.target = new_path(session.tape.path)

    def waits_for(self, item: pytest.Item) -> bool:
        return item.nodeid in self._waiting

    def note_test(self, item: pytest.Item, session: Session | None, passed: bool) -> None:
        if not self.waits_for(item):
            return
        # A test that has no cassette quotes nothing, so it cannot be left behind.
        quotes = session is not None and session.tape.path.exists()
        new = str(session.tape.path) if session and session.tape.awaits_acceptance else ""
        ok = not quotes or (passed and not (session and session.halts))
        self._summary.tally.renewed_tests[item.nodeid] = (ok, new)

    def note_fixture(self, session: Session, passed: bool, held_back: bool) -> None:
        tally, path = self._summary.tally, str(session.tape.path)
        if held_back and session.sent:
            tally.held_back[path] = None
        if session.tape.awaits_acceptance:
            ok = tally.renewed_fixtures.get(path, [True])[0]
            tally.renewed_fixtures[path] = (bool(ok) and passed, list(self._users.get(path, ())))

    def finish(self) -> None:
        """On the controller, once every outcome is known."""
        if hasattr(self._config, "workerinput"):
            return
        tally = self._summary.tally
        fixtures, tests = dict(tally.renewed_fixtures), tally.renewed_tests
        bad = {
            user for _, users in fixtures.values() for user in users if not tests.get(user, [0])[0]
        }
        tally.in_the_way = sorted(bad)
        # A failure spreads from test to fixture to test, through all that share anything.
        while spoilt := [
            path for path, (ok, users) in fixtures.items() if not ok or bad & {*users}
        ]:
            for path in spoilt:
                bad.update(fixtures.pop(path)[1])
        good = [new for test, (ok, new) in tests.items() if new and ok and test not in bad]
        for path in [*fixtures, *good]:
            if path in tally.elsewhere:
                continue
            try:
                accept(Path(path))
            except AgentReplayError as error:
                tally.problems.append(str(error))
            else:
                tally.unaccepted.pop(path, None)
                tally.written[path] = None

    @cached_property
    def _arguments(self) -> list[tuple[Path, str]]:
        split = (argument.partition("::") for argument in self._config.args)
        here = self._config.invocation_params.dir
        return [(Path(os.path.abspath(here / path)), name) for path, _, name in split]

    def _is_selected(self, module: Path, name: str = "") -> bool:
        return any(
            module.is_relative_to(path) and (not part or f"{name}::".startswith(f"{part}::"))
            for path, part in self._arguments
        )

    def _has_all_modules_under(self, reach: Path) -> bool:
        """A selected one may still have skipped itself, or be ignored by a conftest.py."""
        config, setting = self._config, options.settings(self._config).dir
        tops = [top for top in modules.test_paths(config) if top.is_relative_to(reach)]
        collected = {item.path for item in config.stash.get(COLLECTED, [])}
        for module in modules.under(config, tops or [reach]):
            has_cassettes = names.folder_for(module, config.rootpath, setting).exists()
            if not self._is_selected(module) or (has_cassettes and module not in collected):
                return False
        return True
