"""The door through which every adapter comes in: `claim` a URL, and then `send` the request.

`verdict_on` asks the session about a request. In a child process, the parent runs that step. The
handler turns the verdict into what an adapter works with.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sized
from functools import partial
from typing import TYPE_CHECKING

from .._providers import endpoints
from .._support.errors import AgentReplayError, Refusal
from .._support.hosts import DEFAULT_PORTS, Target, target_of
from .._support.model import CallKind, Request
from .._support.settings import Settings
from .._support.tasks import is_on_a_loop
from . import admission, offline, proxies, tokens
from .answer import local_answer
from .backlog import Job
from .calls import Hit, Outcome, Question, Reservation, ToPlay, ToRecord, Verdict
from .context import is_from_an_app, is_let_out, serving
from .outside import Outside, OutsideOfParent, names_a_model
from .pinning import address_book, unpinned
from .playback import Playback, retry_is_next
from .runtime import runtime
from .scope import Action, Endpoint, Scope, endpoint_of, for_its_client, scope_by_body, scope_of
from .session import AnySession, Session

if TYPE_CHECKING:
    from .recording import Recording

other_recorders: tuple[Sized, ...] = ()
"""Each is empty unless another recorder has a cassette open. Calls are then its business."""


def claim(url: str) -> Receiver | None:
    """Who decides about a call to `url`. `None` leaves it alone, body unread."""
    session = runtime.current()
    receiver = Handler(session) if session else receiver_outside()
    if receiver is None or is_live():
        return None
    try:
        target = target_of(url)
    except ValueError:
        return None  # The client has its own words for a bad URL.
    if target.loopback and target.port in proxies.ports:
        if session and serving.get():
            _tell_of_model_call(session)
        return None  # It is decided there.
    return receiver if receiver.claims(target) else None


def receiver_outside() -> Outside | OutsideOfParent | None:
    """Who takes the calls that no cassette is open for."""
    if runtime.outside is None and runtime.parent:
        return OutsideOfParent(runtime.parent)
    return runtime.outside


@contextlib.contextmanager
def live() -> Iterator[None]:
    """Around a call that was let out: no client under it claims it again, nor the guard."""
    token = is_let_out.set(True)
    try:
        yield
    finally:
        is_let_out.reset(token)


def is_live() -> bool:
    """Whether what leaves from here has been let out, by us or by another recorder."""
    return is_let_out.get() or any(other_recorders)


class Handler:
    """A session as an adapter sees it."""

    def __init__(self, session: AnySession) -> None:
        self.session = session

    def claims(self, target: Target) -> bool:
        if not target.loopback and target.scheme in DEFAULT_PORTS:
            return True
        session = self.session
        if scope_of(target, session.settings) is not Scope.LEAVE or session.has_a_source():
            return True
        if target.scheme in DEFAULT_PORTS and endpoints.is_an_sdks_path(target.path):
            return True
        return bool(address_book.names_of(target.host))  # It may be pinned.

    def send(self, request: Request, parent: str | None = None) -> Playback | Recording | None:
        """`None` lets the call out unrecorded. Make it, like a recording, within `live()`."""
        session = self.session
        if isinstance(session, Session):
            return self._for_the_adapter(verdict_on(session, request, parent))
        # Only this process knows which name it has looked up.
        return self._for_the_adapter(session.verdict_on(unpinned(request), parent))

    async def asend(self, request: Request) -> Playback | Recording | None:
        """As `send`, on an event loop. A hit is given at once, and all else comes from a thread."""
        session = self.session
        if not isinstance(session, Session):
            return self.send(request)  # A child waits for its parent.
        request, endpoint = _located(request, session.settings)
        if _may_be_shared_app(request, endpoint):
            asking = session.backlog.add(partial(_is_shared_app, endpoint))
            if await asking.outcome():
                return None
        if serving.get() and _is_for_a_model(request, endpoint):
            session.backlog.add(session.model_called)
        question = _question(session, request, endpoint, None)
        if isinstance(question, ToPlay):
            return self._for_the_adapter(question)
        result = session.settle_soon(
            question, lambda outcome: self._for_the_adapter(_verdict(session, question, outcome))
        )
        if not isinstance(result, Job):
            return result
        try:
            outcome = await result.outcome()
            reservation = getattr(outcome, "reservation", None)
            if reservation and reservation.gates:
                await admission.admit_soon(session, reservation)
        except BaseException:
            if result.value:  # Its caller was cancelled meanwhile.
                result.value.cancel()
            raise
        retry_is_next.set(result.context.run(retry_is_next.get))
        return outcome

    def _for_the_adapter(self, verdict: Verdict) -> Playback | Recording | None:
        match verdict:
            case ToPlay():
                session = None if verdict.is_made_up else self.session
                return Playback(verdict.answer, session, verdict.what, verdict.line)
            case ToRecord(reservation, method, cookie):
                from .recording import Recording

                return Recording(self.session, reservation, method, cookie)
        return None


Receiver = Handler | Outside | OutsideOfParent


def verdict_on(session: Session, request: Request, parent: str | None) -> Verdict:
    """Decide what is done with a request. A miss is raised."""
    request, endpoint = _located(request, session.settings)
    if _may_be_shared_app(request, endpoint) and _is_shared_app(endpoint):
        return None
    if serving.get() and _is_for_a_model(request, endpoint):
        session.model_called()
    question = _question(session, request, endpoint, parent)
    if isinstance(question, ToPlay):
        return question
    outcome = session.settle(question)
    if isinstance(outcome, Reservation) and outcome.gates:
        admission.admit(session, outcome)
    return _verdict(session, question, outcome)


def _located(request: Request, settings: Settings) -> tuple[Request, Endpoint]:
    """The request by the name of its host, and what that address tells."""
    hosts = settings.live_hosts, settings.record_hosts, settings.telemetry_hosts
    endpoint = endpoint_of(request.url, request.method, *hosts)
    if endpoint.is_numeric:
        request = unpinned(request)
        endpoint = endpoint_of(request.url, request.method, *hosts)
    return request, for_its_client(endpoint, request.headers.get("user-agent", ""))


def _question(
    session: Session, request: Request, endpoint: Endpoint, parent: str | None
) -> Question | ToPlay:
    """What to ask the session, unless one of its sources has the answer."""
    if answer := session.ask_sources(request):
        return ToPlay(answer)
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


def _verdict(session: Session, question: Question, outcome: Outcome) -> Verdict:
    request, parsed = question.request, question.parsed
    assert request
    match outcome:
        case Hit() if parsed:
            if question.scope is Scope.EXCHANGE:
                tokens.note(session, parsed, outcome)
            what = f"{parsed.content.method} {parsed.content.url}"
            return ToPlay(outcome.answer, what, outcome.line)
        case Reservation():
            return ToRecord(outcome, request.method, offline.without_needless_cookies(request))
        case Action.RENEW:
            return ToRecord(None, request.method, offline.without_needless_cookies(request))
        case Action.REPEAT if question.earlier:
            return ToPlay(question.earlier.answer, is_made_up=True)
        case Action.STAND_IN if parsed:
            target, may_record = target_of(request.url), session.mode.may_record
            answer = offline.answer_login(target, parsed.content.body, may_record=may_record)
            return ToPlay(answer, is_made_up=True) if answer else None
        case Action.SWALLOW:
            return ToPlay(local_answer(), is_made_up=True)
        case Action.EXPORT if offline.why_not_live(request):
            return ToPlay(local_answer(), is_made_up=True)
    return None


def _tell_of_model_call(session: AnySession) -> None:
    """A server of this process that calls one of our proxies is an app too."""
    if isinstance(session, Session) and is_on_a_loop():
        session.backlog.add(session.model_called)
    else:
        session.model_called()


def _may_be_shared_app(request: Request, endpoint: Endpoint) -> bool:
    """Whether it goes to what looks like a model server, but may be the shared proxy's app."""
    if proxies.shared_apps is None or is_from_an_app.get():
        return False
    return endpoint.may_be_an_app and _is_for_a_model(request, endpoint)


def _is_shared_app(endpoint: Endpoint) -> bool:
    apps = proxies.shared_apps
    return apps is not None and apps.is_app(endpoint.target.port)


def _is_for_a_model(request: Request, endpoint: Endpoint) -> bool:
    """A provider that we have never heard of is known only by what is sent to it."""
    target = endpoint.target
    if endpoints.is_model_path(target.path):
        return True
    if target.loopback:
        return endpoints.may_be_model_path(target.path) and names_a_model(request)
    return endpoint.scope is Scope.CAPTURE and request.method == "POST"
