"""Counts and prices as text, the same in pytest's summary and in every command."""

from __future__ import annotations


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "-"
    if 0 < cost < 1e-6:
        return "<$0.000001"
    return f"${cost:,.2f}" if cost >= 1 or not cost else f"${cost:.{4 if cost >= 0.001 else 6}f}"
