"""Time ranges that are done. One line holds both that fact and the result."""

from __future__ import annotations

import contextlib
import inspect
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timezone
from typing import Any

import msgspec

from .._engine import context
from .._engine.session import AnySession
from .._support.errors import AgentReplayError, Refusal
from .._support.model import CallKind, Mode
from .bound import (
    BoundEncoder,
    bound_by_class,
    bound_values,
    defaults,
    identity,
    is_receiver,
    state,
)
from .classes import Classes
from .invocation import Live, Replayed, begin, decide, request_for
from .names import function_name
from .values import Encoder, Unstorable, dumps

Instant = str | datetime | date


@dataclass(frozen=True, slots=True)
class Window:
    """A range that is done. Its ends are in UTC."""

    name: str
    start: datetime
    end: datetime
    signature: Any = None
    """As JSON."""
    note: str = ""


class Windows:
    """The windows of one session."""

    def __init__(self, session: AnySession) -> None:
        self._opened = session
        self._results: dict[object, bytes] = {}
        """Of those that this run has met, which the cassette may not have held when it was read."""
        self._functions: dict[object, tuple[object, object]] = {}

    @property
    def _session(self) -> AnySession:
        return self._opened.original  # A forked child may go on with its parent's windows.

    def run(
        self,
        start: Instant,
        end: Instant,
        fn: Callable[[], Any],
        name: str | None,
        signature: Any,
        note: str,
    ) -> Any:
        __tracebackhide__ = True
        session, first, last = self._session, _instant(start), _instant(end)
        if first > last:
            raise AgentReplayError(f"A window cannot end ({end}) before it starts ({start}).")
        if not callable(fn):
            raise AgentReplayError("A window takes a function without arguments, not its result.")
        if session.mode is Mode.OFF:
            return fn()
        try:
            fields: dict[str, Any] = {"start": _spelt(first), "end": _spelt(last)}
            if signature is not None:
                fields["signature"] = Encoder().encode(signature, "the signature")
            # Not by attributes: with a start time among them, a job would redo all when restarted.
            for parameter, value in (defaults(fn) | bound_by_class(fn)).items():
                fields.setdefault("bound-to", {})[parameter] = BoundEncoder().described(value)
            parsed = request_for(CallKind.WINDOW, name or function_name(fn), fields)
        except Unstorable as error:
            raise session.refuse(Refusal(f"Cannot record a window: {error}.")) from None
        key = parsed.hash, context.parent_name(session)
        self._claim(key, fn, parsed.content.url, is_named=bool(name))
        classes = Classes(fn)
        if key in self._results:
            run: Replayed | Live = Replayed(
                session, parsed.content.url, classes, self._results[key]
            )
        else:
            receivers = [value for each, value in bound_values(fn).items() if is_receiver(each)]
            run = begin(session, parsed.content.url, decide(session, parsed), classes, receivers)
        if isinstance(run, Replayed):
            self._results[key] = dumps(run.document)
            return run.awaited() if run.document.get("awaited") else run.result()
        if note:
            run.document["note"] = str(note)
        with _attempt(run):
            value = fn()
        if inspect.isawaitable(value):
            return self._awaited(run, key, value)
        return self._done(run, key, value)

    def done(self) -> list[Window]:
        """Those of earlier runs too, in the order of their ranges."""
        cassette = self._session.cassette(with_own_lines=True)
        found = []
        for line in cassette.calls:
            if line.kind is CallKind.WINDOW and (content := cassette.content(line)):
                with contextlib.suppress(AgentReplayError, LookupError, TypeError, ValueError):
                    body, result = content.body, dict(json.loads(bytes(line.result)))
                    ends = _instant(body["start"]), _instant(body["end"])
                    found.append(
                        Window(content.url, *ends, body.get("signature"), result.get("note", ""))
                    )
        return sorted(found, key=lambda window: (window.start, window.end, window.name))

    async def _awaited(self, live: Live, key: object, awaitable: Any) -> Any:
        __tracebackhide__ = True
        live.document["awaited"] = True
        live.awaited()
        try:
            with _attempt(live):
                value = await awaitable
            return self._done(live, key, value)
        finally:
            await live.written()

    def _done(self, live: Live, key: object, value: Any) -> Any:
        copy = live.returned(value)
        self._results[key] = dumps(live.document)
        return copy

    def _claim(self, key: object, fn: object, name: str, *, is_named: bool) -> None:
        today = None if is_named else identity(fn), state(fn)
        first, its_identity = self._functions.setdefault(key, (fn, today))
        if first != fn and its_identity != today:
            raise self._session.refuse(
                Refusal(
                    f"Two different functions are called {name} and have the same window, so one "
                    "would be given the other's result.\n"
                    "  Tell them apart with `name` or `signature`.",
                    "two windows have one key",
                )
            )


@contextlib.contextmanager
def _attempt(live: Live) -> Iterator[None]:
    __tracebackhide__ = True
    try:
        with live.running():
            yield
    except BaseException:
        live.stop(None)
        raise


def _instant(value: object) -> datetime:
    """With no zone it is in UTC, so that it is the same instant on every machine."""
    if isinstance(value, str):
        value = _parsed(value.strip())
    if not isinstance(value, date):
        raise AgentReplayError(
            f"The ends of a window are datetimes, dates or ISO 8601 strings, not {value!r}."
        )
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    if moment.utcoffset() is None:
        return moment.replace(tzinfo=timezone.utc)
    return moment.astimezone(timezone.utc)


def _parsed(text: str) -> datetime | str:
    # Python 3.10 reads neither Z nor most fractions of a second.
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text.upper().replace("Z", "+00:00"))
    with contextlib.suppress(msgspec.ValidationError):
        return msgspec.convert(text, datetime)
    return text


def _spelt(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")
