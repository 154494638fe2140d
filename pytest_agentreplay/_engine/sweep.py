"""The sweep, which takes a value that has turned out to be a secret out of all files of the run.

A ticket in one answer looks like any other value, until a later call sends it as a bearer token.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import Struct

from .._cassette.lines import Key, Line
from .._cassette.reading import Row, load, rows
from .._secrets.index import SecretIndex, word_of
from .._secrets.secrets import Secrets
from .._secrets.spellings import spellings, unwrapped
from .._support import disk
from .._support.errors import AgentReplayError
from .._support.locks import native_lock
from .._wire.rewrite import texts_in
from .file import new_path

Secret = str | re.Pattern[str]


class SweptFile(Struct, eq=False):
    """A cassette that this run may write to."""

    path: Path
    scrub_journal: Callable[[Secrets], None]
    """The journal has only what a cassette has too, so it is scrubbed along with that."""
    found: list[Secret] = []
    """The secrets that were taken out, which its own session may not know of."""
    keys: set[Key] = set()
    """A call that held a secret has another key once that is out. No new call may take it."""
    joined: dict[int, str] = {}
    """By the hash of each line, since an open file is searched again for every new secret."""

    def sweep(self, news: list[Secret], secrets: Secrets) -> None:
        for path in self.paths:
            text = self.text_of(path)
            if found := [secret for secret in news if text and _holds(text, secret)]:
                from .scrub import scrub

                if scrub(path, secrets):
                    self.found += found
                    self.keys.update(load(path).answers)
                    with contextlib.suppress(OSError):  # A journal is no reason to fail a call.
                        self.scrub_journal(secrets)

    def text_of(self, path: Path) -> str:
        """All of the file in which a secret may stand whole."""
        try:
            data = disk.read(path)
        except OSError:
            return ""  # It was never written, or has been moved since.
        texts = [data.decode(errors="replace")]
        with contextlib.suppress(AgentReplayError):  # That is for its own test to report.
            for row in rows(data):
                if (digest := hash(row.data)) not in self.joined:
                    self.joined[digest] = _joined_pieces(row)
                texts.append(self.joined[digest])
        text = "\n".join(texts)
        joined = unwrapped(text.replace('\\n","', "\\n"))  # A part holds a text line by line.
        return text if joined == text else f"{text}\n{joined}"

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
        self._index = SecretIndex()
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
        word = word_of(secret) if isinstance(secret, str) else b""
        if not word:
            return range(len(self._paths))
        while self._index.size < len(self._paths):
            file = self._closed(self._index.size)
            self._index.add("\n".join(map(file.text_of, file.paths)).encode(errors="replace"))
        return self._index.files_with(word)


def _holds(text: str, secret: Secret) -> bool:
    if isinstance(secret, str):
        return any(spelling in text for spelling in spellings(secret))
    return secret.search(text) is not None


def _joined_pieces(row: Row) -> str:
    """The strings of its answer, joined if they came in pieces. One JSON object has none such."""
    stored = row.line.response if isinstance(row.line, Line) else None
    if stored is None or bytes(stored.json).startswith(b"{"):
        return ""
    try:
        response = stored.restore()
    except ValueError:
        return ""
    return "\n".join(texts_in(response.body, response.header("content-type")))


RUN_FILES = RunFiles()
