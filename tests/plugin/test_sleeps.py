"""Replay skips a sleep of the user's only if nothing could tell."""

from tests.support.provider import Raw

SOURCE = """
    import asyncio, signal, subprocess, sys, threading, time
    from concurrent.futures import ThreadPoolExecutor

    from conftest import waits

    pytestmark = pytest.mark.agent_replay
    URL = "http://api.example.test/jobs/7"

    def is_skipped():
        waits.clear()
        assert httpx.get(URL, verify=False).json()["status"] == "queued"
        time.sleep(30)
        assert httpx.get(URL, verify=False).json()["status"] == "completed"
        return 30 not in waits

    async def is_skipped_on_a_loop():
        waits.clear()
        async with httpx.AsyncClient(verify=False) as client:
            await client.get(URL)
            await asyncio.sleep(30)
            await client.get(URL)
        return 30 not in waits

    @pytest.fixture
    def replaying(request):
        return "--replay" in request.config.invocation_params.args

    @pytest.fixture
    def done():
        yield (event := threading.Event())
        event.set()
        for thread in set(threading.enumerate()) - {threading.current_thread()}:
            thread.join()

    def test_alone(replaying):
        assert is_skipped() == replaying

    def test_alone_on_a_loop(replaying):
        assert asyncio.run(is_skipped_on_a_loop()) == replaying

    def test_beside_idle_workers(replaying, done):
        threading.Thread(target=done.wait).start()
        while not done._cond._waiters or done._cond._lock.locked():
            threading.Event().wait(0.001)
        with ThreadPoolExecutor() as pool:
            pool.submit(int).result()
            assert is_skipped() == replaying

    def test_beside_a_timer(done):
        timer = threading.Timer(600, print)
        timer.start()
        skipped = is_skipped()
        timer.cancel()
        assert not skipped

    def test_beside_a_thread(done):
        threading.Thread(target=done.wait, args=[600], daemon=True).start()
        assert not is_skipped()

    def test_beside_a_job():
        with ThreadPoolExecutor() as pool:
            pool.submit((event := threading.Event()).wait, 600)
            skipped = is_skipped()
            event.set()
        assert not skipped

    def test_beside_a_child():
        with subprocess.Popen([sys.executable, "-Sc", "input()"], stdin=subprocess.PIPE) as child:
            skipped = is_skipped()
            child.communicate(b"\\n")
        assert not skipped

    def test_beside_an_alarm():
        if hasattr(signal, "alarm"):
            signal.alarm(600)
            skipped = is_skipped()
            signal.alarm(0)
            assert not skipped

    def test_beside_a_timer_of_the_loop():
        async def main():
            asyncio.get_running_loop().call_later(600, print)
            return await is_skipped_on_a_loop()

        assert not asyncio.run(main())
"""

NOTING_SLEEPS = """
    import asyncio, time

    waits, pause = [], asyncio.sleep
    time.sleep = waits.append
    asyncio.sleep = lambda delay: pause(waits.append(delay) or 0)
"""


def test_a_sleep_between_polls_stays_while_anything_else_goes_on(chat_suite, provider):
    def job(request):
        return Raw(body={"status": "queued" if len(provider.requests) % 2 else "completed"})

    provider.routes["/jobs/7"] = job
    suite = chat_suite(SOURCE)
    suite.write("conftest.py", NOTING_SLEEPS)
    suite.run("--record").assert_outcomes(passed=9)
    suite.run_unplugged("--replay").assert_outcomes(passed=9)
    suite.run_unplugged("--replay", "-n1", plugins=["xdist"]).assert_outcomes(passed=9)
