"""Content encodings, flushed so that each chunk can be read as soon as it arrives."""

import zlib


def compressor(encoding):
    """A function that compresses one chunk, and one that gives the trailer."""
    if encoding is None:
        return bytes, bytes
    if encoding == "br":
        import brotli

        state = brotli.Compressor()
        return lambda data: state.process(data) + state.flush(), state.finish
    if encoding == "zstd":
        import zstandard

        state, mode = zstandard.ZstdCompressor().compressobj(), zstandard.COMPRESSOBJ_FLUSH_BLOCK
    else:
        state = zlib.compressobj(wbits={"gzip": 31, "deflate": 15}[encoding])
        mode = zlib.Z_SYNC_FLUSH
    return lambda data: state.compress(data) + state.flush(mode), state.flush
