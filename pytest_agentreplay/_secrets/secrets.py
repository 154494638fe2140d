"""The secrets that one test is known to have, and the stand-ins that take their place in a text.

This decides only what is not written. Whether two stand-ins may match is up to matching, which
asks how a secret came to be known.
"""

from __future__ import annotations

import enum
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, count, starmap
from urllib.parse import unquote

from pluggy import HookCaller

from .._providers.variables import PLACEHOLDER, raw_environment
from .._support.model import Edit, Response, apply_edits
from . import names
from .looks import could_be_credential, is_an_example, is_credential, looks_generated
from .shapes import compiled, is_guessed, secrets_in, vendor_keys_in
from .spellings import Spellings, credentials_in, spellings, unwrapped
from .stand_ins import REDACTED, claims_of, has_stand_in, stand_in_for, stand_ins_in

SHORTEST = 4
_ISSUED = {
    "<Se": r"<(?:SecretAccessKey|SessionToken)>([^<]+)<",
    '"user_id"': r'"user_id"\s*:\s*"((?:user|org)_[A-Za-z0-9]{20,})"',
    "_token=": r"(?:^|&)(?:access|refresh|id)_token=([^&\s]+)",
}
_FIELD = r'"([\w-]{3,40})\\*"\s*:\s*\\*"((?:[^"\\\s]|\\/){8,})\\*"'
# Not a bare "token", since every answer counts its tokens.
_FIELD_HINTS = (
    'token" token\\ secret key" key\\ assertion passw signature encrypted redacted'.split()
)


class Certainty(enum.IntEnum):
    """How a secret came to be known."""

    GUESSED = 1
    """By its looks, or by a name before it. It is kept off the disk, and is still matched."""
    SURE = 2
    """It was generated, and stood in a credential's place or in a published signing scheme."""
    OWN = 3
    """It is sure, and comes from this machine or this test, so another machine may lack it."""


class Author(enum.Enum):
    """Who wrote an answer, which decides what in it may be taken for a secret."""

    MODEL = enum.auto()
    """Nothing is, unless it is known to be one."""
    SERVICE = enum.auto()
    """What looks like one is, or has the name of one."""
    LOGIN = enum.auto()
    """So is any generated value that is named as a session or a ticket."""


