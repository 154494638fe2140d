"""A test's old cassette as vcrpy would load it: by the suite's own reader and filters."""

from __future__ import annotations

import contextlib
import copy
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .._support.errors import AgentReplayError
from . import document, reading, safe_yaml
from .filters import filtered_response
from .interaction import Interaction
from .options import Options


def load(path: Path, options: Options) -> list[Interaction]:
    """There are none if the file is missing. A persister may keep them under another name."""

    def entries(path: Path) -> list[Any]:
        try:
            found = reading.entries_of(_document(path, options))
            return [entry for each in found if (entry := _filtered(each, options))]
        except (AgentReplayError, OSError, ValueError):
            raise
        except Exception as error:  # Its message may quote the file, which may hold secrets.
            raise ValueError(f"the suite's own code raised {type(error).__name__}") from None

    if path.exists():
        return reading.read(path, entries)
    with contextlib.suppress(AgentReplayError):
        return reading.read(path, entries) if options.persister else []
    return []


def _document(path: Path, options: Options) -> Any:
    serializer = options.serializers.get(options.values.get("serializer") or "yaml")
    if options.persister:
        usual = SimpleNamespace(deserialize=safe_yaml.load)
        requests, responses = options.persister.load_cassette(str(path), serializer or usual)
        parts = "method", "uri", "body", "headers"
        requests = [{part: getattr(each, part) for part in parts} for each in requests]
        requests = [each | {"headers": dict(each["headers"])} for each in requests]
        return {"requests": requests, "responses": list(responses)}
    if serializer:
        return serializer.deserialize(path.read_text("utf-8-sig"))
    return document.load(path)


def _filtered(entry: Any, options: Options) -> Any:
    if not (isinstance(entry, dict) and isinstance(entry.get("response"), dict)):
        return entry or [entry]  # The reader says what is wrong with it.
    # A YAML alias shares one response between entries.
    response = filtered_response(copy.deepcopy(entry["response"]), options)
    return None if response is None else entry | {"response": response}
