"""The list of adapters, by the module whose import brings each in.

Each has `patch(module, patches)`, and is imported only once the user's code
has imported its client.
"""

from __future__ import annotations

import importlib
from contextlib import AbstractContextManager
from functools import partial
from types import ModuleType

from .._engine.runtime import runtime
from .._isolation import guard, ports, sleeps
from .._support import generated
from .._support.errors import AgentReplayError
from .._support.patching import Patches
from . import servers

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
    # These record nothing.
    "google.auth": ".._isolation.cloud",
    "azure.identity": ".._isolation.cloud",
    "azure.identity.aio": ".._isolation.cloud",
    "uvloop": ".._isolation.loops",
    "asyncio.windows_events": ".._isolation.loops",
    "psycopg.generators": ".._isolation.native",
    "anthropic": ".._isolation.foundry",
    "grpc._channel": ".._isolation.native",
    "grpc.aio._channel": ".._isolation.native",
    "litellm.rust_bridge.runtime": ".._isolation.native",
    "vcr.cassette": ".recorders",
    "cassetter._state": ".recorders",
}


def _patch_all(patches: Patches) -> None:
    generated.watch(runtime.generated, patches)
    guard.patch(patches)
    ports.patch(patches)
    sleeps.patch(patches)
    servers.patch(patches)
    for client, adapter in ADAPTERS.items():
        patches.on_import(client, partial(_patch, adapter, patches))


def intercepting() -> AbstractContextManager[None]:
    return runtime.patched(_patch_all)


def _patch(adapter: str, patches: Patches, client: ModuleType) -> None:
    try:
        importlib.import_module(adapter, __package__).patch(client, patches)
    except (AttributeError, ImportError) as error:
        package = client.__name__.partition(".")[0]
        version = getattr(importlib.import_module(package), "__version__", "")
        raise AgentReplayError(
            f"Cannot intercept {package} {version}, so its calls would go out live: {error}. "
            f"Upgrade pytest-agent-replay, or install a version of {package} that it supports."
        ) from error
