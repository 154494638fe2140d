"""The lines of a cassette, in today's form. Requests and parts stay unparsed until needed.

No line leads back to itself, so the garbage collector is spared them.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import astuple, replace

from .._support.model import CallKind, Content, Ending, Failure
from .responses import ABSENT, StoredResponse, as_map

VERSION = 3
"""Of the lines that are written. `migration.py` brings older ones to it as they are read."""
COPIES = 2
"""Of what several calls need. With one, to lose its line would be to lose them all."""

Count = Annotated[int, msgspec.Meta(ge=0)]
_Second = Annotated[int, msgspec.Meta(ge=-62 * 10**9, le=252 * 10**9)]
_Seconds = Annotated[int, msgspec.Meta(ge=0, le=10**9)]
_Zone = Annotated[int, msgspec.Meta(ge=-1440, le=1440)]
_Instant = Annotated[float, msgspec.Meta(ge=0, le=252 * 10**9)]
"""Seconds since 1970. These four keep to what a `datetime` can hold."""


class Key(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a call is found by."""

    content_hash: str
    occurrence: Count
    parent: str = ""
    """The `name` of the key of what this call was made within."""

    @property
    def name(self) -> str:
        return f"{self.parent and self.parent + '/'}{self.content_hash[:16]}.{self.occurrence}"


class Volatile(Struct, omit_defaults=True, gc=False):
    """The values of the recording run that another run has others for."""

    places: dict[str, list[str]] = {}
    """What each marker stood for: a folder with its resolved form, or a port."""
    port: int = 0
    """The loopback port of the request's URL."""
    env: dict[str, str] = {}
    """The variables that the URL came from."""
    secrets: list[str] = []
    """The stand-ins in the request whose secrets may differ."""
    spellings: dict[str, str] = {}
    """Those of `secrets` that were escaped or in base64, by the stand-in of that spelling."""
    parameters: dict[str, str] = {}
    """The stand-ins of the query that are keys of the recording machine, by parameter."""
    unveiled: dict[str, str] = {}
    """The texts in the request that an earlier answer has only as stand-ins, by those."""
    temporary: dict[str, str] = {}
    """The names from `tempfile` in the request, each with the system's folder for them."""
    # These five are written on the first two lines of a run that need them, so one may be lost.
    stand_ins: list[str] = []
    """Those that the answers hold."""
    cookies: list[str] = []
    """Those that the answers set, and that have no stand-in, as `name=value`."""
    ids: list[str] = []
    declared: dict[int, str] = {}
    renamed: list[tuple[str, str, str, str]] = []
    """Kind and value in this run, and the earlier run and value that it stood for."""


class Place(Struct, omit_defaults=True):
    """Where a call stands among those to its service."""

    generation: Count = 0
    """How often the service had been recorded anew. Only the lines of the newest answer."""
    caller: int = 0
    after: tuple[str, Count] | None = None
    """The `run` and `seq` of the last write that the same caller had made to the service."""
    service: str = ""
    """For a call to a model whose provider had lost an earlier answer: the model's address."""


class Totals(Struct, omit_defaults=True):
    """What the calls of a finished run add up to."""

    calls: Count = 0
    tokens: Count = 0
    dollars: float | None = None
    at_least: float | None = None
    """Where `dollars` is unknown, those of the calls that do have a price."""
    uncounted: Count | None = None
    """Where `dollars` is unknown, the calls whose tokens are lacking too."""


class End(Struct, array_like=True):
    """The end of a call that overlapped others, in the order of a finished run."""

    run: str
    seq: Count
    """With `run`, the stamp of its line."""
    sent: Count
    """How many of the listed calls had ended when it was sent."""
    seconds: float
    """For how long it went on after that, and after the call before it had ended."""
    at_rest: bool
    """Whether all other callers had come to rest by then."""


class App(Struct, omit_defaults=True):
    """A server of the recording process that called a model while it answered."""

    endpoints: list[str]
    """The last word of each path at which it was taken for a model server."""
    ports: list[int]
    is_a_child: bool = False
    """Whether it was a program that the recording process had started."""


class Address(Struct):
    """The start of a stored request, which can be read without putting its body together."""

    method: str = ""
    url: str = ""


class _Headers(Struct):
    """The headers of a stored request, which can be read without the rest of it."""

    headers: dict[str, str] = {}


class Unstored(str, enum.Enum):
    """What an older release left out of a line. In matching it is a wildcard."""

    HEADERS = "headers"
    """All headers of the request but a few well-known ones, and its credentials."""
    SOME_HEADERS = "some-headers"
    """The cookies, the volatile values in a header, and the headers with no fingerprint."""
    SECRETS = "secrets"
    """Which secret each `__REDACTED__` stands for, and the parameters that seemed to be keys."""
    PROCESS = "process"
    """Whether a forked child made the call, which then belonged to the cassette of the fork."""
    ATTRIBUTES = "attributes"
    """A method's inner objects, what seemed its credentials, patched constants and closures."""
    CHANGES = "changes"
    """What a method did to its object."""


class _Tagged(Struct, kw_only=True, omit_defaults=True, eq=False, gc=False, tag_field="type"):
    """Any line. Its class is told by the `type` in its JSON."""

    v: int = VERSION
    """Only the loader ever sees another."""


