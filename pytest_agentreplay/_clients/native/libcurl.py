"""The adapter for curl_cffi and pycurl, which both wrap libcurl.

A handle does not tell its options, so they are noted as they are set. Just before a transfer, ours
take the place of those that say how to reach the host, and the proxy goes by the handle's own.
"""

from __future__ import annotations

import contextlib
import ctypes
import enum
import gc
import os
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote

from ..._engine.runtime import runtime
from ..._support.patching import Patches, always, rely_on
from ..proxy.route import Browser, Route
from .entering import entry_for

_NOTES = "_agent_replay_options"
_IS_STEERED, _BROWSER, _WATCHER = "steered", "browser", "watcher"


class _Option(enum.IntEnum):
    """libcurl's own numbers."""

    URL = 10002
    PROXY = 10004
    PROXYPORT = 59
    PROXYTYPE = 101
    PROXYUSERPWD = 10006
    PROXYUSERNAME = 10175
    PROXYPASSWORD = 10176
    NOPROXY = 10177
    CAINFO = 10065
    SSL_VERIFYPEER = 64
    UNIX_SOCKET_PATH = 10231
    ABSTRACT_UNIX_SOCKET = 10264


_NOTED = frozenset(_Option)
_SCHEMES = {2: "https", 3: "https", 4: "socks4", 5: "socks5", 6: "socks4a", 7: "socks5h"}
"""By the value of `PROXYTYPE`."""

Notes = dict[object, Any]


def patch(module: Any, patches: Patches) -> None:
    if module.__name__ == "pycurl":
        _patch_pycurl(module, patches)
    else:
        _patch_curl_cffi(module, patches)


def _patch_curl_cffi(module: Any, patches: Patches) -> None:
    rely_on(module.Curl, "_cacert", "_ensure_cacert")
    handles = _Handles(module.Curl.setopt, module.ffi.NULL)
    ensure_cacert, impersonate = module.Curl._ensure_cacert, module.Curl.impersonate

    def before_a_transfer(handle: Any) -> None:
        """Both `perform` and the async `add_handle` come through here."""
        ensure_cacert(handle)
        handles.steer(handle)

    def impersonate_and_note(handle: Any, target: str, *args: Any, **keywords: Any) -> Any:
        handles.notes(handle)[_BROWSER] = Browser("curl_cffi", target)
        return impersonate(handle, target, *args, **keywords)

    handles.watch(module.Curl, patches)
    patches.set(module.Curl, "impersonate", impersonate_and_note, when=always)
    patches.set(module.Curl, "_ensure_cacert", before_a_transfer, when=always)


def _patch_pycurl(module: Any, patches: Patches) -> None:
    real = type(module.Curl().duphandle())  # pytest-recording puts a wrapper under the name.
    curl, multi = _Opened(real), _Opened(module.CurlMulti)
    handles = _Handles(curl.setopt, None)

    def steering(start: Callable[..., Any], place: int) -> Callable[..., Any]:
        def steer_and_start(*args: Any, **keywords: Any) -> Any:
            if len(args) > place and isinstance(args[place], real):
                handles.steer(args[place])
            return start(*args, **keywords)

        return steer_and_start

    handles.watch(curl, patches)
    patches.set(curl, "setopt_string", handles.noting(curl.setopt_string), when=always)
    patches.set(curl, "unsetopt", handles.noting(curl.unsetopt), when=always)
    for name in "perform", "perform_rb", "perform_rs":
        patches.set(curl, name, steering(getattr(curl, name), 0), when=always)
    patches.set(multi, "add_handle", steering(multi.add_handle, 1), when=always)


class _Opened:
    """A class from C, with attributes that can be set.

    A subclass in its place would miss the handles and names that were made before we were active.
    """

    def __init__(self, owner: type) -> None:
        vars(self).update(_owner=owner, __name__=owner.__name__)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._owner, name)

    def __setattr__(self, name: str, value: object) -> None:
        gc.get_referents(vars(self._owner))[0][name] = value
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(self._owner))


