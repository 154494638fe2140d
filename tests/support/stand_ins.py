"""Stand-ins, worked out as the manual says and with nothing of the product."""

import hashlib

PLACEHOLDER = "agent-replay-placeholder-"
"""How the dummy for an unset variable begins."""


def stand_in(secret):
    digits = 8 if len(secret) >= 16 else 4 if len(secret) >= 8 else 2
    return "__REDACTED__" + hashlib.sha256(f"agent-replay:{secret}".encode()).hexdigest()[:digits]
