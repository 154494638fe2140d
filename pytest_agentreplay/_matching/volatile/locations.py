"""Endpoints, regions and cloud projects that the recording machine had, and this one lacks."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace

from ..._providers.known.azure import RESOURCE_IN_URL, RESOURCE_URL
from ..._providers.known.bedrock import AWS_REGION, AWS_REGIONS, REGION_IN_URL, aws_profile
from ..._providers.known.google import PROJECT_IN_URL, VERTEX_URL, WORKSPACE_IN_URL, WORKSPACE_URL
from ..._providers.variables import ENDPOINTS, PLACEHOLDER, users_value
from ..._support.model import Content
from ..content import Parsed, parse_url

_AWS, _AZURE, _VERTEX = map(re.compile, [REGION_IN_URL, RESOURCE_IN_URL, PROJECT_IN_URL])
_WORKSPACE = re.compile(WORKSPACE_IN_URL)


def locations_in(parsed: Parsed) -> dict[str, str]:
    """The variables that this request's URL seems to come from."""
    content, port, found = parsed.content, parsed.port, {}
    for name in ENDPOINTS:
        if not (value := users_value(name).strip()):
            continue
        try:
            url, _, _, its_port = parse_url(value if "://" in value else f"http://{value}")
        except ValueError:
            continue
        if its_port in (port, 80) and _is_under(content.url, url.rstrip("/")):
            found[name] = url.rstrip("/")
    # One gateway may serve several APIs. Only Anthropic's clients send this header.
    anthropics = {name for name in found if name.startswith("ANTHROPIC_")}
    if anthropics and (others := found.keys() - anthropics):
        for name in others if "anthropic-version" in parsed.headers else anthropics:
            del found[name]
    aws = _AWS.match(content.url)
    if aws and aws[1] in (*map(users_value, AWS_REGIONS), aws_profile().get("region")):
        found["AWS_REGION"] = aws[1]
    return found


def is_named_by_a_variable(parsed: Parsed) -> bool:
    """For a URL on loopback, whose port such a variable spells out."""
    port = f":{parsed.port}"
    return any(port in os.environ.get(name, "") for name in ENDPOINTS) and bool(
        locations_in(parsed)
    )


class Locations:
    """The common address of a recorded request and today's, where today's is a placeholder."""

    def __init__(self, profile: Mapping[str, str]) -> None:
        """`profile` is this machine's for AWS, once a call to AWS has had it read."""
        self._recorded: dict[tuple[str, str], None] = {}
        self._unknown: set[str] = set()
        self._profile = profile

    def take_in(self, variables: Mapping[str, str]) -> None:
        self._recorded |= dict.fromkeys(variables.items())

    def learn(self, today: Content) -> bool:
        """Note the parts that are placeholders. True if recorded requests must be moved again."""
        unknown = {kind for kind, value in _parts(today).items() if PLACEHOLDER in value}
        is_news = not unknown <= self._unknown
        self._unknown |= unknown
        return is_news

    def recorded(self, content: Content) -> Content:
        return _blanked(self._moved(content), self._unknown)

    def today(self, content: Content) -> Content:
        content = self._moved(content)
        parts = _parts(content)
        return _blanked(content, {kind for kind in self._unknown if PLACEHOLDER in parts[kind]})

    def restored(self, today: Content, recorded: Content) -> Content:
        """Today's request, at the recorded one's address as far as today's run lacks that."""
        url, common = self.today(today).url, self.recorded(recorded).url
        # Only the start of a URL is ever moved. The rest may hold today's ids.
        rest = _common_end(recorded.url, common)
        start = common.removesuffix(rest)
        if url.startswith(start):
            today = replace(today, url=recorded.url.removesuffix(rest) + url.removeprefix(start))
        if PLACEHOLDER in _parts(today)["api-version"] and "api-version" in recorded.query:
            version = {"api-version": recorded.query["api-version"]}
            today = replace(today, query=today.query | version)
        return today

    def _moved(self, content: Content) -> Content:
        """Today's request is moved too: its code may name the place that a variable also did."""
        url = content.url
        for name, value in self._recorded:
            if name in ENDPOINTS and not users_value(name) and _is_under(url, value):
                url = ENDPOINTS[name] + url.removeprefix(value)
        aws = _AWS.match(url)
        regions = [value for name, value in self._recorded if name in AWS_REGIONS]
        stands_in = aws and regions and not any(map(users_value, AWS_REGIONS))
        if aws and stands_in and aws[1] in (*regions, self._profile.get("region")):
            url = url[: aws.start(1)] + AWS_REGION + url[aws.end(1) :]
            url = url.replace(f"s3.{AWS_REGION}.", "s3.", 1)  # There, S3's host names no region.
        return replace(content, url=url)


def _parts(content: Content) -> dict[str, str]:
    azure, vertex = _AZURE.match(content.url), _VERTEX.match(content.url)
    vertex = vertex or _WORKSPACE.match(content.url)
    return {
        "workspace": vertex.groupdict().get("workspace", "") if vertex else "",
        "resource": azure[1] if azure else "",
        "api-version": str(content.query.get("api-version", "")),
        "project": vertex["project"] or "" if vertex else "",
        "location": vertex["location"] or "" if vertex else "",
    }


def _blanked(content: Content, kinds: set[str]) -> Content:
    if not kinds:
        return content
    url, query = content.url, content.query
    parts = _parts(content) | {kind: f"any-{kind}" for kind in kinds}
    if "api-version" in kinds and "api-version" in query:
        query = query | {"api-version": parts["api-version"]}
    if "resource" in kinds and (azure := _AZURE.match(url)):
        url = RESOURCE_URL.format(parts["resource"]) + url[azure.end() :]
    if kinds & {"project", "location"} and (vertex := _VERTEX.match(url)):
        url = VERTEX_URL.format(version=vertex["version"], **parts) + url[vertex.end() :]
    if workspace := _WORKSPACE.match(url):
        url = WORKSPACE_URL.format(version=workspace["version"], **parts) + url[workspace.end() :]
    return replace(content, url=url, query=query)


def _common_end(text: str, other: str) -> str:
    while not other.endswith(text):
        text = text[1:]
    return text


def _is_under(url: str, base: str) -> bool:
    return bool(base) and f"{url}/".startswith(f"{base}/")
