"""A cassette's calls as the interactions that vcrpy would have recorded."""

from __future__ import annotations

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from .._cassette.lines import Line
from .._cassette.reading import Cassette
from .._cassette.requests import request_of
from .._matching.walk import Walker
from .._support.errors import LimitError
from .._support.limits import MAX_BODY
from .._support.model import CallKind, Content, Ending
from .interaction import Interaction

_BEDROCK_MODEL = re.compile(r"(?<=/model/)[^/?]+(?=/(?:converse|invoke))")
_ANTHROPIC_ON_BEDROCK = re.compile(r"/model/(?:arn%3A|[^/?]*anthropic\.)[^/?]+/invoke")


def interactions_of(cassette: Cassette) -> tuple[list[Interaction], list[str]]:
    """With notes on what vcrpy's format cannot hold."""
    interactions, notes, size = [], Counter[str](), 0
    for line in cassette.calls:
        content = cassette.content(line)
        if line.type != "call":
            notes["left out recorded functions and windows, which will run for real"] += 1
        elif content is None:
            notes["left out calls whose request is damaged"] += 1
        elif content.method == "SEND" or (line.response and line.response.status == 101):
            notes["left out WebSocket traffic"] += 1
        elif line.kind is CallKind.MCP:
            notes["left out calls to MCP servers on standard input, which will run for real"] += 1
        elif line.response is None:
            notes["left out calls that got no response"] += 1
        else:
            try:
                interactions.append(new := _interaction(line, content))
            except ValueError:
                notes["left out calls whose response is malformed"] += 1
                continue
            # vcrpy's format shares nothing, so all of this has to be in memory at once.
            if (size := size + len(new.request.body) + len(new.response.body)) > MAX_BODY:
                raise LimitError(
                    f"{cassette.path}: its calls, each written in full, are larger than the limit "
                    f"of {MAX_BODY >> 20} MiB on a vcrpy file."
                )
            if line.ending is not Ending.COMPLETE:
                notes["responses that were cut short end where they were cut"] += 1
            if _has_upload(content):
                notes["binary uploads are empty, as only their hash is kept"] += 1
            if b"<replay:media:" in new.request.body:
                notes["large media in requests is a marker, as only its hash is kept"] += 1
    # botocore escapes a model's colons and Anthropic's SDK does not. Which one called is not kept.
    for each in [each for each in interactions if _ANTHROPIC_ON_BEDROCK.search(each.request.url)]:
        url = _BEDROCK_MODEL.sub(lambda model: model[0].replace("%3A", ":"), each.request.url)
        if url != each.request.url:
            interactions.append(replace(each, request=replace(each.request, url=url)))
            notes["calls to Claude on Bedrock are written twice, for boto3 and for anthropic"] += 1
    return interactions, [f"{note} ({count})" for note, count in notes.items()]


def _interaction(line: Line, content: Content) -> Interaction:
    assert line.response
    port = line.volatile.port if line.volatile else 0
    request = request_of(_with_recorded_places(content, line), port)
    # vcrpy compares paths as they are spelt, and botocore escapes the colons of a model's id.
    url = _BEDROCK_MODEL.sub(lambda model: model[0].replace(":", "%3A"), request.url)
    time = None
    with suppress(ValueError):
        time = datetime.fromisoformat(line.at.replace("Z", "+00:00"))
    return Interaction(replace(request, url=url), line.response.restore(), bool(request.body), time)


def _with_recorded_places(content: Content, line: Line) -> Content:
    """With the folders and ports of the recording run in the place of their markers."""
    places = line.volatile.places if line.volatile else {}

    def place(marker: re.Match[str]) -> str:
        # What follows a marker has forward slashes, also where Windows recorded it.
        return next(iter(places.get(marker[0], ())), marker[0]).replace("\\", "/")

    walker: Walker[None] = Walker(lambda text, _: re.sub(r"<replay:[\w.-]+>", place, text))
    return walker.content(content)[0] if places else content


def _has_upload(content: Content) -> bool:
    if content.kind == "multipart":
        return "'sha256':" in repr(content.body)
    return content.kind == "binary"
