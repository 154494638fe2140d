"""A refusal costs no other function its result, and a greenlet's calls stay with their function."""

import asyncio
import json
import multiprocessing
import queue
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import httpx
import pytest

from pytest_agentreplay import AgentReplayError, CassetteMiss, recorded


@recorded
def unstorable(argument=None):
    return threading.Lock()


def without_a_key():
    headers = {"authorization": "Bearer agent-replay-placeholder-openai-api-key"}
    httpx.post("https://api.openai.com/v1/responses", headers=headers, json={"model": "m"})


REFUSED = {
    "result": unstorable,
    "argument": lambda: unstorable(object()),
    "live call": without_a_key,
}


def swallowing(call):
    try:
        call()
    except Exception:
        raise
    except BaseException:
        pass  # A refusal, which is no `Exception`.


@pytest.mark.parametrize("refused", REFUSED.values(), ids=REFUSED)
@pytest.mark.parametrize("place", ["task", "recorded task", "recorded thread"])
def test_a_neighbours_refusal_does_not_drop_a_result(opened, network, refused, place):
    @recorded
    async def paid():
        await is_over.wait()
        return "dear"

    async def neighbour():
        call = recorded(lambda: refused()) if "recorded" in place else refused
        if "thread" in place:
            await asyncio.to_thread(swallowing, call)
        else:
            swallowing(call)
        is_over.set()

    async def main():
        await asyncio.gather(paid(), neighbour())

    is_over = asyncio.Event()
    with pytest.raises(AgentReplayError), opened("record"):
        asyncio.run(main())
    with opened("replay"):
        assert asyncio.run(paid()) == "dear"


@pytest.mark.parametrize("refused", REFUSED.values(), ids=REFUSED)
def test_an_answer_made_up_after_a_refusal_in_a_pool_is_not_kept(opened, network, refused):
    @recorded
    def outer():
        with ThreadPoolExecutor() as pool:
            pool.submit(swallowing, refused).result()
        return "made up"

    with pytest.raises(AgentReplayError), opened("record"):
        outer()
    with pytest.raises(CassetteMiss), opened("replay"):
        outer()


@pytest.mark.parametrize("argument", [None, object()], ids=["result", "argument"])
def test_gather_does_not_cut_off_the_neighbour_of_a_refused_coroutine(opened, argument):
    @recorded
    async def slow():
        await asyncio.sleep(0.05)
        return "dear"

    @recorded
    async def refused(argument):
        return threading.Lock()

    async def main():
        await asyncio.gather(slow(), refused(argument))

    with pytest.raises(AgentReplayError, match="Cannot record"), opened("record"):
        asyncio.run(main())
    with opened("replay"):
        assert asyncio.run(slow()) == "dear"


@recorded
def making_up():
    swallowing(unstorable)
    return "made up"


def test_an_answer_made_up_in_a_child_process_is_not_kept(opened, cassette):
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with pytest.raises(AgentReplayError, match="type lock"), opened("record"), pool:
        pool.submit(making_up).result()
    assert not cassette.exists()


def test_a_result_is_written_but_not_trusted_if_a_worker_was_refused(opened, network, cassette):
    jobs = queue.Queue()
    worker = threading.Thread(target=lambda: swallowing(jobs.get()))
    worker.start()

    @recorded
    def outer():
        jobs.put(without_a_key)
        worker.join()
        return "made up"

    with pytest.raises(AgentReplayError), opened("record"):
        outer()
    assert json.loads(cassette.read_text().splitlines()[-1])["result"] == {"returned": "made up"}
    with pytest.raises(CassetteMiss), opened("replay"):
        outer()


GREENLETS = """
import sys
import gevent, gevent.monkey, gevent.pool
if sys.argv[2] == "patched":
    gevent.monkey.patch_all()
import threading
import requests
from pytest_agentreplay import recorded, use_cassette

def ask(prompt):
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": prompt}]}
    return requests.post(sys.argv[1] + "/v1/chat/completions", json=body).text

@recorded
def research(topic):
    thread = threading.Thread(target=ask, args=[topic + " thread"])
    thread.start()
    thread.join()
    return [
        ask(topic),
        gevent.spawn(lambda: gevent.spawn_later(0, ask, topic + " spawned").get()).get(),
        gevent.pool.Pool(2).map(ask, [topic + " 1", topic + " 2"]),
        gevent.get_hub().threadpool.apply(ask, [topic + " native"]),
    ]

def run(mode):
    with use_cassette("run.jsonl", mode, all_used=True) as replay:
        jobs = [gevent.spawn(research, "a"), gevent.spawn(ask, "own"), gevent.spawn(research, "b")]
        return [job.get() for job in jobs], len(replay.calls)

assert run("record") == run("replay")
print(open("run.jsonl").read())
"""


@pytest.mark.parametrize("patched", ["patched", "plain"])
def test_a_greenlets_calls_are_kept_under_the_function_that_started_it(suite, provider, patched):
    suite.write("job.py", GREENLETS)
    result = suite.python("job.py", provider.url, patched)
    assert result.exit_code == 0, result.output
    lines = [json.loads(line) for line in result.output.splitlines() if line.startswith("{")]
    parents = [line["key"].get("parent", "") for line in lines if line["type"] == "call"]
    assert sorted(map(parents.count, set(parents))) == [1, 6, 6]
