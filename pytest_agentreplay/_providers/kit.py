"""The names of `bodies`, `meaning` and `writing`, loaded when a dialect first uses one.

Every run with a mode imports the providers' files, and a plain replay reads no dialect. So those
files write `kit.turn(...)` inside their functions, and never import from those modules.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .bodies import *  # noqa: F403
    from .meaning import *  # noqa: F403
    from .writing import *  # noqa: F403
else:

    def __getattr__(name):
        if name.startswith("_"):  # Tools probe every module for names such as `__path__`.
            raise AttributeError(name)
        from . import bodies as home

        if not hasattr(home, name):
            from . import writing as home
        return globals().setdefault(name, getattr(home, name))
