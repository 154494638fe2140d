"""An answer to a call, whichever source gave it, and how it comes back from a line."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from msgspec import Struct, structs

from .._cassette.lines import Line
from .._secrets.names import is_network_cookie
from .._support.errors import AgentReplayError
from .._support.model import Content, Editor, Ending, Failure, Headers, Response, apply_edits
from .._wire import mcp

_PASSING_TROUBLE = (401, 402, 403, 407, 408, 409, 425, 429)
# Google and xAI answer a bad key so, Anthropic an empty account, and AWS both that and throttling.
_TROUBLE_AS_400 = (
    rb"(?i)api.key|credit balance|Throttl|ThroughputExceeded|RequestLimitExceeded"
    rb"|UnrecognizedClient|ExpiredToken|InvalidSignature"
)


class Answer(Struct):
    """What came back for a request: a response, a transport error, or a part of each."""

    response: Response | None
    error: Failure | None = None
    ending: Ending = Ending.COMPLETE
    chunks: Sequence[int] = ()
    gates: Sequence[tuple[int, int]] = ()
    seconds: float = 0.0
    encoding: str = ""
    """The compression that the body came with."""

    @property
    def may_be_retried(self) -> bool:
        response = self.response
        if self.error or response is None:
            return self.error is not None
        if response.status < 400:
            return False
        if response.status == 400 and re.search(_TROUBLE_AS_400, response.body[:1024]):
            return True
        asks_for_it = response.header("x-should-retry") == "true"
        return asks_for_it or response.status in _PASSING_TROUBLE or response.status >= 500


class Result(Struct, frozen=True):
    """What a recorded function or a window gave, as JSON."""

    data: bytes
    ending: Ending
    seconds: float
    has_raised: bool
    has_yielded: bool
    is_in_doubt: bool = False
    """It may have been made up after a refusal."""


def local_answer(body: bytes = b"{}") -> Answer:
    headers = ("content-length", str(len(body))), ("content-type", "application/json")
    return Answer(Response(200, headers, body))


def with_todays_ids(answer: Answer, request: Content) -> Answer:
    """For MCP over HTTP. Any other answer comes back as it is."""
    response = answer.response
    is_rpc = isinstance(request.body, dict) and "jsonrpc" in request.body
    if not (response and is_rpc and mcp.is_from_a_client(request.body)):
        return answer
    if (body := mcp.renumbered_answer(response.body, request.body)) == response.body:
        return answer
    headers = _with(response.headers, "content-length", str(len(body)))
    return structs.replace(answer, response=replace(response, headers=headers, body=body))


def without_bot_cookies(response: Response) -> Response:
    """Those of a CDN would be only stand-ins on replay, and cost the client time in every call."""
    cookies = [header for header in response.headers if header[0] == "set-cookie"]
    needless = [each for each in cookies if is_network_cookie(each[1].partition("=")[0])]
    if not needless:
        return response
    return replace(response, headers=tuple(it for it in response.headers if it not in needless))


def edited_headers(headers: Headers, editor: Editor) -> Headers:
    """Only those that hold an address quote the request."""
    return tuple(
        (name, apply_edits(value, editor(value)) if "location" in name or "url" in name else value)
        for name, value in headers
    )


def restore(line: Line, editor: Editor | None, method: str = "") -> Answer:
    """The answer that a line holds, with today's values."""
    try:
        return _restored(line, editor, method)
    except ValueError as error:
        raise AgentReplayError(f"the response of call {line.name} is malformed: {error}") from None


def _restored(line: Line, editor: Editor | None, method: str) -> Answer:
    response = without_bot_cookies(line.response.restore()) if line.response else None
    if response and editor:
        from .._secrets.logprobs import without_spelt_secrets
        from .._secrets.spellings import has_logprobs
        from .._wire.rewrite import is_plainly_untouched, rewrite, with_numbers_edited

        headers = edited_headers(response.headers, editor)
        body = response.body
        if not is_plainly_untouched(body, editor):
            if has_logprobs(body):
                body = without_spelt_secrets(body, editor)
            body = rewrite(body, response.header("content-type"), editor)
            body = with_numbers_edited(body, editor)
        response = replace(response, headers=headers, body=body)
    if response and line.ending is Ending.COMPLETE and method != "HEAD":
        # Redaction, renaming or an edit by hand may have changed the length.
        length = str(len(response.body))
        if response.header("content-length") not in ("", length) and response.status != 304:
            response = replace(response, headers=_with(response.headers, "content-length", length))
    return Answer(
        response, line.error, line.ending, line.chunks, line.gates, line.seconds, line.encoding
    )


def _with(headers: Headers, name: str, value: str) -> Headers:
    return tuple((key, value if key == name else old) for key, old in headers)
