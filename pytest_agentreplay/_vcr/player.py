"""Another recorder's cassette as a fallback.

Of the interactions that this recorder would match, it plays the one with the call's own question.
No answer is lent to one call if a later call turns out to have a better claim to it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._engine.answer import Answer
from .._engine.draft import Draft
from .._engine.drift import changes
from .._engine.fallback import Borrowed
from .._engine.scope import Scope, scope_of
from .._explain.advice import Advice
from .._matching.matcher import Matcher, Unmatched
from .._matching.shapes import Shape
from .._matching.stored import StoredForms
from .._providers import endpoints
from .._support.errors import CassetteMiss
from .._support.hosts import Target, target_of
from .._support.model import Request
from .._support.printable import shown
from .._support.settings import Settings
from .._wire.canonical import canonical
from .filters import filtered_request
from .interaction import Interaction
from .loading import load
from .messages import VcrRequest, our_request, their_request
from .options import STANDARD_MATCHERS, Options
from .pairing import Words, are_crossed, is_nearer, words_of
from .unreachable import failure_at

_ADDRESS = "scheme", "host", "port", "path", "query"
_ALIASES = {"uri": _ADDRESS, "url": _ADDRESS, "raw_body": ("body",), "json_body": ("body",)}


@dataclass(frozen=True, slots=True)
class _Seen:
    """A request as the matchers see it, after the filters."""

    request: VcrRequest
    shape: Shape
    aspects: dict[str, Any]
    words: Words


@dataclass(eq=False, slots=True)
class _Stored:
    """An interaction, and the call that has taken its answer."""

    name: str
    interaction: Interaction
    request: VcrRequest
    taken_by: _Seen | None = None


class Player:
    """The player of a test's vcrpy files. If it has none, `paths` are those looked for.

    `reserved` names the interactions that later calls had a better claim to, in earlier runs.
    """

    def __init__(
        self,
        draft: Draft,
        advice: Advice,
        paths: Sequence[Path],
        options: Options,
        reserved: list[str],
    ) -> None:
        self._advice = advice
        self._draft = draft
        self._paths = paths
        self._options = options
        self._reserved = reserved
        self._stored = [
            _Stored(f"{path.name}:{number}", each, request)
            for path in paths
            for number, each in enumerate(load(path, options))
            if (request := filtered_request(each.request, options))
        ]
        self._stored.sort(key=lambda each: each.name in reserved)
        self._seen: dict[_Stored, _Seen] = {}
        self.has_left_the_order = False
        """Whether a call got another answer than vcrpy would have given it."""
        names = options.listed("match_on") or ["method", *_ADDRESS]
        names += options.listed("additional_matchers")
        self._own = {name: options.matchers[name] for name in names if name in options.matchers}
        names = [name for name in names if name not in self._own]
        if not STANDARD_MATCHERS.issuperset(names):  # One that was registered out of our sight.
            names = [*STANDARD_MATCHERS.intersection(names), "method", "path"]
        self._aspects = {aspect for name in names for aspect in _ALIASES.get(name, (name,))}

    def interactions(self) -> list[Interaction]:
        return [each.interaction for each in self._stored]

    def knows(self, target: Target) -> bool:
        """Whether any interaction was with that host."""
        return any(each.request.host == target.host for each in self._stored)

    def unplayed(self, settings: Settings) -> list[Interaction]:
        """Without logins and telemetry, which are answered before any cassette is asked."""
        return [
            each.interaction
            for each in self._stored
            if not each.taken_by and _is_captured(each.interaction.request, self._options, settings)
        ]

    def borrow(self, request: Request, unmatched: Unmatched, matcher: Matcher) -> Borrowed:
        try:
            theirs = filtered_request(request, self._options) or their_request(request)
            today = self._see(request, theirs, matcher)
            for each in self._stored:
                if each not in self._seen:
                    self._seen[each] = self._see(each.interaction.request, each.request, matcher)
            matches = [each for each in self._stored if self._matches(each, today)]
        except Exception as error:  # An SDK would retry it, or swallow it.
            cause = "a vcr filter or matcher failed"
            raise CassetteMiss(f"The move stopped, since {cause}: {error!r:.200}", cause) from None
        repeats = self._options.values.get("allow_playback_repeats")
        free = [each for each in matches if repeats or not each.taken_by]
        if not free:
            target = target_of(request.url)
            if not self.knows(target) and (failure := failure_at(target)):
                return Borrowed(failure)
            raise self._miss(unmatched)
        chosen = self._choose(free, today)
        for each in matches:
            if each not in free and self._was_misplaced(each, today, chosen):
                raise self._misplaced(each, unmatched)
        self.has_left_the_order |= chosen is not free[0]
        chosen.taken_by, interaction = today, chosen.interaction
        if interaction.has_request_body:
            generated = matcher.around.machine.generated.generations
            changed = changes(self._seen[chosen].shape, today.shape, generated)
        else:
            changed = ["unknown, since the source kept no request body"]
        answer = Answer(interaction.response)
        self._draft.borrowed.append(
            Borrowed(answer, bool(changed), changed, interaction.at or None)
        )
        return self._draft.borrowed[-1]

    def _matches(self, stored: _Stored, today: _Seen) -> bool:
        # Which headers a cassette kept depends on its client, so they only break ties.
        left_out = {"headers"} if stored.interaction.has_request_body else {"headers", "body"}
        aspects = self._seen[stored].aspects
        if any(aspects[name] != today.aspects[name] for name in self._aspects - left_out):
            return False
        try:
            results = (matcher(today.request, stored.request) for matcher in self._own.values())
            return all(result is None or result for result in results)
        except AssertionError:
            return False

    def _choose(self, free: list[_Stored], today: _Seen) -> _Stored:
        def likeness(each: _Stored) -> tuple[bool, int]:
            headers = each.request.headers.items() if "headers" in self._aspects else ()
            same = sum(today.request.headers.get(name) == value for name, value in headers)
            return self._seen[each].shape.values == today.shape.values, same

        if equal := [each for each in free if self._is_equal(each, today)]:
            return max(equal, key=likeness)
        best = free[0]
        for each in free[1:]:
            best = each if self._prefers(today, each, best) else best
        return best

    def _is_equal(self, stored: _Stored, call: _Seen) -> bool:
        return self._seen[stored].shape.hash == call.shape.hash

    def _prefers(self, call: _Seen, one: _Stored, other: _Stored) -> bool:
        if self._is_equal(one, call) or self._is_equal(other, call):
            return not self._is_equal(other, call)
        are_known = one.interaction.has_request_body and other.interaction.has_request_body
        words = self._seen[one].words
        return are_known and is_nearer(call.words, words, than=self._seen[other].words)

    def _was_misplaced(self, taken: _Stored, today: _Seen, left: _Stored) -> bool:
        """Whether going on would leave this call and an earlier one with each other's answers."""
        earlier = taken.taken_by
        if not earlier or self._is_equal(taken, earlier) or self._is_equal(left, today):
            return False
        if self._prefers(today, taken, left):
            return self._is_equal(taken, today) or not self._prefers(earlier, taken, left)
        stored = self._seen[taken].words, self._seen[left].words
        return are_crossed((earlier.words, today.words), stored)

    def _see(self, original: Request, filtered: VcrRequest, matcher: Matcher) -> _Seen:
        secrets = matcher.around.secrets
        secrets.learn_headers(original.headers.items())
        for credential in self._options.parse(original).credentials:
            secrets.learn(credential)
        parsed = self._options.parse(our_request(filtered, original))
        content = StoredForms(secrets, None).of(parsed.content).content
        content.headers = {}
        shape = matcher.loose.today(content, ())
        target = target_of(content.url)
        aspects = {name: getattr(target, name) for name in _ADDRESS}
        aspects |= {"method": content.method, "query": shape.content.query}
        aspects["body"] = canonical(shape.content.body)
        return _Seen(filtered, shape, aspects, words_of(shape.content))

    def _misplaced(self, taken: _Stored, unmatched: Unmatched) -> CassetteMiss:
        content, is_new = unmatched.stored.content, taken.name not in self._reserved
        self._reserved += [taken.name] * is_new
        again = "  Run the same command again, and the answer is kept for this call.\n"
        return CassetteMiss(
            "An earlier call that had drifted took the answer of this one: "
            f"{content.method} {content.url}\n{again * is_new}"
            f"  To record the test: {self._advice.record()}",
            "a drifted call took the answer of a later one",
        )

    def _miss(self, unmatched: Unmatched) -> CassetteMiss:
        content = unmatched.stored.content
        files = ", ".join(map(shown, self._paths))
        if not (self._stored or any(path.exists() for path in self._paths)):
            cause, detail = "no vcrpy cassette", f"looked for: {files}"
        else:
            cause, left = "not in its vcrpy cassette", sum(not e.taken_by for e in self._stored)
            detail = (
                f"source: {files}\n  {left} of its {len(self._stored)} calls are unplayed, "
                f"and none matches on {', '.join(sorted({*self._aspects, *self._own}))}."
            )
        return CassetteMiss(
            f"No vcrpy recording answers {content.method} {content.url}\n  {detail}\n"
            f"  To record the test: {self._advice.record()}",
            cause,
        )


def hosts_to_record(interactions: Sequence[Interaction], settings: Settings) -> set[str]:
    """The loopback servers and downloads that vcrpy recorded, and that we would let through."""
    return {
        f"localhost:{target.port}" if target.loopback else target.host
        for target in (target_of(each.request.url) for each in interactions)
        if scope_of(target, settings) in (Scope.LEAVE, Scope.LIVE)
        and not any(rule.covers(target) for rule in settings.live_hosts)
    }


def _is_captured(request: Request, options: Options, settings: Settings) -> bool:
    target = target_of(request.url)
    is_login = endpoints.is_login(target, options.parse(request).content.body)
    return scope_of(target, settings) in (Scope.CAPTURE, Scope.CAPTURE_IF_MODEL) and not is_login
