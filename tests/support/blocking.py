"""blockbuster, watching for a call by which the product would block an asyncio loop."""

import contextlib
import traceback

import blockbuster
import pytest


@contextlib.contextmanager
def watching():
    """Gives the list of such calls, each with its stack. Swallowing the error does not hide one."""
    blocked, init = [], blockbuster.BlockingError.__init__

    def noting(error, function):
        blocked.append("".join([f"{function}\n", *traceback.format_stack(limit=14)]))
        init(error, function)

    with pytest.MonkeyPatch.context() as patch, blockbuster.blockbuster_ctx("pytest_agentreplay"):
        patch.setattr(blockbuster.BlockingError, "__init__", noting)
        yield blocked
