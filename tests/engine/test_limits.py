"""Large input works, and input past a limit is refused, in a process with little memory."""

import json
import sys
import zlib

import pytest

from tests.support.provider import Raw

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

PRELUDE = """
import base64, random, resource, sys
import httpx2
from pytest_agentreplay import AgentReplayError, use_cassette

resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
URL, client = "http://api.example.test/a", httpx2.Client(timeout=60)
try:
    with use_cassette("tape.jsonl", sys.argv[1]):
        print({call}.text[:20])
except AgentReplayError as error:
    print(error)
"""


def capped(suite, call, mode="record"):
    suite.write("script.py", PRELUDE.replace("{call}", call))
    result = suite.python("script.py", mode)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize(
    ("body", "largest_file"),
    [
        ("files={'file': ('a.wav', random.Random(1).randbytes(10**8))}", 2_000),
        (
            "json={'image': base64.b64encode(random.Random(1).randbytes(75 * 10**6)).decode()}",
            101e6,
        ),
    ],
    ids=["file", "json"],
)
def test_an_upload_of_100_mb_records_and_replays(suite, provider, body, largest_file):
    provider.routes["/a"] = Raw(body="received")
    for mode in "record", "replay":
        assert capped(suite, f"client.post(URL, {body})", mode) == "received\n"
    assert len(provider.requests) == 1
    assert (suite.root / "tape.jsonl").stat().st_size < largest_file
    (suite.root / "tape.jsonl").unlink()


def test_a_request_past_the_limit_is_refused_before_it_is_sent(suite, provider):
    assert "limit of 512 MiB" in capped(suite, "client.post(URL, content=bytes(513 << 20))")
    assert provider.requests == []


def test_a_response_that_inflates_past_the_limit_is_refused(suite, provider):
    packer = zlib.compressobj(wbits=31)
    member = packer.compress(bytes(16 << 20)) + packer.flush()
    provider.routes["/a"] = Raw(body=member * 256, headers={"content-encoding": "gzip"})
    assert "limit of 512 MiB" in capped(suite, "client.get(URL)")


def test_a_stored_stream_that_unfolds_past_the_limit_is_refused(suite):
    capped(suite, "client.get(URL)")
    call = suite.lines(suite.root / "tape.jsonl")[0]
    bomb = {"prefix": "x" * 10**6, "each": [""] * 10**5, "suffix": ""}
    suite.write("tape.jsonl", json.dumps({**call, "response": {"status": 200, "stream": [bomb]}}))
    assert "tape.jsonl: A folded body is larger" in capped(suite, "client.get(URL)", "replay")
