"""Credentials in an offline test: the stand-ins that logins get, which must never go live."""

from __future__ import annotations

from .._providers import endpoints
from .._providers.variables import placeholder_in
from .._secrets.names import is_secret_header
from .._secrets.stand_ins import REDACTED
from .._support.errors import Refusal
from .._support.hosts import Target, target_of
from .._support.model import Request, Response
from .answer import Answer


def answer_login(target: Target, body: object, *, may_record: bool) -> Answer | None:
    """For a test that is offline. Only the first test to run logs in, so no cassette has it."""
    response = endpoints.stand_in_for_login(target, body, REDACTED)
    if response is None and may_record and not endpoints.is_metadata_service(target):
        return None  # The SDK saves what it gets, so a stand-in would spoil the user's login.
    return Answer(response or Response(404, (("content-length", "0"),), b""))


def why_not_live(request: Request) -> str | None:
    """A stand-in for a credential must not reach a real provider."""
    target = target_of(request.url)
    if target.loopback:
        return None
    secret = {name: value for name, value in request.headers.items() if is_secret_header(name)}
    credentials = " ".join(secret.values())
    variable = placeholder_in(f"{request.url} {credentials}") or placeholder_in(
        request.body[:4096].decode(errors="replace")
    )
    if variable:
        return (
            f"{variable} is not set, and a live call to {target.host} needs it.\n"
            f"  The call was not made. Set {variable}, and run again.\n"
            "  If your code loads it from a file, our placeholder may have been in the way: "
            "load it with override."
        )
    # Providers set cookies that they do not need back, and a resumed recording has replayed some.
    tokens = (value for name, value in secret.items() if name != "cookie")
    if any(REDACTED in text for text in (request.url, *tokens)):
        return (
            f"A live call to {target.host} would carry a replayed token, which is redacted.\n"
            "  The call was not made. Run this test alone with --record, or with --fresh."
        )
    return None


def check_credentials(request: Request) -> None:
    if cause := why_not_live(request):
        raise Refusal(cause)
