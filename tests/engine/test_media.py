"""Large media that a request only sends is stored as its type, size and hash."""

import base64
import random
import textwrap

import pytest

from tests.engine.conftest import URL
from tests.support.provider import Raw

DATA = b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(90_001)
ENCODED = base64.b64encode(DATA).decode()
WAYS = {
    "data URL": lambda it: {"json": {"image_url": {"url": f"data:image/png;base64,{it}"}}},
    "bare": lambda it: {"json": {"source": {"type": "base64", "data": it}}},
    "URL-safe": lambda it: {"json": [it.replace("+", "-").replace("/", "_")]},
    "wrapped": lambda it: {"json": {"file": "\n".join(textwrap.wrap(it, 76))}},
    "in a prompt": lambda it: {"json": {"prompt": f"What is this? {it} Be brief."}},
    "form": lambda it: {"data": {"image": it}},
    "multipart": lambda it: {"files": {"image": ("a.txt", it)}},
}


@pytest.fixture
def send(bench, provider):
    provider.routes["/things"] = Raw(body="received")
    return lambda body: lambda replay: bench.client.post(URL, **body).text


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_it_is_not_stored_and_a_changed_byte_is_a_miss(bench, send, way):
    assert bench.record(send(way(ENCODED))) == bench.replay(send(way(ENCODED))) == "received"
    assert f"<replay:media:image/png:{len(DATA)}:" in bench.text()
    assert len(bench.text()) < 2000
    changed = base64.b64encode(DATA[:50_000] + b"\0" + DATA[50_001:]).decode()
    report = bench.misses(send(way(changed)))
    assert "image/png" in report
    assert len(report) < 2000


@pytest.mark.parametrize(
    "text", [ENCODED[:100_000], "ACGT" * 30_000, "Plain words. " * 9000], ids=len
)
def test_smaller_media_and_long_text_are_stored_whole(bench, send, text):
    bench.record(send({"json": {"input": text}}))
    assert text in bench.text()


@pytest.mark.parametrize("way", ["data URL", "bare"])
def test_a_miss_tells_the_type_and_both_sizes(bench, send, way):
    bench.record(send(WAYS[way](ENCODED)))
    report = bench.misses(send(WAYS[way](ENCODED[:-4000])))
    assert "<image/png, 90,009 bytes> → <image/png, 87,009 bytes>" in report


def test_the_test_still_sees_what_it_sent(bench, send):
    def script(replay):
        send(WAYS["bare"](ENCODED))(replay)
        assert ENCODED.encode() in replay.calls[0].request.body

    bench.record(script)
    bench.replay(script)


def test_media_in_an_answer_comes_back_whole(bench, echo):
    for run in bench.record, bench.replay:
        run(lambda replay: echo(image=ENCODED))
