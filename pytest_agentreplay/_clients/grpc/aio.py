"""The adapter for gRPC's async channels. It takes the place of each native call."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import inspect
import time
from collections.abc import AsyncIterator, Callable, Iterator
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from ..._engine.handler import Receiver, live
from ..._engine.playback import Playback, last_replayed, retry_is_next
from ..._support.model import Response
from ..._support.patching import Patches, rely_on
from . import messages, wire
from .call import Call, check_two_way_stream, is_replayed, never, no_failure, receiver_for
from .channels import Channel, channel_of, url_of, watch
from .metadata import added_by, plugins_in

grpc: Any = import_module("grpc")
cygrpc: Any = import_module("grpc._cython.cygrpc")

_NEEDED = frozenset(
    "deadline metadata credentials channel method request_serializer response_deserializer".split()
)


def patch(module: Any, patches: Patches) -> None:
    watch(module, patches)
    for kind in "UnaryUnary", "UnaryStream", "StreamUnary", "StreamStream":
        call_type = getattr(module, f"{kind}Call")
        rely_on(call_type, "_cython_call")
        patches.set(call_type, "__init__", _intercepted(call_type, kind))
    patches.set(module.Channel, "get_state", _ready_on_replay(module.Channel.get_state))


def _intercepted(call_type: Any, kind: str) -> Callable[..., None]:
    initialise = call_type.__init__
    signature = inspect.signature(initialise)
    if lacking := _NEEDED - signature.parameters.keys():
        raise AttributeError(f"{call_type.__name__} takes no {min(lacking)}")

    @functools.wraps(initialise)
    def __init__(call: Any, *args: Any, **keywords: Any) -> None:
        arguments = signature.bind(call, *args, **keywords).arguments
        del arguments["self"]
        channel = _channel_of(arguments["channel"])
        url = url_of(channel.target, _as_bytes(arguments["method"]))
        if kind == "StreamStream":
            check_two_way_stream(url)
        elif receiver := receiver_for(url, sends_a_stream=kind == "StreamUnary"):
            native = _NativeCall(url, receiver, channel, call_type, arguments)
            ours = SimpleNamespace(call=lambda *_: native)
            arguments = arguments | {"channel": ours, "request_serializer": native.serialize}
        initialise(call, **arguments)

    return __init__


def _ready_on_replay(get_state: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(get_state)
    def ready_or_real(channel: Any, try_to_connect: bool = False) -> Any:
        if is_replayed(url_of(_channel_of(channel._channel).target)):
            return grpc.ChannelConnectivity.READY
        return get_state(channel, try_to_connect)

    return ready_or_real


def _channel_of(native: Any) -> Channel:
    return channel_of(native, getattr(native, "target", b""))


def _as_bytes(method: str | bytes) -> bytes:
    """The method's name, which an interceptor may have turned into a string."""
    return method.encode() if isinstance(method, str) else method


class _Exchange(Call):
    """A call that is taken a step further whenever its caller needs more of it."""

    def __init__(self, url: str, call_type: Any, arguments: dict[str, Any]) -> None:
        super().__init__(url, messages.schema_read_by(arguments["response_deserializer"]))
        self._call_type = call_type
        self._arguments = arguments
        self._chunks: AsyncIterator[bytes] | None = None

    async def send(
        self, receiver: Receiver, channel: Channel, sent: wire.Sent | list[wire.Sent]
    ) -> None:
        """Decide the call, make it if it is live, and get the head of its answer."""
        metadata = [*self._arguments["metadata"]]
        added = await self._credentials(channel)
        request = wire.request(self.url, metadata + added, sent)
        self.outcome = outcome = await receiver.asend(request)
        if isinstance(outcome, Playback):
            self.begin(await outcome.ahead(wire.Broken))
            self._chunks = outcome.achunks(wire.Broken)
            return
        with outcome.sending(no_failure) if outcome else live():
            self.real = self._call_type(**self._plain_arguments(sent, metadata))
        head, self._chunks = await self._live_answer()
        if outcome:
            head = outcome.start(head.status, head.headers, version="HTTP/2")
            self._chunks = outcome.arelay(self._chunks, no_failure, wire.Broken)
        self.begin(head)

    async def step(self) -> None:
        """Get the next part of the body."""
        assert self._chunks
        self.feed(await anext(self._chunks, None))

    async def _credentials(self, channel: Channel) -> list[Any]:
        own = self._arguments["credentials"]
        plugins = list(plugins_in(channel.credentials, own._credentials if own else None))
        if not plugins:
            return []
        # A plugin may log in, which takes a thread. The lock keeps calls in the order sent.
        channel.lock = channel.lock or asyncio.Lock()
        async with channel.lock:
            return await asyncio.to_thread(added_by, plugins, self.url)

    def _plain_arguments(self, sent: wire.Sent | list[wire.Sent], metadata: Any) -> dict[str, Any]:
        """Those for a call that sends and gets bytes."""
        plain = self._arguments | {"request_serializer": None, "response_deserializer": None}
        plain["metadata"] = self.corrected(metadata)
        if isinstance(sent, wire.Sent):
            return plain | {"request": sent.data}
        return plain | {"request_iterator": [each.data for each in sent]}

    async def _live_answer(self) -> tuple[Response, AsyncIterator[bytes]]:
        real, data = self.real, b""
        if hasattr(real, "read"):
            return wire.stream_head(await real.initial_metadata()), self._events()
        with contextlib.suppress(grpc.RpcError):
            data = await real
        initial, status = await real.initial_metadata(), await _status_of(real)
        head = wire.whole_response(initial, data, status, self.schema)
        return head, _only(head.body)

    async def _events(self) -> AsyncIterator[bytes]:
        with contextlib.suppress(grpc.RpcError):
            async for data in self.real:
                yield wire.message_event(data, self.schema)
        yield wire.last_event(await _status_of(self.real))


