"""Another recorder's interactions, recorded by our engine as if they had just happened."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

from .._cassette.lines import Line
from .._engine.answer import Answer
from .._engine.file import CassetteFile
from .._engine.hooks import installed_hooks
from .._engine.scope import Scope, scope_of
from .._engine.session import Borrowed, Session
from .._matching.content import parse_request
from .._support.errors import AgentReplayError, Refusal
from .._support.hosts import target_of
from .._support.model import Content, Mode
from .._support.settings import Settings
from .interaction import Interaction


class _DatedFile(CassetteFile):
    """A call is as old as its answer, not as its import."""

    at = ""

    def append(self, line: Line, content: Content | None = None, *, sync: bool = False) -> None:
        if line.key:
            line.at = self.at
        super().append(line, content)


def as_cassette(interactions: Sequence[Interaction], root: Path, settings: Settings) -> bytes:
    """A finished cassette, with the keys and the redaction of any other."""
    if not interactions:
        raise AgentReplayError("it holds no calls")
    with tempfile.TemporaryDirectory(prefix="agent-replay-") as folder:
        file = _DatedFile(Path(folder, "import.jsonl"))
        session = Session(file, Mode.RECORD, settings, installed_hooks(), root=str(root))
        for each in interactions:
            session.secrets.learn_headers(each.request.headers.items())
            session.secrets.learn_response(each.response)
        try:
            for each in interactions:
                _record(each, session, file)
            session.close(passed=True)
        except Refusal as halt:
            raise AgentReplayError(str(halt)) from None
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
    targets = [target_of(each.request.url) for each in interactions]
    left_alone = {
        target.host: None
        for target in targets
        if scope_of(target, settings.live_hosts, settings.record_hosts)
        not in (Scope.CAPTURE, Scope.CAPTURE_IF_MODEL)
    }
    if left_alone:
        notes.append(
            f"some calls to {', '.join(left_alone)} are not captured by default. "
            "To replay them, add the host to agent_replay_record_hosts."
        )
    return notes


def _record(interaction: Interaction, session: Session, file: _DatedFile) -> None:
    file.at = interaction.at
    session.fallback = lambda *_: Borrowed(Answer(interaction.response), drifted=False)
    session.decide("call", parse_request(interaction.request), interaction.request)
