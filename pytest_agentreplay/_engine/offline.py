"""What happens to calls that belong in no cassette: telemetry, tokens, and calls outside tests."""

from __future__ import annotations

import json
from collections.abc import Callable

from .._providers import endpoints
from .._providers.variables import placeholder_in
from .._secrets.names import is_secret_header
from .._secrets.stand_ins import REDACTED
from .._support.errors import CassetteMiss, Refusal
from .._support.hosts import Target, target_of
from .._support.model import Request, Response
from .._support.settings import Settings
from . import active
from .answer import Answer, local_answer
from .playback import Playback
from .scope import Scope, scope_of


def answer_login(target: Target, body: object, *, may_record: bool) -> Playback | None:
    """For a test that is offline. Only the first test to run logs in, so no cassette has it."""
    response = endpoints.stand_in_for_login(target, body, REDACTED)
    if response is None and may_record and not endpoints.is_metadata_service(target):
        return None  # The SDK saves what it gets, so a stand-in would spoil the user's login.
    return Playback(Answer(response or Response(404, (("content-length", "0"),), b"")))


def why_not_live(request: Request, target: Target) -> str | None:
    """A stand-in for a credential must not reach a real provider."""
    if target.loopback:
        return None
    secret = {name: value for name, value in request.headers.items() if is_secret_header(name)}
    credentials = " ".join(secret.values())
    variable = placeholder_in(f"{request.url} {credentials}") or placeholder_in(
        request.body[:4096].decode(errors="replace")
    )
    if variable:
        return (
            f"{variable} is not set, and a live call to {target.host} needs it.\n"
            f"  The call was not made. Set {variable}, and run again.\n"
            "  If your code loads it from a file, our placeholder may have been in the way: "
            "load it with override."
        )
    # Providers set cookies that they do not need back, and a resumed recording has replayed some.
    tokens = (value for name, value in secret.items() if name != "cookie")
    if any(REDACTED in text for text in (request.url, *tokens)):
        return (
            f"A live call to {target.host} would carry a replayed token, which is redacted.\n"
            "  The call was not made. Run this test alone with --record, or with --fresh."
        )
    return None


class Outside:
    """Receives the calls of a pytest run that are made while no cassette is open."""

    def __init__(
        self,
        settings: Settings,
        *,
        covers_all: bool,
        offline: bool,
        on_halt: Callable[[Refusal], None] = lambda halt: None,
    ) -> None:
        self._on_halt = on_halt
        self._settings = settings
        self._covers_all = covers_all
        self._offline = offline
        self.quiet = offline
        """Whether telemetry is answered here. Exporters send it well after their test."""
        self.hosts: set[str] = set()
        """Those that a call went to unrecorded, which a test would have recorded."""

    def claims(self, target: Target) -> bool:
        scope = self._scope(target)
        if scope is Scope.TELEMETRY:
            return True
        if scope in (Scope.LEAVE, Scope.LIVE) or active.stack or not self._covers_all:
            return False
        if endpoints.is_model_path(target.path) or endpoints.may_be_model_path(target.path):
            return True
        self.hosts.add(target.host)  # A library that fetches something as it is imported.
        return False

    def send(self, request: Request) -> Playback | None:
        target = target_of(request.url)
        refusal = why_not_live(request, target)
        if self._scope(target) is Scope.TELEMETRY:
            local = refusal or (self.quiet and not active.stack)
            return Playback(local_answer()) if local else None
        if endpoints.is_model_path(target.path) or _names_a_model(request):
            if self._offline:
                raise self._noted(
                    CassetteMiss(
                        f"A call to {target.host} was made outside any test or fixture, "
                        "where no cassette is open.\n  Move it into a fixture, and record that."
                    )
                )
            if refusal:
                raise self._noted(Refusal(refusal))
        elif self._scope(target) is Scope.CAPTURE_IF_MODEL:
            return None
        self.hosts.add(target.host)
        return None

    def _noted(self, halt: Refusal) -> Refusal:
        self._on_halt(halt)
        return halt

    def _scope(self, target: Target) -> Scope:
        return scope_of(target, self._settings.live_hosts, self._settings.record_hosts)


def _names_a_model(request: Request) -> bool:
    try:
        return endpoints.names_a_model(json.loads(request.body))
    except (ValueError, RecursionError):
        return False
