"""Input past these is refused. `docs/limits.md` states them for users."""

MAX_BODY = 512 * 2**20
"""Bytes in a request or a response, after decompression and with its parts put together."""

MAX_NESTING = 200
"""Levels of JSON or YAML."""

MAX_ITEMS = 1_000_000
"""Items in a list that is put together from other lines or from YAML aliases."""
