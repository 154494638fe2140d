"""Addresses that nothing can answer. Tests of errors call them, and vcrpy keeps no such call."""

from __future__ import annotations

import errno
import socket
from contextlib import closing

from .._engine.answer import Answer
from .._support.hosts import Target
from .._support.model import Ending, Failure


def failure_at(target: Target) -> Answer | None:
    """The error that a live call would get, where that can be known offline."""
    if target.host.endswith(".invalid"):
        return Answer(None, Failure("connect", "Name or service not known"), Ending.FAILED)
    if target.loopback and ":" not in target.host:
        # The plain type, since `--block-network` patches the usual one.
        with closing(socket.SocketType()) as probe:
            address = target.host if target.host[:1].isdigit() else "127.0.0.1"
            if probe.connect_ex((address, target.port)) == errno.ECONNREFUSED:
                return Answer(None, Failure("connect", "Connection refused"), Ending.FAILED)
    return None
