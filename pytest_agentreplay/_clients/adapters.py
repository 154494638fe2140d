"""The list of adapters, by the module whose import brings each in.

Each has `patch(module, patches)`, and is imported only once the user's code
has imported its client.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import platform
import sys
from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING

from .._engine.context import serving
from .._engine.playback import last_replayed, retry_is_next
from .._engine.runtime import runtime
from .._isolation import guard, numbering, ports, sleeps, threads
from .._support.errors import AgentReplayError
from .._support.model import Mode
from .._support.patching import Patches
from . import servers
from .proxy import spawning

if TYPE_CHECKING:
    from .._engine.session import AnySession

# requests and botocore send through urllib3. aiobotocore and the httpx transports that SDKs build
# on aiohttp send through aiohttp.
ADAPTERS = {
    "httpx": ".httpx",
    "httpx2": ".httpx",
    "urllib3": ".urllib3",
    "urllib.request": ".urllib",
    "http.client": ".plain_http",
    "httplib2": ".plain_http",
    "aiohttp": ".aiohttp",
    "lm15.transports": ".lm15",
    "dspy._vendor.lm15.transports": ".lm15",
    "websockets.client": ".websockets",
    "websockets.asyncio.client": ".websockets",
    "websockets.sync.client": ".websockets",
    "mcp.client.stdio": ".mcp.adapter",
    "grpc._channel": ".grpc.sync",
    "grpc.aio._channel": ".grpc.aio",
    "curl_cffi": ".native.libcurl",
    "pycurl": ".native.libcurl",
    "primp": ".native.primp",
    "litellm.rust_bridge.runtime": ".native.litellm",
    # These record nothing.
    "google.auth": ".._isolation.cloud",
    "azure.identity": ".._isolation.cloud",
    "azure.identity.aio": ".._isolation.cloud",
    "uvloop": ".._isolation.loops",
    "asyncio.windows_events": ".._isolation.loops",
    "psycopg.generators": ".._isolation.native",
    "anthropic": ".._isolation.foundry",
    "anthropic._client": ".._isolation.anthropic_key",
    "vcr.cassette": ".recorders",
    "cassetter._state": ".recorders",
    **dict.fromkeys(servers.MODULES, ".servers"),
}
# A module that has been renamed is never imported, so its package is asked whether it still has it.
_INNER_MODULES = {
    "cassetter": ["cassetter._state"],
    "grpc": ["grpc._channel", "grpc.aio._channel"],
    "mcp": ["mcp.client.stdio"],
    "psycopg": ["psycopg.generators"],
}


@contextlib.contextmanager
def intercepting() -> Iterator[None]:
    """Within, every client is patched, now or when it is imported."""
    with runtime.patched(runtime.generated.watch), runtime.patched(_patch_all), own_marks():
        yield


def intercept_what_has_loaded() -> None:
    """Within `intercepting`, once the project's own code has had its chance to patch and import."""
    runtime.bring_to_the_top(_patch_all)


@contextlib.contextmanager
def own_marks() -> Iterator[None]:
    """What the patches note in this context within, they have forgotten at its end."""
    port, replayed, is_next = serving.get(), last_replayed.get(), retry_is_next.get()
    last_replayed.set(None)
    retry_is_next.set(False)
    try:
        yield
    finally:  # Not by `reset`: a fixture may end in another context.
        serving.set(port)
        last_replayed.set(replayed)
        retry_is_next.set(is_next)


def _patch_all(patches: Patches) -> None:
    guard.patch(patches)
    ports.patch(patches)
    sleeps.patch(patches)
    spawning.patch(patches)
    threads.patch(patches)
    numbering.patch(patches)
    for client, adapter in ADAPTERS.items():
        patches.on_import(client, partial(_patch, adapter, patches))
    for package in _INNER_MODULES:
        patches.on_import(package, partial(_look_for_inner_modules, package, patches))


def _patch(adapter: str, patches: Patches, client: ModuleType) -> None:
    try:
        importlib.import_module(adapter, __package__).patch(client, patches)
    except (AttributeError, ImportError) as error:
        _note_unsupported(client.__name__.partition(".")[0], str(error), patches)


def _look_for_inner_modules(package: str, patches: Patches, module: ModuleType) -> None:
    for name in _INNER_MODULES[package]:
        # What has no version is a mock, or a folder of the user's that happens to have the name.
        if not _exists(name) and _version_of(package):
            _note_unsupported(package, f"it has no module {name}", patches)


def _exists(module: str) -> bool:
    try:
        return module in sys.modules or importlib.util.find_spec(module) is not None
    except (AttributeError, ImportError, ValueError):
        return False


def _note_unsupported(package: str, cause: str, patches: Patches) -> None:
    """Have each covered test fail from now on. Other tests may use the package as it is."""
    error = AgentReplayError(
        f"Cannot intercept {package} {_version_of(package)}, so its calls would go out live: "
        f"{cause}. Upgrade pytest-agent-replay, or install a version of {package} that it supports."
    )

    def is_needed_by(session: AnySession) -> bool:
        # Most who have the mcp package list no server, and then nothing of it is intercepted.
        return session.mode is not Mode.OFF and (package != "mcp" or bool(session.settings.mcp))

    def check(session: AnySession) -> None:
        if is_needed_by(session):
            raise AgentReplayError(*error.args)

    patches.put(runtime, "client_checks", (*runtime.client_checks, check))
    session = runtime.current()
    if session and is_needed_by(session):
        raise session.refuse(error) from None


def _version_of(package: str) -> str:
    from importlib import metadata

    if package in sys.stdlib_module_names:
        return f"of Python {platform.python_version()}"
    version = getattr(sys.modules.get(package), "__version__", None)
    if isinstance(version, str):
        return version
    distributions = metadata.packages_distributions().get(package)
    return metadata.version(distributions[0]) if distributions else ""
