"""The limits past which input is refused. `docs/limits.md` states them for users."""

from collections.abc import Mapping

MAX_BODY = 512 * 2**20
"""Bytes in a request or a response, after decompression and with its parts put together."""

MAX_UNFOLDED = 2**30
"""Bytes that all the references of one cassette unfold to: parts, streams and shared headers."""
TOO_MUCH_UNFOLDED = f"its references unfold to more than the limit of {MAX_UNFOLDED >> 30} GiB"

MAX_NESTING = 200
"""Levels of JSON or YAML."""

MAX_ITEMS = 1_000_000
"""Items in a list that is put together from other lines or from YAML aliases."""


def is_too_deep(value: object) -> bool:
    """Whether its lists and mappings are nested more than `MAX_NESTING` levels deep."""
    level = [value]
    for _ in range(MAX_NESTING):
        level = [
            child
            for each in level
            if isinstance(each, list | tuple | Mapping)
            for child in (each.values() if isinstance(each, Mapping) else each)
        ]
    return any(isinstance(each, list | tuple | Mapping) for each in level)
