"""The content of a request, which is what it means, and the hash of that."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote, unquote_plus, unquote_to_bytes

from msgspec import Struct

from .._providers.endpoints import is_model_path
from .._secrets import names
from .._secrets.looks import looks_generated
from .._secrets.stand_ins import has_stand_in
from .._support.errors import LimitError
from .._support.hashing import sha256
from .._support.hosts import DEFAULT_PORTS, Target, target_of
from .._support.limits import MAX_BODY
from .._support.model import BodyKind, CallKind, Content, Request, as_text
from .._wire import media
from .._wire.canonical import canonical, content_hash, parse

_SIGNED_TIMES = ("Expires", "se", "st", "skt", "ske")
_OAUTH_TIME = "oauth_timestamp"
_MIXED = re.compile(r"\d.*[A-Za-z]|[A-Za-z].*\d|[a-z][A-Z]")
_SIGNED = re.compile(r"(?i)[?&](?:x-\w+-)?sig(?:nature)?=")
_FORM = "application/x-www-form-urlencoded"
_CREDENTIALS = names.CREDENTIAL_FIELDS | {"grant_type", "oauth_signature"}
_ARCHIVES = b"\x1f\x8b\x08", b"PK\x03\x04"
"""How a gzip and a zip begin."""
_Digest = Callable[[bytes], str]


class Parsed(Struct, frozen=True):
    """A request as it was sent, read into its content."""

    kind: CallKind
    content: Content
    hash: str
    """Of `content` as it is, before any redaction or renaming."""
    credentials: tuple[str, ...] = ()
    """The values that were left out of it."""
    port: int = 0
    """The loopback port that was left out of its URL."""
    text: bytes = b""
    """The canonical body."""
    headers: Mapping[str, str] = {}
    """All that were sent."""
    key: str = ""
    """The one credential, unless it is a signature, which may differ each time."""
    marks: Mapping[str, str] = {}
    """The fingerprints that a function brings along. Each must agree with a line that has it too.

    A name starts with a colon, and the rest of it says in a miss report what has changed.
    """
    dated_body: Any = None
    """The body by the digests of its archives as they were sent, if they have the time in them."""


def parse_request(request: Request) -> Parsed:
    url, query, credentials, port = parse_url(request.url)
    headers: dict[str, str] = {}
    kind, body, text = _body(request, headers, _digest_without_now)
    has_archives = kind in ("binary", "multipart") and any(it in request.body for it in _ARCHIVES)
    dated_body = _body(request, {}, _digest)[1] if has_archives else body
    if isinstance(body, dict) and not _CREDENTIALS.isdisjoint(body):
        credentials += _take_credentials(body, kind)
        text = b""
    text = text or canonical(body)
    content = Content(request.method, url, query, headers, kind, body)
    given = [*filter(None, credentials)]
    key = given[0] if len(given) == 1 and not _SIGNED.search(request.url) else ""
    digest = content_hash(content, text)
    return Parsed(
        CallKind.of_request(request.method, url),
        content,
        digest,
        credentials,
        port,
        text,
        request.headers,
        key,
        dated_body=dated_body if has_archives and dated_body != body else None,
    )


def _take_credentials(body: dict[str, Any], kind: BodyKind) -> tuple[str, ...]:
    """Remove them from the top of the body, and give their values."""
    fields = names.CREDENTIAL_FIELDS
    if "grant_type" in body:
        fields |= names.GRANT_FIELDS
    if kind == "form" and "oauth_signature" in body:
        fields |= names.OAUTH_1
        body.pop(_OAUTH_TIME, None)
    found = [name for name in body if name in fields and isinstance(body[name], str | None)]
    return tuple(body.pop(name) or "" for name in found)


@lru_cache(maxsize=512)
def parse_url(url: str) -> tuple[str, dict[str, Any], tuple[str, ...], int]:
    """The URL as every client would spell it, its query, its credentials and its loopback port."""
    if CallKind.of_request("", url) is CallKind.MCP:
        return url, {}, (), 0  # It holds the name of a server, which is no host.
    target = target_of(url)
    host = f"[{target.host}]" if ":" in target.host else target.host
    if not target.loopback and target.port != DEFAULT_PORTS.get(target.scheme):
        host += f":{target.port}"
    segments = (quote(unquote_to_bytes(each), "!$&'()*+,;=:@") for each in target.path.split("/"))
    address = f"{target.scheme}://{host}{'/'.join(segments)}"
    credentials = [unquote(target.userinfo.rpartition(":")[2])]
    pairs, kept = _pairs(target.query), []
    pairs = [pair for pair in pairs if pair[0] != _OAUTH_TIME]
    if any(name in ("Signature", "sig") for name, _ in pairs):
        pairs = [pair for pair in pairs if pair[0] not in _SIGNED_TIMES]
    for name, value in pairs:
        # With nothing beside it to sign, a signature names what is asked for.
        is_the_subject = len(pairs) == 1 and name.lower() in ("sig", "signature")
        if (
            isinstance(value, str)
            and (is_model_path(target.path) or not is_the_subject)
            and _is_credential(name.lower(), value, target)
        ):
            credentials.append(value)
        else:
            kept.append((name, value))
    return address, _grouped(kept), tuple(credentials), target.port if target.loopback else 0


def _is_credential(name: str, value: str, target: Target) -> bool:
    if name not in names.AMBIGUOUS_PARAMETERS:
        return names.is_credential_parameter(name)
    is_made = len(value) >= 16 and bool(_MIXED.search(value[:200])) and looks_generated(value)
    if name.startswith("sig") and (is_made or has_stand_in(value) or not value):
        return True
    return is_model_path(target.path) or (name == "key" and target.host.endswith(".googleapis.com"))


def _body(
    request: Request, headers: dict[str, str], digest: _Digest
) -> tuple[BodyKind, Any, bytes]:
    """Its kind, its value with markers for large media, and its canonical text if that is known."""
    data = request.body
    if not data:
        return "none", None, b""
    if len(data) > MAX_BODY:
        raise LimitError(f"a request body is larger than the limit of {MAX_BODY >> 20} MiB")
    if "content-encoding" in request.headers:
        data = _decompressed(data, request.headers["content-encoding"])
    kind, value, text = _read(data, request.headers.get("content-type", ""), headers, digest)
    if len(data) > media.SMALLEST and media.may_hold_media(data):
        del text  # It is as large as the media.
        return kind, media.with_markers(value), b""
    return kind, value, text


def _read(
    data: bytes, content_type: str, headers: dict[str, str], digest: _Digest
) -> tuple[BodyKind, Any, bytes]:
    """As `_body`. An unusual type of content goes into `headers`."""
    media_type = content_type.partition(";")[0].strip().lower()
    # Clients that are given JSON as bytes call it a form, or nothing.
    if "json" in media_type or (media_type in ("", _FORM) and data[:1] in b"{["):
        try:
            value, text = parse(data)
        except ValueError:
            pass
        else:
            if media_type not in ("", _FORM, "application/json"):
                headers["content-type"] = media_type
            return "json", value, text
    elif media_type == _FORM and re.fullmatch(rb"[!-~]*=[!-~]*", data):
        return "form", _grouped(_pairs(data.decode())), b""
    elif media_type.startswith("multipart/"):
        parts = _parts(data, content_type, digest)
        if parts is not None:
            return "multipart", parts, b""
    if media_type not in ("", _FORM, "application/octet-stream"):
        headers["content-type"] = media_type
    value = _text_or_digest(data, digest)
    return "text" if isinstance(value, str) else "binary", value, b""


def _decompressed(data: bytes, encoding: str) -> bytes:
    from .._wire.compression import decoder_for

    decoder = decoder_for(encoding)
    try:
        return decoder.feed(data) + decoder.flush() if decoder else data
    except ValueError:
        return data


def _text_or_digest(data: bytes, digest: _Digest) -> str | dict[str, Any]:
    """An upload is never sent again from a cassette, so its hash is all that is kept."""
    text = as_text(data)
    return {"sha256": digest(data), "size": len(data)} if text is None else text


def _digest(data: bytes) -> str:
    return sha256(data).hexdigest()


def _digest_without_now(data: bytes) -> str:
    if data.startswith(_ARCHIVES):
        from .._wire.archives import without_now

        data = without_now(data)
    return _digest(data)


def _pairs(text: str) -> list[tuple[str, Any]]:
    pairs: list[tuple[str, Any]] = []
    for field in filter(None, text.split("&")):
        name, equals, value = field.partition("=")
        try:
            decoded = unquote_plus(value, errors="strict") if equals else None
            pairs.append((unquote_plus(name, errors="strict"), decoded))
        except UnicodeDecodeError:
            pairs.append((name, {"encoded": field}))
    return pairs


def _grouped(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A name that repeats has a list, in the order sent."""
    groups: dict[str, list[Any]] = {}
    for name, value in pairs:
        groups.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in groups.items()}


def _parts(data: bytes, content_type: str, digest: _Digest) -> dict[str, Any] | None:
    import mimetypes

    from .._wire import multipart

    parts = multipart.parse(data, content_type)
    if parts is None:
        return None
    fields = []
    for part in parts:
        details: dict[str, Any] = _grouped(part.headers)
        disposition = str(details.get("content-disposition"))
        named = re.fullmatch(r'form-data; name="([^"]*)"(?:; filename="([^"]*)")?', disposition)
        name, filename = named.groups() if named else ("", None)
        if named:
            del details["content-disposition"]
        if filename is not None:
            details["filename"] = filename
        # A type that the client guessed from the file's name differs between machines.
        guessed = ["application/octet-stream", mimetypes.guess_type(filename or "")[0]]
        if filename is None:
            guessed += "text/plain", "text/plain; charset=utf-8"  # The default, spelt out.
        if details.get("content-type", "") in guessed:
            del details["content-type"]
        details.pop("content-length", None)
        value = _text_or_digest(part.body, digest)
        plain = not details and isinstance(value, str)
        fields.append((name, value if plain else {**details, "@body": value}))
    return _grouped(fields)
