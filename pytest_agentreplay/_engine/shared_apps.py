"""The apps of the shared proxy: servers in other processes that call their models through it.

They are code under test, like the apps of this process. One that this process started with the
proxy's URL is known before it has called anything. Any other must show itself by its model call.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection

import psutil

from .._support.ports import may_be_own


class SharedApps:
    """What can be told of a port on loopback while the shared proxy runs."""

    def __init__(self, proxy_url: str, model_ports: Collection[int]) -> None:
        self._proxy_url = proxy_url
        self._model_ports = model_ports
        """Those of the providers behind the proxy."""
        self._known: dict[int, psutil.Process] = {}

    def is_app(self, port: int) -> bool:
        if port in self._model_ports:
            return False
        if (known := self._known.get(port)) and known.is_running():
            return True
        if process := self._process_at(port):
            self._known[port] = process
        return process is not None

    def may_be_app(self, port: int) -> bool:
        """A server of this process is left out, since its calls are followed as they are made."""
        return port not in self._model_ports and not may_be_own(port)

    def is_known_caller(self, port: int) -> bool:
        """Whether the connection from this port to the proxy is that of a known app."""
        return self._process_at(port) is not None

    def _process_at(self, port: int) -> psutil.Process | None:
        """The one that has the port, among those that we started with the proxy's URL."""
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):  # It has ended since, or is another user's.
                words = *process.cmdline(), *process.environ().values()
                if any(self._proxy_url in word for word in words) and any(
                    each.laddr and each.laddr.port == port
                    for each in process.net_connections("tcp")
                ):
                    return process
        return None
