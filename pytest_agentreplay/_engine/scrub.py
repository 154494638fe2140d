"""The removal of secrets from a cassette that has been written, so that it still replays."""

from __future__ import annotations

import copy
from bisect import bisect_left, bisect_right
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import msgspec
from msgspec import Raw, structs

from .._cassette import writing
from .._cassette.lines import FinishedLine, HeadersLine, Key, Line, PartLine, Volatile, encode_line
from .._cassette.parts import Unreadable
from .._cassette.reading import Cassette, Row, cause_of, parse, rows
from .._cassette.rebuilding import Call, calls_of, rebuild, rekeyed
from .._cassette.responses import StoredResponse, as_map, as_pairs
from .._matching.stored import StoredForms
from .._secrets.secrets import Author, Secrets
from .._support.errors import AgentReplayError
from .._support.generated import Ids
from .._support.model import Editor, Response, apply_edits
from .._wire.canonical import content_hash, encode
from .._wire.rewrite import rewrite
from .storing import author_of, editor_for, note_secrets, redacted, redacted_base64, redacted_result


def scrub(path: Path, secrets: Secrets) -> bool:
    """Whether there was anything to take out."""
    try:
        return writing.rewrite(path, lambda data: scrubbed(data, path, secrets))
    except OSError as error:
        raise AgentReplayError(
            f"{path}: cannot take secrets out of the cassette: {cause_of(error, path)}."
        ) from None


def scrubbed(data: bytes, path: Path, secrets: Secrets) -> bytes | None:
    """The cassette without its secrets, or `None` if it holds none."""
    calls, hashes = _clean_calls(cassette := parse(data, path), secrets)
    if not hashes and not _leaking(rows(data), cassette, secrets):
        return None
    cassette = parse(result := rebuild(data, path, rekeyed(calls, hashes)), path)
    # Also where no call reaches: unreadable lines, the parts kept for them, declared values.
    clean = b"".join(_clean_row(row, cassette, secrets) + b"\n" for row in rows(result))
    if clean == result or not (cassette := parse(clean, path)).headers:
        return clean
    return rebuild(clean, path, calls_of(cassette))  # A changed response shares its headers again.


def leaking_rows(data: bytes, path: Path, secrets: Secrets) -> list[Row]:
    """The lines that hold a secret. There are some exactly if `scrub` would change the file."""
    _, hashes = _clean_calls(cassette := parse(data, path), secrets)
    every = rows(data)
    changed = [row for row in every if isinstance(row.line, Line) and row.line.key in hashes]
    return _leaking(every, cassette, secrets) or changed


def _leaking(every: list[Row], cassette: Cassette, secrets: Secrets) -> list[Row]:
    return [row for row in every if _clean_row(row, cassette, secrets) != row.data]


def _clean_calls(cassette: Cassette, secrets: Secrets) -> tuple[dict[Key, Call], dict[Key, str]]:
    """The calls with clean requests, and the new hashes of those that changed."""
    _learn(cassette, secrets)
    forms = StoredForms(secrets, None)
    calls, hashes, ids = calls_of(cassette), {}, [_ids_of(cassette)]
    for key, (line, content) in calls.items():
        if content is None or (clean := forms.of(content)).content == content:
            continue
        # By these, a machine that does not know the secret can still match the request.
        volatile = copy.deepcopy(line.volatile) or Volatile()
        note_secrets(volatile, clean, secrets, ids)
        calls[key] = structs.replace(line, volatile=volatile), clean.content
        hashes[key] = content_hash(clean.content)
    return calls, hashes


def _ids_of(cassette: Cassette) -> Ids:
    ids = Ids()
    for line in cassette.answers.values():
        for digits in line.volatile.ids if line.volatile else ():
            ids.add(digits)
    return ids


def _learn(cassette: Cassette, secrets: Secrets) -> None:
    """A secret that one call gives away may stand in any other."""
    lines, forms = cassette.lines, StoredForms(secrets, None)
    for volatile in filter(None, (line.volatile for line in lines)):
        secrets.know_stand_ins(volatile.stand_ins + volatile.secrets)
    for shared in cassette.headers.values():
        secrets.learn_response(_shared_headers(shared))
    for line in lines:
        # The request comes first, or a secret that the model repeats would count as made up.
        if content := cassette.content(line):
            secrets.learn_headers(content.headers.items())
            forms.of(content)
        if response := _response(line):
            secrets.learn_response(response, _author(line, response, cassette))
        if line.result:
            secrets.learn_response(Response(200, body=bytes(line.result)))


def _author(line: Line, response: Response | None, cassette: Cassette) -> Author:
    content = cassette.content(line)
    return author_of(content, response) if content and response else Author.SERVICE


