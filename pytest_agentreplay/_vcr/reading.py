"""The reader of cassettes from any version of vcrpy, its common serializers, and cassetter.

A file is read whole or refused with its cause. No message quotes a header or a body, because the
source may hold secrets.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .._support.errors import AgentReplayError, LimitError
from .._support.limits import MAX_BODY
from .._support.model import Headers, Request, Response, usual_reason
from . import bodies, document
from .interaction import Interaction, framed

_REDACTED = "**REDACTED**"
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_LINE_BREAKS = re.compile(r"[\r\n\0][\r\n\0 \t]*")


def read(path: Path, load: Callable[[Path], Any] = document.load) -> list[Interaction]:
    """The file's interactions, in the order in which they were recorded."""
    try:
        return list(_interactions(load(path)))
    except OSError as error:
        cause = "it is a folder" if path.is_dir() else error.strerror
        raise AgentReplayError(f"Cannot read {path}: {cause}.") from None
    except LimitError as error:
        raise LimitError(f"Cannot read {path}: {error}.") from None
    except ValueError as error:
        raise AgentReplayError(f"Cannot read {path}: {error}.") from None


def _interactions(cassette: Any) -> Iterator[Interaction]:
    size = 0
    for number, entry in enumerate(entries_of(cassette), 1):
        try:
            interaction = _interaction(entry)
        except ValueError as error:
            raise ValueError(f"in interaction {number}, {error}") from None
        # They are all in memory at once, so many small bombs count as one large one.
        size += len(interaction.response.body)
        if size > MAX_BODY:
            raise LimitError(f"its responses come to more than {MAX_BODY:,} bytes")
        yield interaction


def entries_of(cassette: Any) -> list[Any]:
    if isinstance(cassette, list):  # vcrpy before 1.0
        return cassette
    if not isinstance(cassette, dict):
        raise ValueError("it is not a cassette: it has no `interactions`")
    if cassette.get("grpc_interactions") or cassette.get("ws_interactions"):
        raise ValueError("it holds gRPC or WebSocket traffic, which is not HTTP that can replay")
    requests, responses = cassette.get("requests"), cassette.get("responses")
    if isinstance(requests, list) and isinstance(responses, list):
        if len(requests) != len(responses):
            raise ValueError(f"it has {len(requests)} requests but {len(responses)} responses")
        return [{"request": a, "response": b} for a, b in zip(requests, responses, strict=True)]
    entries = cassette.get("interactions")
    if not isinstance(entries, list):
        raise ValueError("it is not a cassette: it has no list of `interactions`")
    if entries and not any(isinstance(e, dict) and "request" in e for e in entries):
        raise ValueError("it is not an HTTP cassette: none of its interactions has a `request`")
    return entries


def _interaction(entry: Any) -> Interaction:
    for side in ("request", "response"):
        if not isinstance(entry, dict) or not isinstance(entry.get(side), dict):
            raise ValueError(f"the {side} is missing")
    cassetter = isinstance(entry["response"].get("status"), int)
    request, has_body = _request(entry["request"], cassetter)
    response = _response(entry["response"], request.method, cassetter)
    return Interaction(request, response, has_body, _time(entry.get("recorded_at"), response))


def _request(stored: dict[str, Any], cassetter: bool) -> tuple[Request, bool]:
    method = _text(stored.get("method"), "the method").upper()
    if not _TOKEN.fullmatch(method):
        raise ValueError("the method is not an HTTP method")
    pairs = _headers(stored.get("headers"))
    body = bodies.request_body(stored, dict(pairs).get("content-type", ""), cassetter)
    values: dict[str, list[str]] = {}
    for name, value in _unredacted(pairs, body):
        values.setdefault(name, []).append(value)
    headers = {name: ("; " if name == "cookie" else ", ").join(v) for name, v in values.items()}
    if "content-length" in headers:
        sent_a_body = headers["content-length"] != "0"
        if body:
            headers["content-length"] = str(len(body))
    else:
        sent_a_body = method in ("POST", "PUT", "PATCH")
    return Request(method, _url(stored), headers, body), bool(body) or not sent_a_body


