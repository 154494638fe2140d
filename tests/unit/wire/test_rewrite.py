import base64
import json
import random
import re

import pytest
from botocore.eventstream import EventStreamBuffer

from pytest_agentreplay._support.model import Edit
from pytest_agentreplay._wire import eventstream
from pytest_agentreplay._wire.payloads import json_payloads
from pytest_agentreplay._wire.rewrite import rewrite

OLD, NEW = "C:\\old/é😀dir", '/new "dir"\n\\ü'


def replacing(pattern, new):
    return lambda text: [Edit(*match.span(), new) for match in re.finditer(pattern, text)]


EDITOR = replacing(re.escape(OLD), NEW)
HIDE = replacing(r"\bsecret\b", "X")


def sse(events, end="\n"):
    return "".join(f"event: e{end}data: {json.dumps(e)}{end}{end}" for e in events).encode()


def multiline_sse(events):
    texts = [json.dumps(event, indent=1).replace("\n", "\r\ndata: ") for event in events]
    return "".join(f"data: {text}\r\n\r\n" for text in texts).encode()


def ndjson(events):
    return "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events).encode()


def array(events):
    return json.dumps(events, indent=2).encode()


def frames(events):
    headers = b"\x0b:event-type\7\0\5chunk"
    return eventstream.encode(eventstream.Frame(headers, json.dumps(e).encode()) for e in events)


def invoke(events):
    chunks = [base64.b64encode(json.dumps(event).encode()).decode() for event in events]
    return frames([{"bytes": chunk, "p": "abc"} for chunk in chunks])


FRAMINGS = [sse, lambda events: sse(events, "\r"), multiline_sse, ndjson, array, frames, invoke]
DIALECTS = {
    "chat": lambda text, n: {
        "id": "c1",
        "choices": [
            {"delta": {"tool_calls": [{"function": {"arguments": text}, "index": n}]}, "index": 0}
        ],
    },
    "responses": lambda text, n: {"type": "x.delta", "delta": text, "output_index": n},
    "realtime": lambda text, n: {"item_id": f"item_{n}", "delta": text},
    "anthropic": lambda text, n: {"index": n, "delta": {"partial_json": text}},
    "gemini": lambda text, n: {
        "candidates": [{"content": {"parts": [{"text": text}]}, "index": n}]
    },
    "converse": lambda text, n: {"contentBlockIndex": n, "delta": {"toolUse": {"input": text}}},
}
each_framing = pytest.mark.parametrize("framing", FRAMINGS)


@each_framing
@pytest.mark.parametrize("event", DIALECTS.values(), ids=DIALECTS)
def test_a_value_split_anywhere_is_rewritten_while_another_call_interleaves(framing, event):
    def stream(first, second):
        return framing([event("a " + first, 0), event("other", 1), event(second + " z", 0)])

    new = NEW.replace("ü", "u")  # ASCII, so that every framing spells it as we do.
    editor = replacing(re.escape(OLD), new)
    for at in range(len(OLD) + 1):
        expected = stream(new, "") if at else stream("", new)
        assert rewrite(stream(OLD[:at], OLD[at:]), "", editor) == expected


@each_framing
def test_a_value_sent_letter_by_letter_goes_whole_into_its_first_event(framing):
    def stream(pieces):
        return framing([{"message": {"content": piece}} for piece in pieces])

    result = rewrite(stream(OLD * 2), "", EDITOR)
    assert json_payloads(result, "") == json_payloads(stream([NEW, *[""] * (len(OLD) - 1)] * 2), "")


@pytest.mark.parametrize("event", DIALECTS.values(), ids=DIALECTS)
def test_halves_in_different_channels_are_no_match(event):
    body = sse([event("", 0), event("sec", 0), event("ret", 1)])
    assert rewrite(body, "", HIDE) is body


@pytest.mark.parametrize(
    "template",
    [
        [{"index": 1, "t": "<"}, {"index": 2, "t": ">"}, {"index": 3, "t": "."}],
        [{"c": [{"t": "<"}]}, {"c": [{"t": ">", "index": 0}]}],
        [{"c": [{"index": 0}, {"index": 1, "t": "<"}]}, {"c": [{"index": 1, "t": ">"}]}],
        [{"output_index": 1, "item_id": n, "delta": t} for n, t in ("a<", "b>")],
        [{"type": "a", "t": "<"}, {"type": "b", "t": "audio"}, {"type": "a", "t": ">"}],
    ],
    ids=["counter", "zero left out", "moved in its list", "changing id", "two types"],
)
def test_a_channel_is_followed_through_irregular_indexes(template):
    body = sse(template)
    split = body.replace(b"<", b"sec").replace(b">", b"ret")
    assert rewrite(split, "", HIDE) == body.replace(b"<", b"X").replace(b">", b"")


