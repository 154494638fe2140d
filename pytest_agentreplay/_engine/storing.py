"""How an answer goes into a line: without its secrets, and marked if it may be a passing error."""

from __future__ import annotations

import base64
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from msgspec import Raw

from .._cassette.lines import Line, Volatile
from .._cassette.responses import StoredResponse
from .._matching.stored import StoredRequest, ambiguous_parameters
from .._matching.volatile.ids import mentions
from .._matching.volatile.literals import spans
from .._providers.endpoints import is_model_path, may_be_model_path, names_a_model
from .._secrets.logprobs import without_spelt_secrets
from .._secrets.looks import could_be_credential
from .._secrets.names import (
    ACCOUNT_HEADERS,
    cookie_set_by,
    is_a_login,
    is_a_setting,
)
from .._secrets.secrets import Author, Certainty, Secrets
from .._secrets.spellings import has_logprobs
from .._secrets.stand_ins import has_stand_in, stand_in_for
from .._support.generated import Ids
from .._support.model import Content, Edit, Editor, Ending, Headers, Response, apply_edits, as_text
from .._wire import eventstream, mcp, sse
from .._wire.canonical import encode
from .._wire.results import rewrite_result
from .._wire.rewrite import is_plainly_untouched, rewrite
from .answer import Answer, Result, without_bot_cookies

_JSON = (b"{", b"[")
_BETWEEN_VALUES = '\n"\n'
"""No name before it is taken to go with the value after it."""
# In the result of a function, and in a message from a WebSocket.
_OUR_BASE64 = re.compile(
    rb'(?:(?<="base64":")|(?<=event: base64\ndata: ))'
    rb'(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?(?=["\n])'
)


def author_of(request: Content, response: Response) -> Author:
    """Who wrote the response. An error is the provider's own, and may quote a key."""
    url = request.url
    is_to_a_model = is_model_path(url) or (may_be_model_path(url) and names_a_model(request.body))
    # A realtime session is asked for at a model's path too, and is answered with a key.
    if is_to_a_model and response.status < 300 and "/realtime" not in url:
        return Author.MODEL
    return Author.LOGIN if is_a_login(url, request.body) else Author.SERVICE


def settings_set_by(response: Response) -> list[str]:
    """The cookies that it sets, and that are written as they are."""
    cookies = (cookie_set_by(value) for name, value in response.headers if name == "set-cookie")
    return [f"{name}={value}" for name, value in cookies if is_a_setting(name, value)]


def editor_for(author: Author, secrets: Secrets) -> Noting:
    return Noting(secrets.known_edits if author is Author.MODEL else secrets.edits)


def store_answer(answer: Answer, line: Line, secrets: Secrets, author: Author) -> list[str]:
    """Gives the stand-ins that it put in. `secrets` has learnt from the response already."""
    line.ending, line.provisional = answer.ending, _is_provisional(answer)
    line.chunks, line.gates = tuple(answer.chunks), tuple(answer.gates)
    line.seconds, line.encoding = round(answer.seconds, 3), answer.encoding
    editor = editor_for(author, secrets)
    if answer.response:
        response = without_bot_cookies(answer.response)
        if answer.ending is Ending.OPEN:  # As a WebSocket's messages are.
            response = replace(response, body=redacted_base64(response.body, secrets))
        line.response = StoredResponse.of(redacted(response, secrets, editor))
        for value in [value for name, value in response.headers if name == "set-cookie"]:
            key, secret = cookie_set_by(value)
            if secret and not is_a_setting(key, secret):
                editor.stand_ins[secrets.stand_in(secret)] = None
    if answer.error:
        line.error = replace(answer.error, message=secrets.redact(answer.error.message))
    return _given(editor, secrets)


def store_result(result: Result, line: Line, secrets: Secrets) -> list[str]:
    line.ending, line.seconds = result.ending, round(result.seconds, 3)
    line.provisional = (
        result.ending is not Ending.COMPLETE or result.has_raised or result.is_in_doubt
    )
    secrets.learn_response(Response(200, body=result.data))
    editor = Noting(secrets.edits)
    line.result = Raw(redacted_result(result.data, secrets, editor))
    return _given(editor, secrets)


def _given(editor: Noting, secrets: Secrets) -> list[str]:
    secrets.note_given(editor.stand_ins)
    return [*editor.stand_ins, *secrets.numbers, *secrets.veiled]


class Noting:
    """An editor that remembers what it has put in."""

    def __init__(self, editor: Editor) -> None:
        self.stand_ins: dict[str, None] = {}
        self._editor = editor

    def __call__(self, text: str) -> Sequence[Edit]:
        if edits := self._editor(text):
            self.stand_ins |= dict.fromkeys(edit.text for edit in edits)
        return edits


