"""The writer of a run's lines. All that a session puts on disk passes it, and loses its secrets.

A replay never imports this.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import filterfalse
from typing import TypeVar

from .._cassette.lines import (
    ANSWERS,
    COPIES,
    App,
    AppLine,
    FinishedLine,
    Line,
    Volatile,
)
from .._cassette.writing import now
from .._matching.content import Parsed
from .._matching.matcher import Matcher, Unmatched
from .._matching.stored import StoredForms, StoredRequest
from .._matching.volatile.home import HOME, unnamed
from .._matching.volatile.ids import mentions
from .._matching.volatile.locations import locations_in
from .._matching.volatile.places import named_in
from .._secrets.secrets import Author, Secrets
from .._support.model import CallKind, Content, Response
from .._support.tasks import is_on_a_loop
from .._wire.canonical import encode
from .._wire.history import history_of, shared_items
from .._wire.results import texts_of
from . import context
from .answer import Answer, Result
from .calls import Reservation
from .file import CassetteFile
from .storing import (
    author_of,
    note_secrets,
    note_unveiled,
    settings_set_by,
    store_answer,
    store_result,
)

T = TypeVar("T")


class LineWriter:
    """The writer of one run's lines. Its caller has the session's lock."""

    def __init__(self, file: CassetteFile, matcher: Matcher) -> None:
        self.run = os.urandom(4).hex()
        self._file = file
        self._matcher = matcher
        self._secrets = matcher.around.secrets.up_to_date
        self._generated = matcher.around.machine.generated
        self._forms = matcher.around.forms
        self._clean_as_of: int | None = None
        """The version of the secrets as of which nothing in the file needs a second look."""
        self.issued: list[str | re.Pattern[str]] = []
        """The secrets that answers gave away. To sweep for each at once would take too long."""
        self._begun = 0
        self._sent: set[str] = set()
        self._issued: set[str] = set()
        self._last_place: object = None
        self._env: dict[str, str] = {}
        self._copies: Counter[object] = Counter()
        """How many lines have each of the run's values."""
        self._provisional: set[Line] = set()
        self._places: dict[Line, dict[str, list[str]]] = {}
        """Those that had been named when each call was sent."""
        self._last_search: tuple[list[object], dict[str, str]] = [], {}

    def begin(self, unmatched: Unmatched, seq: int, *, teardown: bool) -> Line:
        """A line with what is known when the call is sent."""
        parsed = unmatched.sent.parsed
        # An HTTP call is decided in a thread. A function or a message cannot wait for one.
        if parsed.kind is CallKind.HTTP or not (self._file.seemed_writable and is_on_a_loop()):
            self._file.check_writable()
        secrets = self._secrets()
        if self._clean_as_of is None:
            self._clean_as_of = secrets.version
        self._begun += 1
        self._sent.update(unmatched.stored.ids)
        volatile = Volatile(
            port=parsed.port,
            env={} if parsed.kind.is_code else self._locations(parsed, secrets),
        )
        line = ANSWERS[parsed.kind.line_type](key=unmatched.key, volatile=volatile)
        self._places[line] = dict(self._forms.places.seen)
        line.seq, line.run, line.teardown = seq, self.run, teardown
        line.clock = self._matcher.around.clock.spans
        line.fingerprints = unmatched.sent.fingerprints
        line.phase = secrets.redact(context.phase.get())
        line.relayed = context.is_relayed.get() or context.child.get() is not None
        return line

    def write(self, reservation: Reservation, outcome: Answer | Result, at: str | None) -> None:
        line = reservation.call.line
        volatile = line.volatile or Volatile()
        secrets = self._secrets()
        unswept = len(secrets.unswept)
        text = _text_of(outcome)
        outcome = self._with_places(reservation, outcome, text, volatile)
        if isinstance(outcome, Answer):
            author = Author.SERVICE
            if outcome.response:
                author = author_of(reservation.unmatched.stored.content, outcome.response)
                self._learn(outcome.response, author, reservation)
                cookies = settings_set_by(outcome.response)
                self._matcher.around.machine.replayed.update(cookies)
                volatile.cookies += self._to_list(cookies, volatile.cookies)
            stand_ins = store_answer(outcome, line, secrets, author)
        else:
            stand_ins = store_result(outcome, line, secrets)
        # A provider in this very process makes its ids as we do. They are still not ours.
        found = mentions(text, self._generated.generations)
        self._issued.update([each.digits for each in found if each.digits not in self._sent])
        self.issued += secrets.unswept[unswept:]
        del secrets.unswept[unswept:]
        issued = filter(None, (secrets.secret_of(it) for it in stand_ins if it not in secrets.sent))
        self._matcher.around.machine.replayed.update(issued)
        volatile.stand_ins += self._to_list(stand_ins, volatile.stand_ins)
        self._complete(volatile, reservation.unmatched.stored)
        line.volatile = None if volatile == Volatile() else volatile
        if line.provisional:
            self._provisional.add(line)
        line.at = now() if at is None else at
        self._file.append(line, reservation.unmatched.stored.content)

    def _with_places(
        self, reservation: Reservation, outcome: Answer | Result, text: str, volatile: Volatile
    ) -> Answer | Result:
        """Note the folders that the answer may name. A line may be written more than once."""
        places = self._places[reservation.call.line]
        # A function knows folders that no request has named, and an MCP server knows its home.
        if isinstance(outcome, Result):
            places = named_in(text, self._forms.fixed_places()) | places
        elif reservation.call.kind is CallKind.MCP:
            places = named_in(text, {HOME: self._forms.fixed_places().get(HOME, [])}) | places
        if not places:
            return outcome
        from .unnaming import without_the_user

        return without_the_user(outcome, places, volatile, self._forms.users_homes())

    def note_app(self, app: App, depth: int) -> None:
        app = App([*map(self._secrets().redact, app.endpoints)], app.ports, app.is_a_child)
        self._file.append(AppLine(app=app, depth=depth, run=self.run, at=now()))

    def finish(self, line: FinishedLine) -> None:
        line.owner, line.run, line.at = self._secrets().redact(line.owner), self.run, now()
        line.follows = self._file.last_finished_run()
        if len(self._provisional) > 1:  # They all count only by this line.
            self._file.append(line)
        self._file.append(line, sync=True)

    def scrub(self) -> None:
        """A secret may have been written before anything showed that it is one."""
        if (secrets := self._secrets()).version != self._clean_as_of:
            from .scrub import scrub

            with self._file.held():
                scrub(self._file.target, secrets)

    def _learn(self, response: Response, author: Author, reservation: Reservation) -> None:
        """The first answer often names the account. That alone need not cost a scrub."""
        secrets, line = self._secrets(), reservation.call.line
        secrets.learn_response(response, author)
        is_alone = self._begun == 1 and not (self._file.written or self._file.cassette.exists)
        if is_alone and (version := secrets.version) != self._clean_as_of:
            content = reservation.unmatched.stored.content
            texts = [line.phase, *(line.volatile.env.values() if line.volatile else ())]
            is_clean = StoredForms(secrets, None).of(content).content is content
            if is_clean and not any(map(secrets.edits, texts)):
                self._clean_as_of = version

    def _locations(self, parsed: Parsed, secrets: Secrets) -> dict[str, str]:
        place = parsed.content.url, parsed.port, secrets.environment
        if place != self._last_place:
            self._last_place, self._env = place, locations_in(parsed)
        return {name: secrets.redact(url) for name, url in self._env.items()}

    def _complete(self, volatile: Volatile, stored: StoredRequest) -> None:
        matcher = self._matcher
        ids = stored.ids
        note_secrets(volatile, stored, self._secrets(), self._generated.generations)
        if self._secrets().veiled:
            note_unveiled(volatile, stored, self._secrets())
        if self._generated.temporary:
            volatile.temporary = self._temporary_names(stored.content)
        declared = enumerate(map(self._forms.text, matcher.around.declared))
        volatile.ids += self._to_list(filterfalse(self._issued.__contains__, ids), volatile.ids)
        volatile.declared |= self._to_list(declared, volatile.declared.items())
        volatile.renamed += self._to_list(matcher.renamed(), volatile.renamed)

    def _temporary_names(self, content: Content) -> dict[str, str]:
        """A history that goes on still has those that were found in it before."""
        earlier, found = self._last_search
        field, history = history_of(content.body)
        if known := shared_items(history, earlier):
            body, found = {**content.body, field: history[known:]}, dict(found)
        else:
            body, found = content.body, {}
        text = encode([content.url, content.query, body])
        for name, folder in self._generated.temporary.copy().items():
            if name.encode() in text:
                found[name] = unnamed(folder, self._forms.users_homes())
        self._last_search = history, found
        return found

    def _to_list(self, values: Iterable[T], listed: Collection[T]) -> list[T]:
        """Those of the run's values that too few lines have, and that this one has not `listed`."""
        copies = self._copies
        new = [
            each for each in dict.fromkeys(values) if copies[each] < COPIES and each not in listed
        ]
        for each in new:
            copies[each] += 1
        return new


def _text_of(outcome: Answer | Result) -> str:
    if isinstance(outcome, Answer):
        return outcome.response.body.decode(errors="replace") if outcome.response else ""
    return (texts_of(outcome.data) if outcome.has_yielded else outcome.data).decode()
