import random
import re

import pytest

from pytest_agentreplay._wire.sse import Event, ends_in_error, events, is_final, split

each_line_end = pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])


@each_line_end
def test_events_are_read_with_any_line_end(end):
    body = b"\xef\xbb\xbfevent: a\ndata: 1\ndata:  2\n\n: ping\n\nid: 7\ndata:3\n\ndata: cut"
    body = body.replace(b"\n", end)
    assert list(events(body)) == [Event("a", "1\n 2"), Event("", "3"), Event("", "cut")]
    assert split(body)[1] == b": ping" + end * 2


@each_line_end
@pytest.mark.parametrize(
    ("last", "is_error"),
    [
        (b"data: [DONE]", False),
        (b'event: message_stop\ndata: {"type":"message_stop"}', False),
        (b'data: {"error":null,"x":"%s","type":"response.completed"}' % (b"y" * 900), False),
        (b'data: {"type":"response.incomplete"}', False),
        (b'data: {"type":"message-end"}', False),
        (b'data: {"type":"response.failed"}', True),
        (b"event: error\ndata: overloaded", True),
        (b'data: {"error":{"message":"no"}}', True),
    ],
    ids=range(8),
)  # fmt: skip
def test_a_stream_is_final_at_the_last_byte_of_its_last_event(last, is_error, end):
    first = b'data: {"text":"data: [DONE]","error":null,"x":{"type":"message_stop"}}\n\n'
    body = (first + last + b"\n\n").replace(b"\n", end)
    assert [size for size in range(len(body) + 1) if is_final(body[:size])] == [len(body)]
    assert is_final(bytearray(body + b": ping" + end * 2))
    assert ends_in_error(body) == ends_in_error(body + b"data: [DONE]\n\n") == is_error


def test_an_error_that_the_stream_outlives_is_not_its_end():
    assert not ends_in_error(b"event: error\ndata: x\n\ndata: {}\n\n")


def test_random_streams_read_the_same_from_either_end_and_with_any_line_ends():
    rng = random.Random(3)
    bits = [b"\n", b"\n", b"\r", b"\r\n", b"data:", b"event: error", b"\xff", b": " + b"x" * 300]
    for _ in range(3000):
        body = b"".join(rng.choices(bits, k=rng.randrange(30)))
        assert b"".join(split(body)) == body
        found = list(events(body))
        assert found == list(events(re.sub(rb"\r\n?", b"\n", body)))
        assert ends_in_error(body) == (bool(found) and found[-1].name == "error")
        assert ends_in_error(body) or not is_final(body)