class Line(_Tagged, kw_only=True):
    """A line that answers a key."""

    type: ClassVar[str]

    key: Key
    request: Raw = ABSENT
    response: StoredResponse | None = None
    result: Raw = ABSENT
    """What a recorded function or a window gave."""
    ending: Ending = Ending.COMPLETE
    error: Failure | None = None
    encoding: str = ""
    """The `Content-Encoding` that was undone."""
    chunks: tuple[Count, ...] = ()
    """The sizes in which an incomplete body arrived."""
    gates: tuple[tuple[Count, Count], ...] = ()
    """The bytes from this offset came after that many calls had been sent."""
    provisional: bool = False
    drifted: bool = False
    """The answer was given to another request."""
    teardown: bool = False
    phase: str = ""
    depth: Count = 0
    """How many apps the call was made within."""
    relayed: bool = False
    """A child process or a native client made the call."""
    sequence: Place | None = None
    """Only for a call to a service, which may have state."""
    fingerprints: dict[str, str] = {}
    """Of what the request had beside its content, such as other headers."""
    unstored: tuple[Unstored, ...] = ()
    volatile: Volatile | None = None
    seq: Count = 0
    overlaps: Count | None = None
    """If another task or thread had a call under way: how many of the next calls it overlapped."""
    job: str = ""
    """The job of a pool, or the thread, that made the call, by the order of submission."""
    seconds: float = 0.0
    clock: list[tuple[_Second, _Seconds, _Zone]] = []
    """All that had been "now" for the test when it sent the call, as `Span`s."""
    now: _Instant | None = None
    """The test's `Replay.now`, if it had asked for that."""
    run: str = ""
    at: str = ""

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def address(self) -> Address:
        try:
            return _decode_address(self.request)
        except (msgspec.MsgspecError, ValueError, RecursionError):
            return Address()

    @property
    def headers(self) -> dict[str, str]:
        """Those of its request that are part of its key."""
        try:
            return _decode_headers(self.request).headers
        except (msgspec.MsgspecError, ValueError, RecursionError):
            return {}

    @property
    def kind(self) -> CallKind:
        return CallKind.of_request(*astuple(self.address))


class CallLine(Line, tag="call", kw_only=True):
    """A call that left the process: over HTTP, over a WebSocket, or to an MCP server."""

    type = "call"


class StepLine(Line, tag="step", kw_only=True):
    """A run of a recorded function."""

    type = "step"

    @property
    def kind(self) -> CallKind:
        return CallKind.FUNCTION


class WindowLine(Line, tag="window", kw_only=True):
    """A run of a window's function."""

    type = "window"

    @property
    def kind(self) -> CallKind:
        return CallKind.WINDOW


class PartLine(_Tagged, tag="part", kw_only=True):
    """A list or a text that requests share."""

    id: str = ""
    items: Raw = ABSENT
    text: Raw = ABSENT


class HeadersLine(_Tagged, tag="headers", kw_only=True):
    """The headers that responses share. `None` is an open place, which each response fills."""

    id: str = ""
    headers: dict[str, str | list[str | None] | None]


class AppLine(_Tagged, tag="app", kw_only=True):
    """The note that a server of the test's process is an app."""

    depth: Count = 0
    """How many other apps the call to it was made within."""
    app: App
    run: str = ""
    at: str = ""


class FinishedLine(_Tagged, tag="finished", kw_only=True):
    """The note that a run has passed."""

    owner: str = ""
    totals: Totals | None = None
    order: list[End] = []
    attempts: Count = 1
    """How many it took, under `--agent-replay-retry`."""
    follows: str | None = None
    """The run of the `finished` line before this one, when it was written. Empty if none."""
    now: _Instant | None = None
    run: str = ""
    at: str = ""


AnyLine = Line | PartLine | HeadersLine | AppLine | FinishedLine
ANSWERS: dict[str, type[Line]] = {each.type: each for each in (CallLine, StepLine, WindowLine)}
"""The classes of the lines that answer a key, by their `type`."""
TYPES = frozenset([*ANSWERS, "part", "headers", "app", "finished"])

_decode_address = msgspec.json.Decoder(Address).decode
_decode_headers = msgspec.json.Decoder(_Headers).decode
decode_line: Callable[[bytes], AnyLine] = msgspec.json.Decoder(
    CallLine | StepLine | WindowLine | PartLine | HeadersLine | AppLine | FinishedLine
).decode
_encode = msgspec.json.Encoder().encode


def encode_line(line: AnyLine) -> bytes:
    """A line that needs no `headers` line, unless a writer has given its response the id of one."""
    if isinstance(line, Line) and line.response and line.response.has_its_shared_headers:
        headers = as_map(line.response.all_headers())
        line = replace(line, response=replace(line.response, headers=headers, shared=()))
    data = b'{"v":%d,%b\n' % (VERSION, _encode(line)[1:])
    if not data.isascii():
        # JSON allows these bare, but editors and `str.splitlines` take them for line ends.
        for character in "\x85\u2028\u2029":
            data = data.replace(character.encode(), b"\\u%04x" % ord(character))
    return data


def request_field(content: Content, body: Any, parts: Mapping[str, Any]) -> Raw:
    """A request as its line holds it. `body` is what is left of its own once `parts` are out."""
    stored: dict[str, Any] = {"method": content.method, "url": content.url}
    if content.query:
        stored["query"] = content.query
    if content.headers:
        stored["headers"] = content.headers
    if content.kind != "none":
        stored[content.kind] = body
    if parts:
        stored["parts"] = parts
    return Raw(_encode(stored))
