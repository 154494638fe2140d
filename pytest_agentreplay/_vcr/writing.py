"""The writer of cassettes that vcrpy replays."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import yaml

from .._support.model import usual_reason
from .interaction import Interaction, framed

_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


def dump(interactions: Iterable[Interaction]) -> str:
    """All ASCII, because vcrpy opens its files in the locale's encoding."""
    cassette = {"interactions": [_entry(each) for each in interactions], "version": 1}
    return yaml.dump(cassette, Dumper=_Dumper, sort_keys=False)


def _entry(interaction: Interaction) -> dict[str, Any]:
    request, response = interaction.request, interaction.response
    headers: dict[str, list[str]] = {}
    for name, value in framed(response.headers, request.method, response.status, response.body):
        headers.setdefault(name, []).append(value)
    # vcrpy cannot give httpx any other phrase than an ASCII one.
    reason = response.reason if response.reason.isascii() else ""
    entry: dict[str, Any] = {
        "request": {
            "method": request.method,
            "uri": request.url,
            "headers": {name: [value] for name, value in request.headers.items()},
            "body": _body(request.body) if interaction.has_request_body else None,
        },
        "response": {
            "status": {"code": response.status, "message": reason or usual_reason(response.status)},
            "headers": headers,
            "body": {"string": _body(response.body)},
        },
    }
    if interaction.recorded_at:
        entry["recorded_at"] = interaction.recorded_at.isoformat()
    return entry


def _body(body: bytes) -> str | bytes:
    try:
        return body.decode()
    except UnicodeDecodeError:
        return body
