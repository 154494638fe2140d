"""Child processes of `multiprocessing`, whose calls are decided by their parent's session.

`following` gives each child an `invitation`, with which it opens a `link` to the parent's `host`.
The child's adapters work on a `remote` session, which sends `messages` over that link, and they
make the live calls themselves.
"""
