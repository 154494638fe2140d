"""Large input works, and input past a limit is refused, in a process with little memory."""

import json
import sys
import zlib

import pytest

from tests.support import seams
from tests.support.command import main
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
            2_000,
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
    bomb = {"prefix": "x" * 10**6, "each": [""] * 600, "suffix": ""}
    suite.write("tape.jsonl", json.dumps({**call, "response": {"status": 200, "stream": [bomb]}}))
    assert "tape.jsonl: A folded body is larger" in capped(suite, "client.get(URL)", "replay")


READERS = """
import resource, sys
import httpx2
from pytest_agentreplay import AgentReplayError, use_cassette
from importlib.metadata import entry_points

main = entry_points(group="console_scripts")["agent-replay"].load()
resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
sys.stderr = sys.stdout
for path in sys.argv[1:]:
    for mode in "replay", "record":
        print("reader:", mode, path)
        try:
            with use_cassette(path, mode):
                httpx2.get("http://api.example.test/a")
        except AgentReplayError as error:
            print(error)
    for command in "check", "scrub", "show", "stats", "export", "report -o a.html", f"diff {path}":
        print("reader:", command, path)
        main([*command.split(), path])
"""


def calls(count, reference=None, **response):
    request = {"method": "GET", "url": "http://api.example.test/a"}
    request |= {"json": None, "parts": {"": reference}} if reference else {}
    call = {"type": "call", "request": request, "response": {"status": 200, **response}}
    return [call | {"key": {"content_hash": "a", "occurrence": n}} for n in range(count)]


def chain(count, first, next_of):
    parts = [first, *(next_of(str(n)) for n in range(count))]
    return [{"type": "part", "id": str(n), **part} for n, part in enumerate(parts)]


def doubled_text(count):
    return chain(count, {"text": ["x" * 1000]}, lambda last: {"text": [[last, 0, 10**18]] * 2})


def doubled_list(count, item):
    return chain(
        count,
        {"items": [{"add": [item]}]},
        lambda last: {"items": [{"copy": [last, 0, 10**18]}] * 2},
    )


def nested_twice(last):
    return {"items": [{"add": [None, None], "parts": dict.fromkeys("01", ("list", last))}]}


BOMBS = {
    "text": doubled_text(60) + calls(1, ["text", "60"]),
    "unused": doubled_text(60) + calls(1),
    "list": doubled_list(60, 1) + calls(1, ["list", "60"]),
    "nested": chain(60, {"items": [{"add": [1]}]}, nested_twice) + calls(1, ["list", "60"]),
    "lines": doubled_list(18, "x" * 10_000) + calls(1, ["lines", "18"]),
    "requests": doubled_list(15, "x" * 10_000) + calls(110, ["list", "15"]),
    "streams": calls(20, stream=[{"prefix": "x" * 10**4, "each": [""] * 10**4, "suffix": ""}]),
    "templates": calls(20, stream=[{"template": ["x" * 10**5, ""], "each": [[""]] * 10**3}]),
    "headers": [
        {"type": "headers", "id": "h", "headers": {"a": "x" * 10**6}},
        *calls(1100, shared=["h"]),
    ],
}


def test_every_reader_refuses_a_cassette_that_unfolds_past_the_limit(suite, provider):
    suite.write("readers.py", READERS)
    for name, lines in BOMBS.items():
        suite.write(f"{name}.jsonl", "\n".join(json.dumps({"v": 2, **line}) for line in lines))
    result = suite.python("readers.py", *(f"{name}.jsonl" for name in BOMBS))
    assert result.exit_code == 0, result.output
    reports = result.output.split("reader:")[1:]
    assert len(reports) == 9 * len(BOMBS)
    assert [each for each in reports if "more than the limit of 1 GiB" not in each] == []
    assert provider.requests == []


def test_an_export_that_would_be_too_large_is_refused(tmp_path, monkeypatch, capsys):
    lines = doubled_text(2) + calls(3, ["text", "2"])
    path = tmp_path / "a.jsonl"
    path.write_text("\n".join(json.dumps({"v": 2, **line}) for line in lines))
    seams.set_limit(monkeypatch, "export", 12_000)
    assert main(["export", str(path)]) != 0
    assert "larger than the limit" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [path]
