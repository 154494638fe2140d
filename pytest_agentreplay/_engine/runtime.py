"""The runtime, which has the cassettes in force and the patches. Imported in every run.

A test's cassette is open for the whole process, so a call from any thread, pool or loop belongs
to the test that is running when it is sent. A `use_cassette` block also marks its own context,
so that blocks which run side by side keep their calls apart.
"""

from __future__ import annotations

import _thread
import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple, Protocol

from .._support import clock  # noqa: F401  It takes the time before a test can freeze that.
from .._support.folders import Folders
from .._support.generated import GeneratedIds
from .._support.patching import Patches

if TYPE_CHECKING:
    from pathlib import Path

    from pluggy import HookRelay

    from .._providers.variables import Placeholders
    from .._support.settings import Settings
    from .file import CassetteFile
    from .outside import Outside
    from .parent import ParentProcess
    from .session import AnySession, Observer, Session


class Verifier(Protocol):
    """What records a block's calls anew, and compares them with its cassette."""

    def throwaway_for(self, path: Path) -> CassetteFile | None:
        """`None` for a cassette that is not one of the project's."""

    def compare(self, session: Session, who: str) -> None: ...


class Project(NamedTuple):
    """What a pytest run shares with the `use_cassette` blocks within it."""

    settings_and_hooks: Callable[[], tuple[Settings, HookRelay]]
    opened_by_hand: set[str]
    """The real paths of their cassettes."""
    observers: list[Observer]
    """Those that follow every session of the run, as its budget does."""
    verifier: Verifier | None = None


class Runtime:
    """The state of this process: which cassettes are in force, and what is patched for them."""

    def __init__(self) -> None:
        self.project: Project | None = None
        self.folders = Folders()
        self.generated = GeneratedIds(self.is_left_alone)
        self.outside: Outside | None = None
        """It takes the calls that no cassette is open for."""
        self.parent: ParentProcess | None = None
        """In a child process. Its sessions are in force where none of ours is."""
        self.own: ContextVar[Session | None] = ContextVar("agent_replay_own", default=None)
        """The session of the `use_cassette` block that this context is in."""
        self.client_checks: tuple[Callable[[Session], None], ...] = ()
        """One for each client that we cannot intercept. It raises if a session needs that."""

        self._sessions: list[Session | None] = []
        self._lock = _thread.RLock()  # As `native_lock`, without one more import in every run.
        self._patches: dict[object, tuple[int, Patches]] = {}
        self._placeholders: list[Placeholders] = []
        self._blocks = 0
        self._is_in_a_test = False

    @property
    def sessions(self) -> list[Session | None]:
        """The last is in force. `None` stands for a test or fixture that is left alone."""
        return list(self._sessions)

    @property
    def innermost(self) -> Session | None:
        last = self._sessions[-1:]
        return last[0] if last else None

    def current(self) -> AnySession | None:
        """The session that a call from here belongs to."""
        session = self.own.get()
        if session is not None and not session.closed:
            return session
        # A worker that was forked by a test that is left alone still has that test's `None`.
        if self.parent and not any(self._sessions):
            return self.parent.current()
        session = self.innermost
        # A forked child that goes on with the run may put a copy in force, for a wide fixture.
        return session.original if session else None

    def is_left_alone(self) -> bool:
        """Whether a test is running, and no cassette is in force."""
        return self._is_in_a_test and not self.parent and not any(self._sessions)

    def patches_apply(self, /, *args: object, **keywords: object) -> bool:
        """The condition of every patch that names none of its own."""
        return not self.is_left_alone() or self.is_under_a_ban()

    def is_under_a_ban(self) -> bool:
        """Whether no cassette is open here, and children may not call some address."""
        ban = self.outside.ban if self.outside else None
        return ban is not None and ban.reaches_children and self.current() is None

    @contextlib.contextmanager
    def in_a_test(self, is_in_one: bool) -> Iterator[None]:
        """Around a test. With `False`, around what may serve later tests, as a wide fixture may."""
        outer, self._is_in_a_test = self._is_in_a_test, is_in_one
        try:
            yield
        finally:
            self._is_in_a_test = outer

    def check_clients(self, session: Session) -> None:
        """Raise if the calls of a client that has been imported would pass `session` by."""
        for check in self.client_checks:
            check(session)

    def forget_sessions(self) -> None:
        """In a forked child, which leaves them to its parent."""
        self._sessions, self._lock = [], _thread.RLock()
        self.own.set(None)

    @contextlib.contextmanager
    def in_force(self, session: Session | None) -> Iterator[None]:
        # A wide fixture is checked at its set-up alone, since its teardown must always run.
        if self.client_checks and session and not session.is_wide:
            self.check_clients(session)
        sessions = self._sessions
        sessions.append(session)
        try:
            yield
        finally:
            with self._lock:  # Blocks in threads end in any order.
                del sessions[max(i for i, s in enumerate(sessions) if s is session)]

    @contextlib.contextmanager
    def patched(self, patch: Callable[[Patches], None]) -> Iterator[None]:
        """The first to enter with `patch` applies it, and the last to leave undoes it."""
        try:
            with self._lock:
                users, patches = self._patches.get(patch) or (0, Patches(self.patches_apply))
                self._patches[patch] = users + 1, patches
                if not users:
                    patch(patches)
            yield
        finally:
            with self._lock:
                users, patches = self._patches.pop(patch)
                if users > 1:
                    self._patches[patch] = users - 1, patches
                else:
                    patches.undo()

    def bring_to_the_top(self, patch: Callable[[Patches], None]) -> None:
        """Have `patch`, which is applied, hold for all that has been loaded so far.

        A conftest.py may have replaced our functions, or have imported the originals by name.
        """
        with self._lock:
            _, patches = self._patches[patch]
            if patches.have_been_replaced():
                patches.undo()
                patch(patches)
            patches.reach_imported_names()

    @contextlib.contextmanager
    def with_placeholders(self, placeholders: Placeholders) -> Iterator[None]:
        """Blocks may overlap, so the placeholders of each stay until the last has ended."""
        with self._lock:
            self._blocks += 1
            self._placeholders.append(placeholders)
            placeholders.set()
        try:
            yield
        finally:
            with self._lock:
                self._blocks -= 1
                while self._placeholders and not self._blocks:
                    self._placeholders.pop().unset()


runtime = Runtime()
