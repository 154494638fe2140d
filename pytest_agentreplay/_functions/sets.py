"""The order of a set in a key. Ids that differ in each run go by when they were made."""

from __future__ import annotations

from typing import Any

from .._engine.runtime import runtime
from .._engine.session import AnySession, Session
from .._matching.volatile.ids import mentions
from .._support.model import Edit, apply_edits


def in_order(session: AnySession, items: list[Any]) -> list[Any]:
    texts = [repr(item) for item in items]
    if isinstance(session, Session):
        order = order_of(session, texts)
    else:
        order = session.order_of_set(texts)
    return [items[index] for index in order]


def order_of(session: Session, texts: list[str]) -> list[int]:
    """The indexes of `texts`. Only the session's own process knows the UUIDs of all children."""
    found = [list(mentions(text, runtime.generated.generations)) for text in texts]
    ages = _ages(session) if any(found) else {}

    def rank(index: int) -> tuple[str, list[int]]:
        own = [each for each in found[index] if each.digits in ages]
        masked = apply_edits(texts[index], [Edit(each.start, each.end, "") for each in own])
        return masked, [ages[each.digits] for each in own]

    return sorted(range(len(texts)), key=rank)


def _ages(session: Session) -> dict[str, int]:
    """Without the ids that came in an answer: replay gives those as they were."""
    made = [
        digits for ids in runtime.generated.generations for digits in list(ids.by_start.values())
    ]
    ages = {digits: age for age, digits in enumerate(made)}
    live = [each for each in session.calls() if not each.replayed]
    sent = {digits for each in live if each.line.volatile for digits in each.line.volatile.ids}
    for each in live:
        answer = each.response.body if each.response else bytes(each.line.result)
        for mention in mentions(answer.decode(errors="replace"), runtime.generated.generations):
            if mention.digits not in sent:
                ages.pop(mention.digits, None)
    return ages
