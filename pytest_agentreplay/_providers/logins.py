"""The logins that SDKs find without a key in the environment. No placeholder may hide one.

This module is imported before collection, so it imports next to nothing.
"""

from __future__ import annotations

import os


def has_google_login() -> bool:
    """Whether google.auth finds one in a file, with no need to ask a metadata service."""
    folder = os.environ.get("CLOUDSDK_CONFIG") or _in_configuration("gcloud")
    return bool(os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")) or os.path.exists(
        os.path.join(folder, "application_default_credentials.json")
    )


def has_anthropic_login() -> bool:
    folder = os.environ.get("ANTHROPIC_CONFIG_DIR") or _in_configuration("anthropic")
    return os.path.isdir(os.path.join(folder, "configs"))


def aws_profile() -> dict[str, str]:
    """The settings of the profile in force, from both of AWS's files."""
    name = os.environ.get("AWS_PROFILE") or os.environ.get("AWS_DEFAULT_PROFILE") or "default"
    settings: dict[str, str] = {}
    for variable, file in (
        ("AWS_CONFIG_FILE", "~/.aws/config"),
        ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
    ):
        path = os.path.expanduser(os.environ.get(variable) or file)
        if not os.path.isfile(path):
            continue
        import configparser

        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read(path, "utf-8-sig")
        except (configparser.Error, UnicodeError):
            continue  # botocore has its own words for that.
        for section in {name, f"profile {name}"}.intersection(parser):
            settings.update(parser[section])
    return settings


def _in_configuration(name: str) -> str:
    return os.path.join(os.environ.get("APPDATA") or os.path.expanduser("~/.config"), name)
