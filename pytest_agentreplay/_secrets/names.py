"""The names of the headers, parameters, fields and variables that hold secrets."""

from __future__ import annotations

import re
from functools import lru_cache

from .._providers.variables import PLACEHOLDER
from .stand_ins import REDACTED

ACCOUNT_HEADERS = frozenset(
    """openai-organization openai-project anthropic-organization-id anthropic-workspace-id
    chatgpt-account-id x-goog-user-project x-ms-client-principal-id""".split()
)
CREDENTIAL_FIELDS = frozenset(
    """api_key apikey apiKey api-key x-api-key authorization_token access_token accessToken
    refresh_token refreshToken id_token client_secret clientSecret client_assertion
    subject_token aws_secret_access_key aws_session_token WebIdentityToken""".split()
)
_FIELDS_IN_ANY_SPELLING = {re.sub("[-_]", "", name.lower()) for name in CREDENTIAL_FIELDS} | {
    "secretaccesskey",
    "sessiontoken",
}
GRANT_FIELDS = frozenset(["assertion", "code", "code_verifier", "password", "client_id"])
"""Credentials only beside a `grant_type`."""

_CREDENTIAL_PARAMETERS = frozenset(
    """api_key apikey api-key access_token auth_token client_secret subscription-key
    password awsaccesskeyid""".split()
)
_SIGNING_PARAMETER = re.compile(
    r"x-(?:amz|goog)-(?:signature|credential|security-token|date|expires|algorithm|signedheaders)"
)
_AMBIGUOUS_PARAMETERS = frozenset(["key", "token", "sig", "signature", "secret", "auth", "appid"])
_STAND_IN = (
    rf"(?i)^$|{REDACTED}|{PLACEHOLDER}|^(?:none|test|test.?key|x+)$|dummy|fake|change.?me|^sk-"
)
_SECRET_VARIABLE = re.compile(
    r"(?:^|_)(?:(?P<bare>KEY)|(?:API|ACCESS|PRIVATE)_?KEY(?:_ID)?|TOKEN|SECRET|PASS(?:WORD|WD|PHRASE)?"
    r"|PGPASSWORD|CREDENTIALS?|PAT|AUTH|ORG(?:ANIZATION)?_ID|OPENAI_PROJECT_ID)(?:_|$)"
)
_NOT_THE_SECRET = re.compile(r"_(?:FILE|PATH|DIR|SOCK|URL|URI|HOST|NAME|TYPE|MODE|ENDPOINT|MODEL)$")


def could_be_secret(value: str) -> bool:
    """False for words such as `test`, `postgres` or `not-needed`."""
    if len(value) < 8 or REDACTED in value:
        return False
    if len(value) >= 16 and " " not in value:
        return True
    return re.search(r"\d.*[^\W\d]|[^\W\d].*\d|[a-z][A-Z]|[^\w. -]", value) is not None


def is_varied(value: str) -> bool:
    mixed = r"\d.*[A-Za-z]|[A-Za-z].*\d|[a-z][A-Z]"
    return len(value) >= 16 and re.search(mixed, value[:200]) is not None


def looks_like_a_key(value: str) -> bool:
    """True of what a generator made, but not of an id such as `customer_1001_profile`."""
    if is_varied(value) and re.search("(?i)secret|token|key|passw", value):
        return True
    runs = re.findall("[A-Za-z0-9+=]{16,}", value)
    return any(
        len(re.findall(r"\d[A-Za-z]|[a-z][A-Z]", run)) >= 3 and not run.isalpha() for run in runs
    )


def is_an_example(value: str) -> bool:
    """As documentation and models write them."""
    return re.search(r"(?i)your.|example|xxxx|\.\.\.|^[<${%]", value) is not None


@lru_cache(maxsize=512)
def is_credential_field(name: str) -> bool:
    return re.sub("[-_]", "", name.lower()) in _FIELDS_IN_ANY_SPELLING


@lru_cache(maxsize=512)
def is_secret_header(name: str) -> bool:
    if name in ACCOUNT_HEADERS:
        return True
    if name.startswith(("sec-websocket-", "access-control-", "www-", "proxy-authenticate")):
        return False
    if re.search("idempotency|page|next|continuation|cache|partition|sync", name):
        return False
    ending = r"(?:^|[-_])(?:authorization|auth|cookie|(?:api)?key|token|secret|password|signature)$"
    return re.search(ending, name) is not None


def is_credential_parameter(name: str, value: str, *, to_model: bool) -> bool:
    name = name.lower()
    if name in _CREDENTIAL_PARAMETERS or _SIGNING_PARAMETER.fullmatch(name):
        return True
    if name not in _AMBIGUOUS_PARAMETERS:
        return False
    if to_model or re.search(_STAND_IN, value) or looks_like_a_key(value):
        return True
    # Elsewhere `?key=colour` may well name what is asked for.
    return name != "key" and is_varied(value) and (name != "token" or "_" not in value)


def is_named_as_secret(variable: str) -> bool:
    name = variable.upper()
    return _SECRET_VARIABLE.search(name) is not None and not _NOT_THE_SECRET.search(name)


def is_secret_variable(name: str, value: str) -> bool:
    if not is_named_as_secret(name) or re.match(r"[/~.]\S*/|[A-Za-z]:\\", value):
        return False
    name = name.upper()
    matches = list(_SECRET_VARIABLE.finditer(name))
    # `SORT_KEY`, `TOKEN_ENCODING` and `AUTH_METHOD` hold no secrets, so there the value decides.
    if all(match["bare"] for match in matches):
        return is_varied(value)
    if not re.search("KEY|SECRET|PASSW", name) and matches[-1][0].endswith("_"):
        return looks_like_a_key(value) or (is_varied(value) and "@" not in value)
    return could_be_secret(value)
