"""The providers' environment variables, and the placeholders that stand in for unset ones.

This module is imported before collection, so it imports next to nothing.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from . import logins

PLACEHOLDER = "agent-replay-placeholder-"
LISTED_IN = "AGENT_REPLAY_PLACEHOLDERS"
"""Names the variables that we set, so that a worker process can tell them from the user's."""


def placeholder(name: str) -> str:
    return PLACEHOLDER + name.lower().replace("_", "-")


# The first of each group gets the placeholder, unless any of the group is set.
KEYS = (
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN",
    "GEMINI_API_KEY GOOGLE_API_KEY",
    "AZURE_OPENAI_API_KEY AZURE_OPENAI_AD_TOKEN",
    "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_BEARER_TOKEN_BEDROCK",
    "AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID AWS_BEARER_TOKEN_BEDROCK",
    "CO_API_KEY COHERE_API_KEY",
    "COHERE_API_KEY CO_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "OPENROUTER_API_KEY",
    "DEEPSEEK_API_KEY",
    "TOGETHER_API_KEY",
    "FIREWORKS_API_KEY",
    "CEREBRAS_API_KEY",
    "XAI_API_KEY",
    "VOYAGE_API_KEY",
    "TAVILY_API_KEY",
)

AZURE_ENDPOINT = f"https://{placeholder('AZURE_OPENAI_ENDPOINT')}.openai.azure.com"
AWS_REGION = "us-east-1"
"""A real one, since SDKs and mocks of AWS look regions up."""
AWS_REGIONS = ("AWS_REGION", "AWS_DEFAULT_REGION")
_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_AZURE_VERSIONS = ("OPENAI_API_VERSION", "AZURE_API_VERSION")
_AZURE = ("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE", "AZURE_OPENAI_API_KEY")
_VERTEX = (
    "GOOGLE_CLOUD_PROJECT",
    "GOOGLE_CLOUD_LOCATION",
    "ANTHROPIC_VERTEX_PROJECT_ID",
    "CLOUD_ML_REGION",
    "VERTEXAI_LOCATION",
)
_GOOGLE_LOGINS = (
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_API_KEY",
    "GEMINI_API_KEY",
    "VERTEXAI_CREDENTIALS",
    "VERTEXAI_PROJECT",
)
_CONTAINER_ROLES = ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI")

# A cloud's client cannot be built without these.
_CLOUDS = {
    "AZURE_OPENAI_ENDPOINT": AZURE_ENDPOINT,
    "AZURE_API_BASE": f"https://{placeholder('AZURE_API_BASE')}.openai.azure.com",
    **dict.fromkeys(AWS_REGIONS, AWS_REGION),
    **{name: placeholder(name) for name in (*_AZURE_VERSIONS, *_VERTEX)},
}

# Where a call goes when one of these is unset.
ENDPOINTS = {
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "OPENAI_API_BASE": "https://api.openai.com/v1",
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
    "ANTHROPIC_API_URL": "https://api.anthropic.com",
    "ANTHROPIC_API_BASE": "https://api.anthropic.com",
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
    "GROQ_BASE_URL": "https://api.groq.com",
    "CO_API_URL": "https://api.cohere.com",
    "OLLAMA_HOST": "http://127.0.0.1",
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": f"https://bedrock-runtime.{AWS_REGION}.amazonaws.com",
    "ANTHROPIC_BEDROCK_BASE_URL": f"https://bedrock-runtime.{AWS_REGION}.amazonaws.com",
    "AZURE_OPENAI_ENDPOINT": AZURE_ENDPOINT,
}


# Without these, SDKs ask a metadata service for credentials.
_OFFLINE = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
# litellm builds requests from tables that it downloads, so every mode must use the bundled ones.
_TABLES = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}


def users_value(name: str) -> str:
    """What the user set a variable to. A placeholder of ours counts as unset."""
    value = os.environ.get(name, "")
    ours = (_CLOUDS | _OFFLINE | _TABLES).get(name) or placeholder(name)
    return "" if value == ours and name in os.environ.get(LISTED_IN, "").split() else value


