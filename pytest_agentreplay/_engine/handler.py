"""The door through which every adapter comes in: `claim` a URL, and then `send` the request.

It sorts out the calls that belong in no cassette, and leaves all others to the session.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from .._providers import endpoints
from .._support.blocking import about_to_block
from .._support.errors import AgentReplayError, Refusal
from .._support.hosts import Target, closest_rule, target_of
from .._support.model import CallKind, Request
from .._support.tasks import is_on_a_loop
from . import offline, tokens
from .answer import local_answer
from .backlog import Job
from .calls import Hit, Reservation
from .context import is_from_an_app, serving
from .outside import Outside, names_a_model
from .pinning import unpinned
from .playback import Playback, retry_is_next
from .runtime import runtime
from .scope import Scope, scope_of
from .session import Session

if TYPE_CHECKING:
    from .recording import Recording


def claim(url: str) -> Handler | Outside | None:
    """Who decides about a call to `url`. `None` leaves it alone, body unread."""
    session = runtime.current()
    receiver = Handler(session) if session else runtime.outside
    if receiver is None or runtime.is_live():
        return None
    try:
        target = target_of(url)
    except ValueError:
        return None  # The client has its own words for a bad URL.
    if target.loopback and target.port in runtime.proxies:
        if session and serving.get():
            _tell_of_model_call(session)
        return None  # It is decided there.
    return receiver if receiver.claims(target) else None


def _tell_of_model_call(session: Session) -> None:
    """A server of this process that calls one of our proxies is an app too."""
    if is_on_a_loop() and not runtime.link:
        session.backlog.add(session.model_called)
    else:
        session.model_called()


def _is_shared_app(session: Session, port: int) -> bool:
    return runtime.shared_apps is not None and runtime.shared_apps.is_app(port)


def _may_be_shared_app(session: Session, port: int) -> bool:
    return runtime.shared_apps is not None and runtime.shared_apps.may_be_app(port)


class Handler:
    """A session as an adapter sees it."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def claims(self, target: Target) -> bool:
        session = self.session
        if scope_of(target, session.settings) is not Scope.LEAVE or session.has_a_source():
            return True
        return bool(runtime.addresses.names_of(target.host))  # It may be pinned.

    def send(self, request: Request, parent: str | None = None) -> Playback | Recording | None:
        """`None` lets the call out unrecorded. Make it, like a recording, in `runtime.live()`."""
        request = unpinned(request)
        if (port := self._port_to_ask_about(request)) and self.session.run(_is_shared_app, port):
            return None
        if serving.get() and self._is_for_a_model(request):
            self.session.model_called()
        if answer := self.session.ask_sources(request):
            return Playback(answer, self.session)
        return self._decided(request, parent)

    async def asend(self, request: Request) -> Playback | Recording | None:
        """As `send`, on an event loop. A hit is given at once, and all else comes from a thread."""
        session, request = self.session, unpinned(request)
        if runtime.link:  # The session may be a parent's, and so is asked over a pipe.
            return self.send(request)
        port = self._port_to_ask_about(request)
        if port and await session.backlog.add(partial(_is_shared_app, session, port)).outcome():
            return None
        if serving.get() and self._is_for_a_model(request):
            telling = session.without_blocking(session.model_called)
            if telling:
                await telling.outcome()
        if answer := session.ask_sources(request):
            return Playback(answer, session)
        outcome = session.without_blocking(partial(self._decided, request, None))
        if isinstance(outcome, Job):
            job = outcome
            try:
                outcome = await job.outcome()
            except BaseException:
                if job.value:  # Its caller was cancelled meanwhile.
                    job.value.cancel()
                raise
            retry_is_next.set(job.context.run(retry_is_next.get))
        return outcome

    def _decided(self, request: Request, parent: str | None) -> Playback | Recording | None:
        try:
            return self._send(request, parent)
        except (AgentReplayError, Refusal) as error:
            raise self.session.refuse(error) from None

    def _send(self, request: Request, parent: str | None) -> Playback | Recording | None:
        session, target = self.session, target_of(request.url)
        scope = scope_of(target, session.settings, request.method)
        if scope is Scope.TELEMETRY:
            goes_out = session.may_go_live() and not offline.why_not_live(request)
            return None if goes_out else Playback(local_answer())
        if scope is Scope.LIVE:
            offline.check_credentials(request)
        if scope in (Scope.LIVE, Scope.LEAVE):
            return None
        parsed = session.parse(request)
        content = parsed.content
        if scope is Scope.CAPTURE_IF_MODEL and not endpoints.names_a_model(content.body):
            return None
        if endpoints.is_login(target, content.body):
            if session.may_go_live():
                return None
            answer = offline.answer_login(target, content.body, may_record=session.mode.may_record)
            return Playback(answer) if answer else None
        is_exchange = endpoints.is_token_exchange(target, content.body)
        is_renewed = is_exchange and session.may_go_live()
        again = tokens.earlier(parsed) if is_exchange and not is_renewed else None
        if is_renewed:
            about_to_block()
        may_be_an_app = target.loopback and parsed.kind is CallKind.HTTP
        decision: Hit | Reservation | None
        if may_be_an_app and not closest_rule(session.settings.record_hosts, target):
            may_be_shared = session.run(_may_be_shared_app, target.port)
            decision = session.decide_on_loopback(parsed, request, target, may_be_shared)
        else:
            decision = session.decide(parsed, request, parent, again)
        if decision is None:
            return None
        if not isinstance(decision, Hit):
            return self._recording(decision, request)
        if decision is again:
            return Playback(decision.answer)
        if is_exchange and not is_renewed:
            tokens.note(session, parsed, decision)
        if is_renewed and not session.carries_a_stand_in(request):
            # A recorded token is redacted, and the calls that follow may need a real one.
            return self._recording(None, request)
        return Playback(decision.answer, session, f"{content.method} {content.url}", decision.line)

    def _port_to_ask_about(self, request: Request) -> int:
        """That of a server which looks like a model's, and may be an app of the shared proxy."""
        if not (runtime.shared_apps or runtime.link) or is_from_an_app.get():
            return 0
        target = target_of(request.url)
        if not target.loopback or closest_rule(self.session.settings.record_hosts, target):
            return 0
        return target.port if self._is_for_a_model(request) else 0

    def _is_for_a_model(self, request: Request) -> bool:
        """A provider that we have never heard of is known only by what is sent to it."""
        target = target_of(request.url)
        if endpoints.is_model_path(target.path):
            return True
        if target.loopback:
            return endpoints.may_be_model_path(target.path) and names_a_model(request)
        is_captured = scope_of(target, self.session.settings) is Scope.CAPTURE
        return is_captured and request.method == "POST"

    def _recording(self, reservation: Reservation | None, request: Request) -> Recording:
        from .recording import Recording

        cookie = offline.without_needless_cookies(request)
        return Recording(self.session, reservation, request.method, cookie)
