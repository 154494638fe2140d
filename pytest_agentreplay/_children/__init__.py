"""Child processes of `multiprocessing`, whose calls are decided by their parent's session.

`following` gives each child an `invitation`, with which it opens a `link` to the parent's `host`.
In the child, the adapters then work on a `remote` session, and make the live calls themselves.
"""
