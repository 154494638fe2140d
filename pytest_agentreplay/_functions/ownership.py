"""Which code is the project's own, and which belongs to Python or to an installed package.

The answer must not depend on whether the project is installed in editable mode or from a wheel.
"""

from __future__ import annotations

import functools
import sys
from pathlib import Path

from .._engine.runtime import runtime
from .._support import disk
from .names import is_a_project


def is_own(kind: type) -> bool:
    module = str(kind.__module__)
    return is_own_module(module, str(getattr(sys.modules.get(module), "__file__", "")))


def is_own_module(name: str, file: str) -> bool:
    if is_plumbing(name):
        return False
    is_installed = "site-packages" in file or "dist-packages" in file
    return not is_installed or name.partition(".")[0] in own_packages()


def is_plumbing(module: str) -> bool:
    """Whether it is Python's, or ours."""
    package = module.partition(".")[0]
    return package in sys.stdlib_module_names or package == "pytest_agentreplay"


@functools.cache
def own_packages() -> frozenset[str]:
    """The packages whose source lies in the project's folder. The first call reads the disk."""
    found: set[str] = set()
    try:
        for folder in _project_folders():
            within = map(Path, disk.folders_in(folder))
            found.update(each.name for each in within if disk.exists(each / "__init__.py"))
            modules = [*disk.paths_in(folder, ".py"), *disk.paths_in(folder / "src")]
            found.update(each.stem for each in modules)
    except OSError:
        pass  # The current folder may be gone.
    return frozenset(found)


def _project_folders() -> list[Path]:
    """The project's folder, and those of the projects within it, as in a monorepo."""
    start = Path(runtime.folders.root or disk.working_folder())
    root = next(filter(is_a_project, [start, *start.parents]), None)
    if root is None:
        return []
    children = disk.folders_in(root)
    grandchildren = [each for child in children for each in disk.folders_in(child)]
    within = map(Path, children + grandchildren)
    return [root, *(folder for folder in within if disk.exists(folder / "pyproject.toml"))]
