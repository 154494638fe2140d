import base64
import json
import random

import pytest

from pytest_agentreplay._wire.eventstream import Frame, encode
from pytest_agentreplay._wire.payloads import json_payloads

DOCUMENTS = [{"text": "é\u2028"}, {"list": [{"a": 1}, {"b": "}]"}]}, {"n": 10**30}]
LINES = [json.dumps(document, ensure_ascii=False).encode() for document in DOCUMENTS]
CHUNK = b"\x0b:event-type\7\0\5chunk"
BODIES = {
    "sse": b"".join(b"event: e\r\ndata: %s\r\n\r\n" % line for line in LINES) + b"data: [DONE]\n\n",
    "sse without blank lines": b"".join(b"data: %s\n" % line for line in LINES),
    "ndjson": b"\xef\xbb\xbf" + b"\r\n\r\n".join(LINES),
    "array": json.dumps(DOCUMENTS, indent=2).encode(),
    "invoke": encode(Frame(CHUNK, b'{"bytes":"%s"}' % base64.b64encode(line)) for line in LINES),
}
each_body = pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)


@each_body
@pytest.mark.parametrize("content_type", ["", "application/json", "text/event-stream"])
def test_the_documents_are_found_under_any_content_type(body, content_type):
    assert json_payloads(body, content_type) == DOCUMENTS


@each_body
def test_a_cut_gives_the_documents_before_it(body):
    found = [json_payloads(body[:size], "") for size in range(len(body) + 1)]
    assert all(some == DOCUMENTS[: len(some)] for some in found)
    counts = [len(some) for some in found]
    assert counts == sorted(counts)
    assert set(counts) == {0, 1, 2, 3}


def test_plain_json_is_one_document_and_other_text_is_none():
    assert json_payloads(b'{\n"a": Infinity}', "") == [{"a": float("inf")}]
    assert json_payloads(b"<html>", "application/json") == []
    assert json_payloads(b"[" * 100_000, "") == []


def test_a_frame_is_named_by_its_event_or_exception():
    frames = [Frame(CHUNK, b'{"a":1}'), Frame(b"\x0f:exception-type\7\0\4slow", b"{}")]
    assert json_payloads(encode(frames), "") == [{"chunk": {"a": 1}}, {"slow": {}}]


@each_body
def test_damage_never_crashes(body):
    rng = random.Random(5)
    for _ in range(500):
        damaged = bytearray(body)
        for _ in range(3):
            damaged[rng.randrange(len(body))] = rng.choice(b'\n\r"\\{}[],\xff\0')
        assert isinstance(json_payloads(bytes(damaged), ""), list)
