"""Puts today's values into a recorded answer, in the place of those of the recording run."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence

from .._cassette.lines import Line
from .._generated import Ids
from .._model import Edit, Editor, without_overlaps
from .ids import mentions
from .masks import DECLARED, ID, PATTERN, PLACE, literal_spans
from .places import moved_folder_edits, moved_port_edits


def editor_for(
    line: Line,
    moved: Mapping[str, Mapping[str, str]],
    places: Mapping[str, Sequence[str]],
    port: int,
    recorded_ids: Ids,
) -> Editor | None:
    """`None` where today's values are the recorded ones."""
    ports: dict[str, str] = {}
    folders = []
    if line.volatile:
        if line.volatile.port and port and line.volatile.port != port:
            ports[str(line.volatile.port)] = str(port)
        for marker, old in line.volatile.places.items():
            new = places.get(moved.get(PLACE, {}).get(marker, marker))
            if not old or not new or new == old:
                continue
            if marker.startswith("<replay:port-"):
                ports[old[0]] = new[0]
            else:
                folders.append((old, new))
    new_ids = moved.get(ID, {})
    literals = {**moved.get(PATTERN, {}), **moved.get(DECLARED, {})}
    literals |= {
        _escaped(old): _escaped(new) for old, new in literals.items() if _escaped(old) != old
    }
    if not (ports or folders or new_ids or literals):
        return None

    shortest = min(map(len, literals), default=4)

    def edits(text: str) -> list[Edit]:
        if len(text) < min(shortest, 4):
            return []
        found = [
            Edit(start, end, new)
            for old, new in literals.items()
            if old in text
            for start, end in literal_spans(text, old)
        ]
        for old_forms, new_forms in folders:
            found += moved_folder_edits(text, old_forms, new_forms)
        if ports and ":" in text:
            found += moved_port_edits(text, ports)
        if new_ids and len(text) >= 8:
            found += [
                Edit(each.start, each.end, each.spell(new_ids[each.digits]))
                for each in mentions(text, [recorded_ids])
                if each.digits in new_ids
            ]
        return without_overlaps(found) if found else found

    return edits


def _escaped(text: str) -> str:
    return json.dumps(text)[1:-1]
