"""Patterns of parallel agents. Each gives what it saw, which must be the same on replay.

A prompt `name:0.3` is answered after 0.3 seconds. Every answer is numbered, so no two are equal.
"""

import asyncio
import itertools
import multiprocessing.pool
import queue
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import anyio
import httpx2

from tests.support.provider import Raw

PATH = "/v1/chat/completions"
URL = f"http://api.example.test{PATH}"
SLOW = "slow:1.5"
PATTERNS = {}
_CHANCE = random.Random(0)


def pattern(function):
    PATTERNS[function.__name__] = function
    return function


def serve(provider):
    numbers = itertools.count()

    def answer(request):
        prompt, number = request.json, next(numbers)
        if not prompt.startswith("join"):
            threading.Event().wait(float(prompt.partition(":")[2] or 0))
        return Raw(body={"text": f"{prompt.partition(':')[0]}#{number}"})

    provider.routes[PATH] = answer


def ask(client, prompt):
    return client.post(URL, json=prompt).json()["text"]


def joined(client, answers):
    return ask(client, f"join {list(answers)}"), answers


def finishing(client, *agents):
    with ThreadPoolExecutor(len(agents)) as pool:
        futures = [pool.submit(agent) for agent in agents]
        return joined(client, [future.result() for future in as_completed(futures)])


def on_a_loop(client, main, backend="asyncio", **options):
    async def run():
        async with httpx2.AsyncClient(verify=False) as own:

            async def aask(prompt):
                return (await own.post(URL, json=prompt)).json()["text"]

            return await main(aask)

    return joined(client, anyio.run(run, backend=backend, backend_options=options))


async def afinishing(*agents):
    return [await each for each in asyncio.as_completed(list(map(asyncio.ensure_future, agents)))]


# Identical calls


@pattern
def pool_map(client):
    with ThreadPoolExecutor(5) as pool:
        return joined(client, list(pool.map(lambda each: ask(client, each), ["same"] * 5)))


@pattern
def small_pool(client):
    with ThreadPoolExecutor(3) as pool:
        return joined(client, list(pool.map(lambda each: ask(client, each), ["same"] * 8)))


@pattern
def nested_pools(client):
    def team(_):
        with ThreadPoolExecutor(2) as inner:
            return list(inner.map(lambda each: ask(client, each), ["same"] * 2))

    with ThreadPoolExecutor(2) as pool:
        return joined(client, list(pool.map(team, range(2))))


@pattern
def multiprocessing_threads(client):
    with multiprocessing.pool.ThreadPool(4) as pool:
        return joined(client, pool.map(lambda each: ask(client, each), ["same"] * 4))


@pattern
def bare_threads(client):
    def work(number):
        answers[number] = ask(client, "same")

    answers = [None] * 4
    threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return joined(client, answers)


@pattern
def to_thread(client):
    async def main(_):
        return await asyncio.gather(*(asyncio.to_thread(ask, client, "same") for _ in range(4)))

    return on_a_loop(client, main)


@pattern
def anyio_to_thread(client):
    async def main(_):
        calls = [anyio.to_thread.run_sync(ask, client, "same") for _ in range(4)]
        return await asyncio.gather(*calls)

    return on_a_loop(client, main)


@pattern
def gather(client):
    return on_a_loop(client, lambda aask: asyncio.gather(*map(aask, ["same"] * 4 + [SLOW])))


@pattern
def gather_after_a_thread(client):
    """As OpenAI's async client, which finds out its platform in a thread before its first calls."""

    async def agent(aask):
        await asyncio.to_thread(time.sleep, _CHANCE.random() / 100)
        return await aask("same")

    return on_a_loop(client, lambda aask: asyncio.gather(*(agent(aask) for _ in range(5))))