def _url(request: dict[str, Any]) -> str:
    if "uri" not in request and "host" in request:  # vcrpy before 1.0
        scheme, host, port, path = (
            _text(request.get(part), f"the {part}") for part in ("protocol", "host", "port", "path")
        )
        is_default = (scheme, port) in (("http", "80"), ("https", "443"))
        url = f"{scheme}://{host}{'' if is_default else ':' + port}{path}"
    else:
        url = _text(request.get("uri"), "the URI")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or _LINE_BREAKS.search(url):
        raise ValueError("the URI is not an HTTP address")
    return url


def _response(stored: dict[str, Any], method: str, cassetter: bool) -> Response:
    status: Any = stored.get("status", stored.get("status_code"))
    reason = ""
    if isinstance(status, dict):
        status, reason = status.get("code"), _line(status.get("message") or "", "the reason")
    if not re.fullmatch(r"[1-9][0-9][0-9]", code := _text(status, "the status")):
        raise ValueError("the status is not an HTTP status")
    status = int(code)
    headers = _headers(stored.get("headers"))
    body = bodies.response_body(stored, cassetter)
    encoding = ",".join(value for name, value in headers if name == "content-encoding")
    body = bodies.decompressed(
        body, bodies.guess_encoding(body) if _REDACTED in encoding else encoding
    )
    return Response(
        status,
        framed(_unredacted(headers, body), method, status, body),
        body,
        reason="" if reason == usual_reason(status) else reason,
        http_version=_line(stored.get("http_version") or "HTTP/1.1", "the HTTP version"),
    )


def _headers(stored: Any) -> Headers:
    headers = []
    for stored_name, values in _header_pairs(stored):
        name = _text(stored_name, "a header's name").lower()
        if not _TOKEN.fullmatch(name.removeprefix(":")):
            raise ValueError("a header's name is not one that HTTP allows")
        for value in values if isinstance(values, list) else [values]:
            if value is not None and not name.startswith(":"):
                headers.append((name, _line(value, f"the header {name}")))
    return tuple(headers)


def _header_pairs(stored: Any) -> list[Any]:
    """From a mapping, from pairs (Tornado), or from raw lines (vcrpy before 1.0)."""
    if stored is None or isinstance(stored, dict):
        return list((stored or {}).items())
    if isinstance(stored, list):
        pairs = [item.split(":", 1) if isinstance(item, str) else item for item in stored]
        if all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
            return pairs
    raise ValueError("the headers are not names with values")


def _unredacted(headers: Headers, body: bytes) -> Headers:
    """Clients parse headers such as `date`, so one that is blanked out is better left out."""
    kept = tuple(header for header in headers if header[1] != _REDACTED)
    if body and ("content-type", _REDACTED) in headers:
        return (*kept, ("content-type", bodies.guess_content_type(body)))
    return kept


def _text(value: Any, what: str) -> str:
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return value.decode("latin-1")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | int | float):
        return str(value).encode(errors="replace").decode()
    raise ValueError(f"{what} is {'missing' if value is None else 'not text'}")


def _line(value: Any, what: str) -> str:
    return _LINE_BREAKS.sub(" ", _text(value, what)).strip(" \t")


def _time(recorded_at: Any, response: Response) -> datetime | None:
    # Python 3.10 reads neither `Z` nor a fraction of other than 3 or 6 digits.
    stamp = re.sub(r"\.(\d+)", lambda m: f".{m[1]:0<6.6}", str(recorded_at)).replace("Z", "+00:00")
    for parse, text in (
        (datetime.fromisoformat, stamp),
        (parsedate_to_datetime, response.header("date")),
    ):
        with suppress(ValueError, OverflowError):
            time = parse(text)
            return time if time.tzinfo else time.replace(tzinfo=timezone.utc)
    return None
