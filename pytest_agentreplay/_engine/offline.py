"""Credentials in an offline test: the stand-ins that logins get, which must never go live."""

from __future__ import annotations

from collections.abc import Collection

from .._cassette.lines import Line
from .._providers import endpoints
from .._providers.variables import PLACEHOLDER, placeholder_in
from .._secrets.names import is_network_cookie, is_secret_header
from .._secrets.secrets import Secrets
from .._secrets.spellings import credentials_in
from .._secrets.stand_ins import REDACTED, has_stand_in, stand_ins_in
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
    text = f"{request.url} {credentials} {request.body[:4096].decode(errors='replace')}"
    if PLACEHOLDER in text and (variable := placeholder_in(text)):
        return (
            f"{variable} is not set, and a live call to {target.host} needs it.\n"
            f"  The call was not made. Set {variable}, and run again.\n"
            "  If your code loads it from a file, our placeholder may have been in the way: "
            "load it with override."
        )
    tokens = (value for name, value in secret.items() if name != "cookie")
    if any(REDACTED in text for text in (request.url, *tokens)):
        return (
            f"A live call to {target.host} would carry a replayed token, which is redacted.\n"
            "  The call was not made. Run this test alone with --record, or with --fresh."
        )
    return None


def carries_a_stand_in(
    request: Request, known: Collection[str], secrets: Secrets, replayed: Collection[Line]
) -> bool:
    """Whether a replayed answer gave it. A prompt may also quote one, from a cassette on disk.

    `known` are the stand-ins of the cassettes that were read, and `replayed` this test's lines.
    """
    headers = dict(request.headers)
    # A WebSocket's handshake goes out as it is.
    if not request.url.startswith("ws") and (kept := without_needless_cookies(request)) is not None:
        headers["cookie"] = kept
    for name in filter(is_secret_header, headers):
        value = headers[name]
        parts = credentials_in(name, value) if value[:6].lower() == "basic " else [value]
        if any(map(has_stand_in, parts)):
            return True
    if not known:
        return False
    from .._matching.volatile.literals import spans

    text = " ".join([request.url, *headers.values(), request.body.decode(errors="replace")])
    if any(match[0] in known for match in stand_ins_in(text)):
        return True
    numbers = (each for each in secrets.numbers if each in known and not secrets.secret_of(each))
    if any(any(spans(text, number)) for number in numbers):
        return True
    # The bare word tells nothing by itself, since a prompt may quote it from any message of ours.
    return REDACTED in text and any(
        line.volatile and REDACTED in line.volatile.stand_ins for line in replayed
    )


def without_needless_cookies(request: Request) -> str | None:
    """The cookie header to send live, if it can do without the stand-ins that it holds."""
    header = request.headers.get("cookie", "")
    if not has_stand_in(header):
        return None
    # An API that is called with a key sets cookies too, but does not go by them.
    has_key = any(is_secret_header(name) and name != "cookie" for name in request.headers)
    is_api = has_key or endpoints.is_model_path(target_of(request.url).path)
    kept = [
        cookie.strip()
        for cookie in header.split(";")
        if not (has_stand_in(cookie) and (is_api or is_network_cookie(cookie.partition("=")[0])))
    ]
    return None if any(map(has_stand_in, kept)) else "; ".join(kept)


def check_credentials(request: Request) -> None:
    if cause := why_not_live(request):
        raise Refusal(cause)
