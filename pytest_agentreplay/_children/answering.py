"""The parent's answer to one message, which is given within all that its sender was within."""

from __future__ import annotations

import pickle

from .._engine import context
from .._engine.runtime import runtime
from .._support.errors import Refusal
from . import registry
from .guest import Guest
from .messages import Envelope


def reply_to(data: bytes, guest: Guest) -> bytes:
    """The reply and the error, of which one is `None`. Call it in a context of its own."""
    try:
        envelope: Envelope = pickle.loads(data)
        _take_news(envelope, guest)
        _go_within(envelope, guest)
        answer = envelope.message.answer
        reply = envelope.job.run(answer, guest) if envelope.job else answer(guest)
        return pickle.dumps((reply, None))
    except BaseException as error:
        return pickle.dumps((None, _portable(error)))


def _take_news(envelope: Envelope, guest: Guest) -> None:
    for digits in envelope.generated:
        runtime.generated.add(digits)
    for receipt in envelope.released:
        guest.live_calls.pop(receipt, None)


def _go_within(envelope: Envelope, guest: Guest) -> None:
    guest.tickets.redeem(envelope.ticket)
    for session, name in envelope.functions:
        context.parent.set(
            context.Parent(registry.sessions.get(session), name, context.parent.get())
        )
    if envelope.phase:
        context.phase.set(envelope.phase)
    context.serving.set(envelope.serving)
    context.child.set(context.Child((guest, envelope.caller), guest.kind, guest.forked_under))


def _portable(error: BaseException) -> BaseException:
    """A route may raise anything, and not everything can be pickled."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        refusal = Refusal(f"{error!r} was raised for a child process, and cannot be sent to it.")
        session = runtime.current()
        return session.refuse(refusal) if session else refusal
    return error
