"""One measurement, in a process of its own: RECORDER record|replay WORK COUNT URL FOLDER."""

import contextlib
import json
import sys
import time
from pathlib import Path

import httpx2

from benchmarks import provider, workloads


def opener(recorder, mode):
    """Each peer matches on bodies, with the faster of its body matchers and of its formats."""
    peer_mode = "all" if mode == "record" else "none"
    if recorder == "agent-replay":
        from pytest_agentreplay import use_cassette

        return lambda path: use_cassette(f"{path}.jsonl", mode)
    if recorder == "vcrpy":
        import vcr

        options = {"match_on": ["method", "uri", "raw_body"], "decode_compressed_response": True}
        return lambda path: vcr.use_cassette(
            f"{path}.json", record_mode=peer_mode, serializer="json", **options
        )
    if recorder.startswith("cassetter"):
        import cassetter

        suffix, options = recorder.partition("-")[2], {"match_on": ["method", "uri", "body"]}
        return lambda path: cassetter.use_cassette(
            f"{path}.{suffix}", record_mode=peer_mode, **options
        )
    return lambda path: contextlib.nullcontext()


@contextlib.contextmanager
def missing(recorder, work):
    """The changed conversation must miss, and the report must show the word."""
    if (recorder, work) != ("agent-replay", "changed"):
        yield
        return
    from pytest_agentreplay import CassetteMiss

    report = "no miss"
    try:
        yield
    except CassetteMiss as miss:
        report = str(miss)
    assert "{+Now" in report, report


def peak_mib():
    """From the kernel's own count, as `ru_maxrss` starts at the parent's size."""
    with contextlib.suppress(OSError):
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return 0.0


def main(recorder, mode, work, count, url, folder):
    for turn in range(int(count)):
        provider.answer(workloads.MODELS[work], turn)
        provider.prose(1000 + turn, 500)
    offline = recorder == "floor" and mode == "replay"
    client = httpx2.Client(transport=provider.floor_transport(httpx2) if offline else None)

    began = time.perf_counter()
    cassette = opener(recorder, mode)
    with cassette(Path(folder, "first")):
        getattr(workloads, work)(client, url, 1)
    first = time.perf_counter() - began

    began, cpu = time.perf_counter(), time.process_time()
    with missing(recorder, work), cassette(Path(folder, "work")):
        getattr(workloads, work)(client, url, int(count))
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu

    size = sum(path.stat().st_size for path in Path(folder).glob("work.*"))
    times = {"ms": seconds * 1e3, "cpu": cpu * 1e3, "first": first * 1e3}
    print(json.dumps(times | {"kB": size / 1e3, "MiB": peak_mib()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
