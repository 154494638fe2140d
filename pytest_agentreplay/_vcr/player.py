"""Another recorder's cassette as a fallback. As that recorder would, it plays the first match."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._engine.answer import Answer
from .._engine.draft import Draft
from .._engine.drift import changes
from .._engine.scope import Scope, scope_of
from .._engine.sources import Borrowed
from .._explain.advice import Advice
from .._matching.matcher import Matcher, Unmatched
from .._matching.shapes import Shape
from .._matching.stored import StoredForms
from .._support.errors import CassetteMiss
from .._support.hosts import HostRule, target_of
from .._support.model import Request
from .._support.printable import shown
from .._support.settings import Settings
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
    """The player of a test's vcrpy files. If it has none, `paths` are those looked for."""

    def __init__(
        self, draft: Draft, advice: Advice, paths: Sequence[Path], options: Options
    ) -> None:
        self._advice = advice
        self._draft = draft
        self._paths = paths
        self._options = options
        self._unplayed = [each for path in paths if path.exists() for each in read(path)]
        self._count = len(self._unplayed)
        self._seen: dict[int, _Seen] = {}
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

    def local_services(self, settings: Settings) -> dict[str, HostRule]:
        """The loopback servers that it recorded, and that we would leave alone."""
        found = {}
        for target in (target_of(each.request.url) for each in self._unplayed):
            scope = scope_of(target, settings)
            if scope is Scope.LEAVE and not any(r.covers(target) for r in settings.live_hosts):
                found[f"localhost:{target.port}"] = HostRule(target.host, target.port)
        return found

    def borrow(self, request: Request, unmatched: Unmatched, matcher: Matcher) -> Borrowed:
        today = self._see(_as_saved(request, self._options), matcher)
        for each in self._unplayed:
            if id(each) not in self._seen:
                self._seen[id(each)] = self._see(each.request, matcher)
        matches = [each for each in self._unplayed if self._matches(each, today)]
        if not matches:
            raise self._miss(unmatched)
        if self._has_own_matchers:  # We cannot run those, but an equal request satisfies any.
            matches.sort(key=lambda each: self._seen[id(each)].shape.hash != today.shape.hash)
        interaction = matches[0]
        if not self._options.values.get("allow_playback_repeats"):
            self._unplayed.remove(interaction)
        if interaction.has_request_body:
            changed = changes(self._seen[id(interaction)].shape, today.shape)
        else:
            changed = ["unknown, since the source kept no request body"]
        answer = Answer(interaction.response)
        self._draft.borrowed.append(
            Borrowed(answer, bool(changed), changed, interaction.at or None)
        )
        return self._draft.borrowed[-1]

    def _matches(self, interaction: Interaction, today: _Seen) -> bool:
        stored = self._seen[id(interaction)]
        aspects = self._aspects if interaction.has_request_body else self._aspects - {"body"}
        return all(stored.aspects[name] == today.aspects[name] for name in aspects)

    def _see(self, request: Request, matcher: Matcher) -> _Seen:
        secrets, parsed = matcher.forms.secrets, self._options.parse(request)
        secrets.learn_headers(request.headers.items())
        for credential in parsed.credentials:
            secrets.learn(credential)
        content = StoredForms(secrets, None).of(parsed.content).content
        content.headers = {}
        shape = matcher.loose.today(content, ())
        target = target_of(content.url)
        aspects = {name: getattr(target, name) for name in _ADDRESS}
        aspects |= {"method": content.method, "query": shape.content.query}
        return _Seen(shape, aspects | {"body": canonical(shape.content.body)})

    def _miss(self, unmatched: Unmatched) -> CassetteMiss:
        content = unmatched.stored.content
        files = ", ".join(map(shown, self._paths))
        if not any(path.exists() for path in self._paths):
            cause, detail = "no vcrpy cassette", f"looked for: {files}"
        else:
            cause = "not in its vcrpy cassette"
            detail = (
                f"source: {files}\n  {len(self._unplayed)} of its {self._count} calls are "
                f"unplayed, and none matches on {', '.join(sorted(self._aspects))}."
            )
        return CassetteMiss(
            f"No vcrpy recording answers {content.method} {content.url}\n  {detail}\n"
            f"  To record the test: {self._advice.record()}",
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