class Secrets:
    """One test's secrets. `find` is the `pytest_agent_replay_redact` hook."""

    def __init__(
        self, find: HookCaller, variables: Iterable[str] = (), *, audits: bool = False
    ) -> None:
        """One that `audits` a cassette takes a vendor's key for one even where a model wrote it."""
        self._audits = audits
        self.find = find
        self.variables = tuple(variables)
        self.environment: object = None
        """Another object each time that the environment is seen to have changed."""
        self.numbers: set[str] = set()
        """The stand-ins of digits that are known to be such."""
        self.sent: dict[str, str] = {}
        """By its stand-in, each that a request of today has held. An answer has it for real."""
        self.veiled: dict[str, str] = {}
        """By its stand-in, each text that an answer hid and that is no secret anywhere else."""
        self.unswept: list[str | re.Pattern[str]] = []
        """Those that files of the run may still hold. Whoever sweeps for them empties it."""
        self.unlearnt: list[tuple[Mapping[str, str], Sequence[str]]] = []
        """The headers and credentials of requests. A plain hit need not pay for learning those."""
        self._certainty: dict[str, Certainty] = {}
        self._stand_ins: dict[str, str] = {}
        self._secret_of: dict[str, str] = {}
        self._spellings = Spellings()
        self._learnt: list[str | None] = []
        """Each secret, or `None` where a text alone cannot tell whether it is affected."""
        self._has_escapes = False
        self._patterns: list[re.Pattern[str]] = []
        self._opaque: set[str] = set()
        self._model_answers: list[Callable[[], Response | None]] = []
        """They are read only once a value is suspected, which is seldom."""
        self._model_texts: set[str] = set()
        self._edited: dict[str, list[Edit]] = {}
        """Short texts, with their edits. Keys and headers come again in every call."""
        self._seen: set[tuple[str, str | re.Pattern[str]]] = set()

    @property
    def version(self) -> int:
        """It grows with each secret learnt. What was redacted before may hold the new one."""
        return len(self._learnt)

    def has_news(self, version: int, text: str) -> bool:
        """Whether what has been learnt since that version may be in the text."""
        news = self._learnt[version:]
        texts = {text, unwrapped(text)}
        return any(
            each is None or any(spelling in it for spelling in spellings(each) for it in texts)
            for each in news
        )

    # Learning

    def up_to_date(self) -> Secrets:
        """These secrets, once they have learnt from the environment and the requests so far."""
        self.learn_environment()
        while self.unlearnt:
            headers, credentials = self.unlearnt.pop()
            self.learn_request(headers.items(), credentials)
        return self

    def declare(self, value: str | re.Pattern[str]) -> None:
        """Take `value` for a secret, however it looks."""
        if not self._is_news("declared", value):
            return
        if isinstance(value, str):
            self._add(value, Certainty.OWN)
        else:
            self._patterns.append(value)
            self.unswept.append(value)
            self._learnt.append(None)
            self._edited = {}

    def learn(self, value: str) -> None:
        """Take a value from where credentials stand for a secret, unless it is plain words."""
        if self._is_news("credential", value) and is_credential(value):
            self._add(value, Certainty.SURE)

    def guess(self, value: str) -> None:
        if looks_generated(value) and not is_an_example(value):
            self._suspect(value, Certainty.GUESSED)

    def note_model_answer(self, response: Callable[[], Response | None]) -> None:
        """What a model has made up is no secret, however it looks, also when it is sent back."""
        self._model_answers.append(response)

    def learn_request(self, headers: Iterable[tuple[str, str]], credentials: Sequence[str]) -> None:
        """Learn from the places of a request of today that only credentials have."""
        values = [*credentials]
        for name, value in headers:
            if names.is_secret_header(name):
                self.learn_headers([(name, value)])
                values += credentials_in(name, value)
        for value in credentials:
            self.learn(value)
        self.note_sent(filter(self._certainty.__contains__, values))

    def note_sent(self, values: Iterable[str]) -> None:
        for value in values:
            if value in self._stand_ins and PLACEHOLDER not in value:
                self.sent[self._stand_ins[value]] = value

    def take_from(self, other: Secrets) -> None:
        """Know what `other` knows, such as a token that a fixture fetched."""
        for value, certainty in list(other._certainty.items()):
            self._add(value, certainty)
        for pattern in other._patterns:
            self.declare(pattern)
        self._seen |= other._seen
        self.know_stand_ins(other.numbers)
        self.veiled |= other.veiled
        self._model_answers += other._model_answers
        self._model_texts |= other._model_texts

    def know_stand_ins(self, stand_ins: Iterable[str]) -> None:
        if new := set(filter(str.isdecimal, stand_ins)) - self.numbers:
            self.numbers |= new
            self._learnt.append(None)
            self._edited = {}

    def note_given(self, stand_ins: Iterable[str]) -> None:
        """An answer is stored with these. Code may send on a JWT's claim, or a short cookie."""
        for stand_in in stand_ins:
            if secret := self._secret_of.get(stand_in):
                self.veiled |= claims_of(secret)
                if secret not in self._certainty:
                    self.veiled[stand_in] = secret

    def learn_environment(self) -> None:
        raw = raw_environment()
        if raw == self.environment:
            return
        self.environment = dict(raw)
        for secret in chain.from_iterable(starmap(_secrets_in_variable, list(raw.items()))):
            self._add(secret, Certainty.OWN)
        for name in self.variables:
            self.declare(os.environ.get(name, "").strip())

    def learn_variables(self, environment: dict[str, str]) -> None:
        """Those of a child process."""
        for name, value in environment.items():
            for secret in _secrets_in_variable(name, value):
                self._add(secret, Certainty.OWN)
            if name in self.variables:
                self.declare(value.strip())

    def learn_headers(self, headers: Iterable[tuple[str, str]]) -> None:
        for name, value in headers:
            if names.is_secret_header(name) and self._is_news(name, value):
                for each in filter(is_credential, credentials_in(name, value)):
                    self._add(each, Certainty.SURE)

    def learn_response(self, response: Response, author: Author = Author.SERVICE) -> None:
        self.learn_headers(response.headers)
        text = response.body.decode(errors="ignore")
        if author is Author.MODEL:
            self.note_model_answer(lambda: response)
        else:
            for piece, shape in _ISSUED.items():
                for value in compiled(shape).findall(text) if piece in text else ():
                    self.learn(unquote(value))
        has_hints = author is Author.LOGIN or any(map(text.lower().__contains__, _FIELD_HINTS))
        for name, spelt in compiled(_FIELD).findall(text) if has_hints else ():
            value = spelt.replace("\\/", "/")
            is_hidden_reasoning = "redacted_thinking" in text or "reasoning.encrypted" in text
            if name in names.OPAQUE_FIELDS or (name == "data" and is_hidden_reasoning):
                self._note_opaque(value)
            elif (
                author is Author.LOGIN
                and names.is_issued_at_a_login(name)
                and looks_generated(value)
            ):
                self._add(value, Certainty.SURE)
            elif author is not Author.MODEL:
                self.field(name, value)

    def field(self, name: str, value: str | int) -> str | int:
        """Learn from a field of some JSON. A number that is secret becomes text, to be edited."""
        if isinstance(value, int):
            text = str(value) if value > 999 else ""
            return text if text in self._certainty or text in self.numbers else value
        if name in names.OPAQUE_FIELDS:
            self._note_opaque(value)
        elif names.is_credential_field(name):
            if looks_generated(value) and not is_an_example(value):
                self._suspect(value, Certainty.SURE)
        elif name.lower() == "password":
            # A form's label, its error message and a masked value stand under this name too.
            is_text = " " in value and not re.search(r"[A-Za-z]\d|\d[A-Za-z]", value)
            if is_credential(value) and not is_text and len(set(value)) > 1:
                self._suspect(
                    value, Certainty.SURE if looks_generated(value) else Certainty.GUESSED
                )
        elif names.is_spelt_as_a_header(name) and names.is_secret_header(name.lower()):
            # Headers for a tool or an MCP server. Under such a name, plain words may be a status.
            for each in filter(could_be_credential, credentials_in(name.lower(), value)):
                self._suspect(each, Certainty.SURE)
        elif is_guessed(name, value):
            self._suspect(value, Certainty.GUESSED)
        return value

    def _suspect(self, value: str, certainty: Certainty) -> None:
        """Take a value for a secret by its looks or its name, unless a model has made it up."""
        if value in self._certainty or not self._is_made_up(value):
            self._add(value, certainty)

    def _is_made_up(self, value: str) -> bool:
        while self._model_answers:
            from .._wire.rewrite import texts_in

            if response := self._model_answers.pop()():
                self._model_texts |= texts_in(response.body, response.header("content-type"))
        escaped = json.dumps(value)[1:-1]  # The arguments of a tool call are JSON within a text.
        return any(value in text or escaped in text for text in self._model_texts)

    def _note_opaque(self, value: str) -> None:
        if value not in self._opaque and compiled(r"[\w+/-]{24,}=*").fullmatch(value):
            self._opaque.add(value)
            self._edited = {}

    def _is_news(self, place: str, value: str | re.Pattern[str]) -> bool:
        if is_news := (place, value) not in self._seen:
            self._seen.add((place, value))
        return is_news

    def _add(self, value: str, certainty: Certainty) -> None:
        if self._certainty.get(value, 0) >= certainty or len(value) < SHORTEST:
            return
        if value in REDACTED or has_stand_in(value) or value in self.numbers:
            return
        self._certainty[value] = certainty
        self.unswept.append(value)
        self._has_escapes |= json.dumps(value) != f'"{value}"'
        self._spellings.add(value)
        self.stand_in(value)
        self._learnt.append(None if value.isdecimal() else value)  # JSON may hold it as a number.
        self._edited = {}

    # Asking

    def stand_in(self, secret: str) -> str:
        if secret not in self._stand_ins:
            tries = (stand_in_for(secret, attempt) for attempt in count())
            new = next(each for each in tries if each != secret and each not in self._secret_of)
            self._stand_ins[secret], self._secret_of[new] = new, secret
            self.numbers.update([new] * new.isdecimal())
        return self._stand_ins[secret]

    def secret_of(self, stand_in: str) -> str | None:
        """`None` for one that this run has only been given."""
        return self._secret_of.get(stand_in)

    def certainty_of(self, stand_in: str) -> Certainty | None:
        secret = self._secret_of.get(stand_in)
        return None if secret is None else self._certainty.get(secret, Certainty.SURE)

    def too_short(self) -> list[str]:
        """The listed variables whose values would be found all over any text."""
        values = {name: os.environ.get(name, "").strip() for name in self.variables}
        return [name for name, value in values.items() if 0 < len(value) < SHORTEST]

    @property
    def are_plain(self) -> bool:
        """Whether all would be found in JSON as it is written: ours alone, and without escapes."""
        return not (self._patterns or self._has_escapes or self.find.get_hookimpls())

    # Taking them out

    def edits(self, text: str) -> list[Edit]:
        """A stand-in for each secret in `text`. It learns from the text as well."""
        if len(text) < SHORTEST:
            return []
        if (edits := self._edited.get(text)) is None:
            edits = self._edits(text)
            if len(text) < 100 and len(self._edited) < 4096:
                self._edited[text] = edits
        return list(edits)

    def _edits(self, text: str) -> list[Edit]:
        for secret, is_signed in secrets_in(text):  # It may come again without what gave it away.
            self._suspect(secret, Certainty.SURE if is_signed else Certainty.GUESSED)
        return self.known_edits(text)

    def known_edits(self, text: str) -> list[Edit]:
        """A stand-in for each secret in `text` that is known already, or that a hook names."""
        if text in self._edited:
            return list(self._edited[text])
        for key in vendor_keys_in(text) if self._audits else ():
            self._add(key, Certainty.GUESSED)
        found = self._spellings.found_in(text)
        for piece in pieces_by_hook(self.find, text):
            self.learn(piece)
            found.setdefault(piece, piece)
        spans = spans_of(found, self._patterns, text)
        if not spans:
            return []
        blocks = spans_of([each for each in self._opaque if each in text], (), text)
        kept = [match.span() for match in stand_ins_in(text)]
        spans = [
            (start, end)
            for start, end in spans
            if not any(left <= start and end <= right for left, right in kept)
            and not any(
                left <= start and end <= right and end - start < right - left
                for left, right in blocks
            )
            and text[start:end] not in self.numbers
        ]
        return merged(spans, text, lambda piece: self.stand_in(found.get(piece, piece)))

    def word_edits(self, text: str) -> list[Edit]:
        """The one word `__REDACTED__` for each secret."""
        return [edit._replace(text=REDACTED) for edit in self.edits(text)]

    def redact(self, text: str) -> str:
        """For a message or a name, where secrets need not be told apart."""
        return apply_edits(text, self.word_edits(text))

    def redact_binary(self, data: bytes) -> bytes:
        """Keeps the length, which binary formats tend to depend on."""
        for value in self._certainty:
            secret = value.encode(errors="replace")
            data = data.replace(secret, b"X" * len(secret))
        return data

    def redact_numbers(self, document: bytes) -> bytes:
        """The secrets that JSON holds as numbers. A short one would be found by chance."""
        for stand_in in self.numbers:
            if (secret := self._secret_of.get(stand_in, "")) and len(secret) > 5:
                number = rb"(?<=[:,\[ ])%b(?=\s*[,}\]])" % secret.encode()
                document = re.sub(number, stand_in.encode(), document)
        return document

    def redact_header(self, name: str, value: str) -> str:
        """For a request that is shown, which must look the same with any key."""
        return REDACTED if names.is_secret_header(name) else self.redact(value)


