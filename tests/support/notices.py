"""The notices of `use_cassette` blocks, which each block logs as it ends."""

import contextlib
import logging


@contextlib.contextmanager
def noticed():
    """Gives the list of those that are logged within."""
    notices, handler = [], logging.Handler(logging.WARNING)
    # Each begins with the name of its cassette.
    handler.emit = lambda record: notices.append(record.getMessage().partition(": ")[2])
    logger = logging.getLogger("pytest_agentreplay")
    logger.addHandler(handler)
    try:
        yield notices
    finally:
        logger.removeHandler(handler)
