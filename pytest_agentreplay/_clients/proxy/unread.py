"""The connections whose bytes the proxy cannot record. It carries them unread, or refuses them."""

from __future__ import annotations

import asyncio
import contextlib
from typing import TYPE_CHECKING

from ..._engine.handler import live
from ..._engine.proof import is_a_proof
from ..._support.errors import CassetteMiss, Refusal
from ..._support.hosts import DEFAULT_PORTS, Target
from ..._support.model import Mode
from . import live_hosts, registries
from .incoming import Incoming
from .passes import Pass
from .relay import Forwarders

if TYPE_CHECKING:
    from ..._engine.session import Session

_PIECE = 2**16


class Unread:
    """A connection that is not read, or whose first bytes have yet to show whether it can be."""

    def __init__(
        self, its_pass: Pass, forwarders: Forwarders, incoming: Incoming, target: Target
    ) -> None:
        self._pass = its_pass
        self._forwarders = forwarders
        self._incoming = incoming
        self._connection = incoming.connection
        self._target = target
        self._who = "a child process" if its_pass.is_of_a_child else "a client in native code"
        self._cure = f'To let it out, add "{target.host}" to agent_replay_live_hosts.'

    async def passes_by(self) -> bool:
        """Whether no call to this host and port can belong in a cassette, or need be refused."""
        its_pass, target = self._pass, self._target
        settings, address = its_pass.issuer.settings, (target.host, target.port)
        if its_pass.route.browser:
            return False  # It may have left it to us to pass for one.
        if its_pass.issuer.reads_only and not its_pass.issuer.reads_only(target):
            return True
        listed = *settings.record_hosts, *settings.telemetry_hosts
        if any(rule.covers_host(*address) for rule in listed):
            return False
        if its_pass.is_of_a_child and (target.loopback or registries.only_serves_packages(target)):
            return True
        if not any(rule.covers_host(*address) and not rule.path for rule in settings.live_hosts):
            return False
        reason = live_hosts.why_read(target, its_pass.variables)
        if reason and await self._can_be_forwarded():
            self._cure = reason
            return False
        return True

    async def carry(self, first: bytes = b"") -> None:
        """Pass bytes both ways until either end hangs up. `first` goes to the host ahead."""
        try:
            await self._pass.check_way_out(self._incoming, self._target)
        except Refusal:
            return  # It has been noted, and the caller reads no HTTP.
        tls = self._connection.tls
        with live():
            forwarder = self._forwarders.of(self._pass.route)
            reader, writer = await forwarder.connect(self._target, tls.protocol if tls else "")

        async def outwards() -> None:
            writer.write(first)
            while data := await self._connection.read():
                writer.write(data)
                await writer.drain()

        async def inwards() -> None:
            while data := await reader.read(_PIECE):
                await self._connection.write(data)

        with live(), contextlib.closing(writer):
            tasks = [asyncio.create_task(outwards()), asyncio.create_task(inwards())]
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    async def carry_unless_offline(self, why: str) -> None:
        with contextlib.suppress(Refusal):  # It has been noted, and the caller reads no HTTP.
            await self._check(why)
            await self.carry()

    async def carry_upgrade(self) -> None:
        try:
            await self._check("is for a WebSocket")
        except Refusal as refusal:
            await self._incoming.refuse(400, str(refusal))
            return
        self._connection.start_anew()
        with contextlib.closing(self._connection):
            await self.carry(self._incoming.head_for(self._target))

    async def refuse_for_distrust(self) -> None:
        """Fail the test, in every mode, as the caller has turned our certificate down."""
        message = (
            f"Cannot record or replay a call of {self._who} to {self._target.host}, because it "
            "does not trust the proxy's certificate.\n  The call was not made. Have it trust the "
            f"file in SSL_CERT_FILE.\n  {self._cure}"
        )
        with contextlib.suppress(Refusal):
            if session := await self._session():
                self._noted(session, Refusal(message, "a client does not trust the proxy"))

    async def check_hang_up(self) -> None:
        """Check a hang-up after the handshake, which is how Node turns a certificate down."""
        with contextlib.suppress(Refusal):  # It has been noted.
            await self._check("hung up without a call, perhaps as it does not trust SSL_CERT_FILE")

    async def _can_be_forwarded(self) -> bool:
        """Whether we trust the host. A child may do so by a flag that we cannot see."""
        if self._target.port == DEFAULT_PORTS["http"] or is_a_proof():
            return True
        try:
            with live():
                forwarder = self._forwarders.of(self._pass.route)
                _, writer = await forwarder.connect(self._target, "http/1.1")
        except OSError:
            return False
        writer.transport.abort()
        return True

    async def _check(self, why: str) -> None:
        """Refuse it where a call would be a miss, and else say that replay will."""
        session, host, port = await self._session(), self._target.host, self._target.port
        if session is None or session.mode is Mode.OFF or self._target.loopback:
            return
        if any(rule.covers_host(host, port) for rule in session.settings.live_hosts):
            return
        what = f"connection of {self._who} to {host}:{port}"
        reason = f"It {why}, and so cannot be recorded."
        if session.may_go_live():
            session.warn(f"Replay will refuse the {what}. {reason} {self._cure}")
            return
        message = f"Refused a {what}, because replay is offline.\n  {reason}\n  {self._cure}"
        raise self._noted(session, CassetteMiss(message, f"connection to {host} refused"))

    async def _session(self) -> Session | None:
        return await self._pass.session_for(self._incoming, f"https://{self._target.host}/")

    def _noted(self, session: Session, error: Refusal) -> Refusal:
        refusal = session.refuse(error)
        if traffic := self._pass.issuer.traffic:
            traffic.refusals.append(refusal)
        return refusal
