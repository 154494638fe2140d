"""The real disk, for code that may run within a test.

Tests often mock `open`, `os.path.exists` or a method of `Path` around code that calls a model. A
paid call would then be lost, or a secret stay in a file. These functions go beneath such mocks, and
do not show up among their calls.
"""

from __future__ import annotations

import genericpath
import os
import stat
import sys
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import os as _system
else:
    _system = sys.modules[os.name]  # `posix` or `nt`, from which `os` takes its functions.

AnyPath = str | Path


def status_of(path: AnyPath, *, follow_symlinks: bool = True) -> os.stat_result:
    return _system.stat(path, follow_symlinks=follow_symlinks)


def found_at(path: AnyPath, *, follow_symlinks: bool = True) -> os.stat_result | None:
    """As `status_of`, but `None` in place of any error."""
    try:
        return status_of(path, follow_symlinks=follow_symlinks)
    except (OSError, ValueError):
        return None


def exists(path: AnyPath) -> bool:
    """Whether the name is taken, if only by a broken link."""
    return found_at(path, follow_symlinks=False) is not None


def is_file(path: AnyPath) -> bool:
    return _kind(found_at(path)) == stat.S_IFREG


def is_folder(path: AnyPath) -> bool:
    return _kind(found_at(path)) == stat.S_IFDIR


def is_link(path: AnyPath) -> bool:
    return _kind(found_at(path, follow_symlinks=False)) == stat.S_IFLNK


def may_write(path: AnyPath) -> bool:
    return _system.access(path, os.W_OK)


def names_in(folder: AnyPath) -> list[str]:
    """In order. A folder that cannot be listed has none."""
    try:
        return sorted(_system.listdir(folder))
    except OSError:
        return []


def folders_in(folder: AnyPath) -> list[str]:
    """The paths of its folders, in order. Its files cost nothing, however many they are."""
    try:
        with _system.scandir(folder) as entries:
            return sorted(entry.path for entry in entries if entry.is_dir())
    except OSError:
        return []


def paths_in(folder: Path, suffix: str = "") -> list[Path]:
    return [folder / name for name in names_in(folder) if name.endswith(suffix)]


def working_folder() -> str:
    return _system.getcwd()


def absolute(path: AnyPath) -> str:
    return os.path.abspath(path if os.path.isabs(path) else os.path.join(working_folder(), path))


def followed(path: Path) -> Path:
    """Where it leads if it is a link, and otherwise the path itself."""
    return Path(os.path.realpath(path)) if is_link(path) else path


def opened(path: AnyPath, mode: str = "r") -> FileIO:
    """The file, as bytes and without a buffer."""
    return FileIO(os.fspath(path), mode)


def read(path: AnyPath) -> bytes:
    with opened(path) as file:
        return file.readall()


def make_folder(folder: Path, mode: int = 0o777) -> None:
    """Make it and those above it, unless they are there."""
    if is_folder(folder):
        return
    if not exists(folder.parent) and folder.parent != folder:
        make_folder(folder.parent)
    try:
        _system.mkdir(folder, mode)
    except FileExistsError:
        if not is_folder(folder):  # Another process may have been quicker.
            raise


def remove(path: AnyPath) -> None:
    """Remove a file, if it is there."""
    with suppress(FileNotFoundError):
        _system.unlink(path)


def rename(source: Path, target: Path) -> None:
    _system.replace(source, target)


def set_mode(path: Path, mode: int) -> None:
    _system.chmod(path, mode)


def is_unmocked() -> bool:
    """Whether a library that looks for a file and reads it would meet no mock."""
    is_file = getattr(_system, "_path_isfile", genericpath.isfile)
    return open is sys.modules["_io"].open and os.path.isfile is is_file


def _kind(found: os.stat_result | None) -> int:
    return stat.S_IFMT(found.st_mode) if found else 0