@pattern
def workers_on_a_queue(client):
    def work():
        time.sleep(_CHANCE.random() / 50)
        for number in iter(items.get, None):
            answers[number] = ask(client, "same")

    items, answers = queue.Queue(), [None] * 5
    for item in [*range(5), None, None, None]:
        items.put(item)
    with ThreadPoolExecutor(3) as pool:
        for worker in [pool.submit(work) for _ in range(3)]:
            worker.result()
    return joined(client, answers)


@pattern
def clients_from_a_queue(client):
    def job(_):
        time.sleep(_CHANCE.random() / 50)
        return ask(clients.get(), "same")

    clients = queue.Queue()
    for _ in range(4):
        clients.put(client)
    with ThreadPoolExecutor(4) as pool:
        return joined(client, list(pool.map(job, range(4))))


@pattern
def trio_tasks(client):
    async def main(aask):
        async def agent(number):
            await anyio.sleep(_CHANCE.random() / 50)
            answers[number] = await aask("same")

        answers = [None] * 5
        async with anyio.create_task_group() as group:
            for number in range(5):
                group.start_soon(agent, number)
        return answers

    return on_a_loop(client, main, "trio")


def on_a_stream(client, backend):
    async def main(aask):
        async def work():
            async for number in items:
                answers[number] = await aask("same")

        sender, items = anyio.create_memory_object_stream(6)
        answers = [None] * 6
        with sender:
            for number in range(6):
                sender.send_nowait(number)
        async with items, anyio.create_task_group() as group:
            for _ in range(3):
                group.start_soon(work)
        return answers

    return on_a_loop(client, main, backend)


@pattern
def trio_tasks_on_a_stream(client):
    return on_a_stream(client, "trio")


@pattern
def asyncio_tasks_on_a_stream(client):
    return on_a_stream(client, "asyncio")


# Callers with something to do after their call


def after_a_call(client, tool):
    def agent():
        answer = ask(client, "quick")
        tool()
        return answer

    return finishing(client, lambda: ask(client, SLOW), agent)


@pattern
def thread_sleeps(client):
    return after_a_call(client, lambda: time.sleep(0.05))


@pattern
def thread_computes(client):
    return after_a_call(client, lambda: sum(each for each in range(300_000)))


@pattern
def thread_runs_a_command(client):
    return after_a_call(client, lambda: subprocess.run([sys.executable, "-S", "-c", ""]))


async def sleeper(aask, seconds=0.05):
    answer = await aask("quick")
    await anyio.sleep(seconds)
    return answer


@pattern
def task_sleeps(client):
    return on_a_loop(client, lambda aask: afinishing(aask(SLOW), sleeper(aask)))


@pattern
def task_sleeps_under_trio(client):
    async def main(aask):
        async def note(agent):
            seen.append(await agent)

        seen = []
        async with anyio.create_task_group() as group:
            group.start_soon(note, aask(SLOW))
            group.start_soon(note, sleeper(aask))
        return seen

    return on_a_loop(client, main, "trio")


@pattern
def call_and_tool_in_subtasks(client):
    """As frameworks do it, within an async generator."""

    async def steps(aask):
        [answer] = await asyncio.gather(aask("quick"))
        await asyncio.gather(asyncio.sleep(0.02), asyncio.to_thread(time.sleep, 0.05))
        await asyncio.sleep(0.02)
        yield answer

    async def agent(aask):
        [answer] = [step async for step in steps(aask)]
        return answer

    return on_a_loop(client, lambda aask: afinishing(aask(SLOW), agent(aask)))


@pattern
def second_call_beside_a_tool(client):
    """The slow call overlaps no call, but only the other agent's tool."""

    async def two_calls(aask):
        await aask("first:0.1")
        return await aask(SLOW)

    return on_a_loop(client, lambda aask: afinishing(two_calls(aask), sleeper(aask, 0.4)))


@pattern
def tool_outlasts_the_other_call(client):
    return on_a_loop(client, lambda aask: afinishing(sleeper(aask, 1.2), aask("other:0.1")))
