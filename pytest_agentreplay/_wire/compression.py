"""The codecs of `Content-Encoding`, chunk by chunk. Decoders stop soon after `MAX_BODY`."""

from __future__ import annotations

import contextlib
import functools
import importlib
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from .._support.errors import LimitError
from .._support.limits import MAX_BODY


class _Codec:
    """The decompression of one encoding."""

    step: int
    """Bytes to take at once: so few that they cannot inflate to more than some tens of MB.

    Not every library can cap its output, but every one can be given less input.
    """

    def decompress(self, data: bytes) -> bytes:
        raise NotImplementedError

    def finish(self) -> None:
        """Accepts a cut-off end, as HTTP clients do: some servers leave out the trailer."""


class _Zlib(_Codec):
    """The codec for `gzip` and `deflate`."""

    step = 16384

    def __init__(self, *, gzip: bool) -> None:
        self._gzip = gzip
        self._member: Any = None
        self._head = b""
        self._started = self._ended = False

    def decompress(self, data: bytes) -> bytes:
        pieces = []
        while data and not self._ended:
            if self._member is None:
                data, self._head = self._head + data, b""
                if len(data) < 2:
                    self._head = data
                    break
                if self._started and not (self._gzip and data.startswith(b"\x1f\x8b")):
                    self._ended = True  # Clients ignore padding after the last member.
                    break
                self._member, self._started = zlib.decompressobj(self._window_bits(data)), True
            pieces.append(self._member.decompress(data))
            data = self._member.unused_data
            if self._member.eof:
                self._member = None
        return b"".join(pieces)

    def _window_bits(self, head: bytes) -> int:
        if self._gzip:
            return 16 + zlib.MAX_WBITS
        has_zlib_header = head[0] & 0x8F == 8 and (head[0] << 8 | head[1]) % 31 == 0
        return zlib.MAX_WBITS if has_zlib_header else -zlib.MAX_WBITS


class _Brotli(_Codec):
    """The codec for `br`."""

    step = 32

    def __init__(self, library: Any) -> None:
        self._stream = library.Decompressor()

    def decompress(self, data: bytes) -> bytes:
        pieces = [self._stream.process(data)]
        # The library may keep output back until it is asked again.
        while pieces[-1] and not self._stream.is_finished():
            pieces.append(self._stream.process(b""))
        return b"".join(pieces)


class _Zstd(_Codec):
    """The codec for `zstd`."""

    step = 512

    def __init__(self, library: Any) -> None:
        self._new_frame = (
            library.ZstdDecompressor().decompressobj
            if library.__name__ == "zstandard"
            else library.ZstdDecompressor
        )
        self._frame: Any = None

    def decompress(self, data: bytes) -> bytes:
        pieces = []
        while data:
            if self._frame is None:
                self._frame = self._new_frame()
            pieces.append(self._frame.decompress(data))
            if not self._frame.eof:
                break
            data, self._frame = self._frame.unused_data, None
        return b"".join(pieces)

    def finish(self) -> None:
        # Output comes a block at a time, so a cut can lose much. Clients refuse it too.
        if self._frame is not None:
            raise ValueError("The compressed body is corrupt: it ends inside a zstd frame.")


class Decoder:
    """The codecs of one body. Corrupt input raises `ValueError`, and too much `LimitError`."""

    def __init__(self, codecs: Sequence[_Codec]) -> None:
        self._room = dict.fromkeys(codecs, MAX_BODY)

    def feed(self, data: bytes) -> bytes:
        """All that can be decoded so far, and was not given out before."""
        for codec in self._room:
            data = self._inflate(codec, data)
        return data

    def flush(self) -> bytes:
        """Ends the body. `feed` keeps nothing back, so only the check for a cut is left."""
        for codec in self._room:
            codec.finish()
        return b""

    def _inflate(self, codec: _Codec, data: bytes) -> bytes:
        pieces = []
        for start in range(0, len(data), codec.step):
            try:
                pieces.append(codec.decompress(bytes(data[start : start + codec.step])))
            except MemoryError:
                raise
            except Exception as error:  # Each library has an error class of its own.
                raise ValueError(f"The compressed body is corrupt: {error}") from error
            self._room[codec] -= len(pieces[-1])
            if self._room[codec] < 0:
                pieces.clear()  # The traceback would keep them alive.
                raise LimitError(
                    f"A body is larger than the limit of {MAX_BODY // 2**20} MiB once it is "
                    "decompressed. To leave its host unrecorded, add it to agent_replay_live_hosts."
                )
        return b"".join(pieces)


def decoder_for(content_encoding: str) -> Decoder | None:
    """None if there is nothing to undo, or if one of the encodings cannot be undone here."""
    codecs = []
    for listed in reversed(content_encoding.lower().split(",")):
        name = listed.strip()
        if name in ("", "identity"):
            continue
        codec = _codec_for(name)
        if codec is None:
            return None
        codecs.append(codec)
    return Decoder(codecs) if codecs else None


_OPTIONAL: dict[str, tuple[Callable[[Any], _Codec], tuple[str, ...]]] = {
    "br": (_Brotli, ("brotli", "brotlicffi")),
    "zstd": (_Zstd, ("compression.zstd", "backports.zstd", "zstandard")),
}


def _codec_for(name: str) -> _Codec | None:
    if name in ("gzip", "x-gzip", "deflate"):
        return _Zlib(gzip=name != "deflate")
    if name not in _OPTIONAL:
        return None
    codec, libraries = _OPTIONAL[name]
    library = _first_installed(libraries)
    return codec(library) if library else None


@functools.cache
def _first_installed(libraries: tuple[str, ...]) -> Any:
    for name in libraries:
        with contextlib.suppress(ImportError):
            return importlib.import_module(name)
    return None


class Encoder(Struct, frozen=True):
    """The compression of one body, as quick as can be. Each chunk can be read when it arrives."""

    name: str
    feed: Callable[[bytes], bytes]
    finish: Callable[[], bytes]


def encoder_for(name: str) -> Encoder | None:
    """None if that is not one encoding that can be made here."""
    if name in ("gzip", "x-gzip", "deflate"):
        # It only stores, so the smallest window will do, and that is much quicker to set up.
        stream: Any = zlib.compressobj(0, wbits=9 if name == "deflate" else 25, memLevel=4)
        mode = zlib.Z_SYNC_FLUSH
    elif not (library := _first_installed(_OPTIONAL[name][1]) if name in _OPTIONAL else None):
        return None
    elif name == "br":
        stream = library.Compressor(quality=0)
        return Encoder(name, lambda data: stream.process(data) + stream.flush(), stream.finish)
    elif library.__name__ == "zstandard":
        stream, mode = library.ZstdCompressor(1).compressobj(), library.COMPRESSOBJ_FLUSH_BLOCK
    else:
        stream, mode = library.ZstdCompressor(1), library.ZstdCompressor.FLUSH_BLOCK
    return Encoder(name, lambda data: stream.compress(data) + stream.flush(mode), stream.flush)
