"""The cassettes of a pytest run: how one is opened, put in force and closed."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest
from msgspec import Struct, field

from .._api.opening import OpenCassette, open_cassette
from .._engine.file import file_for
from .._engine.runtime import runtime
from .._engine.session import Observer, Session, Setup
from .._explain.advice import Advice
from .._providers.variables import Placeholders, placeholders, raw_environment
from .._support.model import Mode
from . import commands, names, options
from .coverage import Coverage, Plan
from .journal import RunJournal
from .runner import Pytest
from .scopes import WideFixture

if TYPE_CHECKING:
    from .strays import Strays


class RunningTest(Struct, eq=False):
    """One run of a test, from its set-up to its teardown."""

    item: pytest.Item
    cassette: OpenCassette | None = None
    passed: bool = True
    called: bool = False
    is_served: bool = False
    """Whether a wide fixture that it uses has made calls."""
    reported: int = 0
    """How many of its refusals have failed a phase."""
    bad_marker: str = ""
    exit: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    @property
    def session(self) -> Session | None:
        return self.cassette.session if self.cassette else None


class Cassettes:
    """What tests and wide fixtures get their sessions from."""

    def __init__(self, config: pytest.Config, coverage: Coverage) -> None:
        self.config = config
        self.coverage = coverage
        self.test: RunningTest | None = None
        self._of_fixtures: dict[tuple[str, Any], set[Path]] = {}
        """By the fixture's name and the node of its scope."""
        self._offline: dict[str, str] = {}
        self._offline_in: object = None
        """The last placeholders for a replay, and the environment that they were for."""
        self.journal = RunJournal(config)
        # It parses the whole command line, which may name each test that misses.
        self._flag_for = functools.cache(functools.partial(options.flag_for, config))

    def open(
        self,
        path: Path,
        plan: Plan,
        node: Any,
        owner: str,
        *more: Observer,
        fixture: WideFixture | None = None,
    ) -> OpenCassette:
        assert self.test
        if fixture:
            self._of_fixtures.setdefault((fixture.definition.argname, node), set()).add(path)
        advice, file = self._advice(node, path), file_for(path, plan.mode)
        setup = Setup(file, plan.mode, plan.settings, node.ihook, owner, advice, runner=Pytest())
        setup.is_wide = not isinstance(node, pytest.Item)
        self.config.hook.pytest_agentreplay_opening(setup=setup, node=node, fixture=fixture)
        setup.observers += more
        name = owner if setup.is_wide else node.nodeid.replace(names.name_in_module(node), owner)
        return open_cassette(setup, self.journal.log_for(name, plan.mode))

    def close(self, cassette: OpenCassette, node: Any, *, passed: bool, accept: bool) -> None:
        session = cassette.session
        session.close(passed=passed, accept=accept)
        passed = passed and not session.refusals
        self.config.hook.pytest_agentreplay_closed(session=session, node=node, passed=passed)
        # A forked test ends with its process, and so cannot leave its hits to a later write.
        cassette.events.flush(session, may_wait=passed and not options.may_fork(self.config))

    def fixtures_around(self, node: Any) -> set[Path]:
        """The cassettes of the wide fixtures that a test has used.

        For a wider node, those that the running test has used, in that scope or around it.
        """
        running = self.test.item if self.test else None
        item = node if isinstance(node, pytest.Item) else running
        used = names.fixtures_used_by(item) if item else []
        keys = itertools.product(used, node.listchain())
        return {path for key in keys for path in self._of_fixtures.get(key, ())}

    @contextlib.contextmanager
    def entered(self, session: Session | None) -> Iterator[None]:
        """Calls go to `session` within, and unset keys have placeholders if it replays."""
        with contextlib.ExitStack() as stack:
            for_all = self.config.stash.get(options.PLACEHOLDERS, None)
            if session is None or session.mode is Mode.OFF or not session.settings.placeholders:
                if for_all and not runtime.sessions:
                    for_all.unset()
                    stack.callback(for_all.set)
            elif not for_all or None in runtime.sessions:
                own = Placeholders(self._placeholders(session.mode))
                own.set()
                stack.callback(own.unset)
            self.config.hook.pytest_agentreplay_switching()
            stack.enter_context(runtime.in_force(session))
            stack.callback(self.config.hook.pytest_agentreplay_switching)
            yield

    def _placeholders(self, mode: Mode) -> dict[str, str]:
        """They take longer to work out than a test to replay, and most tests have the same."""
        if mode.may_record:  # A login or a `.env` may have come since the last test.
            return placeholders(may_record=True, root=self.config.rootpath)
        if (environment := raw_environment()) != self._offline_in:
            self._offline_in = dict(environment)
            self._offline = placeholders(may_record=False, root=self.config.rootpath)
        return self._offline

    def _advice(self, node: Any, path: Path) -> Advice:
        def command(flag: str, target: Any) -> str:
            is_folder = isinstance(target, pytest.Session | pytest.Directory)
            name = "" if is_folder else names.name_in_module(target)
            place = _relative(target.path, self.config.invocation_params.dir)
            selection = commands.quoted(f"{place}::{name}" if name else str(place))
            return f"pytest {flag} {selection}"

        def other_names() -> list[Path]:
            return self._strays.named_like(path)

        inipath = self.config.inipath
        return Advice(
            record=lambda: command(commands.UPDATE, node),
            fresh=lambda: command(self._flag_for("fresh"), node),
            update=lambda: command(commands.UPDATE, node),
            prune=lambda: command("--agent-replay-prune", node),
            settings_file=inipath or Path("pyproject.toml"),
            other_names=other_names,
            shows_all=self.config.option.verbose > 1,
        )

    @functools.cached_property
    def _strays(self) -> Strays:
        from .strays import Strays

        return Strays(self.config, self.coverage.project.dir)


def is_opened_by_hand(session: Session) -> bool:
    """Whether `use_cassette` has opened its file too, and so may have made the recorded calls."""
    by_hand = runtime.project.opened_by_hand if runtime.project else ()
    return bool(by_hand) and os.path.realpath(session.path) in by_hand


def _relative(path: Path, start: Path) -> Path:
    """`relpath` may look at the working folder, and a miss may arise on an event loop."""
    for ups, top in enumerate((start, *start.parents)):
        if path.is_relative_to(top):
            return Path(*[".."] * ups, path.relative_to(top))
    return path
