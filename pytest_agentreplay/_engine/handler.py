"""The door through which every adapter comes in: `claim` a URL, and then `send` the request.

It asks the session in force, and turns the outcome into what an adapter works with.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from .._providers import endpoints
from .._support.errors import AgentReplayError, Refusal
from .._support.hosts import DEFAULT_PORTS, Target, target_of
from .._support.model import CallKind, Request
from .._support.tasks import is_on_a_loop
from . import offline, tokens
from .answer import local_answer
from .backlog import Job
from .calls import Hit, Outcome, Question, Reservation
from .context import is_from_an_app, serving
from .outside import Outside, names_a_model
from .pinning import unpinned
from .playback import Playback, retry_is_next
from .runtime import runtime
from .scope import Action, Endpoint, Scope, endpoint_of, scope_by_body, scope_of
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


class Handler:
    """A session as an adapter sees it."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def claims(self, target: Target) -> bool:
        if not target.loopback and target.scheme in DEFAULT_PORTS:
            return True
        session = self.session
        if scope_of(target, session.settings) is not Scope.LEAVE or session.has_a_source():
            return True
        return bool(runtime.addresses.names_of(target.host))  # It may be pinned.

    def send(self, request: Request, parent: str | None = None) -> Playback | Recording | None:
        """`None` lets the call out unrecorded. Make it, like a recording, in `runtime.live()`."""
        request, endpoint = self._located(request)
        if self._may_be_shared_app(request, endpoint) and self.session.run(
            _is_shared_app, endpoint.target.port
        ):
            return None
        if serving.get() and _is_for_a_model(request, endpoint):
            self.session.model_called()
        question = self._question(request, endpoint, parent)
        if isinstance(question, Playback):
            return question
        return self._for_the_adapter(question, self.session.settle(question))

    async def asend(self, request: Request) -> Playback | Recording | None:
        """As `send`, on an event loop. A hit is given at once, and all else comes from a thread."""
        if runtime.link:  # The session may be a parent's, and so is asked over a pipe.
            return self.send(request)
        session = self.session
        request, endpoint = self._located(request)
        if self._may_be_shared_app(request, endpoint):
            asking = session.backlog.add(partial(_is_shared_app, session, endpoint.target.port))
            if await asking.outcome():
                return None
        if serving.get() and _is_for_a_model(request, endpoint):
            session.backlog.add(session.model_called)
        question = self._question(request, endpoint, None)
        if isinstance(question, Playback):
            return question
        result = session.settle_soon(question, partial(self._for_the_adapter, question))
        if not isinstance(result, Job):
            return result
        try:
            outcome = await result.outcome()
        except BaseException:
            if result.value:  # Its caller was cancelled meanwhile.
                result.value.cancel()
            raise
        retry_is_next.set(result.context.run(retry_is_next.get))
        return outcome

    def _located(self, request: Request) -> tuple[Request, Endpoint]:
        """The request by the name of its host, and what that address tells."""
        settings = self.session.settings
        hosts = settings.live_hosts, settings.record_hosts, settings.telemetry_hosts
        endpoint = endpoint_of(request.url, request.method, *hosts)
        if endpoint.is_numeric:
            request = unpinned(request)
            endpoint = endpoint_of(request.url, request.method, *hosts)
        return request, endpoint

    def _question(
        self, request: Request, endpoint: Endpoint, parent: str | None
    ) -> Question | Playback:
        """What to ask the session, unless one of its sources has the answer."""
        session = self.session
        if answer := session.ask_sources(request):
            return Playback(answer, session)
        if endpoint.scope not in (Scope.CAPTURE, Scope.CAPTURE_IF_MODEL):
            return Question(None, request, scope=endpoint.scope)
        try:
            parsed = session.parse(request)
        except (AgentReplayError, Refusal) as error:
            raise session.refuse(error) from None
        body, scope = parsed.content.body, Scope.CAPTURE
        if endpoint.body_may_tell or (isinstance(body, dict) and "grant_type" in body):
            scope = scope_by_body(endpoint, body)
        is_local = endpoint.may_be_an_app and parsed.kind is CallKind.HTTP
        server = endpoint.target if is_local and scope in (Scope.CAPTURE, Scope.EXCHANGE) else None
        earlier = tokens.earlier(parsed) if scope is Scope.EXCHANGE else None
        return Question(parsed, request, parent, scope, server, earlier)

    def _for_the_adapter(self, question: Question, outcome: Outcome) -> Playback | Recording | None:
        session, request, parsed = self.session, question.request, question.parsed
        assert request
        match outcome:
            case Hit() if parsed:
                if question.scope is Scope.EXCHANGE:
                    tokens.note(session, parsed, outcome)
                what = f"{parsed.content.method} {parsed.content.url}"
                return Playback(outcome.answer, session, what, outcome.line)
            case Reservation():
                return self._recording(outcome, request)
            case Action.RENEW:
                return self._recording(None, request)
            case Action.REPEAT if question.earlier:
                return Playback(question.earlier.answer)
            case Action.STAND_IN if parsed:
                target, may_record = target_of(request.url), session.mode.may_record
                answer = offline.answer_login(target, parsed.content.body, may_record=may_record)
                return Playback(answer) if answer else None
            case Action.SWALLOW:
                return Playback(local_answer())
            case Action.EXPORT if offline.why_not_live(request):
                return Playback(local_answer())
            case Action.SEND if cause := offline.why_not_live(request):
                raise session.refuse(Refusal(cause))
        return None

    def _recording(self, reservation: Reservation | None, request: Request) -> Recording:
        from .recording import Recording

        cookie = offline.without_needless_cookies(request)
        return Recording(self.session, reservation, request.method, cookie)

    def _may_be_shared_app(self, request: Request, endpoint: Endpoint) -> bool:
        """Whether it goes to what looks like a model server, but may be the shared proxy's app."""
        if not (runtime.shared_apps or runtime.link) or is_from_an_app.get():
            return False
        return endpoint.may_be_an_app and _is_for_a_model(request, endpoint)


def _is_for_a_model(request: Request, endpoint: Endpoint) -> bool:
    """A provider that we have never heard of is known only by what is sent to it."""
    target = endpoint.target
    if endpoints.is_model_path(target.path):
        return True
    if target.loopback:
        return endpoints.may_be_model_path(target.path) and names_a_model(request)
    return endpoint.scope is Scope.CAPTURE and request.method == "POST"