def pieces_by_hook(find: HookCaller, text: str) -> list[str]:
    results = find(text=text) if find.get_hookimpls() else ()
    return [piece for each in results for piece in ([each] if isinstance(each, str) else each)]


def spans_of(
    pieces: Iterable[str], patterns: Iterable[re.Pattern[str]], text: str
) -> list[tuple[int, int]]:
    spans = [match.span() for pattern in patterns for match in pattern.finditer(text)]
    for piece in filter(None, pieces):
        start = text.find(piece)
        while start >= 0:
            spans.append((start, start + len(piece)))
            start = text.find(piece, start + len(piece))
    return spans


def merged(spans: list[tuple[int, int]], text: str, stand_in: Callable[[str], str]) -> list[Edit]:
    """Secrets that overlap become one, so that no end of either is left."""
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            start, end = joined[-1][0], max(end, joined.pop()[1])
        joined.append((start, end))
    pieces = ((start, end, text[start:end]) for start, end in joined)
    return [
        Edit(start, end, stand_in(piece)) for start, end, piece in pieces if piece not in REDACTED
    ]


def is_in_a_secrets_variable(value: str) -> bool:
    """Whether a variable has it where a secret would be, however plain it is."""
    return any(
        each == value and names.is_named_as_secret(name) for name, each in os.environ.items()
    )


@lru_cache(maxsize=2048)
def _secrets_in_variable(raw_name: str | bytes, raw_value: str | bytes) -> tuple[str, ...]:
    name, value = os.fsdecode(raw_name), os.fsdecode(raw_value).strip()
    passwords = re.findall(r"://[^\s/:@]*:([^\s/@]+)@", value) if "@" in value else []
    found = list(filter(could_be_credential, map(unquote, passwords)))
    if not names.is_named_as_secret(name) or names.names_a_thing(name):
        return tuple(found)
    if PLACEHOLDER in value or names.is_password(name):
        # People choose these, and a long one may be a phrase of plain words.
        is_secret = is_credential(value) or is_credential(value.replace(" ", "-"))
    else:
        is_secret = looks_generated(value)
    return (*found, value) if is_secret else tuple(found)
