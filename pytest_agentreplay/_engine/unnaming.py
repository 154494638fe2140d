"""The step that takes the user's name out of the folders of a line, and out of its answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from .._cassette.lines import Volatile
from .._matching.volatile.home import unnamed
from .._matching.volatile.places import moved_folder_edits
from .._support.model import Edit, without_overlaps
from .._wire.results import rewrite_result
from .._wire.rewrite import is_plainly_untouched, rewrite
from .answer import Answer, Result, edited_headers


def without_the_user(
    outcome: Answer | Result, places: dict[str, list[str]], volatile: Volatile, homes: Sequence[str]
) -> Answer | Result:
    """`volatile` gets the `places`. On replay, today's folders take the place of the unnamed."""
    volatile.places = {
        marker: [unnamed(form, homes) for form in forms] for marker, forms in places.items()
    }
    pairs = zip(places.values(), volatile.places.values(), strict=True)
    moved = [(old, new) for old, new in pairs if old != new]
    if not moved:
        return outcome

    def editor(text: str) -> list[Edit]:
        return without_overlaps([it for pair in moved for it in moved_folder_edits(text, *pair)])

    if isinstance(outcome, Result):
        return structs.replace(outcome, data=rewrite_result(outcome.data, editor))
    if (response := outcome.response) is None:
        return outcome
    body = response.body
    if not is_plainly_untouched(body, editor):
        body = rewrite(body, response.header("content-type"), editor)
    headers = edited_headers(response.headers, editor)
    return structs.replace(outcome, response=replace(response, headers=headers, body=body))
