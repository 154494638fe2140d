"""A pass, which lets one child or native client into the proxy, and says whose its calls are."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from ..._engine import context, proxies
from ..._engine.proof import is_a_proof, refuse_in_a_proof
from ..._engine.runtime import runtime
from ..._engine.scope import Scope, scope_of
from ..._support.errors import Refusal
from ..._support.hosts import Target, target_of
from ..._support.model import Mode
from ..._support.ports import served_by_caller
from ..._support.settings import Settings
from .route import Route
from .traffic import Traffic
from .upstreams import Upstream

if TYPE_CHECKING:
    from ..._engine.outside import Outside
    from ..._engine.session import Session
    from .incoming import Incoming

SessionFor = Callable[["Incoming", str], Awaitable["Session | None"]]
"""Gives the session of a request to an address, or raises a refusal. `None` lets it out."""

WITHIN: tuple[ContextVar[Any], ...] = context.parent, context.phase, context.serving
"""What a child is started within holds for its calls too."""
NOTHING = None, "", 0


@dataclass(eq=False)
class Issuer:
    """What passes are given out for: a session, hooks, or a `Proxy` whose `env` a child has."""

    name: str
    settings: Settings
    """They say which hosts pass by. A connection may outlast the settings of any one test."""
    session_for: SessionFor
    is_shared: bool = False
    """Whether its children serve one test after another."""
    traffic: Traffic | None = None
    upstreams: Sequence[Upstream] = ()
    passwords: dict[object, str] = field(default_factory=dict)
    """By all that a pass is made from. Clients keep a connection only while theirs stays."""
    lasts_the_run: bool = False
    """Whether its children go on after its session has closed."""
    reads_only: Callable[[Target], bool] | None = None
    """If set, a tunnel to any other host passes by unread."""

    @classmethod
    def of_session(cls, session: Session) -> Issuer:
        async def session_for(incoming: Incoming, address: str) -> Session | None:
            # What a wide fixture has started works for the test that is running, as a pool does.
            if session.is_wide and runtime.sessions:
                running = runtime.innermost
                if issuer.lasts_the_run and running and running.may_go_live():
                    proxies.serving_tests.add(session.path)
                return running
            return await issuer._too_late(incoming, address) if session.closed else session

        name = session.owner or session.path.name
        issuer = cls(name, session.settings, session_for, is_shared=session.is_wide)
        # Only the cassette of the imports is in force outside any test. It closes before they run.
        issuer.lasts_the_run = session.is_wide and runtime.sessions == [session]
        return issuer

    @classmethod
    def of_hooks(cls) -> Issuer:
        """The issuer for what an offline run starts while no cassette is open."""
        settings = runtime.outside.settings if runtime.outside else Settings()
        return cls("a hook", settings, _session_for_a_hooks_child, is_shared=True)

    @classmethod
    def of_a_ban(cls, outside: Outside) -> Issuer:
        """The issuer for tests that are left alone, but for the addresses that are banned."""

        async def no_session(incoming: Incoming, address: str) -> None:
            return None

        name = "a test with no cassette"
        return cls(name, outside.settings, no_session, is_shared=True, reads_only=outside.is_banned)

    def end(self) -> None:
        """From now on its children's calls are refused, and it holds on to no session."""
        if not self.lasts_the_run:
            self.traffic, self.session_for = None, self._too_late
        self.passwords.clear()

    async def _too_late(self, incoming: Incoming, address: str) -> Session:
        host = address.split("/")[2]
        message = f"a process that {self.name} left running was refused a call to {host}"
        if session := runtime.innermost:
            session.notice(f"{message}. Start it in a wide fixture, if tests share it")
        raise Refusal(f"pytest-agent-replay: {message}, since its cassette is closed.")


async def _session_for_a_hooks_child(incoming: Incoming, address: str) -> Session | None:
    """The running test's session, or a refusal of a call that would need its cassette.

    A run that records leaves such a child alone, so no cassette can have its calls.
    """
    session = runtime.innermost
    if session is None or session.mode is Mode.OFF or session.may_go_live():
        return None
    target = target_of(address)
    is_a_call = incoming.method != "CONNECT"  # `Unread` has its own words for a bare connection.
    if is_a_call and scope_of(target, session.settings, incoming.method) is Scope.CAPTURE:
        message = (
            f"Refused a call to {target.host}, because replay is offline.\n"
            "  It comes from a process that a hook started, which is never recorded.\n"
            "  Start it in a wide fixture and record that, "
            f'or add "{target.host}" to agent_replay_live_hosts.'
        )
        cause = "a hook's child made a call, so start it in a wide fixture"
        raise session.refuse(Refusal(message, cause))
    return session


@dataclass(frozen=True, eq=False)
class Pass:
    """All that the proxy knows of whoever has a password."""

    issuer: Issuer
    route: Route
    within: tuple[Any, ...]
    variables: Mapping[str, str] = field(repr=False)
    """Those that a child has and this process has not. They may hold secrets."""
    is_of_a_child: bool
    trusted_for: set[str] = field(default_factory=set)
    """The hosts for which its holder has taken our certificate."""

    async def session_for(self, incoming: Incoming, address: str) -> Session | None:
        """The session of a request. Call it in the request's own task, whose context it sets."""
        session = await self.issuer.session_for(incoming, address)
        for variable, value in zip(WITHIN, self.within, strict=True):
            variable.set(value)
        if session is None:
            return None
        ports = session.loopback_ports() if self.is_of_a_child else []
        if ports:
            # It may be a server that is answering the test, and so shows itself to be an app.
            finding = session.backlog.add(partial(served_by_caller, incoming.client_port, ports))
            if port := await finding.outcome():
                context.serving.set(port)
                context.is_served_by_a_child.set(True)
        if self.variables:
            with session.secrets() as secrets:
                secrets.learn_variables(dict(self.variables))
        return session

    async def check_way_out(self, incoming: Incoming, target: Target) -> None:
        """Refuse, in a proof, a call that no session decides about, and fail its test."""
        if target.loopback or not is_a_proof():
            return
        session = await self.session_for(incoming, f"https://{target.host}/")
        try:
            refuse_in_a_proof(target.host)
        except Refusal as refusal:
            raise (session.refuse(refusal) if session else refusal) from None