def placeholders(*, may_record: bool, root: Path) -> dict[str, str]:
    """What to set, so that clients can be built. A run that may record hides no real login."""
    defined = _defined_in_dotenv(root) if may_record else set()

    def is_set(*names: str) -> bool:
        return any(users_value(name) or name in defined for name in names)

    groups = (group.split() for group in KEYS)
    values = {group[0]: placeholder(group[0]) for group in groups if not is_set(*group)}
    others = _CLOUDS | _TABLES | ({} if may_record else _OFFLINE)
    values |= {name: value for name, value in others.items() if not is_set(name)}
    for name in _taken_care_of(is_set, may_record=may_record):
        values.pop(name, None)
    return values


def _taken_care_of(is_set: Callable[..., bool], *, may_record: bool) -> Iterator[str]:
    """The variables whose placeholders would overrule what the user has set up elsewhere."""
    aws = logins.aws_profile()
    if is_set(*AWS_REGIONS) or "region" in aws:
        yield from AWS_REGIONS
    if "aws_access_key_id" in aws:
        yield from _AWS_KEYS
    if not may_record:
        return  # Other logins expire and need the network, and a replay must not depend on them.
    roles = "AWS_WEB_IDENTITY_TOKEN_FILE", *_CONTAINER_ROLES
    if aws or is_set(*AWS_REGIONS, *_AWS_KEYS, "AWS_BEARER_TOKEN_BEDROCK", "AWS_PROFILE", *roles):
        yield from (*_AWS_KEYS, *AWS_REGIONS)
    if logins.has_anthropic_login() or is_set("ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID"):
        yield "ANTHROPIC_API_KEY"
    if is_set(*_AZURE, "AZURE_OPENAI_AD_TOKEN", "AZURE_API_KEY", "AZURE_AD_TOKEN"):
        yield from (*_AZURE, *_AZURE_VERSIONS)
    if logins.has_google_login() or is_set(*_VERTEX, *_GOOGLE_LOGINS):
        yield from (*_VERTEX, "GEMINI_API_KEY")  # On Vertex, a key goes before a login.


def placeholder_in(text: str) -> str | None:
    """The variable whose placeholder `text` holds."""
    if PLACEHOLDER not in text:
        return None
    match = re.search(PLACEHOLDER + "([a-z-]+?)(?:-aiplatform)?(?![a-z-])", text)
    return match[1].upper().replace("-", "_") if match else None


def _defined_in_dotenv(root: Path) -> set[str]:
    names: set[str] = set()
    for folder in {root, Path.cwd()}:
        data = _nearest_dotenv(folder)
        utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        text = data.decode("utf-16" if utf16 else "utf-8-sig", "replace")
        names.update(
            re.findall(
                r"""(?m)(?:^|\r)[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*["']?[^\s"'#]""", text
            )
        )
    return names


def _nearest_dotenv(start: Path) -> bytes:
    """Loaders look upwards, and take the first."""
    for folder in start, *start.parents:
        with contextlib.suppress(OSError):
            return (folder / ".env").read_bytes()
    return b""


class Placeholders:
    """Sets some variables, and takes back those that nobody has changed since."""

    def __init__(self, values: dict[str, str]) -> None:
        self.values = values
        self._before: dict[str, tuple[str | None, str]] = {}

    def set(self) -> None:
        missing = {name: value for name, value in self.values.items() if not os.environ.get(name)}
        if missing:
            missing[LISTED_IN] = " ".join([*os.environ.get(LISTED_IN, "").split(), *missing])
        for name, value in missing.items():
            self._before.setdefault(name, (os.environ.get(name), value))
            os.environ[name] = value

    def unset(self) -> None:
        while self._before:
            name, (before, ours) = self._before.popitem()
            if name != LISTED_IN and os.environ.get(name) != ours:
                continue
            if before is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = before
