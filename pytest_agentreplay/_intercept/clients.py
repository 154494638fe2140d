"""The module whose import brings in each adapter."""

ADAPTERS = {
    "httpx": "httpx",
    "httpx2": "httpx",
}