class _Handles:
    """The handles of one of the two packages. `null` is the value that takes an option back."""

    def __init__(self, setopt: Callable[..., Any], null: object) -> None:
        self._setopt = setopt
        self._null = null
        self._steered: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def notes(self, handle: Any) -> Notes:
        if not hasattr(handle, _NOTES):
            setattr(handle, _NOTES, {})
        notes: Notes = getattr(handle, _NOTES)
        if notes.get(_WATCHER) is not self:  # Between two `use_cassette` blocks, nobody watches.
            notes.pop(_Option.URL, None)
            notes[_WATCHER] = self
        return notes

    def watch(self, owner: Any, patches: Patches) -> None:
        """Note the options of each handle. One that any test set up may serve a covered one."""
        reset, duphandle = owner.reset, owner.duphandle

        def reset_and_forget(handle: Any) -> Any:
            self.notes(handle).clear()
            return reset(handle)

        def duplicate(handle: Any) -> Any:
            copy = duphandle(handle)
            setattr(copy, _NOTES, dict(self.notes(handle)))
            return copy

        patches.set(owner, "setopt", self.noting(owner.setopt), when=always)
        patches.set(owner, "reset", reset_and_forget, when=always)
        patches.set(owner, "duphandle", duplicate, when=always)

    def noting(self, setopt: Callable[..., Any]) -> Callable[..., Any]:
        def set_and_note(handle: Any, *args: Any, **keywords: Any) -> Any:
            result = setopt(handle, *args, **keywords)
            option, value, *_ = *args, *keywords.values(), None  # `unsetopt` takes no value.
            if option in _NOTED:
                self.notes(handle)[option] = _plain(value)
            return result

        return set_and_note

    def steer(self, handle: Any) -> None:
        """Point it at the proxy, or back at where its owner had it."""
        notes = self.notes(handle)
        is_local = notes.get(_Option.UNIX_SOCKET_PATH) or notes.get(_Option.ABSTRACT_UNIX_SOCKET)
        entry = None if is_local else entry_for(notes.get(_Option.URL) or "", _route_of(notes))
        if entry is None:
            self._restore(handle)
            return
        ours = {_Option.PROXY: entry.url, _Option.NOPROXY: "", _Option.CAINFO: entry.bundle}
        self._set(handle, {**ours, _Option.PROXYTYPE: 0})
        notes[_IS_STEERED], self._steered[id(handle)] = True, handle
        if session := runtime.current():
            session.follow(self)

    def save_as_it_stands(self) -> None:
        """Restore the handles as a cassette closes. We may not see their next transfer."""
        for handle in list(self._steered.values()):
            with contextlib.suppress(Exception):  # It is closed, or in use in another thread.
                self._restore(handle)

    def _restore(self, handle: Any) -> None:
        notes = self.notes(handle)
        if not notes.get(_IS_STEERED):
            return
        route, options = _route_of(notes), {_Option.PROXY: notes.get(_Option.PROXY)}
        options[_Option.PROXYTYPE] = notes.get(_Option.PROXYTYPE) or 0
        # These two cannot be given their defaults back, so they get what those come to.
        options[_Option.NOPROXY], options[_Option.CAINFO] = route.no_proxy, route.usual_roots()
        self._set(handle, options)
        notes[_IS_STEERED] = False

    def _set(self, handle: Any, options: dict[_Option, Any]) -> None:
        for option, value in options.items():
            self._setopt(handle, int(option), self._null if value is None else value)


def _plain(value: object) -> str | int | None:
    if isinstance(value, bytes):
        return os.fsdecode(value)
    return value if isinstance(value, str | int) else None


def _route_of(notes: Notes) -> Route:
    route = Route.of(os.environ)
    if notes.get(_Option.NOPROXY) is not None:
        route = replace(route, no_proxy=notes[_Option.NOPROXY])
    if notes.get(_Option.PROXY) is not None:
        route = route.through(_proxy_of(notes), route.no_proxy)
    if roots := notes.get(_Option.CAINFO):
        route = route.trusting(roots)
    return replace(
        route, verifies=notes.get(_Option.SSL_VERIFYPEER) != 0, browser=notes.get(_BROWSER)
    )


def _proxy_of(notes: Notes) -> str:
    """The one URL that several options add up to."""
    scheme, _, address = notes[_Option.PROXY].rstrip("/").rpartition("://")
    if not address:
        return ""
    if notes.get(_Option.PROXYPORT) and not address.rpartition(":")[2].isdecimal():
        address += f":{notes[_Option.PROXYPORT]}"
    user, _, password = map(unquote, (notes.get(_Option.PROXYUSERPWD) or "").partition(":"))
    user = notes.get(_Option.PROXYUSERNAME) or user
    password = notes.get(_Option.PROXYPASSWORD) or password
    if user and "@" not in address:
        address = f"{quote(user, safe='')}:{quote(password, safe='')}@{address}"
    return f"{scheme or _SCHEMES.get(notes.get(_Option.PROXYTYPE, 0), 'http')}://{address}"
