"""The hosts that libraries call in the background: for telemetry, and for cached downloads."""

from __future__ import annotations

import os
import re

from .._support.hosts import Target, is_listed

TELEMETRY = """
    api.openai.com/v1/traces *.langfuse.com/api/public/ingestion *.langfuse.com/api/public/otel
    logfire-*.pydantic.dev/v1/traces logfire-*.pydantic.dev/v1/metrics
    logfire-*.pydantic.dev/v1/logs logfire-*.pydantic.dev/v1/info
    *.ingest.sentry.io *.ingest.*.sentry.io telemetry.crewai.com api.agentops.ai otlp.agentops.ai
    statsig.anthropic.com api.segment.io huggingface.co/api/telemetry
"""
LANGSMITH_INTAKE = r"/(?:info|runs|runs/(?:multipart|batch)|otel/.*)$"
POSTHOG_INTAKE = r"/(?:batch|capture|track|engage|e|i|s)(?:/|$)"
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
HUB_FILES = r"/resolve(?:-cache)?/|^/api/(?:models|datasets)/[^/]+/[^/]+(?:/|$)"


def is_telemetry(target: Target) -> bool:
    if target.host.endswith("api.smith.langchain.com") or _named_by(_LANGSMITH_VARIABLES, target):
        # Prompts and data sets come from the same host, and they do feed a test.
        return re.search(LANGSMITH_INTAKE, target.path) is not None
    if target.host.endswith((".i.posthog.com", "app.posthog.com")):
        return bool(re.match(POSTHOG_INTAKE, target.path))  # A feature flag may pick a prompt.
    if target.path.endswith(_OTLP_PATHS) and _named_by(_OTLP_VARIABLES, target):
        return True
    return target.path.endswith(INTAKE_PATHS) or is_listed(TELEMETRY, target)


def is_download(target: Target) -> bool:
    if target.host == "huggingface.co":
        return re.search(HUB_FILES, target.path) is not None
    return is_listed(DOWNLOADS, target)


def _named_by(variables: tuple[str, ...], target: Target) -> bool:
    host = rf"://{re.escape(target.host)}(?:[:/]|$)"
    return any(re.search(host, url) for url in map(os.environ.get, variables) if url)
