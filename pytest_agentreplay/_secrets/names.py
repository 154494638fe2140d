"""The headers, cookies, parameters, fields and variables that hold secrets, by their names."""

from __future__ import annotations

import re
from functools import lru_cache

ACCOUNT_HEADERS = frozenset(
    """openai-organization openai-project anthropic-organization-id anthropic-workspace-id
    chatgpt-account-id x-goog-user-project x-ms-client-principal-id x-databricks-org-id""".split()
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

OPAQUE_FIELDS = frozenset(
    """encrypted_content encrypted_index encrypted_stdout encryptedContent signature
    thoughtSignature thought_signature redactedContent""".split()
)
"""Providers want these back as they were. So is the `data` of hidden reasoning."""
OAUTH_1 = frozenset(
    """oauth_token oauth_signature oauth_nonce oauth_timestamp oauth_consumer_key
    oauth_verifier oauth_token_secret""".split()
)
"""They stand in the query or in a form. The time is no secret, so an answer may hold it."""
AMBIGUOUS_PARAMETERS = frozenset(["key", "token", "sig", "signature", "secret", "auth", "appid"])
"""These may as well name what is asked for."""

_CREDENTIAL_PARAMETERS = frozenset(
    """api_key apikey api-key access_token auth_token client_secret subscription-key
    password awsaccesskeyid oauth_token oauth_token_secret oauth_signature oauth_nonce
    oauth_consumer_key oauth_verifier""".split()
)
_SIGNING_PARAMETER = re.compile(
    r"x-(?:amz|goog)-(?:signature|credential|security-token|date|expires|algorithm|signedheaders)"
)
SECRET_VARIABLE = re.compile(
    r"(?:^|_)(?:(?P<bare>KEY)|(?:API|ACCESS|PRIVATE)_?KEY(?:_ID)?|TOKEN|SECRET|PASS(?:WORD|WD|PHRASE)?"
    r"|PGPASSWORD|CREDENTIALS?|PAT|AUTH|ORG(?:ANIZATION)?_ID|OPENAI_PROJECT_ID)(?:_|$)"
)
_NOT_THE_SECRET = re.compile(r"_(?:FILE|PATH|DIR|SOCK|URL|URI|HOST|NAME|TYPE|MODE|ENDPOINT|MODEL)$")
_MAY_HOLD_ONE = re.compile(
    r"(?:(?:api|access|secret|private|auth|license|master|signing|encryption|subscription|app"
    r"|client|service|admin|account|openai|anthropic|claude|gemini|google|azure|aws|groq|mistral"
    r"|cohere|openrouter|stripe)_?key|token|secret|pass(?:word|wd|phrase)|pwd|_pass|_pat"
    r"|credentials?|authorization|(?:^|_)auth)"
    r"(?:_(?:base|value|data|prod|production|staging|dev|test|live|old|new)|_?\d\d?)?$"
)
_NAMES_A_THING = re.compile(
    r"(?:page|next|prev|previous|continuation|pagination|cursor|sync|resume|progress|idempotency"
    r"|cache|partition|sort|primary|foreign|row|object|blob|s3|public|routing|dedup|bos|eos|pad"
    r"|stop)_?(?:key|token)$|client_?(?:request_?)?token$"
)
_SHORT_FORMS = re.compile(r"(?:^|_)(?:cred|jwt|bearer(?:_?token)?)$|cookie$")
LOGIN_COOKIE = re.compile(r"(?i)sess|sid(?!e)|auth(?!or\b)|token|key|secret|login")
"""In the name of a cookie that says who is logged in."""
_OF_THE_NETWORK = re.compile(
    r"(?i)__cf_bm|_cfuvid|__cflb|cf_clearance|AWSALB\w*|ARRAffinity\w*|_abck|bm_sz|GCLB|ak_bmsc"
)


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


def is_spelt_as_a_header(field: str) -> bool:
    """`stop-token` and `method-signature` are not."""
    name = field.lower()
    is_prefixed = name.startswith(("x-", "api-", "ocp-")) or name in ACCOUNT_HEADERS
    return is_prefixed or name == "cookie" or name.endswith(("authorization", "-api-key", "-auth"))


def is_credential_parameter(name: str) -> bool:
    name = name.lower()
    return name in _CREDENTIAL_PARAMETERS or _SIGNING_PARAMETER.fullmatch(name) is not None


@lru_cache(maxsize=2048)
def may_hold_a_secret(name: str) -> bool:
    """Whether a value that looks generated is guessed to be one, in a field or an assignment."""
    plain = name.lower().replace("-", "_")
    is_variable = name.isupper() and name.endswith("KEY")
    return bool(is_variable or _MAY_HOLD_ONE.search(plain)) and not _NAMES_A_THING.search(plain)


def is_a_short_form(name: str) -> bool:
    """Whether a name spells a credential as programs do and requests do not, as `db_cred` does."""
    return _SHORT_FORMS.search(name) is not None


def is_issued_at_a_login(field: str) -> bool:
    """Whether a generated value under this name says who is logged in, if a login answers so."""
    return (
        re.search(r"(?i)(?:^sid|session(?:[-_]?id)?|ticket|token|^key|[-_]key|jwt)$", field)
        is not None
    )


def is_a_login(url: str, fields: object) -> bool:
    """Whether a request logs in, by its path or by the fields of its body."""
    if isinstance(fields, dict) and any(is_password(str(name)) for name in fields):
        return True
    return re.search(r"(?i)/(?:log-?[io]n|sign[-_]?in|auth\w*|token)(?:[/.]|$)", url) is not None


def names_a_thing(variable: str) -> bool:
    """Whether its value says what is asked for, as that of `CACHE_KEY` does."""
    things = r"(?:^|_)(?:cache|partition|sort|row|object|blob|idempotency|dedup)_key$"
    return re.search(things, variable.lower()) is not None


def is_password(name: str) -> bool:
    return re.search(r"pass(?:word|wd|phrase)|(?:^|_)(?:pass|pwd)$", name.lower()) is not None


def is_named_as_secret(variable: str) -> bool:
    name = variable.upper()
    return SECRET_VARIABLE.search(name) is not None and not _NOT_THE_SECRET.search(name)


def cookies_in(header: str) -> list[tuple[str, str]]:
    """The names and values in a `Cookie` header."""
    split = [cookie.partition("=") for cookie in header.split(";")]
    return [(name.strip(), value.strip(' "')) for name, _, value in split]


@lru_cache(maxsize=4)  # Matching and redaction both ask, about a call and about its answer.
def own_cookies(header: str) -> tuple[tuple[str, str], ...]:
    """Those of a `Cookie` header that the server itself goes by."""
    return tuple(pair for pair in cookies_in(header) if not is_network_cookie(pair[0]))


def cookie_set_by(header: str) -> tuple[str, str]:
    """The cookie of a `Set-Cookie` header. All the rest of it are attributes."""
    return cookies_in(header.partition(";")[0])[0]


def is_network_cookie(name: str) -> bool:
    """One that a CDN or a load balancer sets. No server needs it back, and no body quotes it."""
    return _OF_THE_NETWORK.fullmatch(name.strip()) is not None


def is_a_setting(name: str, value: str) -> bool:
    """Such as the cookie `theme=dark`. A server chose any other, so a short one is no dummy."""
    words = r"[A-Za-z_-]{0,15}|\d{1,5}|[A-Z][a-z]+(?:/[A-Z][a-z_]+[A-Z]?[a-z]*)+"
    return re.fullmatch(words, value) is not None and not LOGIN_COOKIE.search(name)
