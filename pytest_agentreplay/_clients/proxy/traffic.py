"""What went through one proxy. Several may serve a cassette at once."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field

from ..._support.errors import Refusal
from ..._support.model import Request


@dataclass(frozen=True, slots=True, repr=False)
class Traffic:
    """A proxy's requests, and those of them that were refused."""

    name: str = field(default_factory=lambda: os.urandom(8).hex())
    """The session notes it on each call that comes through this proxy."""
    requests: list[Request] = field(default_factory=list)
    """Without their bodies, each of which repeats the whole conversation."""
    refusals: list[Refusal] = field(default_factory=list)

    def raise_first_refusal(self) -> None:
        """Raise it without the frames of the server's thread, which say nothing to the user."""
        __tracebackhide__ = True
        if self.refusals:
            raise self.refusals[0].with_traceback(None) from None

    def has_in_a_header(self, word: str) -> bool:
        """Whether a request had `word` in a header. In a body, a tool's output may quote it."""
        search = re.compile(rf"(?<![\w-]){re.escape(word)}(?![\w-])").search
        return any(search(value) for each in self.requests[::-1] for value in each.headers.values())
