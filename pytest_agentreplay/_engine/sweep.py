"""The sweep, which takes a value that has turned out to be a secret out of all files of the run.

A ticket in one answer looks like any other value, until a later call sends it as a bearer token.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import Struct

from .._cassette.lines import Key
from .._cassette.reading import load
from .._secrets.secrets import Secrets
from .._secrets.spellings import spellings
from .._support import disk
from .._support.locks import native_lock
from .file import new_path

Secret = str | re.Pattern[str]
_WORD = re.compile(rb"[A-Za-z0-9]{8,}")
_TAIL = 8
"""A word is filed by its end, since the letter of an escape may stand before it."""
_SHELVES = 256


class SweptFile(Struct, eq=False):
    """A cassette that this run may write to."""

    path: Path
    scrub_journal: Callable[[Secrets], None]
    """The journal has only what a cassette has too, so it is scrubbed along with that."""
    found: list[Secret] = []
    """The secrets that were taken out, which its own session may not know of."""
    keys: set[Key] = set()
    """A call that held a secret has another key once that is out. No new call may take it."""

    def sweep(self, news: list[Secret], secrets: Secrets) -> None:
        for path in self.paths:
            text = _read(path).decode(errors="replace")
            if found := [secret for secret in news if text and _holds(text, secret)]:
                from .scrub import scrub

                if scrub(path, secrets):
                    self.found += found
                    self.keys.update(load(path).answers)
                    with contextlib.suppress(OSError):  # A journal is no reason to fail a call.
                        self.scrub_journal(secrets)

    @property
    def paths(self) -> tuple[Path, Path]:
        return self.path, new_path(self.path)


class Sweeper:
    """One session's part in the sweep."""

    def __init__(self, file: SweptFile, run: RunFiles) -> None:
        self.file = file
        self._run = run
        run.opened(file)

    def sweep(self, secrets: Secrets) -> None:
        """Call it before a live call is sent, and when the session ends."""
        while self.file.found:
            secrets.declare(self.file.found.pop())
        news, secrets.unswept = secrets.unswept, []
        self._run.sweep(news, secrets)

    def close(self) -> None:
        self._run.closed(self.file)


class RunFiles:
    """The files of one process. Those that are closed are read once, however many secrets come."""

    def __init__(self) -> None:
        self._lock = native_lock()
        self._open: list[SweptFile] = []
        self._paths: list[str] = []
        self._scrubbers: list[Callable[[Secrets], None]] = []
        """These two are all that is kept of each closed file, by its number."""
        self._words = _WordIndex()
        self._read = 0
        self._swept: set[Secret] = set()

    def opened(self, file: SweptFile) -> None:
        with self._lock:
            self._open.append(file)

    def closed(self, file: SweptFile) -> None:
        with self._lock:
            if file in self._open:
                self._open.remove(file)
            self._paths.append(str(file.path))
            self._scrubbers.append(file.scrub_journal)

    def sweep(self, news: list[Secret], secrets: Secrets) -> None:
        """`news` are those of the secrets that the caller has not swept for yet."""
        with self._lock:
            for file in self._open:
                file.sweep(news, secrets)
            news = [secret for secret in news if secret not in self._swept]
            self._swept.update(news)
            suspected: dict[int, list[Secret]] = {}
            for secret in news:
                for number in self._may_hold(secret):
                    suspected.setdefault(number, []).append(secret)
            for number, its_own in suspected.items():
                self._closed(number).sweep(its_own, secrets)

    def _closed(self, number: int) -> SweptFile:
        return SweptFile(Path(self._paths[number]), self._scrubbers[number])

    def _may_hold(self, secret: Secret) -> Iterable[int]:
        words = _WORD.findall(secret.encode(errors="replace")) if isinstance(secret, str) else []
        if not words:
            return range(len(self._paths))
        for number in range(self._read, len(self._paths)):
            data = b" ".join(map(_read, self._closed(number).paths))
            self._words.add(_WORD.findall(data), number)
        self._read = len(self._paths)
        return self._words.files_with(max(words, key=len))


class _WordIndex:
    """The files that each word is in. It is packed, since it grows with every test of a run."""

    def __init__(self) -> None:
        self._shelves = [bytearray() for _ in range(_SHELVES)]

    def add(self, words: list[bytes], number: int) -> None:
        for tail in {word[-_TAIL:] for word in words}:
            self._shelves[hash(tail) % _SHELVES] += b"%b:%d " % (tail, number)

    def files_with(self, word: bytes) -> list[int]:
        tail = word[-_TAIL:]
        _, *entries = self._shelves[hash(tail) % _SHELVES].split(tail + b":")
        return [int(entry.partition(b" ")[0]) for entry in entries]


def _holds(text: str, secret: Secret) -> bool:
    if isinstance(secret, str):
        return any(spelling in text for spelling in spellings(secret))
    return secret.search(text) is not None


def _read(path: Path) -> bytes:
    try:
        return disk.read(path)
    except OSError:
        return b""  # It was never written, or has been moved since.


RUN_FILES = RunFiles()
