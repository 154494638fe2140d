"""One line of a cassette. Requests and parts stay unparsed until somebody asks for them."""

from __future__ import annotations

import base64
from functools import cache
from http import HTTPStatus
from typing import Annotated, Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import astuple

from .._support.model import CallKind, Ending, Failure, Response
from .._wire.folding import fold, unfold

VERSION = 2
"""Of the lines that are written. One file may hold lines of every version."""
VERSIONS = (1, 2)
ANSWER_TYPES = {kind.line_type: kind for kind in reversed(CallKind)}
"""The types of the lines that answer a key, each with its usual kind of call."""

Count = Annotated[int, msgspec.Meta(ge=0)]
ABSENT = Raw()


class Key(Struct, frozen=True, omit_defaults=True):
    """What a call is found by."""

    content_hash: str
    occurrence: Count
    parent: str = ""
    """The `name` of the key of what this call was made within."""

    @property
    def name(self) -> str:
        return f"{self.parent and self.parent + '/'}{self.content_hash[:16]}.{self.occurrence}"


class StoredResponse(Struct, omit_defaults=True):
    """A response as its line holds it."""

    status: Annotated[int, msgspec.Meta(ge=100, le=999)]
    text: str | None = None
    stream: list[Any] | None = None
    base64: str | None = None
    headers: dict[str, str | list[str]] = {}
    reason: str = ""
    http_version: str = "HTTP/1.1"

    @classmethod
    def of(cls, response: Response) -> StoredResponse:
        headers: dict[str, Any] = dict(response.headers)
        if len(headers) < len(response.headers):
            for name in headers:
                values = [value for key, value in response.headers if key == name]
                headers[name] = values if len(values) > 1 else values[0]
        stored = cls(response.status, headers=headers, reason=response.reason)
        if response.http_version != stored.http_version:
            stored.http_version = response.http_version  # An equal string would be written out.
        text = as_text(response.body)
        if text is None:
            stored.base64 = base64.b64encode(response.body).decode()
        elif segments := fold(text):
            stored.stream = segments
        else:
            stored.text = text
        return stored

    def restore(self) -> Response:
        """`ValueError` if the body is malformed."""
        if self.stream is not None:
            body = unfold(self.stream)
        elif self.base64 is not None:
            body = base64.b64decode(self.base64, validate=True)
        else:
            body = (self.text or "").encode()
        headers: list[Any] = sorted(self.headers.items())
        if list in map(type, self.headers.values()):
            headers = [
                (name, each)
                for name, value in headers
                for each in ([value] if isinstance(value, str) else value)
            ]
        return Response(self.status, tuple(headers), body, self.reason, self.http_version)


class Volatile(Struct, omit_defaults=True):
    """The values of the recording run that another run has others for."""

    places: dict[str, list[str]] = {}
    """What each marker stood for: a folder with its resolved form, or a port."""
    port: int = 0
    """The loopback port of the request's URL."""
    env: dict[str, str] = {}
    """The variables that the URL came from."""
    secrets: list[str] = []
    """The stand-ins in the request whose secrets may differ. In version 1, their fingerprints."""
    parameters: dict[str, str] = {}
    """The stand-ins of the query that are keys of the recording machine, by parameter."""
    unveiled: dict[str, str] = {}
    """The texts in the request that an earlier answer has only as stand-ins, by those."""
    temporary: dict[str, str] = {}
    """The names from `tempfile` in the request, each with the system's folder for them."""
    # These four are written once a run, on the first line that needs them.
    stand_ins: list[str] = []
    """Those that the answers hold."""
    ids: list[str] = []
    declared: dict[int, str] = {}
    renamed: list[tuple[str, str, str, str]] = []
    """Kind and value in this run, and the earlier run and value that it stood for."""


class Totals(Struct, omit_defaults=True):
    """What the calls of a finished run add up to."""

    calls: Count = 0
    tokens: Count = 0
    dollars: float | None = None
    at_least: float | None = None
    """Where `dollars` is unknown, those of the calls that do have a price."""


class App(Struct):
    """A server of the recording process that called a model while it answered."""

    endpoints: list[str]
    """The last word of each path at which it was taken for a model server."""
    ports: list[int]


class Address(Struct):
    """The start of a stored request, which can be read without putting its body together."""

    method: str = ""
    url: str = ""


class Line(Struct, kw_only=True, omit_defaults=True, eq=False):
    """A line of a cassette: a call, a part, or a note of an app or of a finished run."""

    v: int
    type: str

    key: Key | None = None
    request: Raw = ABSENT
    response: StoredResponse | None = None
    result: Raw = ABSENT
    """What a recorded function or a window gave."""
    ending: Ending = Ending.COMPLETE
    error: Failure | None = None
    encoding: str = ""
    """The `Content-Encoding` that was undone."""
    chunks: list[Count] = []
    """The sizes in which an incomplete body arrived."""
    gates: list[tuple[Count, Count]] = []
    """The bytes from this offset came after that many calls had been sent."""
    provisional: bool = False
    drifted: bool = False
    """The answer was given to another request."""
    teardown: bool = False
    phase: str = ""
    depth: Count = 0
    """How many apps the call was made within."""
    app: App | None = None
    fingerprints: dict[str, str] = {}
    """Of what the request had beside its content, such as other headers."""
    volatile: Volatile | None = None
    seq: Count = 0
    overlaps: Count | None = None
    """If another task or thread had a call under way: how many of the next calls it overlapped."""
    seconds: float = 0.0

    id: str = ""
    items: Raw = ABSENT

    owner: str = ""
    totals: Totals | None = None
    follows: str | None = None
    """The run of the `finished` line before this one, when it was written. Empty if none."""

    run: str = ""
    at: str = ""

    @property
    def name(self) -> str:
        return self.key.name if self.key else ""

    @property
    def address(self) -> Address:
        try:
            return _decode_address(self.request)
        except (msgspec.MsgspecError, ValueError, RecursionError):
            return Address()

    @property
    def kind(self) -> CallKind:
        """Of a line that answers a key."""
        kind = ANSWER_TYPES[self.type]
        return kind if kind.is_code else CallKind.of_request(*astuple(self.address))


_decode_address = msgspec.json.Decoder(Address).decode
decode_line = msgspec.json.Decoder(Line).decode
_encode = msgspec.json.Encoder().encode


def encode_line(line: Line) -> bytes:
    data = _encode(line) + b"\n"
    if not data.isascii():
        # JSON allows these bare, but editors and `str.splitlines` take them for line ends.
        for character in "\x85\u2028\u2029":
            data = data.replace(character.encode(), b"\\u%04x" % ord(character))
    return data


def as_text(data: bytes) -> str | None:
    try:
        return None if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None


@cache
def usual_reason(status: int) -> str:
    try:
        return HTTPStatus(status).phrase
    except ValueError:
        return ""
