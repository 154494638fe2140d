"""What each header of a request counts for: hashed, a credential, noise, or a tie-breaker."""

from __future__ import annotations

import re
from functools import lru_cache

from .._secrets.names import is_secret_header

MEANINGFUL_HEADERS = frozenset(
    """accept accept-language range if-match if-none-match if-modified-since prefer
    last-event-id soapaction x-http-method-override anthropic-beta anthropic-version
    openai-beta x-amz-target x-amzn-bedrock-guardrailidentifier
    x-amzn-bedrock-guardrailversion x-amzn-bedrock-trace x-amzn-bedrock-service-tier
    x-amzn-bedrock-performanceconfig-latency x-amzn-bedrock-accept x-goog-upload-command
    x-goog-upload-offset x-goog-fieldmask x-portkey-provider x-portkey-config
    azureml-model-deployment x-github-api-version notion-version stripe-version""".split()
)
"""Those that choose a version or a part of an API. Nothing in them is ever renamed."""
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