@each_framing
def test_repeated_and_whole_values_keep_their_word_boundaries(framing):
    def stream(word):
        return framing([{"id": word, word: 1, "row": row} for row in ("a", word, "b")])

    assert rewrite(stream("secret"), "", HIDE) == stream("X")


def test_a_delta_that_only_looks_whole_is_left_alone():
    body = sse([{"delta": "secret"}, {"delta": "ary"}])
    assert rewrite(body, "", HIDE) is body


@pytest.mark.parametrize(
    ("template", "content_type"),
    [
        (b'\xef\xbb\xbf{ "@" :1.50E3,"k":"\\u00e9\\/\\ud83d\\ude00 @\\n", "k":["@",NaN]}', ""),
        (b'data: {"k":"@","k":"\\ud83d @","n":%s}\n\n' % (b"9" * 5000), ""),
        (b'[{"a":"@"},"\\n@",3]', "application/json"),
        (b'"\\n@"', ""),
        (b'{"a":"@"}{"b":"\\n@"}', ""),
        (b': @\nid: @\ndata: a @\n\ndata: {"a":"@"}\ndata: {"b":"\\n@"}\n\ndata: {"a":"@ \xc3', ""),
        (b'oops @\n{"a":"\\n@"}\n{"a":"@', "application/x-ndjson"),
        (b'[{"a":"@"},\n{"a":"@', ""),
        (b"<p>caf\xe9 @</p>", "text/html; charset=latin-1"),
        (b"token=@&a=1", ""),
        (b"data: " + b'{"a":' * 600 + b'"@"' + b"}" * 600, ""),
        (b"[" * 100_000 + b'"@"' + b"]" * 100_000, ""),
    ],
    ids=range(12),
)
def test_only_the_match_changes(template, content_type):
    body = template.replace(b"@", b"secret")
    assert rewrite(body, content_type, HIDE) == template.replace(b"@", b"X")
    assert rewrite(body, content_type, lambda text: []) is body


def test_an_escaped_value_and_one_split_in_bare_text_are_found():
    assert rewrite(b'{"a":"\\u0073ecre\\u0074\\t"}', "", HIDE) == b'{"a":"X\\t"}'
    assert rewrite(b"data: sec\n\ndata: ret\n\n", "", HIDE) == b"data: X\n\ndata: \n\n"


@pytest.mark.parametrize(
    ("body", "content_type"),
    [(b"\x89PNG secret ", ""), (b"\0 secret", ""), (b"%PDF secret", "application/pdf")],
)
def test_a_binary_body_is_returned_as_it_is(body, content_type):
    assert rewrite(body, content_type, HIDE) is body


@pytest.mark.parametrize("framing", [frames, invoke])
def test_botocore_accepts_rewritten_frames_even_after_a_cut(framing):
    def stream(word):
        return framing([{"a": word}, {"b": word + " and then some more words"}])

    longer = "secret".upper() * 10
    editor = replacing("secret", longer)
    for cut in range(1, 25):
        result = rewrite(stream("secret")[:-cut], "", editor)
        whole, cut_off = eventstream.decode(result)
        expected = eventstream.decode(stream(longer))[0]
        assert whole == expected[:1]
        assert expected[1].payload[:70] in cut_off
        buffer = EventStreamBuffer()
        buffer.add_data(result)
        assert len(list(buffer)) == 1


def test_the_editor_is_not_called_once_for_each_event():
    events = [DIALECTS["chat"](f"word {n}", 0) | {"padding": f"p{n}"} for n in range(500)]
    body = b"".join(b"id: %d\n" % n + sse([event]) for n, event in enumerate(events))
    seen = []
    assert rewrite(body, "", lambda text: seen.append(text) or []) is body
    assert len(seen) < 20


@each_framing
def test_damaged_streams_never_crash_and_are_still_edited(framing):
    rng = random.Random(6)
    good = framing([DIALECTS["chat"](text, 0) for text in ("é Q", '\\"Q😀', "Q")])
    for _ in range(400):
        body = bytearray(good[: rng.randint(1, len(good) * 2)])
        for _ in range(rng.randrange(3)):
            body[rng.randrange(len(body))] = rng.choice(b'\n\r"\\{}[],\xff\0')
        body = bytes(body)
        there = rewrite(body, "application/json", replacing("Q", "§§"))
        if framing not in (frames, invoke):
            assert there == body.replace(b"Q", "§§".encode())
        assert eventstream.decode(there)[0] or not eventstream.decode(body)[0]
