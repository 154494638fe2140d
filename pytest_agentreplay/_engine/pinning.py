"""A pinned call, which goes to an address that its caller has looked up, as SSRF filters do.

That address is another in each run, so the call is known by the name that was looked up.
"""

from __future__ import annotations

from dataclasses import replace
from urllib.parse import urlsplit

from .._support.addresses import AddressBook
from .._support.hosts import target_of
from .._support.model import Request

address_book = AddressBook()
"""The look-ups of this process. An address may be used by a later test than the one that got it."""


def unpinned(request: Request) -> Request:
    target = target_of(request.url)
    names = address_book.names_of(target.host)
    if not names:
        return request
    host_header = request.headers.get("host", "")
    name = host_header.partition(":")[0].lower().rstrip(".")
    if name not in names:
        if target.loopback:
            return request  # It is written by hand far more often than it is looked up.
        name = names[-1]
    address = f"[{target.host}]" if ":" in target.host else target.host
    parts = urlsplit(request.url)
    url = parts._replace(netloc=name.join(parts.netloc.rsplit(address, 1))).geturl()
    headers = {"host": host_header.replace(address, name)} if host_header else {}
    return replace(request, url=url, headers={**request.headers, **headers})
