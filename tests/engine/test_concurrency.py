"""Each of many calls at once gets its own answer."""

import asyncio
import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import anyio
import httpx2
import pytest

from pytest_agentreplay import use_cassette
from tests.support import seams
from tests.support.provider import Raw

URL = "http://api.example.test/a"


def test_sixteen_threads_share_a_client_and_a_cassette(bench, provider):
    def script(_):
        with ThreadPoolExecutor(16) as pool:
            return list(pool.map(lambda n: bench.ask(f"question {n % 100}"), range(200)))

    recorded = bench.record(script)
    assert len(set(recorded)) == len(bench.lines()) == len(provider.requests) == 200
    replayed = bench.replay(script)
    assert all({*replayed[n::100]} == {*recorded[n::100]} for n in range(100))


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_thirty_identical_tasks_get_thirty_answers(bench, backend):
    async def main():
        answers = []

        async def call():
            answers.append((await client.get(URL)).text)

        async with httpx2.AsyncClient(verify=False) as client, anyio.create_task_group() as group:
            for _ in range(30):
                group.start_soon(call)
        return sorted(answers)

    recorded = bench.record(lambda _: anyio.run(main, backend=backend))
    assert len(set(recorded)) == 30
    assert bench.replay(lambda _: anyio.run(main, backend=backend)) == recorded


def test_answers_that_arrive_out_of_order_go_to_the_calls_as_they_were_sent(bench, provider):
    async def main(replay):
        async with httpx2.AsyncClient(verify=False) as client:
            slow = asyncio.create_task(client.get(URL))
            while not replay.calls:
                await asyncio.sleep(0)
            await asyncio.to_thread(provider.wait_for, 1)
            quick = await client.get(URL)
            gate.set()
            return (await slow).text, quick.text

    provider.queue(gate := threading.Event())
    recorded = bench.record(lambda replay: asyncio.run(main(replay)))
    assert [line["key"]["occurrence"] for line in bench.lines()] == [1, 0]
    assert bench.replay(lambda replay: asyncio.run(main(replay))) == recorded


def test_a_replayed_call_stays_offline_while_another_is_being_recorded(bench, provider):
    answer = bench.record(lambda _: bench.ask("known"))
    provider.queue(gate := threading.Event())
    with bench.open("record"), ThreadPoolExecutor() as pool:
        live = pool.submit(bench.ask, "new")
        provider.wait_for(2)
        assert bench.ask("known") == answer
        gate.set()
        live.result()
    assert len(provider.requests) == 2


def test_blocks_side_by_side_keep_their_calls_apart(tmp_path, network):
    async def block(name, client, mode):
        async with use_cassette(tmp_path / f"{name}.jsonl", mode):
            return [(await client.get(f"{URL}/{name}")).text for _ in range(3)]

    async def main(mode):
        async with httpx2.AsyncClient(verify=False) as client:
            return await asyncio.gather(block("left", client, mode), block("right", client, mode))

    assert asyncio.run(main("record")) == asyncio.run(main("replay"))
    assert "/right" not in (tmp_path / "left.jsonl").read_text()
    assert "/left" not in (tmp_path / "right.jsonl").read_text()


def test_a_stream_that_is_collected_in_the_middle_of_a_write_is_kept(bench, provider, monkeypatch):
    provider.queue(Raw(chunks=[b"first", threading.Event()]))
    dropped, steps = [], []

    def after_a_collection(write, file, data):
        steps.append("begin")
        dropped.clear()
        gc.collect()
        write(file, data)
        steps.append("end")

    def script(_):
        reply = bench.client.send(bench.client.build_request("GET", URL), stream=True)
        dropped.append(reply.iter_bytes())
        del reply
        return next(dropped[0]), bench.ask("a")

    seams.wrap_writes(monkeypatch.setattr, lambda write: partial(after_a_collection, write))
    results = []
    recorder = threading.Thread(target=lambda: results.append(bench.record(script)), daemon=True)
    recorder.start()
    recorder.join(60)
    assert steps == ["begin", "end"] * 3  # The file's lock is not reentrant.
    assert results == [bench.replay(script)]


def test_a_stream_that_is_collected_in_the_middle_of_a_rewrite_is_kept(
    bench, provider, monkeypatch
):
    provider.queue(Raw(chunks=[b"first", threading.Event()]))
    secret, replace, dropped = "q7Zp2mVx9LkT4wRb", os.replace, []

    def replace_after_a_collection(source, target):
        dropped.clear()
        gc.collect()
        replace(source, target)

    def script(_):
        reply = bench.client.send(bench.client.build_request("GET", URL), stream=True)
        dropped.append(reply.iter_bytes())
        del reply
        first = next(dropped[0])
        bench.ask(secret)
        return first, bench.ask("a", headers={"x-api-key": secret})

    seams.reach_the_disk_through_os(monkeypatch.setattr)
    monkeypatch.setattr(os, "replace", replace_after_a_collection)
    results = []
    recorder = threading.Thread(target=lambda: results.append(bench.record(script)), daemon=True)
    recorder.start()
    recorder.join(60)
    assert (dropped, secret in bench.text()) == ([], False)
    assert results == [bench.replay(script)]
