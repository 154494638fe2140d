"""A class, module, package or session fixture has a cassette of its own.

Whichever test sets it up, and on however many workers, it gets the same answers.
"""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import pytest

from .._engine import active
from .._engine.session import Session
from .._errors import AgentReplayError, Halt
from .._model import Mode
from .._redact.secrets import Secrets
from . import names
from .coverage import Plan
from .parameters import parameter_id
from .renewal import Renewal
from .turns import Turns

if TYPE_CHECKING:
    from .run import Run


@dataclass(eq=False)
class _Fixture:
    definition: pytest.FixtureDef[Any]
    node: Any
    parameters: list[str]
    opener: object
    """The run of a test that set it up."""
    session: Session | None = None
    held_back: bool = False
    """It would be renewed, but only some of its tests run."""
    passed: bool = False
    halts_at_setup: list[Halt] = field(default_factory=list)
    told: object = None
    """The last run of a test that failed for those."""


class WideFixtures:
    def __init__(self, run: Run, renewal: Renewal) -> None:
        self._run = run
        self._alive: list[_Fixture] = []
        self._torn_down: list[_Fixture] = []
        self._users: dict[tuple[str, Any], list[pytest.Item]] | None = None
        self._turns = Turns(run.config)
        self._renewal = renewal

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: Any
    ) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        if fixturedef.scope == "function" or self._run.test is None:
            return (yield from _cleaning_up(fixturedef, request))
        fixture = self._open(fixturedef, request)
        self._alive.append(fixture)
        # Finalizers run in reverse, so these two bracket the fixture's own teardown.
        teardown = contextlib.ExitStack()
        request.addfinalizer(lambda: self._after_teardown(fixture, teardown))
        try:
            with self._run.entered(fixture.session), self._turns.taken_by(fixture.session):
                value = yield from _cleaning_up(fixturedef, request)
            fixture.passed = True
            return value
        finally:
            fixture.halts_at_setup = list(fixture.session.halts) if fixture.session else []
            for waiting in filter(None, active.stack):
                _share_secrets(fixture, waiting)
            request.addfinalizer(lambda: self._before_teardown(fixture, teardown))

    def halts_for(self, item: pytest.Item, *, failed: bool) -> list[Halt]:
        """At the end of a phase: the misses of the fixtures that it set up, used or tore down."""
        halts, test = [], self._run.test
        for each in self._alive:
            renewing = each.session and self._renewal.renews(each.session.tape.path)
            untold = each.halts_at_setup and each.told is not test
            if (renewing or untold) and (
                each.opener is test or each.definition.argname in names.fixtures_used_by(item)
            ):
                if each.session and renewing:
                    self._renewal.note_users(each.session.tape.path, [item])
                if untold:
                    halts += each.halts_at_setup
                    each.told = test
        while self._torn_down:
            halts += self._close(self._torn_down.pop(0), failed=failed)
        return halts

    def share_secrets_with(self, session: Session) -> None:
        """A test may quote the token that a fixture fetched."""
        for fixture in self._alive:
            _share_secrets(fixture, session)

    def finish(self) -> None:
        for fixture in self._torn_down:
            self._close(fixture, failed=False)
        self._torn_down.clear()
        self._turns.finish()

    def _open(self, fixturedef: pytest.FixtureDef[Any], request: Any) -> _Fixture:
        node, test = request.node, self._run.test
        assert test
        # A fixture is set up again for each parameter of those that it builds on.
        parameters = [
            parameter
            for each in self._alive
            if each.definition.argname in fixturedef.argnames
            for parameter in each.parameters
        ]
        if hasattr(request, "param"):
            find, variables = node.ihook.pytest_agent_replay_redact, self._run.coverage.project
            parameters.append(parameter_id(fixturedef, request, Secrets(find, variables.secrets)))
        fixture = _Fixture(fixturedef, node, parameters, test)
        users = self._users_of(fixturedef.argname, node) or [test.item]
        plan = next(filter(None, map(self._plan, users)), None)
        if plan is None:
            return fixture
        plan = self._run.coverage.for_fixture(node, plan)
        name = names.fixture_name(fixturedef, node, parameters)
        path = names.of_fixture(fixturedef, node, name, plan.settings.dir)
        if plan.mode is Mode.FRESH and path.exists():
            if fixturedef.argname not in getattr(test.item, "fixturenames", ()):
                # It was asked for by `getfixturevalue`, as any test in its scope may do.
                users = [item for item in node.session.items if node in item.listchain()]
            if all(user.mode is Mode.FRESH for user in filter(None, map(self._plan, users))) and (
                self._renewal.runs_whole(fixturedef, node)
            ):
                self._renewal.note_users(path, users)
                if test.session:
                    self._renewal.hold_back(test.item, test.session)
            else:
                plan, fixture.held_back = replace(plan, mode=Mode.RECORD), True
        fixture.session = self._run.open(path, plan, node, names.FIXTURE_PREFIX + name)
        return fixture

    def _plan(self, item: pytest.Item) -> Plan | None:
        try:
            plan = self._run.coverage.plan(item)
        except AgentReplayError:
            return None  # That test will say so itself.
        return plan if plan and plan.mode is not Mode.OFF else None

    def _users_of(self, name: str, node: Any) -> list[pytest.Item]:
        if self._users is None:
            self._users = {}
            for item in node.session.items:
                chain = item.listchain()
                for fixture_name in getattr(item, "fixturenames", ()):
                    for parent in chain:
                        self._users.setdefault((fixture_name, parent), []).append(item)
        return self._users.get((name, node), [])

    def _before_teardown(self, fixture: _Fixture, teardown: contextlib.ExitStack) -> None:
        teardown.enter_context(self._run.entered(fixture.session))
        teardown.enter_context(self._turns.taken_by(fixture.session))

    def _after_teardown(self, fixture: _Fixture, teardown: contextlib.ExitStack) -> None:
        teardown.close()
        self._alive.remove(fixture)
        self._torn_down.append(fixture)

    def _close(self, fixture: _Fixture, *, failed: bool) -> list[Halt]:
        session = fixture.session
        if session is None:
            return []
        passed = fixture.passed and not failed
        self._run.close(session, fixture.node, passed=passed, accept=False)
        self._renewal.note_fixture(session, passed and not session.halts, fixture.held_back)
        return [] if fixture.told else list(session.halts)


def _share_secrets(fixture: _Fixture, session: Session) -> None:
    if fixture.session and fixture.session.sent:
        fixture.session.learn_secrets()
        session.secrets.take_from(fixture.session.secrets)


def _cleaning_up(fixturedef: pytest.FixtureDef[Any], request: Any) -> Generator[None, Any, Any]:
    """A task group wraps a miss in an exception after which pytest would skip its clean-up."""
    __tracebackhide__ = True
    try:
        return (yield)
    except BaseException as error:
        if fixturedef.cached_result is None and _holds_a_halt(error):
            failure = pytest.fail.Exception("A call of this fixture failed.", pytrace=False)
            cached: Any = (failure, None) if pytest.version_tuple >= (8, 3) else failure
            fixturedef.cached_result = None, fixturedef.cache_key(request), cached
            raise failure from None
        raise


def _holds_a_halt(error: BaseException) -> bool:
    return isinstance(error, Halt) or any(map(_holds_a_halt, getattr(error, "exceptions", ())))
