"""Parallel agents see on replay what they saw in the recording."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.engine import parallel
from tests.engine.parallel import PATTERNS, afinishing, ask, on_a_loop, sleeper
from tests.support import seams
from tests.support.notices import noticed

LONG_WAIT = 30


@pytest.fixture(autouse=True)
def served(provider, monkeypatch):
    parallel.serve(provider)
    monkeypatch.setattr(parallel, "SLOW", "slow:0.6")
    for what in "late caller", "busy thread":
        seams.set_patience(monkeypatch, what, LONG_WAIT)


def edit(path, change):
    lines = [json.loads(line) for line in path.read_bytes().splitlines()]
    for line in lines:
        change(line)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def stretch(line):
    """As if each call had taken a minute, so that a wait for its time would show."""
    if line["type"] == "call":
        line["seconds"] = 60
    for end in line.get("order", ()):
        end[3] = 60


def quickly(bench, script):
    start = time.monotonic()
    with noticed() as notices:
        result = bench.replay(script)
    assert time.monotonic() - start < LONG_WAIT
    assert not notices
    return result


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_replays(bench, name):
    recorded = bench.record(lambda _: PATTERNS[name](bench.client))
    assert quickly(bench, lambda _: PATTERNS[name](bench.client)) == recorded


@pytest.mark.parametrize("imports_it", [False, True])
def test_trio_has_one_order_with_hypothesis_or_without(suite, imports_it):
    suite.write(
        "test_x.py",
        """
        import os, trio

        if "IMPORT" in os.environ:
            import hypothesis

        def test_order(agent_replay):
            order = []

            async def work(number):
                for _ in range(3):
                    await trio.lowlevel.checkpoint()
                    order.append(number)

            async def main():
                async with trio.open_nursery() as nursery:
                    for number in range(5):
                        nursery.start_soon(work, number)

            trio.run(main)
            assert order == [0, 1, 2, 3, 4] * 3
        """,
    )
    suite.run(env={"IMPORT": imports_it or None}).assert_outcomes(passed=1)


def in_turns(client, order):
    """Five identical calls from a pool, which are sent one after another in that order."""

    def job(number):
        assert turns[order.index(number)].wait(LONG_WAIT)
        answer = ask(client, "same")
        turns[order.index(number) + 1].set()
        return answer

    turns = [threading.Event() for _ in range(6)]
    turns[0].set()
    with ThreadPoolExecutor(5) as pool:
        return list(pool.map(job, range(5)))


def test_a_job_gets_its_own_answer_whichever_calls_first(bench):
    recorded = bench.record(lambda _: in_turns(bench.client, [3, 0, 4, 1, 2]))
    assert recorded == [f"same#{number}" for number in (1, 3, 4, 0, 2)]
    edit(bench.path, lambda line: [line.pop(name, None) for name in ("order", "overlaps")])
    assert bench.replay(lambda _: in_turns(bench.client, [2, 1, 4, 0, 3])) == recorded


@pytest.mark.parametrize("use_uvloop", [False, True])
def test_a_task_gets_its_own_answer_whichever_calls_first(bench, use_uvloop):
    def script(order, **options):
        async def main(aask):
            async def agent(number):
                await turns[order.index(number)].wait()
                [answer] = await asyncio.gather(aask("same"))
                turns[order.index(number) + 1].set()
                return answer

            turns = [asyncio.Event() for _ in range(4)]
            turns[0].set()
            return await asyncio.gather(*map(agent, range(3)))

        return on_a_loop(bench.client, main, **options)

    if use_uvloop:
        pytest.importorskip("uvloop")
    recorded = bench.record(lambda _: script([2, 0, 1]))
    assert bench.replay(lambda _: script([1, 2, 0], use_uvloop=use_uvloop)) == recorded


def test_jobs_that_follow_each_other_keep_their_order_when_one_is_put_before_them(bench):
    def script(idle_jobs):
        with ThreadPoolExecutor(1) as pool:
            list(pool.map(str, range(idle_jobs)))
            return [pool.submit(ask, bench.client, "same").result() for _ in range(3)]

    assert bench.record(lambda _: script(0)) == bench.replay(lambda _: script(1))


def test_a_tool_keeps_its_place_even_if_it_now_outlasts_the_other_call(bench):
    def script(tool_seconds):
        async def main(aask):
            async def quick():
                seen.append(await sleeper(aask, tool_seconds))
                has_ended.set()

            async def slow():
                seen.append(await aask("held"))

            seen = []
            await asyncio.gather(slow(), quick())
            return seen

        return on_a_loop(bench.client, main)

    def answer(request):
        assert request.json != "held" or has_ended.wait(LONG_WAIT)
        return usual(request)

    has_ended, usual = threading.Event(), bench.provider.routes[parallel.PATH]
    bench.provider.routes[parallel.PATH] = answer
    recorded = bench.record(lambda _: script(0.01))
    assert [each[:4] for each in recorded[1]] == ["quic", "held"]
    assert quickly(bench, lambda _: script(0.5)) == recorded


@pytest.mark.parametrize("way", ["tasks", "threads"])
def test_of_two_calls_that_end_together_the_first_stays_ahead(bench, monkeypatch, way):
    """Each agent has a tool to run. The first one's takes longer, in one of the two runs."""

    def script(first_tool_seconds):
        def agent(prompt):
            answer = ask(bench.client, prompt)
            time.sleep(next(tools))
            return answer

        async def an_agent(aask, prompt):
            answer = await aask(prompt)
            await asyncio.sleep(next(tools))
            return answer

        tools = iter([first_tool_seconds, 0.01])
        if way == "threads":
            return parallel.finishing(bench.client, lambda: agent("a"), lambda: agent("b"))
        return on_a_loop(bench.client, lambda it: afinishing(an_agent(it, "a"), an_agent(it, "b")))

    def answer(request):
        if request.json in ("a", "b"):
            both_have_come.wait(LONG_WAIT)
        return usual(request)

    seams.set_patience(monkeypatch, "head start", LONG_WAIT)
    both_have_come, usual = threading.Barrier(2), bench.provider.routes[parallel.PATH]
    bench.provider.routes[parallel.PATH] = answer
    recorded = bench.record(lambda _: script(0.01))
    assert quickly(bench, lambda _: script(0.15)) == recorded


