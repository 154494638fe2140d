"""The stored form of gRPC calls is frozen: these calls must hit, and answer so, in every release.

`v3/grpc.jsonl` was recorded by the calls below, through grpcio's sync client, from a grpcio server
on loopback whose answers were scripted. Never record it again or edit it, or the requests here.
"""

import pytest

from pytest_agentreplay import CassetteMiss, use_cassette
from tests.format.test_v3 import SAMPLES
from tests.sdk.grpc_calls.test_grpc import Note, aio, grpc, protos, sync

ADDRESS = "localhost:50951"
Blob = protos.UninterpretedOption  # Any class with a field of bytes would do.
OK, NOT_FOUND = grpc.StatusCode.OK, grpc.StatusCode.NOT_FOUND
HEAD = [("region", "eu"), ("seen-bin", b"\0\xff")]
TRAILERS = [("left", "7"), ("left", "6"), ("sum-bin", b"\x01%41")]
WITH_AN_UNKNOWN_FIELD = Note.FromString(b"\x0a\x03new\x78\x05")
NOTES = [Note(name="one\n\ntwo"), Note(), Note(number=3)]
TENANT = [("tenant", "acme")]

# The kind of call, its request and its options; then the messages and the code that it got.
CALLS = [
    ("unary_unary", Note(name="ping"), {"metadata": TENANT}, [Note(name="pöng", number=1)], OK),
    ("unary_unary", Note(name="newer"), {}, [WITH_AN_UNKNOWN_FIELD], OK),
    ("unary_unary", Blob(string_value=b"in"), {"reads": Blob}, [Blob(string_value=b"out")], OK),
    ("unary_unary", b"\xff\0", {"reads": None}, [b"\0\xfe"], OK),
    ("unary_unary", Note(name="lost"), {}, [], NOT_FOUND),
    ("unary_stream", Note(name="all"), {}, NOTES, OK),
    ("unary_stream", Note(name="some"), {}, NOTES[:1], NOT_FOUND),
    ("stream_unary", NOTES, {}, [Note(number=3)], OK),
]

pytestmark = pytest.mark.filterwarnings("error::pytest_agentreplay.AgentReplayWarning")


def replaying(**settings):
    return use_cassette(SAMPLES / "grpc.jsonl", "replay", record_hosts=ADDRESS, **settings)


@pytest.mark.parametrize("send", [sync, aio])
def test_a_released_cassette_still_replays(send):
    with replaying(all_used=True):
        for kind, request, options, messages, code in CALLS:
            details = "" if code is OK else "No such nöte."
            seen = send(ADDRESS, kind, request, **options)
            assert seen == (messages, code, details, HEAD, TRAILERS)


@pytest.mark.parametrize(("name", "tenant"), [("pang", "acme"), ("ping", "globex")])
def test_a_released_cassette_still_tells_a_change(name, tenant):
    with pytest.raises(CassetteMiss), replaying():
        sync(ADDRESS, "unary_unary", Note(name=name), metadata=[("tenant", tenant)])
