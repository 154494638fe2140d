"""No file, wait or import of ours blocks an event loop. Contract tests run under blockbuster."""

import asyncio
import json
import threading

import httpx
import pytest
from blockbuster import BlockingError

from pytest_agentreplay import CassetteMiss, recorded, use_cassette
from tests.contract.drivers import DRIVERS, trust

URL = "https://api.example.com/v1/things"


async def post(text="one", url=URL, **details):
    async with httpx.AsyncClient(verify=trust()) as client:
        return (await client.post(url, **details or {"content": text})).json()


def test_the_check_sees_a_write_on_the_loop_even_if_it_is_swallowed(tape, blocked):
    @recorded
    def add(a, b):  # A plain function has no way to wait, so it writes where it is called.
        return a + b

    async def main():
        with pytest.raises(BlockingError):
            add(1, 2)

    with tape.recording():
        asyncio.run(main())
    assert "_cassette/writing.py" in blocked[0].replace("\\", "/")
    blocked.clear()


@pytest.mark.parametrize("name", ["httpx-asyncio", "httpx-trio", "aiohttp"])
def test_a_hit_starts_no_thread(tape, name, monkeypatch):
    with tape.recording():
        seen = DRIVERS[name](URL, body=b"x")
    for mode in "replay", "record":
        started = []
        with use_cassette(tape.path, mode), monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", lambda thread, it=started: it.append(thread))
            assert DRIVERS[name](URL, body=b"x").body == seen.body
        assert started == []


def test_the_loop_goes_on_while_a_line_is_written_and_the_caller_waits(tape, monkeypatch):
    from pytest_agentreplay._support import files

    writing, may_write, append = threading.Event(), threading.Event(), files.append

    def slow_disk(*args, **options):
        writing.set()
        assert may_write.wait(20)
        append(*args, **options)

    async def main():
        call = asyncio.ensure_future(post())
        assert await asyncio.to_thread(writing.wait, 20)
        await asyncio.sleep(0.02)
        assert not call.done()
        call.cancel()  # It has been paid for, so its line is still written.
        may_write.set()
        await asyncio.wait([call])

    monkeypatch.setattr(files, "append", slow_disk)
    with tape.recording():
        asyncio.run(main())
        assert len(tape.calls) == 1


def test_equal_calls_that_are_gathered_keep_their_answers(tape):
    async def main():
        return [each["answer"] for each in await asyncio.gather(*(post() for _ in range(8)))]

    assert sorted(tape.both(lambda: asyncio.run(main()))) == [*range(1, 9)]


def test_an_async_block_with_every_kind_of_call(tape, provider, tmp_path):
    @recorded
    async def ask(text):
        return (await post(text))["body"]

    @recorded
    async def count():
        for number in range(2):
            yield number

    async def main(mode, text):
        async with use_cassette(tape.path, mode) as replay:
            return [
                await ask(text),
                [each async for each in count()],
                await replay.window("2026-01-01", "2026-01-02", lambda: ask("all"), "day"),
                (await post(files={"file": ("a.png", b"\xff")}))["answer"],
                (await post("at http://localhost:11434"))["answer"],
            ]

    seen = asyncio.run(main("record", "one"))
    assert asyncio.run(main("replay", "one")) == seen
    with pytest.raises(CassetteMiss, match="two"):
        asyncio.run(main("replay", "two"))
    assert len(provider.requests) == 4


SUITE = """
import asyncio, sys, uuid
import blockbuster, openai, pytest, pytest_asyncio

class Imports:
    ours = []

    def find_spec(self, name, path=None, target=None):
        if name.startswith("pytest_agentreplay") and asyncio._get_running_loop():
            self.ours.append(name)

sys.meta_path.insert(0, Imports())
pytestmark = [pytest.mark.agent_replay, pytest.mark.asyncio]
client = openai.AsyncOpenAI

@pytest.fixture(autouse=True)
def strict():
    with blockbuster.blockbuster_ctx("pytest_agentreplay"):
        yield
    assert Imports.ours == []

async def ask(text, stream=False):
    async with client(max_retries=0) as ai:
        messages = [{"role": "user", "content": text}]
        reply = await ai.chat.completions.create(model="gpt-4o", messages=messages, stream=stream)
        return [each async for each in reply] if stream else reply

@pytest_asyncio.fixture
async def greeting():
    return await ask("Hello")

async def test_volatile_values_and_overlaps(tmp_path):
    await asyncio.gather(ask(f"Read {tmp_path}"), ask(f"Ticket {uuid.uuid4()}", stream=True))

async def test_a_call_in_a_fixture(greeting):
    await ask("WORD")
"""


def test_a_suite_under_blockbuster_records_replays_and_misses(suite):
    suite.write("test_x.py", SUITE)
    suite.run("--record", plugins=["asyncio"]).assert_outcomes(passed=2)
    assert json.dumps(suite.lines("test_x/test_a_call_in_a_fixture")).count('"call"') == 2
    suite.edit("test_x.py", "WORD", "OTHER")
    result = suite.run_unplugged("--replay", plugins=["asyncio"])
    result.assert_outcomes(passed=1, failed=1)
    assert "The prompt changed" in result.output


OWN_LOOP = """
import threading

pytestmark = pytest.mark.agent_replay

def test_a(tmp_path):
    calls = ask(f"Read {tmp_path} for {uuid.uuid4()}")
    if "HOW" == "run":
        asyncio.run(calls)
        return
    loop = asyncio.new_event_loop()
    (thread := threading.Thread(target=loop.run_forever)).start()
    try:
        asyncio.run_coroutine_threadsafe(calls, loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
"""


@pytest.mark.parametrize("how", ["run", "thread"])
def test_nothing_is_imported_on_a_loop_that_a_plain_test_starts(suite, how):
    start = SUITE.partition("@pytest_asyncio.fixture")[0].replace(", pytest.mark.asyncio", "")
    suite.write("test_x.py", start + OWN_LOOP.replace("HOW", how))
    suite.run("--record", "-o", "agent_replay_prove=false").assert_outcomes(passed=1)
    suite.run_unplugged("--replay").assert_outcomes(passed=1)
