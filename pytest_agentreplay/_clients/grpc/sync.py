"""The adapter for gRPC's sync channels, below any interceptor."""

from __future__ import annotations

import contextlib
import contextvars
import copy
import functools
import threading
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, NamedTuple

from ..._engine.handler import Receiver, live
from ..._engine.playback import Playback
from ..._support.model import Response
from ..._support.patching import Patches, rely_on
from . import messages, wire
from .call import Call, check_two_way_stream, is_replayed, never, no_failure, receiver_for
from .channels import channel_of, url_of, watch
from .metadata import added_by, plugins_in

grpc: Any = import_module("grpc")
_channel: Any = import_module("grpc._channel")
_common: Any = import_module("grpc._common")

_RECORDED = ("UnaryUnary", "UnaryStream", "SingleThreadedUnaryStream", "StreamUnary")


class _Options(NamedTuple):
    """The arguments of a stub after its request, in their order."""

    timeout: float | None = None
    metadata: Any = None
    credentials: Any = None
    wait_for_ready: bool | None = None
    compression: Any = None


def patch(module: Any, patches: Patches) -> None:
    watch(module, patches)
    for kind in *_RECORDED, "StreamStream":
        stub = getattr(module, f"_{kind}MultiCallable")
        rely_on(stub, "_channel", "_target", "_method")
        rely_on(stub, "_request_serializer", "_response_deserializer")
        for name in {"__call__", "with_call", "future"}.intersection(vars(stub)):
            patches.set(stub, name, _intercepted(getattr(stub, name), kind, name))
    patches.set(module.Channel, "subscribe", _ready_on_replay(module.Channel.subscribe))


def _intercepted(original: Callable[..., Any], kind: str, name: str) -> Callable[..., Any]:
    parameter = "request_iterator" if kind.startswith("Stream") else "request"

    @functools.wraps(original)
    def call(stub: Any, *args: Any, **keywords: Any) -> Any:
        url = url_of(stub._target.decode(), stub._method)
        if kind == "StreamStream":
            check_two_way_stream(url)
            return original(stub, *args, **keywords)
        receiver = receiver_for(url, sends_a_stream=kind == "StreamUnary")
        if receiver is None or not (args or parameter in keywords):
            return original(stub, *args, **keywords)
        request = args[0] if args else keywords.pop(parameter)
        exchange = _Exchange(stub, kind, url, _Options(*args[1:], **keywords))
        rendezvous = _Rendezvous(exchange)
        if name == "future":
            rendezvous.run_in_background(functools.partial(exchange.send, receiver, request))
            return rendezvous
        with rendezvous.stepping():
            exchange.send(receiver, request)
        if exchange.is_a_stream:
            return rendezvous
        if rendezvous.code() is not grpc.StatusCode.OK:
            raise _channel._InactiveRpcError(rendezvous._state)
        return (rendezvous.result(), rendezvous) if name == "with_call" else rendezvous.result()

    return call


