"""The real hash function, taken before any test can replace it.

Under a test's mock of `hashlib.sha256`, all requests would have one key.
"""

from hashlib import sha256

__all__ = ["sha256"]
