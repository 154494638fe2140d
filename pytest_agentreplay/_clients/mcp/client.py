"""The client at the other end of a stub, and the server's requests that it has yet to answer."""

from __future__ import annotations

import json
from typing import NamedTuple

from ..._cassette.lines import Line
from ..._engine.session import Session
from ..._support.errors import Refusal
from ..._wire import mcp
from . import stub

_INTERNAL_ERROR = -32603


class Asker(NamedTuple):
    """The call that a request of the server's belongs to. The client's reply is a call within."""

    session: Session | None
    line: Line | None
    request: mcp.Message
    is_live: bool


class Client:
    """The receiver of all messages, whether a server or a cassette gave them."""

    def __init__(self, link: stub.Link) -> None:
        self._link = link
        self.asked: dict[str, Asker] = {}
        """By the id of the server's request."""
        self.new_tools_in: Session | None = None
        """The session in which the server has last said that its tools have changed."""
        self.has_ended = False
        """Whether it has closed its end. It may still be reading."""

    def send(self, data: bytes, message: mcp.Message, asker: Asker) -> None:
        if mcp.is_request(message):
            self.asked[str(message["id"])] = asker
        elif message.get("method") == mcp.CANCELLED:
            self.asked.pop(str(mcp.at(message, "params", "requestId")), None)
        elif message.get("method") == "notifications/tools/list_changed":
            self.new_tools_in = asker.session
        self._link.send(stub.CLIENT, data)

    def refuse(self, request: mcp.Message, refusal: Refusal) -> None:
        """The test fails whatever the client makes of this. It only must not go on waiting."""
        if mcp.is_request(request):
            error = {"code": _INTERNAL_ERROR, "message": str(refusal)}
            answer = {"jsonrpc": "2.0", "id": request["id"], "error": error}
            self._link.send(stub.CLIENT, json.dumps(answer).encode())