async def _only(chunk: bytes) -> AsyncIterator[bytes]:
    yield chunk


async def _status_of(real: Any) -> wire.Status:
    code, details = await real.code(), await real.details()
    return wire.Status(code.name, details or "", tuple(await real.trailing_metadata()))


class _NativeCall:
    """What gRPC's async call objects need of `cygrpc._AioCall`, under the names that it has."""

    def __init__(
        self, url: str, receiver: Receiver, channel: Channel, call_type: Any, arguments: Any
    ) -> None:
        self._exchange = _Exchange(url, call_type, arguments)
        self._send = functools.partial(self._exchange.send, receiver, channel)
        self._serializer = arguments["request_serializer"]
        self._deadline = arguments["deadline"]
        self._has_sent_all, self._has_begun = asyncio.Event(), asyncio.Event()
        self._steps = asyncio.Lock()
        self._callbacks: list[Callable[[], object]] = []
        self._last_replayed, self._retry_is_next = last_replayed.get(), False

    def serialize(self, message: Any) -> wire.Sent:
        data = self._serializer(message) if self._serializer else message
        return wire.Sent(data, messages.schema_of(message))

    # Making the call

    async def unary_unary(self, sent: wire.Sent | list[wire.Sent], *_: object) -> bytes | None:
        await self.initiate_unary_stream(sent)
        await self._step_until(never)
        self._last_replayed, self._retry_is_next = last_replayed.get(), retry_is_next.get()
        data = self._exchange.unread.popleft() if self._exchange.unread else None
        self._tell_if_done()
        return data

    async def initiate_unary_stream(self, sent: wire.Sent | list[wire.Sent], *_: object) -> None:
        with self._working():
            if sent is None:
                self._exchange.end(wire.UNSERIALIZABLE)
            elif not self._exchange.status:
                await self._send(sent)
        self._last_replayed, self._retry_is_next = last_replayed.get(), True

    async def stream_unary(self, metadata: object, begun: Callable[[], None], *_: object) -> Any:
        begun()
        await self._has_sent_all.wait()
        return await self.unary_unary(self._exchange.sent)

    async def send_serialized_message(self, sent: wire.Sent) -> None:
        if sent is None:
            self._exchange.end(wire.UNSERIALIZABLE)
            self._has_sent_all.set()
        else:
            self._exchange.add(sent)

    async def send_receive_close(self) -> None:
        self._has_sent_all.set()

    async def receive_serialized_message(self) -> Any:
        unread = self._exchange.unread
        await self._step_until(lambda: bool(unread))
        data = unread.popleft() if unread else cygrpc.EOF
        self._tell_if_done()
        return data

    def cancel(self, details: str) -> None:
        if not self.done():
            self._exchange.status = None  # It may have ended with messages unread.
            self._exchange.cancel(details)
            self._has_begun.set()
            self._tell_if_done()

    # What has come of it

    def done(self) -> bool:
        return self._exchange.status is not None and not self._exchange.unread

    def is_ok(self) -> bool:
        return self._code == "OK"

    def cancelled(self) -> bool:
        return self._code == "CANCELLED"

    def is_locally_cancelled(self) -> bool:
        return self._exchange.is_cancelled

    def add_done_callback(self, callback: Callable[[], object]) -> None:
        self._callbacks.append(callback)
        self._tell_if_done()

    def time_remaining(self) -> float | None:
        return None if self._deadline is None else max(self._deadline - time.time(), 0)

    async def initial_metadata(self) -> Any:
        await self._has_begun.wait()
        return self._initial_metadata

    async def status(self) -> Any:
        await self._has_begun.wait()
        await self._step_until(never)
        return self._status

    @property
    def _initial_metadata(self) -> Any:
        return self._exchange.initial

    @property
    def _status(self) -> Any:
        assert self._exchange.status
        code, details, trailers = self._exchange.status
        if code != "OK" and isinstance(self._exchange.outcome, Playback):
            # The call ran in a task of its own, and the sleep before a retry is in this one.
            last_replayed.set(self._last_replayed)
            retry_is_next.set(self._retry_is_next)
        return cygrpc.AioRpcStatus(grpc.StatusCode[code].value[0], details, trailers, details)

    @property
    def _code(self) -> str:
        return self._exchange.status.code if self._exchange.status else ""

    def __repr__(self) -> str:
        return f"<gRPC call to {self._exchange.url}: {self._code or 'under way'}>"

    async def _step_until(self, is_enough: Callable[[], bool]) -> None:
        """Step until there is enough or the call has ended. Messages that come are kept."""
        while not (self._exchange.status or is_enough()):
            async with self._steps:
                if not (self._exchange.status or is_enough()):  # Another task has had its turn.
                    with self._working():
                        await self._exchange.step()

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        try:
            yield
        except wire.Broken as broken:
            self._exchange.end(broken.status)
        except asyncio.CancelledError:
            self.cancel("Locally cancelled by application!")
            raise
        except BaseException as error:
            self._exchange.fail(error)
            raise
        finally:
            self._has_begun.set()
            self._tell_if_done()

    def _tell_if_done(self) -> None:
        while self.done() and self._callbacks:
            self._callbacks.pop(0)()
