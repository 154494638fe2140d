"""The report of a miss."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._cassette.lines import Line
from .._matching.matcher import Unmatched

if TYPE_CHECKING:
    from .session import Session


def report(session: Session, unmatched: Unmatched) -> tuple[str, str]:
    """The message, and its cause in a few words."""
    content = unmatched.stable.content
    return (
        f"No recorded answer for {content.method} {content.url}\n"
        f"  cassette: {session.shown_path}\n"
        f"  To record it: {session.advice.record()}",
        "not recorded",
    )


def unused_report(session: Session, lines: list[Line]) -> tuple[str, str]:
    return (
        f"all_used: {len(lines)} of the recorded calls were not made.\n"
        f"  cassette: {session.shown_path}\n"
        f"  To record the test again: {session.advice.fresh()}",
        "recorded calls were not made",
    )
