"""The names of `bodies`, `conversation` and `meaning`, loaded when a dialect first uses one.

Every run with a mode imports the providers' files, and a plain replay reads no dialect. So those
files write `kit.turn(...)` inside their functions, and never import from the three modules.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .bodies import *  # noqa: F403
    from .conversation import *  # noqa: F403
    from .meaning import *  # noqa: F403
else:

    def __getattr__(name):
        if not name.startswith("_"):  # Tools probe every module for names such as `__path__`.
            from . import bodies, conversation, meaning

            for module in bodies, conversation, meaning:
                if name in vars(module):
                    return globals().setdefault(name, vars(module)[name])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
