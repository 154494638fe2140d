"""The journal's folder, with one file a run. No two runs share a file, and none lies outside."""

from __future__ import annotations

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from .._support import disk
from .._support.errors import AgentReplayError
from .._support.files import locked
from .._support.hashing import sha256

# Its own file name on any system: lower-case, short, and no Windows device.
_PLAIN = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,99}")
_DISK_BLOCK = 4096


def derive_run_id(seed: str | bytes) -> str:
    """The SHA-256 of `seed` in hex, so that a restarted job finds its own run again."""
    if isinstance(seed, str):
        seed = seed.encode("utf-8", "surrogatepass")
    elif not isinstance(seed, bytes):
        raise AgentReplayError(f"A seed is a str or bytes, not {type(seed).__name__}.")
    return sha256(seed).hexdigest()


def is_plain(run_id: str) -> bool:
    return _PLAIN.fullmatch(run_id) is not None


def stream_path(folder: Path, run_id: str) -> Path:
    if not isinstance(run_id, str) or not run_id:
        raise AgentReplayError(f"A run id is a string that is not empty, not {run_id!r}.")
    if is_plain(run_id):
        return folder / f"{run_id}.jsonl"
    hint = re.sub(r"[^a-z0-9_]+", "-", run_id.lower())[-40:].strip("-")
    return folder / f"{hint}+{derive_run_id(run_id)[:32]}.jsonl"


def streams(folder: Path) -> list[tuple[str, int]]:
    """Each stream's file name and size, the one written longest ago first. There may be 4,000."""
    found = []
    for name in disk.names_in(folder):
        # Another process may be trimming.
        status = disk.found_at(os.path.join(folder, name))
        if name.endswith(".jsonl") and status and stat.S_ISREG(status.st_mode):
            found.append((status.st_mtime_ns, name, status.st_size))
    return [(name, size) for _, name, size in sorted(found)]


def trim(folder: str | os.PathLike[str], max_bytes: int) -> None:
    """Drop the oldest runs until the rest fit in `max_bytes`. The newest always stays.

    A run counts as one disk block at least, which bounds the number of files too.
    """
    runs = [(name, max(size, _DISK_BLOCK)) for name, size in streams(Path(folder))]
    total = sum(size for _, size in runs)
    for name, size in runs[:-1]:
        if total <= max_bytes:
            return
        path = Path(folder, name)
        # Windows keeps a file that someone is reading; the next oldest goes instead.
        with suppress(PermissionError), locked(path):
            disk.remove(path)
            total -= size
