"""Cassettes as people read them, for the terminal and the report. Nothing here prints."""

from .calls import Call, Reviewed, Totals
from .comparison import Change, Comparison, Pair, compare
from .reading import read, review

__all__ = [
    "Call",
    "Change",
    "Comparison",
    "Pair",
    "Reviewed",
    "Totals",
    "compare",
    "read",
    "review",
]
