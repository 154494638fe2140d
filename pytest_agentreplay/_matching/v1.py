"""A request as format version 1 read it, for the lines that it wrote."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from .._providers.endpoints import is_model_path
from .._secrets.v1 import OneWordSecrets, is_credential_parameter
from .._support.hosts import target_of
from .._support.model import Content
from .._wire.media import with_media
from .headers import MEANINGFUL_HEADERS
from .stored import ambiguous_parameters


def as_version_1(content: Content, media: Mapping[str, str], secrets: OneWordSecrets) -> Content:
    """It hashed fewer headers, took more parameters for credentials, and kept media whole."""
    query = dict(content.query)
    for name, value in ambiguous_parameters(content):
        target = target_of(content.url)
        to_model = target.host.endswith(".googleapis.com") or is_model_path(target.path)
        if is_credential_parameter(name, value, to_model=to_model):
            secrets.learn(value)
            values = query.pop(name, None)
            if others := [each for each in values if each != value] if type(values) is list else []:
                query[name] = others if others[1:] else others[0]
    kept = MEANINGFUL_HEADERS | {"content-type"}
    headers = {name: value for name, value in content.headers.items() if name in kept}
    body = with_media(content.body, media) if media else content.body
    return replace(content, query=query, headers=headers, body=body)
