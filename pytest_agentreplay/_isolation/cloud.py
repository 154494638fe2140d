"""Google's and Azure's logins: never recorded, real where a call may go live, else a stand-in.

Each machine logs in in a way of its own (a file, a command, a metadata service), and only once a
process, so the seam is the library's and not HTTP.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

from .._engine.handler import live
from .._engine.runtime import runtime
from .._providers.known.azure import ENTRA_ID
from .._providers.known.google import has_google_login
from .._providers.variables import LISTED_IN, placeholder
from .._secrets.stand_ins import REDACTED
from .._support.model import Mode
from .._support.patching import Patches


def patch(module: Any, patches: Patches) -> None:
    if module.__name__ == "google.auth":
        patches.set(module, "default", _google_login(module.default))
        return
    for name in module.__all__:
        credential = getattr(module, name)
        for method in "get_token", "get_token_info":
            if hasattr(credential, method):
                patches.set(credential, method, _azure_login(getattr(credential, method), method))


def _google_login(default: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(default)
    def found_or_stand_in(*args: Any, **keywords: Any) -> Any:
        offline = _is_offline()
        if offline and not has_google_login():
            return _google_stand_in()
        try:
            with contextlib.nullcontext() if offline else live():
                return default(*args, **keywords)
        except import_module("google.auth.exceptions").DefaultCredentialsError:
            # A login that is broken is worth its own error where it is needed.
            if offline or (LISTED_IN in os.environ and not has_google_login()):
                return _google_stand_in()
            raise

    return found_or_stand_in


def _google_stand_in() -> tuple[Any, str]:
    def refresh(credentials: Any, request: Any = None) -> None:
        credentials.token = placeholder("GOOGLE_APPLICATION_CREDENTIALS")

    base = import_module("google.auth.credentials").Credentials
    credentials = type("StandIn", (base,), {"refresh": refresh, "quota_project_id": None})()
    credentials.refresh()
    project = os.environ.get("GOOGLE_CLOUD_PROJECT") or placeholder("GOOGLE_CLOUD_PROJECT")
    return credentials, project


def _azure_login(get: Callable[..., Any], method: str) -> Callable[..., Any]:
    def stand_in() -> Any:
        credentials = import_module("azure.core.credentials")
        kind = credentials.AccessToken if method == "get_token" else credentials.AccessTokenInfo
        return kind(REDACTED, int(time.time()))  # It has ended, so a live call asks again.

    def token(*args: Any, **keywords: Any) -> Any:
        if _is_offline(unless_live=ENTRA_ID):
            return stand_in()
        with live():
            return get(*args, **keywords)

    async def async_token(*args: Any, **keywords: Any) -> Any:
        if _is_offline(unless_live=ENTRA_ID):
            return stand_in()
        with live():
            return await get(*args, **keywords)

    return functools.wraps(get)(async_token if inspect.iscoroutinefunction(get) else token)


def _is_offline(unless_live: str = "") -> bool:
    session = runtime.current()
    if session is None or session.mode is Mode.OFF:
        return False
    if unless_live and any(r.covers_host(unless_live, 443) for r in session.settings.live_hosts):
        return False
    return not session.may_go_live()
