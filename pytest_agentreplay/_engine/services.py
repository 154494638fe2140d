"""The service that a call goes to, and what the call may do to the state of that service.

A model has no state. Anything else may, so a call that is not known to read is taken to write.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from .._cassette.lines import Line
from .._matching.content import parse_url
from .._matching.mcp import is_mcp
from .._providers.endpoints import is_model_path, may_be_model_path, names_a_model
from .._secrets.names import is_a_login
from .._support.hosts import receiver_of
from .._support.model import CallKind, Content
from .._wire import mcp
from .._wire.canonical import NOT_JSON, decode
from .calls import SentCall

_READING_METHODS = frozenset(["GET", "HEAD", "OPTIONS", "QUERY", "PROPFIND"])
_PROMPTS = frozenset(["messages", "prompt", "input", "inputs", "contents"])
_MCP_READS = r"(?:resources|prompts|tasks|skills)/(?:.*list|read|get|result)|completion/complete"
_MCP_ASIDES = (
    r"ping|server/discover|tools/list|logging/setLevel|resources/(?:un)?subscribe"
    r"|(?:notifications|subscriptions)/.*"
)
_NAMES_A_THING = r"(?:.*_)?id|name|uri"
_GOES_ON_FROM = rb'"previous_\w+_id":\s*"([^"]+)"'
_LONGEST_RECEIPT = 2**16


class Role(enum.Enum):
    """What a call is to its service."""

    READ = enum.auto()
    WRITE = enum.auto()
    OPENING = enum.auto()
    """A login or a handshake. Later live calls need a live one, but a client may keep it."""
    ASIDE = enum.auto()
    """A client makes it when it likes, as it does a ping or a list of tools."""


class Use(Struct, frozen=True):
    """A call's use of a service, which goes by its host or by the name of its MCP server."""

    service: str
    role: Role


def use_of(kind: CallKind, content: Content) -> Use | None:
    """`None` for a call to a model, and for a function."""
    if kind.is_code or (kind.is_websocket and is_model_path(content.url)):
        return None
    if kind.is_websocket:  # The messages of a conversation have an order of their own.
        role = Role.WRITE if kind is CallKind.HANDSHAKE else Role.ASIDE
        return Use(receiver_of(content.url), role)
    if is_to_a_model(content):
        # The provider adds each turn to the conversation that a request names.
        keeps_it = isinstance(content.body, dict) and content.body.get("conversation")
        return Use(receiver_of(content.url), Role.WRITE) if keeps_it else None
    return Use(receiver_of(content.url), _role_of(kind, content))


def is_to_a_model(content: Content) -> bool:
    """A provider that we do not know is told by two of its path, a model's name and a prompt."""
    if content.method != "POST":
        return False
    if is_model_path(content.url):
        return True
    body = content.body
    has_a_prompt = isinstance(body, dict) and not _PROMPTS.isdisjoint(body)
    return may_be_model_path(content.url) + names_a_model(body) + has_a_prompt >= 2


def _role_of(kind: CallKind, content: Content) -> Role:
    if is_mcp(content) or (mcp.at(content.body, "jsonrpc") and not mcp.at(content.body, "method")):
        return _role_in_mcp(kind, str(mcp.at(content.body, "method") or ""))
    if content.method in _READING_METHODS:
        return Role.READ
    return Role.OPENING if is_a_login(content.url, None) else Role.WRITE


def _role_in_mcp(kind: CallKind, method: str) -> Role:
    if method == "initialize":
        # A server that we start ourselves is sent the replayed handshake.
        return Role.ASIDE if kind is CallKind.MCP else Role.OPENING
    if not method or re.fullmatch(_MCP_ASIDES, method):  # A reply has no method.
        return Role.ASIDE
    return Role.READ if re.fullmatch(_MCP_READS, method) else Role.WRITE


def things_made_by(write: Line) -> Iterator[bytes]:
    """The ids in the answer to a write, as a request to a model would spell them in its JSON."""
    body = write.response.restore().body if write.response else b""
    try:
        answer = decode(body) if body[:1] == b"{" and len(body) < _LONGEST_RECEIPT else {}
    except NOT_JSON:
        return
    for fields in answer, *answer.values():
        for name, value in fields.items() if isinstance(fields, dict) else ():
            # A plain word, such as the name of an assistant, may stand anywhere in a request.
            is_an_id = isinstance(value, str) and not value.isalpha() and len(value) > 3
            if is_an_id and re.fullmatch(_NAMES_A_THING, name):
                yield f'"{value}"'.encode(errors="replace")


def forgotten_answer(calls: Sequence[SentCall]) -> Line | None:
    """A replayed answer of a model that a live call has named, and that its provider has lost.

    A provider keeps its answers for some weeks, and only for the account that asked.
    """
    for call in calls:
        request, response = call.request, call.response if call.recorded else None
        if not (request and response and response.status in (400, 404)):
            continue
        path = parse_url(request.url)[0]
        named = re.search(_GOES_ON_FROM, request.body)
        name = named[1] if named else path.rpartition("/")[2].encode()
        if not (named or is_model_path(path)) or not (
            response.status == 404 or name in response.body
        ):
            continue
        for line in (each.line for each in calls if each.replayed):
            is_of_a_model = line.address.method == "POST" and path.startswith(line.address.url)
            if is_of_a_model and line.response and b'"%b"' % name in line.response.restore().body:
                return line
    return None