def _ready_on_replay(subscribe: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(subscribe)
    def ready_or_subscribe(channel: Any, callback: Any, try_to_connect: Any = None) -> None:
        if is_replayed(url_of(_common.decode(channel._target))):
            callback(grpc.ChannelConnectivity.READY)
        else:
            subscribe(channel, callback, try_to_connect)

    return ready_or_subscribe


class _Exchange(Call):
    """A call that is taken a step further whenever its caller needs more of it."""

    def __init__(self, stub: Any, kind: str, url: str, options: _Options) -> None:
        super().__init__(url, messages.schema_read_by(stub._response_deserializer))
        self.stub = stub
        self.options = options
        self.is_a_stream = kind.endswith("Stream")
        self.sends_a_stream = kind.startswith("Stream")
        self._chunks: Iterator[bytes] | None = None

    def send(self, receiver: Receiver, request: Any) -> None:
        """Decide the call, and make it if it is live."""
        self._serialize(request if self.sends_a_stream else iter([request]))
        if self.status:
            return
        options, channel = self.options, channel_of(self.stub._channel, self.stub._target)
        own = options.credentials._credentials if options.credentials else None
        metadata = [*(options.metadata or ())]
        added = added_by(plugins_in(channel.credentials, own), self.url)
        sent = self.sent
        body = sent if self.sends_a_stream else sent[0]
        self.outcome = receiver.send(wire.request(self.url, metadata + added, body))
        if self.is_cancelled:
            self.let_go()
        elif not isinstance(self.outcome, Playback):
            plain = copy.copy(self.stub)
            plain._request_serializer = plain._response_deserializer = None
            start = plain if self.is_a_stream else plain.future
            data = iter([each.data for each in sent]) if self.sends_a_stream else sent[0].data
            with self.outcome.sending(no_failure) if self.outcome else live():
                self.real = start(data, *options._replace(metadata=self.corrected(metadata)))

    def step(self) -> None:
        """Get the head, or else the next part of the body."""
        try:
            if self._chunks is None:
                head, self._chunks = self._answer()
                self.begin(head)
            else:
                self.feed(next(self._chunks, None))
        except wire.Broken as broken:
            self.end(broken.status)

    def _serialize(self, requests: Iterator[Any]) -> None:
        """A request that cannot be sent ends the call, as it does in gRPC itself."""
        try:
            for each in _each_of(requests):
                data = _common.serialize(each, self.stub._request_serializer)
                if data is None:
                    self.end(wire.UNSERIALIZABLE)
                    break
                self.add(wire.Sent(data, messages.schema_of(each)))
        except Exception:
            _channel._LOGGER.exception("Exception iterating requests!")
            self.end(wire.Status("UNKNOWN", "Exception iterating requests!"))

    def _answer(self) -> tuple[Response, Iterator[bytes]]:
        outcome, real = self.outcome, self.real
        if isinstance(outcome, Playback):
            return outcome.head(wire.Broken), outcome.chunks(wire.Broken)
        if self.is_a_stream:
            head, chunks = wire.stream_head(real.initial_metadata()), self._events()
        else:
            status = _status_of(real)
            data = real.result() if status.code == "OK" else b""
            head = wire.whole_response(real.initial_metadata(), data, status, self.schema)
            chunks = iter([head.body])
        if outcome is None or self.is_cancelled:
            return head, chunks
        head = outcome.start(head.status, head.headers, version="HTTP/2")
        return head, outcome.relay(chunks, no_failure, wire.Broken)

    def _events(self) -> Iterator[bytes]:
        with contextlib.suppress(grpc.RpcError):
            for data in self.real:
                yield wire.message_event(data, self.schema)
        if not self.is_cancelled:
            yield wire.last_event(_status_of(self.real))


def _each_of(requests: Iterator[Any]) -> Iterator[Any]:
    """The requests, by `__next__` alone. Some libraries' iterators have no more."""
    with contextlib.suppress(StopIteration):
        while True:
            yield next(requests)


def _status_of(real: Any) -> wire.Status:
    return wire.Status(real.code().name, real.details() or "", tuple(real.trailing_metadata()))


class _Canceller(NamedTuple):
    """It stands for the native call, of which gRPC's object now needs no more than this."""

    exchange: _Exchange

    def cancel(self, code: object, details: str) -> None:
        self.exchange.cancel(details)


class _Rendezvous(_channel._MultiThreadedRendezvous):  # type: ignore[misc]
    """gRPC's own object for a call, which is also its error. We fill in its state."""

    def __init__(self, exchange: _Exchange) -> None:
        timeout = exchange.options.timeout
        deadline = None if timeout is None else time.time() + timeout
        state = _channel._RPCState((), None, None, None, None)
        super().__init__(state, _Canceller(exchange), None, deadline)
        self._exchange = exchange
        self._steps = threading.Lock()
        self._is_in_background = False
        self._refusal: BaseException | None = None

    def run_in_background(self, send: Callable[[], None]) -> None:
        """Have a thread take the call to its end, as a future needs.

        A stream of requests is sent there too, since it may be fed only after the call has begun.
        """

        def run() -> None:
            with contextlib.suppress(BaseException):  # `result` raises it.
                if self._exchange.sends_a_stream:
                    with self.stepping():
                        send()
                self._step_until(never)

        if not self._exchange.sends_a_stream:
            with self.stepping():
                send()
        self._is_in_background = True
        threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()

    @contextlib.contextmanager
    def stepping(self) -> Iterator[None]:
        """Around work on the call, after which the state shows what has come of it."""
        try:
            with self._steps:
                yield
        except BaseException as error:
            self._refusal = error
            self._exchange.fail(error)
            raise
        finally:
            self._publish()

    def cancel(self) -> bool:
        is_cancelled = bool(super().cancel())
        self._publish()
        return is_cancelled

    def initial_metadata(self) -> Any:
        self._wait_until(lambda: self._exchange.initial is not None)
        return super().initial_metadata()

    def trailing_metadata(self) -> Any:
        self._wait_until(never)
        return super().trailing_metadata()

    def code(self) -> Any:
        self._wait_until(never)
        return super().code()

    def details(self) -> Any:
        self._wait_until(never)
        return super().details()

    def debug_error_string(self) -> Any:
        return self.details()

    def result(self, timeout: float | None = None) -> Any:
        self.exception(timeout)
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> Any:
        self._wait_until(never)
        error = super().exception(timeout)
        if self._refusal:
            raise self._refusal
        return error

    def _next(self) -> Any:
        unread = self._exchange.unread
        self._wait_until(lambda: bool(unread))
        if unread and (message := self._deserialized(unread.popleft())) is not None:
            return message
        self._publish()
        if self._state.code is grpc.StatusCode.OK:
            raise StopIteration
        raise self

    def _wait_until(self, is_enough: Callable[[], bool]) -> None:
        if not self._is_in_background:  # Otherwise gRPC's own methods wait for the state.
            self._step_until(is_enough)

    def _step_until(self, is_enough: Callable[[], bool]) -> None:
        """Step until there is enough or the call has ended. Messages that come are kept."""
        while not (self._exchange.status or is_enough()):
            with self.stepping():
                if not (self._exchange.status or is_enough()):  # Another thread has had its turn.
                    self._exchange.step()

    def _deserialized(self, data: bytes) -> Any:
        exchange = self._exchange
        message = _common.deserialize(data, exchange.stub._response_deserializer)
        if message is None:
            exchange.unread.clear()
            exchange.status = wire.Status("INTERNAL", "Exception deserializing response!")
            exchange.let_go()
        return message

    def _publish(self) -> None:
        exchange, state = self._exchange, self._state
        with state.condition:
            state.initial_metadata = exchange.initial
            state.condition.notify_all()
            if exchange.status is None:
                return
            if exchange.unread and not exchange.is_a_stream:
                state.response = self._deserialized(exchange.unread.popleft())
            code, state.details, state.trailing_metadata = exchange.status
            state.code, state.debug_error_string = grpc.StatusCode[code], state.details
            callbacks, state.callbacks = state.callbacks, None
        for callback in callbacks or ():
            try:
                callback()
            except Exception:
                _channel._LOGGER.exception("Exception in callback")
