"""vcrpy's filters. It runs them on each call, and again on all that it loads from a cassette."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import parse_qsl, urlencode

from .._support.model import Request
from .bodies import decompressed
from .messages import VcrRequest, their_request
from .options import Options


def filtered_request(original: Request, options: Options) -> VcrRequest | None:
    """The request as vcrpy would keep it. `None` for one that the suite has it ignore."""
    request = their_request(original)

    def replaced(pairs: Iterable[tuple[str, Any]], option: str) -> Iterator[tuple[str, Any]]:
        replacements = options.replacements(option)
        if option == "filter_headers":
            replacements = {name.lower(): new for name, new in replacements.items()}
        for name, value in pairs:
            new = replacements.get(name, value)
            new = new(key=name, value=value, request=request) if callable(new) else new
            if new is not None or name not in replacements:
                yield name, new

    request.headers = dict(replaced(request.headers.items(), "filter_headers"))
    address, _, query = request.uri.partition("?")
    if query and options.listed(option := "filter_query_parameters"):
        query = urlencode(list(replaced(parse_qsl(query, keep_blank_values=True), option)))
        request.uri = f"{address}?{query}".removesuffix("?")
    if options.listed(option := "filter_post_data_parameters"):
        with contextlib.suppress(ValueError, RecursionError):
            if "urlencoded" in original.headers.get("content-type", ""):
                fields = parse_qsl(original.body.decode(), keep_blank_values=True)
                request.body = urlencode(list(replaced(fields, option)))
            elif isinstance(body := original.json(), dict):
                kept = dict(replaced(body.items(), option))
                request.body = request.body if kept == body else json.dumps(kept)
    for function in options.listed("before_record_request") or options.listed("before_record"):
        if (request := function(request)) is None:
            return None
    return request


def filtered_response(stored: dict[str, Any], options: Options) -> dict[str, Any] | None:
    """A response from a cassette, as vcrpy would play it. `None` for one that it would drop."""
    functions, body = options.listed("before_record_response"), stored.get("body")
    if not (functions and isinstance(body, dict) and "string" in body):
        return stored
    if isinstance(body["string"], str):
        body["string"] = body["string"].encode(errors="surrogatepass")
    headers = stored.get("headers")
    if options.values.get("decode_compressed_response") and isinstance(headers, dict):
        for name in [name for name in headers if str(name).lower() == "content-encoding"]:
            encoding = headers.pop(name)
            encoding = ",".join(encoding) if isinstance(encoding, list) else encoding
            body["string"] = decompressed(body["string"], encoding)
    for function in functions:
        if (stored := function(stored)) is None:
            return None
    return stored
