import random

from botocore.eventstream import EventStreamBuffer

from pytest_agentreplay._wire.eventstream import Frame, decode, encode

SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
HEADERS = b"".join(b"\1" + bytes([97 + kind, kind]) + b"\7" * size for kind, size in SIZES.items())
HEADERS += b"\3raw\6\0\2\xff\xff\x0b:event-type\7\0\5chunk"
FRAMES = [Frame(HEADERS, b'{"a":1}'), Frame(b"", b""), Frame(HEADERS, b"\0\xff")]
BODY = encode(FRAMES)


def test_botocore_reads_what_is_encoded():
    buffer = EventStreamBuffer()
    buffer.add_data(BODY)
    messages = list(buffer)
    assert [message.payload for message in messages] == [frame.payload for frame in FRAMES]
    assert messages[0].headers[":event-type"] == FRAMES[0].header(":event-type") == "chunk"
    assert FRAMES[0].header("raw") == FRAMES[0].header("absent") == ""


def test_the_frames_are_the_same_wherever_the_bytes_are_split():
    for at in range(len(BODY) + 1):
        first, rest = decode(BODY[:at])
        second, rest = decode(rest + BODY[at:])
        assert (first + second, rest) == (FRAMES, b"")


def test_any_changed_byte_stops_decoding_and_loses_nothing():
    for at in range(len(BODY)):
        damaged = BODY[:at] + bytes([BODY[at] ^ 1]) + BODY[at + 1 :]
        frames, rest = decode(damaged)
        assert len(frames) < len(FRAMES)
        assert encode(frames) + rest == damaged


def test_malformed_headers_read_as_absent():
    rng = random.Random(4)
    for _ in range(3000):
        assert Frame(bytes(rng.choices(range(11), k=rng.randrange(30))), b"").header("x") == ""
