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

    with (
        pytest.MonkeyPatch.context() as patch,
        blockbuster.blockbuster_ctx("pytest_agentreplay") as watch,
    ):
        # A test that imports an SDK on its loop does so through our import hook.
        for function in watch.functions.values():
            function.can_block_in("pytest_agentreplay/_support/patching.py", "exec_module")
        patch.setattr(blockbuster.BlockingError, "__init__", noting)
        yield blocked