def _response(line: Line) -> Response | None:
    try:
        return line.response.restore() if line.response else None
    except ValueError:
        return None


def _shared_headers(line: HeadersLine) -> Response:
    """An open place is empty here."""
    return Response(200, tuple((name, value or "") for name, value in as_pairs(line.headers)))


def _clean_row(row: Row, cassette: Cassette, secrets: Secrets) -> bytes:
    old = row.line
    if old is None or (isinstance(old, Line) and old.response and _response(old) is None):
        return _clean_json(row.data, secrets.word_edits)
    line = structs.replace(old)
    match line:
        case Line():
            _clean_answer(line, _author(line, _response(line), cassette), secrets)
        case PartLine():
            _clean_part(line, cassette, secrets)
        case HeadersLine():
            _clean_headers(line, secrets)
        case FinishedLine():
            line.owner = secrets.redact(line.owner)
    return row.data if structs.astuple(line) == structs.astuple(old) else encode_line(line)[:-1]


def _clean_headers(line: HeadersLine, secrets: Secrets) -> None:
    shared = _shared_headers(line)
    clean = redacted(shared, secrets, secrets.edits)
    if clean != shared:
        pairs = zip(as_pairs(line.headers), clean.headers, strict=True)
        line.headers = as_map([(name, old and new) for (name, old), (_, new) in pairs])


def _clean_part(line: PartLine, cassette: Cassette, secrets: Secrets) -> None:
    if line.items:
        line.items = Raw(_clean_json(_clean_text_lines(bytes(line.items), secrets), secrets.edits))
    if line.text:
        # A secret may straddle its pieces, and a piece alone may only look like one.
        whole = _whole_text(line, cassette)
        if (clean := _clean_json(whole, secrets.edits)) != whole:
            line.text = Raw(clean)


def _clean_answer(line: Line, author: Author, secrets: Secrets) -> None:
    editor = editor_for(author, secrets)
    line.phase = secrets.redact(line.phase)
    if response := _response(line):
        clean = redacted(
            replace(response, body=redacted_base64(response.body, secrets)), secrets, editor
        )
        line.response = line.response if clean == response else StoredResponse.of(clean)
    if line.result:
        result = bytes(line.result)
        with suppress(ValueError, RecursionError):  # A damaged one is still cleaned as text.
            result = redacted_result(result, secrets, editor)
        line.result = Raw(_clean_json(result, editor))
    if line.error:
        line.error = replace(line.error, message=secrets.redact(line.error.message))
    if line.request:
        line.request = Raw(_clean_json(bytes(line.request), editor))
    if editor.stand_ins:
        known = line.volatile or Volatile()
        stand_ins = list(dict.fromkeys([*known.stand_ins, *editor.stand_ins]))
        line.volatile = structs.replace(known, stand_ins=stand_ins)
    if volatile := line.volatile:
        line.volatile = structs.replace(
            volatile,
            env={name: secrets.redact(value) for name, value in volatile.env.items()},
            declared={
                index: apply_edits(value, editor(value))
                for index, value in volatile.declared.items()
            },
            unveiled={
                stand_in: apply_edits(value, editor(value))
                for stand_in, value in volatile.unveiled.items()
            },
            renamed=[pair for pair in volatile.renamed if not any(map(secrets.edits, pair))],
        )


def _whole_text(line: PartLine, cassette: Cassette) -> bytes:
    """The `text` of a part as one piece, or as it is if it cannot be put together."""
    with suppress(Unreadable):
        if line.id in cassette.parts and cassette.parts[line.id].text == line.text:
            return encode([cassette.reader.value("text", line.id)])
    return bytes(line.text)


def _clean_json(data: bytes, editor: Editor) -> bytes:
    return rewrite(data, "application/json", editor)


def _clean_text_lines(items: bytes, secrets: Secrets) -> bytes:
    """A part holds a long text line by line, and a private key spans many of those."""
    try:
        segments = msgspec.json.decode(items, type=list[_TextSegment])
    except (msgspec.MsgspecError, ValueError, RecursionError):
        return items
    changed = False
    for segment in segments:
        whole = "".join(segment.add)
        ends = list(accumulate(map(len, segment.add)))
        for start, end, word in secrets.edits(whole):
            if "\n" in whole[start:end]:
                # Other parts copy by position, so each line keeps its place.
                for index in range(bisect_right(ends, start), bisect_left(ends, end) + 1):
                    segment.add[index], changed = word + "\n", True
    return msgspec.json.encode(segments) if changed else items


class _TextSegment(msgspec.Struct, omit_defaults=True):
    """A piece of a part that holds lines of text."""

    copy: tuple[str, int, int] | None = None
    add: list[str] = []
    parts: dict[str, Raw] = {}
