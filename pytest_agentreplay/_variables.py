"""The providers' environment variables, and the placeholders that stand in for unset ones.

This module is imported before collection, so it imports next to nothing.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

PLACEHOLDER = "agent-replay-placeholder-"
LISTED_IN = "AGENT_REPLAY_PLACEHOLDERS"
"""Names the variables that we set, so that a worker process can tell them from the user's."""

# The first of each group gets the placeholder, unless any of the group is set.
KEYS = (
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN",
    "GEMINI_API_KEY GOOGLE_API_KEY GOOGLE_GENAI_USE_VERTEXAI",
    "AZURE_OPENAI_API_KEY AZURE_OPENAI_AD_TOKEN",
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

_AZURE = f"https://{PLACEHOLDER}azure-openai-endpoint.openai.azure.com"
_AWS_LOGINS = (
    "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_PROFILE AWS_BEARER_TOKEN_BEDROCK "
    "AWS_WEB_IDENTITY_TOKEN_FILE AWS_SHARED_CREDENTIALS_FILE AWS_CONFIG_FILE"
)
_AWS_REGIONS = "AWS_REGION AWS_DEFAULT_REGION"

# Where a call goes when a variable is unset. The second value says whether we must set it.
LOCATIONS = {
    "OPENAI_BASE_URL": ("https://api.openai.com/v1", False),
    "OPENAI_API_BASE": ("https://api.openai.com/v1", False),
    "ANTHROPIC_BASE_URL": ("https://api.anthropic.com", False),
    "ANTHROPIC_API_URL": ("https://api.anthropic.com", False),
    "GOOGLE_GEMINI_BASE_URL": ("https://generativelanguage.googleapis.com", False),
    "GROQ_BASE_URL": ("https://api.groq.com", False),
    "CO_API_URL": ("https://api.cohere.com", False),
    "OLLAMA_HOST": ("http://127.0.0.1", False),
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": ("https://bedrock-runtime.us-east-1.amazonaws.com", False),
    "AZURE_OPENAI_ENDPOINT": (_AZURE, True),
    "OPENAI_API_VERSION": ("2024-10-21", True),
    "AWS_REGION": ("us-east-1", True),
    "AWS_DEFAULT_REGION": ("us-east-1", True),
    "GOOGLE_CLOUD_PROJECT": (f"{PLACEHOLDER}google-cloud-project", True),
    "GOOGLE_CLOUD_LOCATION": ("us-central1", True),
    "ANTHROPIC_VERTEX_PROJECT_ID": (f"{PLACEHOLDER}anthropic-vertex-project-id", True),
    "CLOUD_ML_REGION": ("us-central1", True),
}

# Without these, SDKs ask a metadata service for credentials, or fetch tables on import.
OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}


def users_value(name: str) -> str:
    """What the user set a variable to. A placeholder of ours counts as unset."""
    if name in os.environ.get(LISTED_IN, "").split():
        return ""
    return os.environ.get(name, "")


def placeholders(*, may_record: bool, root: Path) -> dict[str, str]:
    """What to set, so that clients can be built. A run that may record hides no real login."""
    defined = _defined_in_dotenv(root) if may_record else set()

    def unset(names: str) -> bool:
        return not any(users_value(name) or name in defined for name in names.split())

    values = {
        name: _placeholder(name) for group in KEYS if unset(group) for name in group.split()[:1]
    }
    values |= {name: value for name, (value, needed) in LOCATIONS.items() if needed and unset(name)}
    has_aws_files = os.path.isdir(os.path.expanduser("~/.aws"))
    if not unset(_AWS_REGIONS) or has_aws_files:
        _drop(values, _AWS_REGIONS.split())
    if unset(_AWS_LOGINS) and not (may_record and (has_aws_files or not unset(_AWS_REGIONS))):
        values |= {name: _placeholder(name) for name in _AWS_LOGINS.split()[:2]}
    if may_record:
        if not unset("GOOGLE_APPLICATION_CREDENTIALS") or _has_gcloud_login():
            _drop(values, ["GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"])
        # A guess at these would send a live call to the wrong place.
        if not unset("AZURE_OPENAI_ENDPOINT AZURE_OPENAI_API_KEY"):
            _drop(values, ["OPENAI_API_VERSION"])
        if "GOOGLE_CLOUD_PROJECT" not in values:
            _drop(values, ["GOOGLE_CLOUD_LOCATION"])
        if "ANTHROPIC_VERTEX_PROJECT_ID" not in values:
            _drop(values, ["CLOUD_ML_REGION"])
    # litellm builds requests from its tables, so every mode must use the same ones.
    return values | {
        name: value
        for name, value in OFFLINE.items()
        if unset(name) and (not may_record or name.startswith("LITELLM"))
    }


def _drop(values: dict[str, str], names: Iterable[str]) -> None:
    for name in names:
        values.pop(name, None)


def _has_gcloud_login() -> bool:
    folder = os.environ.get("APPDATA") or os.path.expanduser("~/.config")
    return os.path.exists(os.path.join(folder, "gcloud", "application_default_credentials.json"))


def _placeholder(name: str) -> str:
    return PLACEHOLDER + name.lower().replace("_", "-")


def placeholder_in(text: str) -> str | None:
    """The variable whose placeholder `text` holds."""
    match = re.search(PLACEHOLDER + "([a-z-]+)", text) if PLACEHOLDER in text else None
    return match[1].upper().replace("-", "_") if match else None


def _defined_in_dotenv(root: Path) -> set[str]:
    names: set[str] = set()
    for folder in {root, Path.cwd()}:
        try:
            data = (folder / ".env").read_bytes()
        except OSError:
            continue
        utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        text = data.decode("utf-16" if utf16 else "utf-8-sig", "replace")
        names.update(
            re.findall(r"""(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*["']?[^\s"'#]""", text)
        )
    return names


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
