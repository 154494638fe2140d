"""One line of a cassette. Requests and parts stay unparsed until somebody asks for them."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from functools import cache
from http import HTTPStatus
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import astuple, replace

from .._support.model import CallKind, Ending, Failure, Headers, Response
from .._wire.folding import fold, unfold
from .._wire.layout import laid_out, layout_of

VERSION = 2
"""Of the lines that are written. One file may hold lines of every version."""
VERSIONS = (1, 2)
ANSWER_TYPES = {kind.line_type: kind for kind in reversed(CallKind)}
"""The types of the lines that answer a key, each with its usual kind of call."""

Count = Annotated[int, msgspec.Meta(ge=0)]
ABSENT = Raw()
if TYPE_CHECKING:
    _SharedValue = Any
else:
    _SharedValue = str | None  # What the file may hold.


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
    json: Raw = ABSENT
    indent: Literal[0, 1, 2, 3, 4] | None = None
    """How `json` was laid out. With 0 it had one line with spaces, and with none no spaces."""
    end: str = ""
    """The white space after `json`."""
    stream: list[Any] | None = None
    base64: str | None = None
    headers: dict[str, str | list[str]] = {}
    shared: tuple[_SharedValue, ...] = ()
    """In the file, the `id` of a `headers` line and this response's values for its open places.

    The reader puts the headers themselves here, so a line in memory needs no other line.
    """
    reason: str = ""
    http_version: str = "HTTP/1.1"

    @classmethod
    def of(cls, response: Response, version: int = VERSION) -> StoredResponse:
        stored = cls(response.status, headers=as_map(response.headers), reason=response.reason)
        if response.http_version != stored.http_version:
            stored.http_version = response.http_version  # An equal string would be written out.
        text = as_text(response.body)
        if text is None:
            stored.base64 = base64.b64encode(response.body).decode()
        elif version > 1 and (layout := layout_of(response.body)):
            stored.json, stored.indent, stored.end = layout
        elif segments := fold(text, templates=version > 1):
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
        elif self.text is None and self.json:
            body = laid_out(self.json, self.indent, self.end)
        else:
            body = (self.text or "").encode()
        return Response(self.status, self.all_headers(), body, self.reason, self.http_version)

    def all_headers(self) -> Headers:
        if not self.headers:
            return self.shared
        return as_pairs(as_map(self.shared) | self.headers if self.shared else self.headers)


def as_map(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    headers = dict(pairs)
    if len(headers) < len(pairs):
        lists: dict[str, list[Any]] = {}
        for name, value in pairs:
            lists.setdefault(name, []).append(value)
        headers.update(item for item in lists.items() if len(item[1]) > 1)
    return headers


def as_pairs(headers: Mapping[str, Any]) -> Headers:
    pairs = sorted(headers.items())
    if list in map(type, headers.values()):
        pairs = [
            (name, each)
            for name, value in pairs
            for each in (value if isinstance(value, list) else [value])
        ]
    return tuple(pairs)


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
    """A line: a call, a part, shared headers, or a note of an app or of a finished run."""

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
    text: Raw = ABSENT
    headers: dict[str, str | list[str | None] | None] | None = None
    """Those that responses share. `None` is an open place, which each response fills."""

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
    """A line that needs no `headers` line, unless a writer has given its response the id of one."""
    if (response := line.response) and response.shared and isinstance(response.shared[0], tuple):
        whole = replace(response, headers=as_map(response.all_headers()), shared=())
        line = replace(line, response=whole)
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
