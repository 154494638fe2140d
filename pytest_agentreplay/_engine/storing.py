"""How an answer goes into a line: without its secrets, and marked if it may be a passing error."""

from __future__ import annotations

import base64
import re
from dataclasses import replace

from msgspec import Raw

from .._cassette.lines import Line, StoredResponse, as_text
from .._secrets.secrets import Secrets
from .._support.model import Ending, Response
from .._wire import eventstream, sse
from .._wire.results import rewrite_result
from .._wire.rewrite import is_plainly_untouched, rewrite
from .answer import Answer, Result

# In the result of a function, and in a message from a WebSocket.
_OUR_BASE64 = re.compile(
    rb'(?:(?<="base64":")|(?<=event: base64\ndata: ))'
    rb'(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?(?=["\n])'
)


def store_answer(answer: Answer, line: Line, secrets: Secrets) -> None:
    line.ending, line.provisional = answer.ending, _is_provisional(answer)
    line.chunks, line.gates = list(answer.chunks), list(answer.gates)
    line.seconds, line.encoding = round(answer.seconds, 3), answer.encoding
    if answer.response:
        secrets.learn_response(answer.response)
        response = answer.response
        if answer.ending is Ending.OPEN:  # As a WebSocket's messages are.
            response = replace(response, body=redacted_base64(response.body, secrets))
        line.response = StoredResponse.of(redacted(response, secrets))
    if answer.error:
        line.error = replace(answer.error, message=secrets.redact(answer.error.message))


def store_result(result: Result, line: Line, secrets: Secrets) -> None:
    line.ending, line.seconds = result.ending, round(result.seconds, 3)
    line.provisional = (
        result.ending is not Ending.COMPLETE or result.has_raised or result.is_in_doubt
    )
    secrets.learn_response(Response(200, body=result.data))
    line.result = Raw(rewrite_result(redacted_base64(result.data, secrets), secrets.edits))


def redacted_base64(data: bytes, secrets: Secrets) -> bytes:
    """Bytes that we stored as base64. A word in the place of a secret would spoil that."""

    def clean(encoded: re.Match[bytes]) -> bytes:
        raw = base64.b64decode(encoded[0])
        return encoded[0] if (new := secrets.redact_binary(raw)) == raw else base64.b64encode(new)

    return _OUR_BASE64.sub(clean, data) if b"base64" in data else data


def redacted(response: Response, secrets: Secrets) -> Response:
    body = response.body
    if not (secrets.are_plain and is_plainly_untouched(body, secrets.edits)):
        body = rewrite(body, response.header("content-type"), secrets.edits)
    clean = secrets.redact_binary
    if eventstream.is_stream(body):
        frames, rest = eventstream.decode(body)  # Frame by frame, so that the checksums stay right.
        body = eventstream.encode(
            eventstream.Frame(clean(frame.headers), clean(frame.payload)) for frame in frames
        ) + clean(rest)
    elif as_text(body) is None:
        body = clean(body)
    headers = [(name, secrets.redact_header(name, value)) for name, value in response.headers]
    reason = secrets.redact(response.reason)
    return Response(response.status, tuple(headers), body, reason, response.http_version)


def _is_provisional(answer: Answer) -> bool:
    """Whether it may tell more about the run that recorded it than about the request."""
    if answer.may_be_retried or answer.ending is not Ending.COMPLETE or answer.response is None:
        return True
    body = answer.response.body
    if eventstream.is_stream(body):
        frames = eventstream.decode(body)[0]
        return bool(frames) and frames[-1].header(":message-type") in ("exception", "error")
    return sse.is_stream(body) and sse.ends_in_error(body)
