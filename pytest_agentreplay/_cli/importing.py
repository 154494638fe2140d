"""Another recorder's interactions, recorded by our engine as if they had just happened."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .._api.opening import open_cassette
from .._cassette.lines import Unstored
from .._engine.answer import Answer
from .._engine.fallback import Borrowed
from .._engine.file import CassetteFile
from .._engine.hooks import installed_hooks
from .._engine.scope import Scope, scope_of
from .._engine.session import Setup
from .._matching.content import parse_request
from .._matching.matcher import Matcher, Unmatched
from .._support.errors import AgentReplayError, Refusal
from .._support.hosts import target_of
from .._support.model import Mode, Request
from .._support.settings import Settings
from .._vcr.interaction import Interaction


class _Imported:
    """The fallback that gives each interaction's own response, as old as it was."""

    def __init__(self, interactions: Sequence[Interaction]) -> None:
        self._waiting = iter(interactions)

    def borrow(self, request: Request, unmatched: Unmatched, matcher: Matcher) -> Borrowed:
        interaction = next(self._waiting)
        # Its recorder may have filtered any header out, or put another value in its place.
        return Borrowed(
            Answer(interaction.response),
            at=interaction.at,
            unstored=(Unstored.HEADERS,),
            is_sent_today=False,
        )


def as_cassette(interactions: Sequence[Interaction], root: Path, settings: Settings) -> bytes:
    """A finished cassette, with the keys and the redaction of any other."""
    if not interactions:
        raise AgentReplayError("it holds no calls")
    with tempfile.TemporaryDirectory(prefix="agent-replay-") as folder:
        file, fallback = CassetteFile(Path(folder, "import.jsonl")), _Imported(interactions)
        setup = Setup(file, Mode.RECORD, settings, installed_hooks(), fallback=fallback)
        session = open_cassette(setup, root=str(root)).session
        with session.secrets() as secrets:
            for each in interactions:
                secrets.learn_headers(each.request.headers.items())
                secrets.learn_response(each.response)
        with contextlib.suppress(Refusal):
            for each in interactions:
                session.decide(parse_request(each.request), each.request)
        session.close(passed=True)
        if session.refusals:
            raise AgentReplayError(str(session.refusals[0]))
        return file.path.read_bytes()


def caveats(interactions: Sequence[Interaction], settings: Settings) -> list[str]:
    """Why some of these calls will not replay as they are."""
    notes = []
    bodiless = [str(n) for n, each in enumerate(interactions, 1) if not each.has_request_body]
    if bodiless:
        notes.append(
            f"the source kept no request body for call {', '.join(bodiless)}, so a request that "
            "has one will miss. `pytest --agent-replay-from-vcr` takes bodies from the test."
        )
    calls = [(target_of(each.request.url), each.request.method) for each in interactions]
    left_alone = {
        target.host: None
        for target, method in calls
        if scope_of(target, settings, method) not in (Scope.CAPTURE, Scope.CAPTURE_IF_MODEL)
    }
    if left_alone:
        notes.append(
            f"some calls to {', '.join(left_alone)} are not captured by default. "
            "To replay them, add the host to agent_replay_record_hosts."
        )
    return notes
