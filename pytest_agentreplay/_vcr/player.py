"""Answers from another recorder's cassette as that recorder would: the first unplayed match."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._engine.answer import Answer
from .._engine.draft import Borrowing, Draft
from .._engine.drift import changes
from .._engine.session import Borrowed, Session, shown
from .._matching.matcher import Unmatched
from .._matching.shapes import Shape
from .._matching.stored import StoredForms
from .._support.errors import CassetteMiss
from .._support.hosts import HostRule, target_of
from .._support.model import Request
from .._wire.canonical import canonical
from .interaction import Interaction
from .options import STANDARD_MATCHERS, Options
from .reading import read

_ADDRESS = "scheme", "host", "port", "path", "query"
_ALIASES = {"uri": _ADDRESS, "url": _ADDRESS, "raw_body": ("body",), "json_body": ("body",)}


@dataclass(frozen=True, slots=True)
class _Seen:
    """A request as the matchers see it, after the filters."""

    shape: Shape
    aspects: dict[str, Any]


class Player:
    """A session's fallback. `paths` are the files that the test has, or else those looked for."""

    def __init__(
        self, session: Session, draft: Draft, paths: Sequence[Path], options: Options
    ) -> None:
        self._session = session
        self._draft = draft
        self._paths = paths
        self._options = options
        self._unplayed = [each for path in paths if path.exists() for each in read(path)]
        self._count = len(self._unplayed)
        self._seen: dict[int, _Seen] = {}
        self._forms = StoredForms(session.secrets, None)
        matchers = options.listed("match_on") or ["method", "uri"]
        matchers += options.listed("additional_matchers")
        standard = [name for name in matchers if name in STANDARD_MATCHERS]
        self._has_own_matchers = len(standard) < len(matchers)
        # Headers are never compared: which of them a cassette kept depends on its client.
        self._aspects = {
            aspect
            for name in standard + ["method", "path"] * self._has_own_matchers
            for aspect in _ALIASES.get(name, (name,))
        } - {"headers"}

    def local_services(self) -> dict[str, HostRule]:
        """The loopback servers that it recorded, and that we would leave alone."""
        from .._engine.scope import Scope, scope_of

        settings, found = self._session.settings, {}
        for target in (target_of(each.request.url) for each in self._unplayed):
            scope = scope_of(target, settings.live_hosts, settings.record_hosts)
            if scope is Scope.LEAVE and not any(r.covers(target) for r in settings.live_hosts):
                found[f"localhost:{target.port}"] = HostRule(target.host, target.port)
        return found

    def __call__(self, request: Request, unmatched: Unmatched) -> Borrowed:
        today = self._see(_as_saved(request, self._options))
        matches = [each for each in self._unplayed if self._matches(each, today)]
        if not matches:
            raise self._miss(unmatched)
        if self._has_own_matchers:  # We cannot run those, but an equal request satisfies any.
            matches.sort(key=lambda each: self._stored(each).shape.hash != today.shape.hash)
        interaction = matches[0]
        if not self._options.values.get("allow_playback_repeats"):
            self._unplayed.remove(interaction)
        if interaction.has_request_body:
            changed = changes(self._stored(interaction).shape, today.shape)
        else:
            changed = ["unknown, since the source kept no request body"]
        self._draft.borrowings[unmatched.key] = Borrowing(changed, interaction.at)
        return Borrowed(Answer(interaction.response), drifted=bool(changed))

    def _matches(self, interaction: Interaction, today: _Seen) -> bool:
        stored = self._stored(interaction)
        aspects = self._aspects if interaction.has_request_body else self._aspects - {"body"}
        return all(stored.aspects[name] == today.aspects[name] for name in aspects)

    def _stored(self, interaction: Interaction) -> _Seen:
        if id(interaction) not in self._seen:
            self._seen[id(interaction)] = self._see(interaction.request)
        return self._seen[id(interaction)]

    def _see(self, request: Request) -> _Seen:
        session, parsed = self._session, self._options.parse(request)
        session.secrets.learn_headers(request.headers.items())
        for credential in parsed.credentials:
            session.secrets.learn(credential)
        content = self._forms.stable(parsed.content).content
        content.headers = {}
        shape = session.matcher.loose.today(content, ())
        target = target_of(content.url)
        aspects = {name: getattr(target, name) for name in _ADDRESS}
        aspects |= {"method": content.method, "query": shape.content.query}
        return _Seen(shape, aspects | {"body": canonical(shape.content.body)})

    def _miss(self, unmatched: Unmatched) -> CassetteMiss:
        session, content = self._session, unmatched.stable.content
        files = ", ".join(map(shown, self._paths))
        if not any(path.exists() for path in self._paths):
            cause, detail = "no vcrpy cassette", f"looked for: {files}"
        else:
            cause = "not in its vcrpy cassette"
            detail = (
                f"source: {files}\n  {len(self._unplayed)} of its {self._count} calls are "
                f"unplayed, and none matches on {', '.join(sorted(self._aspects))}."
            )
        return session.halt(
            CassetteMiss,
            f"No vcrpy recording answers {content.method} {content.url}\n  {detail}\n"
            f"  To record the test: {session.advice.record()}",
            cause,
        )


def _as_saved(request: Request, options: Options) -> Request:
    """After the suite's own `before_record_request`, which often rewrites the address."""
    functions = options.listed("before_record_request") or options.listed("before_record")
    if not functions:
        return request
    try:
        from vcr.request import Request as Theirs  # type: ignore[import-untyped]
    except ImportError:
        return request
    theirs = Theirs(request.method, request.url, request.body or None, dict(request.headers))
    for function in functions:
        if (theirs := function(theirs)) is None:
            return request
    body = theirs.body.encode() if isinstance(theirs.body, str) else theirs.body or b""
    headers = {name.lower(): str(value) for name, value in theirs.headers.items()}
    kind = {name: request.headers[name] for name in ["content-type"] if name in request.headers}
    return Request(theirs.method, theirs.uri, kind | headers, body)
