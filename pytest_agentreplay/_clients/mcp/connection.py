"""One run of an MCP server as calls: each message of the client's is one, and the session decides.

One thread owns a connection, and takes all that happens to it from one queue.
"""

from __future__ import annotations

import _socket
import contextlib
import threading
from collections.abc import Iterator
from queue import Empty, SimpleQueue

from ..._cassette.lines import Line
from ..._engine import context
from ..._engine.calls import Hit, Reservation
from ..._engine.session import Session
from ..._explain.words import shortened
from ..._support.errors import AgentReplayError, Refusal
from ..._support.model import CallKind, Request
from ..._wire import mcp
from . import stub
from .client import Client
from .commands import Identity, Start
from .events import on_one_line
from .live import LiveCall, LiveServer
from .player import Player
from .sharing import Sharing

_POLL_SECONDS = 0.05
_LONGEST_TROUBLE = 400


class Connection:
    """The test's end of one stub. `session` is the one that was open when it was started."""

    def __init__(self, session: Session, link: stub.Link, start: Start) -> None:
        self._opener = session
        self._link = link
        self._start = start
        self._known_to: Session | None = None
        self._identity = Identity("", {})
        self._inbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._client = Client(link)
        self._player = Player(self._client, lambda: self._inbox.put(b""))
        self._server = LiveServer(link, self._client, self._refusal)
        self._sharing = Sharing(session, self._client)
        self._process: int | None = None

    def serve(self, lines: Iterator[bytes]) -> None:
        """Until the stub is gone. No process is left then."""
        reader = threading.Thread(target=self._read, args=[lines], daemon=True)
        reader.start()
        try:
            while (line := self._next_line()) is not None:
                with contextlib.suppress(Refusal):  # It is noted.
                    self._handle(line[:1], line[1:])
                self._player.advance()
                if self._client.has_ended and not (self._player.is_busy or self._server.is_running):
                    self._server.close()
                    self._link.send(stub.EXIT, b"%d" % self._server.has_failed)
                    break
        except Exception as error:  # Such as a hook's. Nobody else would see it in this thread.
            self._refusal(f"could not be served: {error!r}")
        finally:
            self._server.close()
            with contextlib.suppress(OSError):
                self._link.socket.shutdown(_socket.SHUT_WR)
            reader.join()
            if self._process:  # The stub was killed.
                stub.signal_group(self._process, "SIGKILL")

    def end(self) -> None:
        """From any thread."""
        self._inbox.put(None)

    def _read(self, lines: Iterator[bytes]) -> None:
        for line in lines:
            if line[:1] in (stub.START, stub.SERVER_ENDED):
                self._process = int(line[1:]) if line[:1] == stub.START else None
            self._inbox.put(line)
        self._inbox.put(None)

    def _next_line(self) -> bytes | None:
        try:
            return self._inbox.get(timeout=_POLL_SECONDS if self._player.is_busy else None)
        except Empty:
            return b""

    def _handle(self, tag: bytes, rest: bytes) -> None:
        if tag == stub.CLIENT and (data := on_one_line(rest)):
            self._from_client(data)
        elif tag == stub.SERVER and (data := on_one_line(rest)):
            self._server.receive(data)
        elif tag == stub.CLIENT_ENDED:
            self._client.has_ended = True
            self._server.flush()
        elif tag == stub.SERVER_ENDED:
            self._server.ended(int(rest))
        elif tag == stub.NOT_STARTED:
            self._server.is_running = False
            self._server.fail(
                f"cannot be started: {rest.decode()}: {self._start.command[0]}\n"
                "  Recording runs the real server, so install it, or correct its command."
            )

    def _from_client(self, data: bytes) -> None:
        if (message := mcp.parse(data)) is None:
            text = data.decode(errors="replace")
            self._refusal(f"was sent something that is not one JSON-RPC message:\n    {text}")
            self.end()
        elif mcp.is_response(message):
            self._reply(data, message)
        elif message["method"] == mcp.CANCELLED:  # These two go by the clock, so they are no calls.
            self._player.stop(mcp.at(message, "params", "requestId"))
            self._server.cancel(data, message)
        elif message["method"] == mcp.PROGRESS:
            if self._server.is_running:
                self._server.pass_on(data, message)
        else:
            try:
                self._call(data, message)
            except Refusal as refusal:
                self._client.refuse(message, refusal)

    def _call(self, data: bytes, message: mcp.Message) -> None:
        session = self._sharing.session_for(message)
        if session and (spare := self._sharing.spare_list(session, message)):
            self._player.play(self._opener, spare, message)
            return
        decision = self._decide(session, data, None) if session else None
        if session and isinstance(decision, Hit):
            self._player.play(session, decision, message)
            self._sharing.hit(session, message, decision)
            self._server.replayed(data, message)
        else:
            assert not isinstance(decision, Hit)
            self._server.call(LiveCall(message, session, decision), data)

    def _reply(self, data: bytes, message: mcp.Message) -> None:
        if (asker := self._client.asked.pop(str(message.get("id")), None)) is None:
            return
        session, line = asker.session, asker.line
        if session is None or line is None or session.closed:
            self._server.pass_on(data, message)
        elif asker.is_live:
            self._live_reply(session, line, data, message, asker.request)
        elif _was_replied_to(session, line.name, message["id"]):
            try:
                if isinstance(decision := self._decide(session, data, line), Reservation):
                    raise session.give_up(decision)
                self._player.play(session, decision, message)
            except Refusal as refusal:
                if self._player.stop(asker.request.get("id")):
                    self._client.refuse(asker.request, refusal)

    def _live_reply(
        self, session: Session, line: Line, data: bytes, message: mcp.Message, asker: mcp.Message
    ) -> None:
        """A run that was killed may have recorded the reply, and not the call that it was for."""
        try:
            decision = self._decide(session, data, line)
        except Refusal as refusal:
            self._client.refuse(asker, refusal)
            return
        if isinstance(decision, Hit):
            self._server.pass_on(data, message)
        else:
            self._server.call(LiveCall(message, session, decision), data)

    def _decide(self, session: Session, data: bytes, within: Line | None) -> Hit | Reservation:
        try:
            name, headers = self._identity_in(session)
            request = Request(CallKind.MCP.method, f"mcp:{name}", headers, data)
            parsed = session.parse(request)
        except AgentReplayError as error:
            raise session.refuse(error) from None
        with context.holding(context.caller, object()):
            return session.decide(parsed, request, within.name if within else None)

    def _identity_in(self, session: Session) -> Identity:
        if session is not self._known_to:
            self._known_to, self._identity = session, self._start.introduce(session)
        return self._identity

    def _refusal(self, trouble: str) -> Refusal:
        session = self._sharing.current() or self._opener
        name = self._identity_in(session).name
        trouble = shortened(session.redact(trouble), _LONGEST_TROUBLE)
        return session.refuse(Refusal(f"The MCP server {name} {trouble}"))


def _was_replied_to(session: Session, parent: str, request_id: object) -> bool:
    """The recording's client may have closed the connection first."""
    cassette = session.cassette()
    within = (line for line in cassette.answers.values() if line.key.parent == parent)
    bodies = (content.body for line in within if (content := cassette.content(line)))
    return any(mcp.at(body, "id") in (request_id, None) for body in bodies)
