"""The bytes of a body, from each of the ways in which other recorders store one."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import urlencode

from .._support.errors import LimitError
from .._support.limits import MAX_BODY
from .._wire import eventstream, sse
from .._wire.canonical import encode_any_text
from .._wire.compression import decoder_for
from .document import GZIP_MAGIC

_MAGIC = {"gzip": GZIP_MAGIC, "x-gzip": GZIP_MAGIC, "zstd": b"\x28\xb5\x2f\xfd"}
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")


def request_body(request: dict[str, Any], content_type: str, cassetter: bool) -> bytes:
    stored = request.get("body")
    if cassetter or "parsed_body" in request:
        return _structured(request)
    # aiohttp's `data=` and `json=` were stored as the caller gave them.
    if isinstance(stored, dict):
        return urlencode(stored, True).encode() if "urlencoded" in content_type else _json(stored)
    if isinstance(stored, list):
        if "json" not in content_type or any(isinstance(chunk, bytes) for chunk in stored):
            return _chunks(stored)
        return _json(stored)
    return _bytes(stored)


def response_body(response: dict[str, Any], cassetter: bool) -> bytes:
    if cassetter or "parsed_body" in response:
        return _structured(response)
    if "content" in response:
        return _bytes(response["content"])
    if "body" not in response:
        raise ValueError("the response has no body")
    stored = response["body"]
    if isinstance(stored, dict) and "string" not in stored:
        raise ValueError("the response's body has no `string`")
    return _bytes(stored["string"] if isinstance(stored, dict) else stored)


def _structured(message: dict[str, Any]) -> bytes:
    if "parsed_body" in message:
        return _json(message["parsed_body"])
    if "body_type" in message:  # TOML has no null, so there JSON is kept as text.
        kind, content = message["body_type"], message.get("body_content")
        kind = "text" if kind == "json" else kind
    elif isinstance(body := message.get("body"), dict):
        kind, content = body.get("type"), body.get("content")
    else:
        return _bytes(body)
    if kind == "json":
        return _json(content)
    if kind == "binary":
        return bytes.fromhex(str(content))
    if kind in ("text", "none"):
        return _bytes(content)
    raise ValueError("a body's type is none of json, text, binary and none")


def _chunks(stored: list[Any]) -> bytes:
    if all(isinstance(item, str | bytes) for item in stored):
        return b"".join(map(_bytes, stored))
    if all(type(item) is int and 0 <= item < 256 for item in stored):  # an iterator over bytes
        return bytes(stored)
    return _json(stored)


def _bytes(stored: Any) -> bytes:
    if stored is None:
        return b""
    if isinstance(stored, str):
        return stored.encode(errors="surrogatepass")
    if isinstance(stored, bytes):
        return stored
    raise ValueError("a body is neither text nor binary")


def _json(value: Any) -> bytes:
    try:
        return encode_any_text(value)
    except TypeError:
        raise ValueError("a JSON body holds a value that JSON cannot") from None


def decompressed(body: bytes, content_encoding: str) -> bytes:
    """Several recorders decompress a body and keep its header, so the body has the last word."""
    for encoding in reversed(content_encoding.lower().replace(",", " ").split()):
        if encoding in _MAGIC:
            compressed = body.startswith(_MAGIC[encoding])
        else:
            compressed = encoding in ("br", "deflate") and not _is_text(body)
        if compressed:
            body = _decompress(body, encoding)
    return body


def _decompress(body: bytes, encoding: str) -> bytes:
    decoder = decoder_for(encoding)
    if decoder is None:
        package = "brotli" if encoding == "br" else "zstandard"
        raise ValueError(f"the response is compressed with {encoding}. Install {package}")
    try:
        return decoder.feed(body) + decoder.flush()
    except LimitError:
        raise LimitError(f"a response decompresses to more than {MAX_BODY:,} bytes") from None
    except ValueError:
        raise ValueError(f"the response's {encoding} data is damaged or cut short") from None


def _is_text(body: bytes) -> bool:
    try:
        body.decode()
    except UnicodeDecodeError:
        return False
    return not _CONTROL.search(body)


def guess_encoding(body: bytes) -> str:
    return next((name for name, magic in _MAGIC.items() if body.startswith(magic)), "")


def guess_content_type(body: bytes) -> str:
    if eventstream.is_stream(body):
        return "application/vnd.amazon.eventstream"
    if boundary := re.match(rb"--([\w'()+,./:=?-]{1,70})\r\n", body):
        return f'multipart/form-data; boundary="{boundary[1].decode()}"'
    if not _is_text(body):
        return "application/octet-stream"
    if sse.is_stream(body):
        return "text/event-stream"
    if re.match(rb"\s*[\[{]", body):
        return "application/x-ndjson" if re.search(rb"\}\r?\n\{", body) else "application/json"
    if re.fullmatch(rb"[\w.%+-]+=[^\s&]*(?:&[\w.%+\[\]-]+=[^\s&]*)*", body):
        return "application/x-www-form-urlencoded"
    return "text/plain; charset=utf-8"