def note_secrets(
    volatile: Volatile, stored: StoredRequest, secrets: Secrets, generated: Sequence[Ids] = ()
) -> None:
    """Say which stand-ins of a request may be others in another run."""
    for secret, stand_in in stored.secrets.items():
        is_guessed = secrets.certainty_of(stand_in) is Certainty.GUESSED
        if stand_in not in volatile.secrets and (
            not is_guessed or any(mentions(secret, generated))
        ):
            volatile.secrets.append(stand_in)
        if not is_guessed and secrets.secret_of(stand_in) not in (secret, None):
            volatile.spellings[stand_in_for(secret)] = stand_in
    for name, value in ambiguous_parameters(stored.content):
        if secrets.certainty_of(value) is Certainty.OWN:
            volatile.parameters[name] = value


def note_unveiled(volatile: Volatile, stored: StoredRequest, secrets: Secrets) -> None:
    """Say which texts of a request will be stand-ins on replay. The request shows them anyway."""
    content = stored.content
    text = encode([content.url, content.query, content.headers, content.body]).decode()
    for stand_in, value in secrets.veiled.items():
        if value and any(spans(text, encode(value).decode()[1:-1])):
            volatile.unveiled[stand_in] = value


def redacted_result(data: bytes, secrets: Secrets, editor: Editor) -> bytes:
    data = redacted_base64(data, secrets)
    data = without_spelt_secrets(data, editor) if has_logprobs(data) else data
    return secrets.redact_numbers(rewrite_result(data, editor))


def redacted_base64(data: bytes, secrets: Secrets) -> bytes:
    """Bytes that we stored as base64. A word in the place of a secret would spoil that."""

    def clean(encoded: re.Match[bytes]) -> bytes:
        raw = base64.b64decode(encoded[0])
        return encoded[0] if (new := secrets.redact_binary(raw)) == raw else base64.b64encode(new)

    return _OUR_BASE64.sub(clean, data) if b"base64" in data else data


def redacted(response: Response, secrets: Secrets, editor: Editor) -> Response:
    body = response.body
    if has_logprobs(body):
        body = without_spelt_secrets(body, editor)
    if not (secrets.are_plain and is_plainly_untouched(body, editor)):
        known, original = -1, body
        while known != secrets.version:  # A later string may give away what an earlier one holds.
            known, body = (
                secrets.version,
                rewrite(original, response.header("content-type"), editor),
            )
    clean = secrets.redact_binary
    if not body.startswith(_JSON) and eventstream.is_stream(body):
        frames, rest = eventstream.decode(body)  # Frame by frame, so that the checksums stay right.
        body = eventstream.encode(
            eventstream.Frame(clean(frame.headers), clean(frame.payload)) for frame in frames
        ) + clean(rest)
    else:
        body = clean(body) if as_text(body) is None else secrets.redact_numbers(body)
    headers, reason = _headers(response.headers, secrets, editor), secrets.redact(response.reason)
    return Response(response.status, headers, body, reason, response.http_version)


def _headers(headers: Headers, secrets: Secrets, editor: Editor) -> Headers:
    """One look at all the ordinary values, in place of one at each."""
    ordinary = [value for name, value in headers if not _is_confidential(name)]
    is_clean = secrets.are_plain and not secrets.edits(_BETWEEN_VALUES.join(ordinary))
    return tuple(
        [
            (name, value)
            if is_clean and not _is_confidential(name)
            else (name, _header(name, value, secrets, editor))
            for name, value in headers
        ]
    )


@lru_cache(maxsize=512)
def _is_confidential(name: str) -> bool:
    return name == "set-cookie" or name in ACCOUNT_HEADERS or name.endswith("authorization")


def _header(name: str, value: str, secrets: Secrets, editor: Editor) -> str:
    if name == "set-cookie":
        (key, secret), (before, equals, rest) = cookie_set_by(value), value.partition("=")
        is_done = not secret or has_stand_in(secret) or secret in secrets.numbers
        if is_done or is_a_setting(key, secret):
            return value
        return before + equals + rest.replace(secret, secrets.stand_in(secret), 1)
    secrets.edits(value)  # Whoever wrote the body, the headers are the server's.
    value = apply_edits(value, editor(value))
    is_done = has_stand_in(value) or value in secrets.numbers or not value
    is_left = not is_done and (
        name in ACCOUNT_HEADERS or (_is_confidential(name) and could_be_credential(value))
    )
    return secrets.stand_in(value) if is_left else value


def _is_provisional(answer: Answer) -> bool:
    """Whether it may tell more about the run that recorded it than about the request."""
    if answer.may_be_retried or answer.ending is not Ending.COMPLETE or answer.response is None:
        return True
    body = answer.response.body
    if b'"jsonrpc"' in body and mcp.tells_of_a_failure(body):
        return True
    if body.startswith(_JSON):
        return False
    if eventstream.is_stream(body):
        frames = eventstream.decode(body)[0]
        return bool(frames) and frames[-1].header(":message-type") in ("exception", "error")
    return sse.is_stream(body) and sse.ends_in_error(body)
