"""What is known about endpoints: model APIs, telemetry, cached downloads and token services."""

from __future__ import annotations

import os
import re
from functools import lru_cache

from .._support.hosts import HostRule, Target

MODEL_PATHS = re.compile(
    r"""(?x)
      /chat/completions(?:/|$)
    | /v\d\w*/(?:completions|embeddings|responses|moderations|rerank|realtime)(?:/|$)
    | /v\d\w*/(?:audio/(?:speech|transcriptions|translations)|images/(?:generations|edits))$
    | /v\d\w*/messages/(?:count_tokens|batches)
    | /openai/(?:deployments|responses)(?:/|$)
    | :(?:generateContent|streamGenerateContent|countTokens|embedContent|batchEmbedContents
        |rawPredict|streamRawPredict)$
    | BidiGenerateContent
    | /model/.+/(?:converse|converse-stream|invoke|invoke-with-response-stream)$
    """
)
COMMON_PATHS = re.compile(
    r"/(?:messages|chat|generate|embed|embeddings|completions?|responses|rerank|api/show)/?$"
)
"""A user's own service may have these too, so the body must name a model."""

TELEMETRY = """
    api.openai.com/v1/traces *.langfuse.com/api/public/ingestion *.langfuse.com/api/public/otel
    logfire-*.pydantic.dev/v1/traces logfire-*.pydantic.dev/v1/metrics
    logfire-*.pydantic.dev/v1/logs logfire-*.pydantic.dev/v1/info
    *.ingest.sentry.io
    *.ingest.*.sentry.io telemetry.crewai.com api.agentops.ai otlp.agentops.ai
    statsig.anthropic.com api.segment.io huggingface.co/api/telemetry
"""
LANGSMITH_INTAKE = re.compile(r"/(?:info|runs|runs/(?:multipart|batch)|otel/.*)$")
POSTHOG_INTAKE = re.compile(r"/(?:batch|capture|track|engage|e|i|s)(?:/|$)")
INTAKE_PATHS = ("/runs/multipart", "/api/public/ingestion", "/otel/v1/traces")
"""Those of self-hosted LangSmith and Langfuse."""
_LANGSMITH_VARIABLES = ("LANGSMITH_ENDPOINT", "LANGCHAIN_ENDPOINT")
_OTLP_PATHS = ("/v1/traces", "/v1/metrics", "/v1/logs")
_OTLP_VARIABLES = tuple(
    f"OTEL_EXPORTER_OTLP{signal}_ENDPOINT" for signal in ("", "_TRACES", "_METRICS", "_LOGS")
)

DOWNLOADS = """
    openaipublic.blob.core.windows.net raw.githubusercontent.com/BerriAI/litellm
    raw.githubusercontent.com/pydantic/genai-prices raw.githubusercontent.com/nltk/nltk_data
    cdn-lfs*.huggingface.co cdn-lfs*.hf.co *.cdn.hf.co *.xethub.hf.co
    chroma-onnx-models.s3.amazonaws.com storage.googleapis.com/cohere-public/tokenizers
"""
HUB_FILES = re.compile(r"/resolve(?:-cache)?/|^/api/(?:models|datasets)/[^/]+/[^/]+(?:/|$)")

LOGINS = """
    oauth2.googleapis.com sts.googleapis.com accounts.google.com/o/oauth2/token
    portal.sso.*.amazonaws.com/federation oidc.*.amazonaws.com/token
    api.anthropic.com/v1/oauth/token
"""
METADATA_SERVICES = """
    169.254.169.254 169.254.170.2 169.254.170.23 [fd00:ec2::254] [fd00:ec2::23]
    metadata.google.internal
"""


def is_model_path(path: str) -> bool:
    return MODEL_PATHS.search(path) is not None


def may_be_model_path(path: str) -> bool:
    return COMMON_PATHS.search(path) is not None


def names_a_model(body: object) -> bool:
    return isinstance(body, dict) and isinstance(body.get("model"), str)


def is_telemetry(target: Target) -> bool:
    if target.host.endswith("api.smith.langchain.com") or _named_by(_LANGSMITH_VARIABLES, target):
        # Prompts and data sets come from the same host, and they do feed a test.
        return LANGSMITH_INTAKE.search(target.path) is not None
    if target.host.endswith((".i.posthog.com", "app.posthog.com")):
        return POSTHOG_INTAKE.match(target.path) is not None  # A feature flag may pick a prompt.
    if target.path.endswith(_OTLP_PATHS) and _named_by(_OTLP_VARIABLES, target):
        return True
    return target.path.endswith(INTAKE_PATHS) or _listed(TELEMETRY, target)


def is_download(target: Target) -> bool:
    if target.host == "huggingface.co":
        return HUB_FILES.search(target.path) is not None
    return _listed(DOWNLOADS, target)


def is_login(target: Target, body: object) -> bool:
    """A call by which an SDK gets its own credentials: once a process, and in its machine's way."""
    fields = body if isinstance(body, dict) else {}
    if target.host == "iamcredentials.googleapis.com":
        return target.path.endswith((":generateAccessToken", "/allowedLocations"))
    if target.host == "login.microsoftonline.com":
        return target.path.endswith("/token")
    if is_aws_sts(target):
        by_sdk = str(fields.get("RoleSessionName")).startswith(("botocore-session", "litellm"))
        return by_sdk or fields.get("Action") == "AssumeRoleWithWebIdentity"
    return _listed(LOGINS, target) or is_metadata_service(target)


def is_metadata_service(target: Target) -> bool:
    return _listed(METADATA_SERVICES, target)


def is_aws_sts(target: Target) -> bool:
    return target.host.startswith("sts.") and target.host.endswith(".amazonaws.com")


def is_token_exchange(target: Target, body: object) -> bool:
    if not isinstance(body, dict):
        return False
    if is_aws_sts(target):
        return str(body.get("Action")).startswith(("AssumeRole", "GetSessionToken"))
    return "grant_type" in body


def _named_by(variables: tuple[str, ...], target: Target) -> bool:
    host = rf"://{re.escape(target.host)}(?:[:/]|$)"
    return any(re.search(host, url) for url in map(os.environ.get, variables) if url)


@lru_cache(maxsize=512)
def _listed(table: str, target: Target) -> bool:
    # Comparing the ends first spares most hosts the compiling of every wildcard.
    return any(
        target.host.endswith(rule.host.rpartition("*")[2]) and rule.covers(target)
        for rule in _rules(table)
    )


@lru_cache
def _rules(table: str) -> list[HostRule]:
    return [HostRule.parse(entry) for entry in table.split()]
