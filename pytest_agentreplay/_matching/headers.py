"""What each header of a request counts for: hashed, a credential, noise, or a tie-breaker."""

from __future__ import annotations

import base64
import contextlib
import re
from functools import lru_cache

from .._secrets.looks import is_a_dummy, looks_generated
from .._secrets.names import is_network_cookie, is_secret_header
from .._secrets.spellings import SESSION, cookies, credentials_in, is_a_setting
from .._secrets.stand_ins import STAND_IN, digest, fingerprint

MEANINGFUL_HEADERS = frozenset(
    """accept accept-language range if-match if-none-match if-modified-since prefer
    last-event-id soapaction x-http-method-override anthropic-beta anthropic-version
    openai-beta x-amz-target x-amzn-bedrock-guardrailidentifier
    x-amzn-bedrock-guardrailversion x-amzn-bedrock-trace x-amzn-bedrock-service-tier
    x-amzn-bedrock-performanceconfig-latency x-amzn-bedrock-accept x-goog-upload-command
    x-goog-upload-offset x-goog-fieldmask x-portkey-provider x-portkey-config
    azureml-model-deployment x-github-api-version notion-version stripe-version""".split()
)
"""Those that every format version hashes. Nothing in them is ever renamed."""
CHOOSING_HEADERS = frozenset(
    """x-amzn-sagemaker-target-variant x-amzn-sagemaker-inference-component
    x-amzn-sagemaker-target-container-hostname x-amzn-sagemaker-custom-attributes
    x-amzn-bedrock-agentcore-runtime-user-id x-user-id x-customer-id x-on-behalf-of stripe-account
    x-respond-with x-target-selector x-remove-selector x-with-links-summary x-with-images-summary
    x-retain-images x-locale extra-parameters x-amz-copy-source""".split()
)
"""They choose a tenant, a model or a form of answer, as do those that end in these words."""
CHOOSING_ENDINGS = ("tenant", "model", "deployment", "format")
_CHOOSES = re.compile(rf"(?:^|[-_])(?:{'|'.join(CHOOSING_ENDINGS)})(?:[-_]?(?:id|name|slug))?$")
_NOISE = re.compile(
    r"""(?x)
      ^(?:host|connection|keep-alive|te|expect|upgrade|origin|referer|baggage|b3|dpop|cache-control
         |pragma|accept-encoding|transfer-encoding|originator|x-app|x-b3-.*)$
    | ^x-amz-(?!meta-|acl|tagging|storage|copy)
    | ^(?:content|sec|proxy|x-forwarded|x-stainless|x-fern|x-datadog|x-codex|amz-sdk|langsmith
         |x-goog-(?:hash|api-client|request)|x-ms-(?:client|return)|x-litellm)\b
    | (?:user|client|sdk)[-_]?agent$ | (?<!api-)(?<!model-)(?<!prompt-)(?<!schema-)version
    | (?:^|[-_])(?:date$|span(?:id)?\b|time\b(?!-zone)|runtime$) | timestamp|timeout
    | retry|retries|attempt|trace|tracing|nonce|signature|checksum
    | idempoten|digest|telemetry|(?:request|correlation|invocation|session|client|thread)[-_]?id$
    """
)
MCP_ARGUMENTS, MCP_ENVIRONMENT = "mcp-arguments", "mcp-environment"
"""They stand for how an MCP server was started."""
STRONG = 8
"""The length of the fingerprint of a credential that a generator made."""


@lru_cache(maxsize=1024)
def is_hashed(name: str) -> bool:
    is_listed = name in MEANINGFUL_HEADERS or name in CHOOSING_HEADERS
    return is_listed or (_CHOOSES.search(name) is not None and not _NOISE.search(name))


def _has_a_fingerprint(name: str) -> bool:
    is_credential = is_secret_header(name) and "signature" not in name
    return is_credential or not _NOISE.search(name)


@lru_cache(maxsize=256)
def hashed(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(filter(is_hashed, names))


@lru_cache(maxsize=256)
def with_fingerprints(names: tuple[str, ...], named: tuple[str, ...]) -> tuple[str, ...]:
    """`named` are those that the user wants matched."""
    return tuple(n for n in names if not is_hashed(n) and (n in named or _has_a_fingerprint(n)))


@lru_cache(maxsize=1024)
def fingerprint_of(name: str, value: str) -> str:
    """A credential has the same one as its stand-in. It is empty where it tells nothing."""
    if not is_secret_header(name):
        return digest(value)[:6]
    if name == "cookie":
        own = [of_credential(v) for k, v in cookies(value) if not is_network_cookie(k)]
        return digest(" ".join(sorted(own)))[:4] if own else ""
    parts = credentials_in(name, value) or [value]
    is_signed = " " in parts[0] or "=" in parts[0].rstrip("=")  # So it differs in each call.
    return "" if is_signed else of_credential(parts[-1])


def in_cookies(header: str) -> tuple[str, str]:
    """The cookie that says who is logged in, and a fingerprint of those that are settings."""
    pairs = sorted(pair for pair in cookies(header) if not is_network_cookie(pair[0]))
    logins = (v for k, v in pairs if SESSION.search(k) and not re.search("(?i)[cx]srf", k))
    settings = [pair for pair in pairs if is_a_setting(*pair)]
    return next(logins, ""), digest(repr(settings))[:4] if settings else ""


@lru_cache(maxsize=64)
def user_in(authorization: str) -> str:
    """A fingerprint of the name in Basic credentials, since users may share a password."""
    with contextlib.suppress(ValueError):
        if authorization[:6].lower() == "basic ":
            user = base64.b64decode(authorization[6:]).decode().partition(":")[0]
            return of_credential(user)[:4]
    return ""


def of_credential(value: str) -> str:
    """One that a person chose gets only 8 bits, since it may be easy to guess."""
    if stand_in := STAND_IN.fullmatch(value):
        mark = stand_in[1] or stand_in[2]
        return mark if len(mark) == STRONG else mark[:2]
    is_strong = len(value) >= 16 and looks_generated(value) and not is_a_dummy(value)
    return fingerprint(value) if is_strong else digest(value)[:2]
