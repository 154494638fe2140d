"""What a real provider adds to each answer: cookies, ids, rate limits and compression."""

import hashlib
import uuid
from dataclasses import replace
from email.utils import formatdate

ORGANISATION = "7c1e52d4-90ab-4f36-8d27-b5e3a6c0f918"
_COOKIE = "; path=/; HttpOnly; SameSite=None"


def as_in_production(reply, request, number):
    """A script's own headers and encoding go first."""
    unique = hashlib.sha256(uuid.UUID(int=number).bytes).hexdigest()
    is_anthropic = "anthropic-version" in request.headers
    headers = {
        "date": formatdate(usegmt=True),
        "server": "cloudflare",
        "cf-ray": f"{unique[:16]}-AMS",
        "request-id" if is_anthropic else "x-request-id": f"req_{unique[16:48]}",
        "anthropic-organization-id" if is_anthropic else "openai-organization": ORGANISATION,
        "x-ratelimit-limit-requests": "5000",
        "x-ratelimit-remaining-requests": str(max(0, 5000 - number)),
        "x-ratelimit-reset-tokens": f"{number % 90}ms",
        "set-cookie": [
            f"__cf_bm={unique[20:63]}-1767225600-1.0.1.1-{unique}{_COOKIE}",
            f"_cfuvid={unique[:43]}-1767225600000-0.0.1.1-604800000{_COOKIE}",
        ],
    }
    compresses = reply.chunks is None and "gzip" in request.headers.get("accept-encoding", "")
    encoding = reply.encoding or ("gzip" if compresses else None)
    return replace(reply, headers=headers | dict(reply.headers), encoding=encoding)
