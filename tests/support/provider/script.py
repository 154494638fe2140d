"""The provider: which reply each request gets."""

import re
import threading
from collections import deque
from dataclasses import replace

from tests.support.provider import (
    anthropic,
    bedrock,
    cohere,
    gemini,
    ollama,
    openai,
    openai_responses,
)
from tests.support.provider.conversation import Answer, Conversation, ToolCall
from tests.support.provider.exchange import DROP, Raw
from tests.support.provider.production import as_in_production
from tests.support.provider.server import Server, to_bytes

PROTOCOLS = [openai, openai_responses, anthropic, gemini, bedrock, cohere, ollama]
MODEL_REPLIES = (str, ToolCall, list, Answer)


class Provider:
    """A reply comes from the first of: `routes`, the queue, `respond`, the default.

    Text, a `ToolCall`, a list of those or an `Answer` is for a model call, and stays in the queue
    until one comes. A `Raw`, `DROP` or `threading.Event` is for any request. After the event is
    set, and for `None`, the request is answered as if that reply had not been there.
    """

    def __init__(self, authority):
        self.requests = []
        self.routes = {}  # A path: a reply, or a function of the `Request` that gives one.
        self.respond = lambda conversation: None
        self.dress = as_in_production
        self._queue = deque()
        self._count = 0  # Apart from `requests`, so that answers stay unique if that is cleared.
        self._arrival = threading.Condition()
        self._server = Server(self._reply_to, authority.server_context)
        self.ca_file = authority.file
        self.tls_context = authority.server_context
        self.port = self._server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.tls_url = f"https://127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._server.stop()
        if self._server.faults:
            raise self._server.faults[0]

    def queue(self, *replies):
        self._queue.extend(replies)

    def wait_for(self, count, timeout=60):
        """Block until `count` requests have arrived in all."""
        with self._arrival:
            arrived = self._arrival.wait_for(lambda: len(self.requests) >= count, timeout)
        assert arrived, f"{len(self.requests)} of {count} requests arrived"

    def _reply_to(self, request):
        endpoint = _endpoint_for(request)
        with self._arrival:
            self._count += 1
            number = self._count
            self.requests.append(request)
            reply = self._scripted(request, endpoint)
            self._arrival.notify_all()
        reply = self._released(reply(request) if callable(reply) else reply)
        if reply is None and endpoint is None:
            return self.dress(_echo(request, number), request, number)
        if reply is None:
            conversation = _read(endpoint, request)
            reply = self._released(self.respond(conversation))
            if reply is None:
                reply = f"answer {number} to: {conversation.last_text}"
        if reply is DROP or isinstance(reply, Raw):
            return reply
        if endpoint is None:
            return Raw(body=reply)
        raw = _write(endpoint, request, _as_answer(reply, number), number)
        return self.dress(raw, request, number)

    def _scripted(self, request, endpoint):
        if request.path in self.routes:
            return self.routes[request.path]
        if self._queue and (endpoint or not isinstance(self._queue[0], MODEL_REPLIES)):
            return self._queue.popleft()
        return None

    def _released(self, reply):
        if isinstance(reply, threading.Event):
            self._server.wait(reply)
            return None
        return reply


def _endpoint_for(request):
    if request.method != "POST" or not isinstance(request.json, dict):
        return None
    endpoints = (endpoint for protocol in PROTOCOLS for endpoint in protocol.ENDPOINTS)
    return next((e for e in endpoints if re.search(f"(?:{e.path})$", request.path)), None)


def _read(endpoint, request):
    try:
        return endpoint.read(request)
    except (AttributeError, KeyError, TypeError):
        # Tests send odd bodies to model paths on purpose, and still need an answer.
        return Conversation([request.body.decode(errors="replace")])


def _echo(request, number):
    return Raw(
        body={
            "answer": number,
            "method": request.method,
            "path": request.path,
            "query": request.query,
            "body": request.body.decode(errors="replace"),
        }
    )


def _as_answer(reply, number):
    if not isinstance(reply, Answer):
        parts = reply if isinstance(reply, list) else [reply]
        text = "".join(part for part in parts if isinstance(part, str))
        reply = Answer(text, [part for part in parts if not isinstance(part, str)])
    calls = [
        replace(call, id=call.id or f"call_{number}_{index}")
        for index, call in enumerate(reply.tool_calls)
    ]
    return replace(reply, tool_calls=calls)


def _write(endpoint, request, answer, number):
    raw = endpoint.write(request, answer, number)
    raw = replace(raw, headers={**raw.headers, **answer.headers}, encoding=answer.encoding)
    if answer.midway is None:
        return raw
    chunks = raw.chunks
    if chunks is None:
        body = to_bytes(raw.body)
        chunks = [body[: len(body) // 2], body[len(body) // 2 :]]
    half = len(chunks) // 2
    return replace(raw, chunks=[*chunks[:half], answer.midway, *chunks[half:]])
