"""How an answer goes into a line: without its secrets, and marked if it may be a passing error."""

from __future__ import annotations

from dataclasses import replace

from .._cassette.lines import Line, StoredResponse, as_text
from .._secrets.secrets import Secrets
from .._support.model import Ending, Response
from .._wire import eventstream, sse
from .._wire.rewrite import is_plainly_untouched, rewrite
from .answer import Answer


def store(answer: Answer, line: Line, secrets: Secrets) -> None:
    line.ending, line.provisional = answer.ending, _is_provisional(answer)
    line.chunks, line.gates = list(answer.chunks), list(answer.gates)
    line.seconds = round(answer.seconds, 3)
    if answer.response:
        secrets.learn_response(answer.response)
        line.response = StoredResponse.of(redacted(answer.response, secrets))
    if answer.error:
        line.error = replace(answer.error, message=secrets.redact(answer.error.message))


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
