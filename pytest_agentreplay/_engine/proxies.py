"""What the engine must know of the proxies that are running. They keep this up to date."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from .shared_apps import SharedApps

ports: set[int] = set()
"""Those of our proxies, and in a child those of its parent's. A call to one is decided there."""
serving_tests: set[Path] = set()
"""The cassette of a run's imports, once a child that they started has called in a recording."""
shared_apps: SharedApps | None = None
"""There while the shared proxy runs."""
