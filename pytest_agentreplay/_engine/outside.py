"""The calls of a pytest run that are made while no cassette is open."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Protocol

from .._providers import endpoints
from .._support.errors import CassetteMiss, Refusal
from .._support.hosts import Target, target_of
from .._support.model import Ending, Failure, Request
from .._support.settings import Settings
from .answer import Answer, local_answer
from .offline import why_not_live
from .parent import ParentProcess
from .playback import Playback
from .proof import is_a_proof
from .scope import Scope, scope_of
from .session import Session


class Ban(Protocol):
    """A ban on some addresses, for the tests that are left alone."""

    reaches_children: bool
    """Whether the children and native clients of the running test must be watched for it."""

    def covers(self, target: Target) -> bool: ...

    def refuse(self, target: Target) -> Refusal:
        """The exception to raise. It is also noted, so that swallowing it is no use."""


class Outside:
    """The receiver of such calls. `is_in_a_test` is true in a test that is left alone."""

    def __init__(
        self,
        settings: Settings,
        is_in_a_test: Callable[[], object],
        refused: Callable[[Refusal], None],
        *,
        covers_all: bool,
        offline: bool,
    ) -> None:
        self._is_in_a_test = is_in_a_test
        self._refused = refused
        self.settings = settings
        self._covers_all = covers_all
        self._offline = offline
        self.quiet = offline
        """Whether telemetry is answered here. Exporters send it well after their test."""
        self.on_probe: Callable[[], None] | None = None
        """While set, a call that would be refused fails as it would offline. This hears of it."""
        self.hosts: set[str] = set()
        """Those that a call went to unrecorded, which a test would have recorded."""
        self.fixtures: list[Session] = []
        """Those of the wide fixtures that are set up, which may serve a test that is left alone."""
        self.ban: Ban | None = None
        self.has_lent_placeholders = False
        """Whether a client that was built at import may have one, which must reach no host."""

    @property
    def refuses_models(self) -> bool:
        """Whether the run is a replay, and no test is running."""
        return self._offline and not self._is_in_a_test()

    def is_banned(self, target: Target) -> bool:
        return bool(self.ban and self._is_in_a_test() and self.ban.covers(target))

    def claims(self, target: Target) -> bool:
        scope = scope_of(target, self.settings)
        if scope is Scope.TELEMETRY:
            return True
        if scope is not Scope.LEAVE and (self.has_lent_placeholders or self._lenders()):
            return True
        if is_a_proof() and not target.loopback:
            return True
        if scope in (Scope.LEAVE, Scope.LIVE):
            return False
        if not self._watches():
            return self.is_banned(target)
        if endpoints.is_model_path(target.path) or endpoints.may_be_model_path(target.path):
            return True
        self.hosts.add(target.host)  # A library that fetches something as it is imported.
        return False

    def send(self, request: Request) -> Playback | None:
        target = target_of(request.url)
        refusal = why_not_live(request)
        scope = scope_of(target, self.settings, request.method)
        if scope is Scope.TELEMETRY:
            local = refusal or (self.quiet and not self._is_in_a_test())
            return Playback(local_answer()) if local else None
        if is_a_proof() and not target.loopback:
            return _as_if_offline()
        for fixture in self._lenders():
            if fixture.carries_a_stand_in(request):
                raise self._noted(_stand_in_refusal(target, fixture))
        if refusal and self.has_lent_placeholders:
            raise self._noted(Refusal(refusal))
        is_for_a_cassette = scope is Scope.CAPTURE or (
            scope is Scope.CAPTURE_IF_MODEL and names_a_model(request)
        )
        if self.ban and is_for_a_cassette and self.is_banned(target):
            raise self.ban.refuse(target)
        if not self._watches():
            return None  # It was claimed only because it might have been one of those.
        if endpoints.is_model_path(target.path) or names_a_model(request):
            if self.on_probe and (self._offline or refusal or not self._covers_all):
                self.on_probe()
                return _as_if_offline()
            if self._offline:
                raise self._noted(
                    CassetteMiss(
                        f"A call to {target.host} was made outside any test or fixture, "
                        "where no cassette is open.\n  Move it into a fixture, and record that."
                    )
                )
            if refusal:
                raise self._noted(Refusal(refusal))
        elif scope is Scope.CAPTURE_IF_MODEL:
            return None
        self.hosts.add(target.host)
        return None

    async def asend(self, request: Request) -> Playback | None:
        return self.send(request)

    def _lenders(self) -> list[Session]:
        """The fixtures that may have given the running test a stand-in."""
        return list(filter(_has_given_a_stand_in, self.fixtures)) if self._is_in_a_test() else []

    def _watches(self) -> bool:
        return bool(self._covers_all or self.on_probe) and not self._is_in_a_test()

    def _noted(self, refusal: Refusal) -> Refusal:
        self._refused(refusal)
        return refusal


class OutsideOfParent:
    """The receiver of such calls in a child process, which leaves them to its parent's."""

    def __init__(self, parent: ParentProcess) -> None:
        self._parent = parent

    def claims(self, target: Target) -> bool:
        return self._parent.claims(target)

    def send(self, request: Request) -> Playback | None:
        answer = self._parent.answer(request)
        return Playback(answer) if answer else None

    async def asend(self, request: Request) -> Playback | None:
        return self.send(request)


def _as_if_offline() -> Playback:
    failure = Failure("connect", "pytest-agent-replay keeps this run offline")
    return Playback(Answer(None, failure, Ending.FAILED))


def _has_given_a_stand_in(session: Session) -> bool:
    replayed = (call.line.volatile for call in session.calls() if call.replayed)
    return any(volatile and volatile.stand_ins for volatile in replayed)


def _stand_in_refusal(target: Target, fixture: Session) -> Refusal:
    return Refusal(
        f"A live call to {target.host} would carry a secret that {fixture.owner} replayed, "
        "which is only a stand-in.\n  The call was not made.\n"
        f"  To record the fixture with all its tests: {fixture.advice.fresh()}\n"
        "  To run them live, use --agent-replay-mode=off.",
        "a live call would carry a stand-in",
    )


def names_a_model(request: Request) -> bool:
    try:
        return endpoints.names_a_model(json.loads(request.body))
    except (ValueError, RecursionError):
        return False
