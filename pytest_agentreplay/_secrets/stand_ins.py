"""The stand-in that is written in the place of a secret. It is the same on every machine.

It holds a fingerprint, so that stand-ins differ as their secrets do, and it keeps the shapes that
code relies on: a JWT, a UUID, and a number of so many digits.
"""

from __future__ import annotations

import base64
import json
import re
from typing import Any

from .._support.hashing import sha256

REDACTED = "__REDACTED__"
"""The start of a stand-in. Alone, it stands for a secret that need not be told from others."""
_UUID_START = "00000000-0000-4000-8000-5ec2"
STAND_IN = re.compile(
    rf"(?:eyJ[\w-]{{1,2000}}\.e[\w-]{{1,20000}}\.)?{REDACTED}([0-9a-f]{{8}}|[0-9a-f]{{4}}|[0-9a-f]{{2}})"
    rf"|{_UUID_START}([0-9a-f]{{8}})",
    re.ASCII,
)
"""Any but one of digits, which only its cassette can tell from a number."""
_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_JWT = re.compile(r"(eyJ[\w-]+)\.(e[\w-]+)\.[\w-]+", re.ASCII)


def digest(text: str) -> str:
    return sha256(b"agent-replay:" + text.encode(errors="replace")).hexdigest()


def fingerprint(secret: str) -> str:
    """Enough to know a secret again, and too little to work it out. A short one gets less."""
    return digest(secret)[: 8 if len(secret) >= 16 else 4 if len(secret) >= 8 else 2]


def has_stand_in(text: str) -> bool:
    return REDACTED in text or _UUID_START in text


def stand_ins_in(text: str) -> list[re.Match[str]]:
    return list(STAND_IN.finditer(text)) if has_stand_in(text) else []


def is_jwt(text: str) -> bool:
    return _JWT.fullmatch(text) is not None


def stand_in_for(secret: str, attempt: int = 0) -> str:
    """A later `attempt` gives another, for the rare secret whose first is taken."""
    mark = digest(f"{attempt}:{fingerprint(secret)}")[:8] if attempt else fingerprint(secret)
    if secret.isascii() and secret.isdecimal():
        lowest = 10 ** (len(secret) - 1)
        return (
            str(lowest + int(digest(mark), 16) % (9 * lowest))
            if len(secret) < 70
            else REDACTED + mark
        )
    if _UUID.fullmatch(secret):
        return _UUID_START + mark
    return _unsigned(secret, mark, {}) + REDACTED + mark


def claims_of(secret: str) -> dict[str, str]:
    """The texts of a JWT's claims, by their stand-ins."""
    texts: dict[str, str] = {}
    if is_jwt(secret):
        _unsigned(secret, fingerprint(secret), texts)
    return texts


def _unsigned(secret: str, mark: str, texts: dict[str, str]) -> str:
    """A JWT up to its signature, with the names of its claims and their numbers."""

    def blanked(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: blanked(each) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(blanked, value))
        if not isinstance(value, str):
            return value
        # With the whole token in it, nobody can try out names against it.
        texts[stand_in := REDACTED + digest(secret + value)[:8]] = value
        return stand_in

    if not (parts := _JWT.fullmatch(secret)):
        return ""
    try:
        claims = blanked(json.loads(base64.urlsafe_b64decode(parts[2] + "==")))
    except (ValueError, RecursionError):
        return ""
    payload = base64.urlsafe_b64encode(json.dumps(claims, separators=(",", ":")).encode())
    start = f"{parts[1]}.{payload.decode().rstrip('=')}."
    return start if STAND_IN.fullmatch(start + REDACTED + mark) else ""