def test_a_caller_that_sleeps_keeps_its_place_in_a_cassette_of_an_older_release(bench):
    recorded = bench.record(lambda _: parallel.task_sleeps(bench.client))
    edit(bench.path, lambda line: line.pop("order", None))
    assert quickly(bench, lambda _: parallel.task_sleeps(bench.client)) == recorded


def with_a_heartbeat(client, **options):
    async def beat():
        while True:
            await asyncio.sleep(0.01)

    async def main(aask):
        heart = asyncio.ensure_future(beat())
        answers = await asyncio.wait_for(asyncio.gather(aask("a:0.1"), aask("b")), 600)
        heart.cancel()
        return answers

    def tick():
        while not stop.wait(0.01):
            pass

    stop = threading.Event()
    threading.Thread(target=tick).start()
    try:
        return on_a_loop(client, main, **options)
    finally:
        stop.set()


IDENTICAL = ["pool_map", "nested_pools", "multiprocessing_threads", "bare_threads", "to_thread"]
PLAIN = [*map(PATTERNS.get, [*IDENTICAL, "anyio_to_thread", "gather", "task_sleeps_under_trio"])]


@pytest.mark.parametrize("script", [*PLAIN, with_a_heartbeat])
def test_no_recorded_time_is_waited_out_once_the_callers_are_at_rest(bench, monkeypatch, script):
    monkeypatch.setattr(parallel, "SLOW", "slow:0.1")
    recorded = bench.record(lambda _: script(bench.client))
    edit(bench.path, stretch)
    assert quickly(bench, lambda _: script(bench.client)) == recorded


def test_nor_is_it_under_uvloop(bench):
    pytest.importorskip("uvloop")
    recorded = bench.record(lambda _: with_a_heartbeat(bench.client))
    edit(bench.path, stretch)
    assert quickly(bench, lambda _: with_a_heartbeat(bench.client, use_uvloop=True)) == recorded


def test_nor_is_it_under_blockbuster(bench):
    blockbuster = pytest.importorskip("blockbuster")
    recorded = bench.record(lambda _: parallel.pool_map(bench.client))
    edit(bench.path, stretch)
    with blockbuster.blockbuster_ctx():
        assert quickly(bench, lambda _: parallel.pool_map(bench.client)) == recorded


def test_calls_that_a_lock_keeps_apart_do_not_wait(bench):
    def job(prompt):
        with lock:
            return ask(bench.client, prompt)

    def script(_):
        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(job, "abc"))

    lock = threading.Lock()
    assert bench.record(script) == quickly(bench, script)


def test_calls_that_follow_each_other_in_tasks_of_their_own_take_no_turns(bench):
    async def main(aask):
        return [await asyncio.ensure_future(aask(prompt)) for prompt in "abc"]

    bench.record(lambda _: on_a_loop(bench.client, main))
    assert not any("overlaps" in line for line in bench.lines())
    assert "order" not in bench.lines("finished")[0]


@pytest.mark.parametrize("changed", [0, 1], ids=["slow", "quick"])
@pytest.mark.parametrize("way", ["tasks", "threads"])
def test_the_order_survives_a_call_that_is_recorded_anew(bench, way, changed):
    def script(_):
        if way == "tasks":
            return on_a_loop(bench.client, lambda aask: afinishing(*map(aask, prompts)))
        agents = [lambda each=each: ask(bench.client, each) for each in prompts]
        return parallel.finishing(bench.client, *agents)

    prompts = ["slow:0.5", "quick"]
    bench.record(script)
    prompts[changed] = f"new {prompts[changed]}"
    with noticed() as notices:
        recorded = bench.record(script)
    assert not notices
    assert quickly(bench, script) == recorded


UPDATED = """
import asyncio, httpx, pytest

URL = "http://api.example.test/v1/chat/completions"

@pytest.mark.agent_replay
def test_a():
    async def main():
        async with httpx.AsyncClient() as client:
            async def ask(prompt):
                reply = await client.post(URL, json=prompt)
                return reply.json()["text"]

            calls = [asyncio.ensure_future(ask(each)) for each in ("slow:0.3", "quick")]
            await ask(f"join {[await each for each in asyncio.as_completed(calls)]}")

    asyncio.run(main())
"""


def test_the_order_survives_an_update(suite, provider):
    suite.write("test_x.py", UPDATED)
    suite.run("--record").assert_outcomes(passed=1)
    [path] = suite.root.rglob("test_a.jsonl")
    edit(path, stretch)
    suite.write("test_x.py", UPDATED.replace('"quick"', '"quicker"'))
    suite.run("--agent-replay-update").assert_outcomes(passed=1)
    assert [each.json for each in provider.requests[3:-1]] == ["quicker"]
    assert provider.requests[-1].json.startswith("join ['quicker")
    suite.run_unplugged("--replay").assert_outcomes(passed=1)
