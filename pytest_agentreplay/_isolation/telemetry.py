"""The flushing of exporters, which would send their traces when we can no longer answer."""

from __future__ import annotations

import contextlib
import sys
import threading
import weakref
from collections.abc import Callable, Iterator

_PATIENCE_SECONDS = 15


def flush_exporters() -> None:
    for flush in list(_flushes()):
        # In a thread, since an exporter that is let out may retry for long.
        thread = threading.Thread(target=_quietly, args=[flush], daemon=True)
        thread.start()
        thread.join(_PATIENCE_SECONDS)


def _flushes() -> Iterator[Callable[[], object]]:
    for module, name in (
        ("agents.tracing.setup", "GLOBAL_TRACE_PROVIDER"),
        ("opentelemetry.trace", "_TRACER_PROVIDER"),
        ("opentelemetry.metrics._internal", "_METER_PROVIDER"),
        ("opentelemetry._logs._internal", "_LOGGER_PROVIDER"),
    ):
        provider = getattr(sys.modules.get(module), name, None)
        if flush := getattr(provider, "force_flush", None):
            yield flush
    # A library's own provider is not the global one, but each batching processor has a thread.
    for thread in threading.enumerate() if "opentelemetry.sdk" in sys.modules else ():
        owner = getattr(getattr(thread, "_target", None), "__self__", None)
        is_batching = type(owner).__module__.startswith("opentelemetry.sdk.")
        if is_batching and (flush := getattr(owner, "force_flush", None)):
            yield flush
    agno = getattr(sys.modules.get("agno.api.api"), "_telemetry_dispatcher", None)
    if getattr(queue := getattr(agno, "_queue", None), "unfinished_tasks", 0):
        yield queue.join  # type: ignore[union-attr]
    if client_type := getattr(sys.modules.get("langsmith.client"), "Client", None):
        # langsmith keeps no list of its clients, but each has a thread that refers to it.
        for thread in threading.enumerate():
            for argument in getattr(thread, "_args", ()):
                client = argument() if isinstance(argument, weakref.ref) else None
                if isinstance(client, client_type):
                    yield client.flush


def _quietly(flush: Callable[[], object]) -> None:
    with contextlib.suppress(Exception):  # Lost telemetry is no reason to fail a run.
        flush()
