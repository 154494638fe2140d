"""The apps of a test: servers of this process or its children that call a model while they answer.

An app is code under test, so a call to it is never recorded, and always reaches it. While
recording, it shows itself by its model call. Its port may be another next time, so replay knows
it by a note in the cassette: by the last word of its path, and by how many apps deep it was called.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct

from .._cassette.lines import App, Line
from .._explain.advice import Advice
from .._matching.content import Parsed
from .._matching.matcher import Matcher
from .._support.errors import CassetteMiss
from .._support.hosts import Target
from .._support.ports import is_of_a_child, is_of_multiprocessing, may_be_own
from .._support.printable import shown
from .calls import Hit, Reservation
from .context import is_from_an_app, is_served_by_a_child, serving


class _Server(Struct):
    """What this run has seen of a port on loopback."""

    depth: int
    under_way: list[Reservation] = []
    endpoints: set[str] = set()
    recorded_ports: set[int] = set()
    """Those of the lines that were replayed in its name."""
    is_app: bool = False
    has_called_a_model: bool = False


class Shown(Struct, frozen=True):
    """An app that has called a model."""

    calls: list[Reservation]
    """The calls to it that were being recorded."""
    note: App | None
    """What to write of it, the first time."""
    depth: int


class Apps:
    """The servers on loopback that one session has met. Its caller has the session's lock."""

    def __init__(self, may_be_shared: Callable[[int], bool]) -> None:
        """`may_be_shared` tells whether a port may be that of an app of the shared proxy."""
        self._may_be_shared = may_be_shared
        self._could_be_ours: dict[int, bool] = {}
        """By port, what the system has told."""
        self._servers: dict[tuple[int, int], _Server] = {}
        """By port and depth."""
        self._apps: dict[int, _Server] = {}
        self._rivals: dict[int, list[Line]] = {}
        """By each port that a note has made an app: the calls to model servers that look alike."""
        self._model_ports: set[int] = set()

    def depth(self) -> int:
        """How many apps the call that is made from here is within."""
        app = self._apps.get(serving.get())
        return app.depth + 1 if app else int(is_from_an_app.get())

    def ports(self) -> list[int]:
        """Those that the test itself has called, and that are apps or have yet to answer."""
        return [
            port
            for (port, depth), server in self._servers.items()
            if not depth and (server.is_app or any(not it.call.recorded for it in server.under_way))
        ]

    def must_ask_about(self, target: Target, matcher: Matcher) -> bool:
        """Whether `owns` needs to know who has the port."""
        return bool(matcher.cassette.apps) and target.port not in self._could_be_ours

    def ask_about(self, target: Target, matcher: Matcher) -> None:
        port = target.port
        was_a_child = any(line.app.is_a_child for line in matcher.cassette.apps)
        is_of_the_family = is_of_a_child if was_a_child else is_of_multiprocessing
        self._could_be_ours[port] = (
            self._may_be_shared(port) or may_be_own(port) or is_of_the_family(port)
        )

    def owns(self, target: Target, parsed: Parsed, parent: str, matcher: Matcher) -> bool:
        """Whether a call to this address on loopback is one to an app."""
        if not (self._apps or matcher.cassette.apps):
            return False
        server = self._server(target.port)
        if server.is_app or target.port in self._model_ports or target.port == serving.get():
            return server.is_app
        cassette, endpoint = matcher.cassette, _endpoint(target.path)
        notes = [line.app for line in cassette.apps if line.depth == server.depth]
        ports = {port for note in notes if endpoint in note.endpoints for port in note.ports}
        if not (ports and self._could_be_ours[target.port]):
            return False
        lines = [line for line in cassette.calls if line.depth == server.depth and _port(line)]
        rivals = [
            line
            for line in lines
            if _port(line) not in ports and _endpoint(line.address.url) == endpoint
        ]
        if matcher.would_find(rivals, parsed, parent):
            return False
        # These were answered without a model, before the app had shown itself.
        matcher.mark_used(line for line in lines if _port(line) in ports)
        server.endpoints.add(endpoint)
        server.is_app = True
        self._apps[target.port], self._rivals[target.port] = server, rivals
        return True

    def further_note(self, target: Target) -> App | None:
        """If the app is reached at a new endpoint. In another run, that call may come first."""
        known, endpoint = self._server(target.port).endpoints, _endpoint(target.path)
        if endpoint in known:
            return None
        known.add(endpoint)
        return App([endpoint], [target.port])

    def decided(self, target: Target, decision: Hit | Reservation) -> None:
        """A call to loopback was taken for one to a model server."""
        server = self._server(target.port)
        self._model_ports.add(target.port)
        server.endpoints.add(_endpoint(target.path))
        if isinstance(decision, Hit):
            server.recorded_ports.add(_port(decision.line))
        else:
            server.under_way = [each for each in server.under_way if not each.call.recorded]
            server.under_way.append(decision)

    def model_called(self) -> Shown | None:
        """If a server does that from here while it answers, it is an app."""
        port = serving.get()
        for server in self._servers_at(port):
            calls = [each for each in server.under_way if not each.call.recorded]
            if not (calls or server.is_app):
                continue
            ports = sorted({port, *server.recorded_ports} - {0})
            note = App(sorted(server.endpoints), ports, is_served_by_a_child.get())
            is_new = not server.is_app
            server.under_way, server.is_app, server.has_called_a_model = [], True, True
            self._apps[port] = server
            self._model_ports.discard(port)
            return Shown(calls, note if is_new else None, server.depth)
        return None

    def mistaken(self, matcher: Matcher) -> int | None:
        """A port that was taken for an app's, but called no model and may be a model server's."""
        noted = {port for line in matcher.cassette.apps for port in line.app.ports}
        for port, rivals in self._rivals.items():
            if self._apps[port].has_called_a_model:
                continue
            is_one_too_many = len(self._rivals) > len(noted)
            has_left_a_line = any(line not in matcher.used for line in rivals)
            if is_one_too_many or has_left_a_line or port in self._model_ports:
                return port
        return None

    def _server(self, port: int) -> _Server:
        depth = self.depth()
        if (port, depth) not in self._servers:
            self._servers[port, depth] = _Server(depth)
        return self._servers[port, depth]

    def _servers_at(self, port: int) -> Iterator[_Server]:
        """The outermost comes first, since a server may call itself as a model."""
        return (self._servers[key] for key in sorted(self._servers) if key[0] == port)


def mistaken_for_an_app(port: int, cassette: Path, advice: Advice) -> CassetteMiss:
    return CassetteMiss(
        f"A call to port {port} is not in the cassette. It was let through as one to the test's "
        "app, whose path ends alike, but that server called no model.\n"
        f"  cassette: {shown(cassette)}\n"
        f"  To record the whole test anew: {advice.fresh()}",
        "a call to a model server was taken for one to the app",
    )


def _endpoint(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def _port(line: Line) -> int:
    return line.volatile.port if line.volatile else 0
