"""The shared proxy, which outlasts many cassettes.

A call belongs to the one that is in force when the call arrives, and stays with it to its end.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from ..._engine import context, proxies
from ..._engine.runtime import runtime
from ..._engine.session import Session
from ..._engine.shared_apps import SharedApps
from ..._support.hosts import target_of
from ..._support.settings import Settings, parse_volatile
from . import gateway
from .incoming import Incoming
from .passes import Issuer
from .server import Server
from .serving import ANY_PATH, Proxy, running_proxy, upstreams_of


class SharedProxy:
    """A proxy for a whole run. `outside` gives the session while none is in force, or refuses."""

    def __init__(self, outside: Callable[[str], Session]) -> None:
        self._outside = outside
        self._server: Server | None = None

    @contextlib.contextmanager
    def running(self, settings: Settings, *, takes_any_host: bool) -> Iterator[Proxy]:
        issuer = Issuer("agent_replay_proxy", settings, self._session_for, is_shared=True)
        with contextlib.ExitStack() as stack:
            # The proxy's thread keeps the context that it is started in.
            with context.holding(context.is_from_an_app, True), context.holding(context.phase, ""):
                running = running_proxy(issuer, takes_any_host=takes_any_host)
                proxy, server = stack.enter_context(running)
            targets = (target_of(each.url) for each in upstreams_of(proxy))
            model_ports = {target.port for target in targets if target.loopback}
            stack.callback(setattr, proxies, "shared_apps", proxies.shared_apps)
            proxies.shared_apps, self._server = SharedApps(proxy.url, model_ports), server
            yield proxy

    def catch_up(self) -> None:
        """Take in what has been sent so far. Call it before the cassette in force changes."""
        if self._server:
            self._server.catch_up()
        gateway.catch_up()

    async def _session_for(self, incoming: Incoming, path: str) -> Session:
        session = runtime.innermost or self._outside(f"{incoming.method} {path}")
        session.change_settings(_with_any_path)
        if ports := session.loopback_ports():
            work = partial(_find_apps, session, ports, incoming.client_port)
            await session.backlog.add(work).outcome()
        return session


def _find_apps(session: Session, ports: list[int], caller_port: int) -> None:
    """Note which of the servers on `ports` are apps.

    A call that no known app has made is taken for that of a server which the test waits for.
    """
    apps = proxies.shared_apps
    if apps and not apps.is_known_caller(caller_port):
        for port in filter(apps.may_be_app, ports):
            with context.holding(context.serving, port):
                session.model_called()


def _with_any_path(settings: Settings) -> Settings:
    """The settings with a rule for the proxy's path, which an app may quote to the model."""
    rule = parse_volatile(ANY_PATH)
    if rule in settings.volatile:
        return settings
    return replace(settings, volatile=(*settings.volatile, rule))
