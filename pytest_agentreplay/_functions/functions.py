"""`@recorded`. The wrapper is of the same kind as the function, since frameworks look at that."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterable, Iterator
from typing import Any, TypeVar, overload

from .._engine import context
from .._engine.backlog import Job
from .._engine.calls import Hit, Outcome, Question
from .._engine.runtime import runtime
from .._engine.scope import Action
from .._engine.session import AnySession, Session
from .._matching.attributes import CLOSURE, PATCHED
from .._matching.content import Parsed
from .._support.errors import AgentReplayError, Refusal
from .._support.model import CallKind, Ending, Mode
from .._support.tasks import asyncio_task, is_on_a_loop
from . import changes, neighbours
from .bound import BoundEncoder, bound_values, identity, is_decorated, is_receiver
from .classes import Classes, signature
from .invocation import UNSTORABLE_ARGUMENT, Live, Replayed, begin, decide, request_for
from .names import function_name, innermost
from .objects import Found, Objects
from .ownership import is_own
from .sets import in_order
from .source import Source
from .values import Encoder, Unstorable

Function = TypeVar("Function", bound=Callable[..., Any])
Version = str | int | None

_ANY_ARGUMENTS = inspect.signature(lambda *args, **keywords: None)


@overload
def recorded(
    function: Function, /, *, name: str = "", ignore: Iterable[str] = (), version: Version = None
) -> Function: ...
@overload
def recorded(
    *, name: str = "", ignore: Iterable[str] = (), version: Version = None
) -> Callable[[Function], Function]: ...
def recorded(
    function: Any = None, /, *, name: str = "", ignore: Iterable[str] = (), version: Version = None
) -> Any:
    """Record what a function returns, yields or raises, by its name, arguments and source.

    On replay the function does not run, so neither do its side effects. `ignore` names the
    parameters that cannot change the answer, such as a client, and a method's attributes, as in
    `self.started`. `version` is matched in the place of the source. With no cassette open, the
    function is simply called.
    """
    if not isinstance(version, Version):
        raise AgentReplayError(f"The version of a function is a str or an int, not {version!r}.")
    decorate: Any = functools.partial(recorded, name=name, ignore=ignore, version=version)
    if function is None:
        return decorate
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorate(function.__func__))
    if not callable(function) or isinstance(function, type):
        raise AgentReplayError(
            f'@recorded takes a function, not {function!r}. To name one: @recorded(name="...").'
        )
    source = Source(function, version)
    if not is_on_a_loop():
        source.read(None)  # Its first call may be on one, and should neither block nor wait there.
    keyed = _Keyed(function, name, {ignore} if isinstance(ignore, str) else set(ignore), source)
    kinds = function, type(function).__call__
    if any(map(inspect.isasyncgenfunction, kinds)):
        wrap = _async_generator
    elif any(map(inspect.isgeneratorfunction, kinds)):
        wrap = _generator
    else:
        wrap = _coroutine if any(map(inspect.iscoroutinefunction, kinds)) else _plain
    return functools.wraps(function)(wrap(function, keyed))


class _Keyed:
    """A recorded function, with what it takes to key a call of it."""

    def __init__(self, function: Any, name: str, ignore: set[str], source: Source) -> None:
        self._function = function
        self._source = source
        self._name = name or function_name(function)
        self._identity = None if name else identity(function)
        self._ignore = ignore
        self._ignored_attributes = {each[5:] for each in ignore if each.startswith("self.")}
        self._bound = bound_values(function)
        try:
            self._signature = signature(function)
        except ValueError:  # Some built-in functions have none.
            self._signature = _ANY_ARGUMENTS
        first = next(iter(self._signature.parameters), "")
        owner = innermost(function).__qualname__.rpartition(".")[0]
        in_class = owner and not owner.endswith("<locals>")
        self._receiver = first if in_class and first in ("self", "cls") else ""
        parameters = {"self" if each.startswith("self.") else each for each in ignore}
        code = getattr(innermost(function), "__code__", None)
        held = code.co_freevars if code else ()
        if unknown := parameters - {*self._signature.parameters, *self._bound, *held}:
            raise AgentReplayError(f"{self._name} has no parameter {min(unknown)!r} to ignore.")

    def begin(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Replayed | Live | None:
        """`None` where the function is simply to be called."""
        __tracebackhide__ = True
        run = self._begin(args, keywords, may_wait=True)
        assert not isinstance(run, Job)
        return run

    async def abegin(
        self, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Replayed | Live | None:
        """A live run begins at once, or other tasks might change its arguments meanwhile."""
        __tracebackhide__ = True
        session = runtime.current()
        if not (isinstance(session, Session) and is_on_a_loop()):  # A child waits for its parent.
            return self.begin(args, keywords)
        await session.backlog.in_line(session.prepare, is_needed=not session.is_prepared)
        kind = self._class_of(args)
        while session.mode is not Mode.OFF and not self._source.is_read(kind):
            read = functools.partial(self._source.read, kind)
            await _cancelled_later(session.backlog.in_line(read, is_needed=True))
        if session.may_go_live():
            return self.begin(args, keywords)
        if session.backlog.jobs:  # Its key depends on what the calls before it do to its object.
            return await session.backlog.add(lambda: self.begin(args, keywords)).outcome()
        run = self._begin(args, keywords, may_wait=False)
        return await run.outcome() if isinstance(run, Job) else run

    def _begin(
        self, args: tuple[Any, ...], keywords: dict[str, Any], *, may_wait: bool
    ) -> Replayed | Live | Job[Replayed | Live] | None:
        __tracebackhide__ = True
        session = runtime.current()
        if session is None or session.mode is Mode.OFF:
            return None
        if (bound := self._bind(args, keywords)) is None:
            return None  # The function has its own words for a wrong call.
        self._claim_name(session)
        kind = self._class_of(bound.args)
        self._source.read(kind)
        lock = changes.lock if self._receiver or self._bound else contextlib.nullcontext()

        def run_for(decision: Outcome) -> Replayed | Live:
            __tracebackhide__ = True
            assert not isinstance(decision, Action)
            subjects = [changes.Subject(session, self._name, *each) for each in found]
            with lock:
                if isinstance(decision, Hit):
                    changes.skip(subjects, decision.line)
                else:
                    changes.begin(session, subjects, decision.call.line)
            bound.apply_defaults()
            classes = Classes(self._function, bound.arguments.values())
            objects = [each.value for each in found]
            return begin(session, self._name, decision, classes, objects, subjects)

        with lock:
            parsed, found = self._request(session, bound, kind)
            while found and changes.is_early(session, parsed):
                parsed, found = self._request(session, bound, kind)
            if may_wait or not isinstance(session, Session):
                return run_for(decide(session, parsed))
            if context.serving.get():
                session.backlog.add(session.model_called)
            return session.settle_soon(Question(parsed), run_for)

    def _class_of(self, args: tuple[Any, ...]) -> type | None:
        """That of the object of a method."""
        receiver = args[0] if self._receiver and args else self._bound.get("self")
        return receiver if receiver is None or isinstance(receiver, type) else type(receiver)

    def _request(
        self, session: AnySession, bound: inspect.BoundArguments, kind: type | None
    ) -> tuple[Parsed, list[Found]]:
        """The request of a call, and the objects that the call may change."""
        __tracebackhide__ = True
        objects = Objects(session)
        try:
            fields = self._arguments(session, bound, objects)
            brought = {
                PATCHED: self._source.patched(kind),
                CLOSURE: self._source.held(self._ignore),
            }
            for place, values in brought.items():
                if values and (described := objects.value(place, values)):
                    fields[place] = described
            source = self._source.fingerprints(kind)
            return request_for(CallKind.FUNCTION, self._name, fields, source), objects.found
        except Unstorable as error:
            raise session.refuse(self._unstorable(error)) from None

    def _unstorable(self, error: Unstorable) -> Refusal:
        # The error begins with the place, such as `rows[0].conn`. A decorator may hide its name.
        parameter = re.split(r"\W", str(error))[0]
        remedy = "name its parameter in @recorded(ignore=[...])"
        if parameter in self._signature.parameters:
            names = ", ".join(f'"{name}"' for name in sorted({*self._ignore, parameter}))
            remedy = f"leave it out: @recorded(ignore=[{names}])"
        return Refusal(
            f"Cannot record {self._name}: its argument {error}, which cannot be stored.\n"
            f"  If it does not change the answer, {remedy}.",
            UNSTORABLE_ARGUMENT,
        )

    def _bind(
        self, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> inspect.BoundArguments | None:
        with contextlib.suppress(TypeError):
            return self._signature.bind(*args, **keywords)
        if not is_decorated(self._function) or (self._receiver and not args):
            return None
        # A decorator may supply or take arguments, so the call can be right all the same.
        parameters = list(_ANY_ARGUMENTS.parameters.values())
        if self._receiver:
            parameters.insert(
                0, inspect.Parameter(self._receiver, inspect.Parameter.POSITIONAL_ONLY)
            )
        kept = {name: value for name, value in keywords.items() if name not in self._ignore}
        return inspect.Signature(parameters).bind(*args, **kept)

    def _arguments(
        self, session: AnySession, bound: inspect.BoundArguments, objects: Objects
    ) -> dict[str, Any]:
        given, bound = set(bound.arguments), copy.copy(bound)
        bound.apply_defaults()
        order = functools.partial(in_order, session)
        fields, encode = {}, Encoder(order=order).encode
        for name, value in bound.arguments.items():
            if name in self._ignore:
                if name == self._receiver:
                    objects.left_out(name, value)
            elif name == self._receiver:
                fields[name] = objects.receiver(name, value, self._ignored_attributes)
            elif name in given:
                fields[name] = encode(value, name)
            else:
                with contextlib.suppress(Unstorable):  # A sentinel, or a framework's marker.
                    fields[name] = encode(value, name)
        for name, value in self._bound.items():
            place = f"bound-to.{name}"
            if name in self._ignore:
                if is_receiver(name):
                    objects.left_out(place, value)
                continue
            if is_receiver(name):
                described = objects.receiver(place, value, self._ignored_attributes)
            else:
                described = BoundEncoder(order=order).described(value)
                if described == type(value).__name__ and is_own(type(value)):
                    described = objects.value(place, value)
            fields.setdefault("bound-to", {})[name] = described
        return fields

    def _claim_name(self, session: AnySession) -> None:
        if self._identity and not session.claim_name(self._name, self._identity):
            raise session.refuse(
                Refusal(
                    f"Two different functions are called {self._name}, and one could be given the "
                    'other\'s answer.\n  Give each a name of its own: @recorded(name="...").',
                    "two recorded functions have one name",
                )
            )


async def _cancelled_later(wait: Awaitable[None]) -> None:
    """Only one call in a process waits for a source, so a timeout must not hit the wait itself."""
    if (task := asyncio_task()) is None:
        return await wait  # Under trio the backlog shields it.
    import asyncio

    try:
        await wait
    except asyncio.CancelledError as error:
        getattr(task, "uncancel", int)()  # Python 3.10 does not count them.
        task.cancel(*error.args[:1])


@contextlib.contextmanager
def _watched(live: Live) -> Iterator[None]:
    __tracebackhide__ = True
    try:
        yield
    except Exception as error:
        live.raised(error)
        raise
    except BaseException as error:
        # asyncio's and trio's, without importing either.
        is_cancelled = type(error).__name__ in ("CancelledError", "Cancelled")
        live.stop(Ending.CANCELLED if is_cancelled else None)
        raise


def _plain(function: Any, keyed: _Keyed) -> Callable[..., Any]:
    def wrapper(*args: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        run = keyed.begin(args, keywords)
        if run is None:
            return function(*args, **keywords)
        if isinstance(run, Replayed):
            return run.awaited() if run.document.get("awaited") else run.result()
        try:
            with _watched(run), run.running():
                value = function(*args, **keywords)
            if inspect.iscoroutine(value):  # An async function under a plain decorator, as in SDKs.
                run.document["awaited"] = True
                return _awaited(run, lambda: value)
            return run.returned(value)
        finally:
            run.take_turn()

    return wrapper


def _coroutine(function: Any, keyed: _Keyed) -> Callable[..., Any]:
    async def wrapper(*args: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        try:
            run = await keyed.abegin(args, keywords)
        except Refusal:
            await neighbours.let_them_end()
            raise
        if run is None:
            return await function(*args, **keywords)
        if isinstance(run, Replayed):
            return await run.awaited()
        return await _awaited(run, lambda: function(*args, **keywords))

    return wrapper


async def _awaited(live: Live, call: Callable[[], Any]) -> Any:
    __tracebackhide__ = True
    live.awaited()
    live.keep_if_unfinished()
    try:
        with neighbours.among_them(live.key_name), _watched(live), live.running():
            value = await call()
        return live.returned(value)
    except Refusal:
        await neighbours.let_them_end()
        raise
    finally:
        await live.atake_turn()


def _generator(function: Any, keyed: _Keyed) -> Callable[..., Any]:
    def wrapper(*args: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        __tracebackhide__ = True
        run = keyed.begin(args, keywords)
        if run is None:
            return (yield from function(*args, **keywords))
        if isinstance(run, Replayed):
            for item in run.items():
                _refuse_sent((yield item), function)
            return run.result()
        run.keep_if_unfinished()
        items = function(*args, **keywords)
        try:
            while True:
                with _watched(run), run.running():
                    try:
                        item = next(items)
                    except StopIteration as end:
                        value = end.value
                        break
                _refuse_sent((yield run.yielded(item)), function)
            return run.returned(value)
        finally:
            with run.running():
                items.close()
            run.stop(Ending.ABANDONED)
            run.take_turn()

    return wrapper


def _async_generator(function: Any, keyed: _Keyed) -> Callable[..., Any]:
    async def wrapper(*args: Any, **keywords: Any) -> AsyncIterator[Any]:
        __tracebackhide__ = True
        run = await keyed.abegin(args, keywords)
        if isinstance(run, Replayed):
            for item in run.items():
                _refuse_sent((yield item), function)
            await run.awaited()
            return
        items = function(*args, **keywords)
        if run is None:
            # What `yield from` would be.
            async with contextlib.aclosing(items):
                step = items.asend(None)
                while True:
                    try:
                        item = await step
                    except StopAsyncIteration:
                        return
                    try:
                        step = items.asend((yield item))
                    except Exception as error:
                        step = items.athrow(error)
        run.awaited()
        run.keep_if_unfinished()
        try:
            while True:
                with _watched(run), run.running():
                    try:
                        item = await anext(items)
                    except StopAsyncIteration:
                        break
                _refuse_sent((yield run.yielded(item)), function)
            run.returned(None)
        finally:
            with run.running():
                await items.aclose()
            run.stop(Ending.ABANDONED)
            await run.atake_turn()

    return wrapper


def _refuse_sent(value: object, function: Any) -> None:
    if value is not None and (session := runtime.current()):
        raise session.refuse(
            Refusal(
                f"{function_name(function)} is a recorded generator, so nothing can be sent "
                "into it: its key holds its arguments only."
            )
        )
