"""The filter that keeps a real key from the child when a provider quotes it, as in an error."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence

from ..._secrets.stand_ins import stand_in_for
from ..._support.model import Headers


def head_without(keys: Sequence[str], headers: Headers) -> Headers:
    for key in keys:
        headers = tuple((name, value.replace(key, stand_in_for(key))) for name, value in headers)
    return headers


async def body_without(keys: Sequence[str], chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """The chunks with a stand-in for each key. Only what may be the start of a key waits."""
    secrets = {key.encode(errors="replace"): stand_in_for(key).encode() for key in keys}
    starts = [secret[:length] for secret in secrets for length in range(1, len(secret))]
    held = b""
    async for chunk in chunks:
        data = held + chunk
        for secret, stand_in in secrets.items():
            data = data.replace(secret, stand_in)
        held = max(filter(data.endswith, starts), key=len, default=b"")
        yield data.removesuffix(held)
    yield held
