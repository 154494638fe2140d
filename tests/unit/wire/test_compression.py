import contextlib
import gzip
import importlib
import random
import tracemalloc
import zlib

import brotli
import pytest
import zstandard

from pytest_agentreplay._support.errors import LimitError
from pytest_agentreplay._wire import compression
from pytest_agentreplay._wire.compression import decoder_for

TEXT = b"".join(b"data: %d\n\n" % (n * n) for n in range(300)) + b"x" * 200_000
ENCODERS = {
    "gzip": ("gzip", gzip.compress),
    "members": ("GZip", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])),
    "padded": ("x-gzip", lambda data: gzip.compress(data) + b"\0\0\0"),
    "zlib": ("deflate", zlib.compress),
    "raw": ("deflate", lambda data: zlib.compress(data)[2:-4]),
    "br": ("br", lambda data: brotli.compress(data, quality=4)),
    "zstd": ("zstd", zstandard.compress),
    "frames": ("zstd", lambda data: zstandard.compress(data[:9]) + zstandard.compress(data[9:])),
    "stacked": ("gzip, identity,zstd", lambda data: zstandard.compress(gzip.compress(data))),
}
each_encoding = pytest.mark.parametrize(("name", "encode"), ENCODERS.values(), ids=ENCODERS)


def decode(name, data, size):
    decoder = decoder_for(name)
    pieces = [decoder.feed(data[at : at + size]) for at in range(0, len(data), size)]
    return b"".join(pieces) + decoder.flush()


@each_encoding
@pytest.mark.parametrize("size", [1, 2, 7, 10**6])
def test_the_result_is_the_same_however_the_bytes_are_split(name, encode, size):
    assert decode(name, encode(TEXT), size) == TEXT


@pytest.mark.parametrize("library", ["brotlicffi", "compression.zstd", "backports.zstd"])
def test_any_installed_library_serves(library, monkeypatch):
    pytest.importorskip(library)
    monkeypatch.setattr(compression, "_first_installed", lambda _: importlib.import_module(library))
    name, encode = ENCODERS["br" if "brotli" in library else "frames"]
    assert decode(name, encode(TEXT), 1) == decode(name, encode(TEXT), 10**6) == TEXT


@pytest.mark.parametrize("name", ["", "identity", " Identity ", "compress", "gzip, snappy"])
def test_there_is_no_decoder_for_plain_or_unknown_encodings(name):
    assert decoder_for(name) is None


def test_a_flushed_piece_comes_out_at_once():
    zl, br = zlib.compressobj(wbits=31), brotli.Compressor()
    zs = zstandard.ZstdCompressor().compressobj()
    senders = {
        "gzip": lambda data: zl.compress(data) + zl.flush(zlib.Z_SYNC_FLUSH),
        "br": lambda data: br.process(data) + br.flush(),
        "zstd": lambda data: zs.compress(data) + zs.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK),
    }
    for name, send in senders.items():
        decoder = decoder_for(name)
        for piece in (b"data: 1\n\n", TEXT, b"data: 2\n\n"):
            assert decoder.feed(send(piece)) == piece


@each_encoding
def test_corrupt_input_raises_value_error_and_nothing_else(name, encode):
    with pytest.raises(ValueError, match="corrupt"):
        decode(name, b"\xff" * 40, 40)
    rng, good = random.Random(1), encode(TEXT[:2000])
    for _ in range(200):
        data = bytearray(good)
        data[rng.randrange(len(data))] = rng.randrange(256)
        with contextlib.suppress(ValueError):
            decode(name, bytes(data), rng.randint(1, 200))


def test_gzip_may_lack_its_trailer_but_zstd_may_not_be_cut():
    assert decode("gzip", gzip.compress(TEXT)[:-8], 100) == TEXT
    with pytest.raises(ValueError, match="ends inside"):
        decode("zstd", zstandard.compress(TEXT)[:-8], 100)


@pytest.mark.parametrize("kind", ["gzip", "zstd", "br"])
def test_a_bomb_is_refused_before_it_is_inflated(kind, monkeypatch):
    monkeypatch.setattr(compression, "MAX_BODY", 2**20)
    if kind == "br":
        packer = brotli.Compressor(quality=4)
        bomb = b"".join(packer.process(bytes(2**20)) for _ in range(256)) + packer.finish()
    else:
        bomb = ENCODERS[kind][1](bytes(2**22)) * 64
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match="1 MiB"):
            decoder_for(kind).feed(bomb)
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()
