"""A test that is not covered cannot tell that the plugin is installed, whatever ran before it."""

import pytest

from tests.support.provider import error

COVERED = "@pytest.mark.agent_replay\ndef test_covered(): ask('a')"

OBSERVING = """
    import asyncio, concurrent.futures, http.client, inspect, multiprocessing, pickle, socket
    import tempfile, threading, time, tracemalloc, urllib.request, uuid
    from unittest import mock
    from uuid import uuid4

    import httpx, pytest

    AT_IMPORT = inspect.getfullargspec(uuid.uuid1)  # As SQLAlchemy reads a column's default.

    def patched():
        names = "accept bind connect connect_ex send sendall sendto".split()
        yield from (getattr(socket.socket, name) for name in names)
        names = "getaddrinfo gethostbyname gethostbyname_ex gethostbyaddr getnameinfo".split()
        yield from (getattr(socket, name) for name in names)
        yield from (uuid.uuid1, uuid4, tempfile._RandomNameSequence.__next__)
        yield from (time.sleep, asyncio.sleep, asyncio.BaseEventLoop.getnameinfo)
        yield from (threading.Thread.start, multiprocessing.Process.start)
        yield concurrent.futures.ThreadPoolExecutor.submit
        yield concurrent.futures.ProcessPoolExecutor.submit
        yield from (http.client.HTTPConnection.connect, http.client.HTTPConnection.putrequest)
        yield urllib.request.AbstractHTTPHandler.do_open

    def see(function, *args, **keywords):
        try:
            print("SAW", function(*args, **keywords))
        except Exception as error:
            print("SAW", repr(error))

    def test_signatures():
        see(str, AT_IMPORT)
        see(lambda: inspect.getfullargspec(httpx.HTTPTransport.handle_request).args)
        for function in patched():
            see(lambda: (function.__qualname__, function.__doc__, inspect.isbuiltin(function)))
            see(lambda: (inspect.iscoroutinefunction(function), hasattr(function, "__wrapped__")))
            see(lambda: inspect.getfullargspec(function)[:3])
            see(lambda: list(inspect.signature(function).parameters))
        see(inspect.getsource, uuid4)
        see(lambda: pickle.loads(pickle.dumps([time.sleep, uuid4])) == [time.sleep, uuid4])
        see(type("Holder", (), {"sleep": time.sleep})().sleep, 0)

    def test_errors():
        see(uuid4, 1)
        see(uuid.uuid1, nod=1)
        see(time.sleep)
        see(time.sleep, delay=0)
        see(socket.gethostbyname, None)
        see(socket.getnameinfo, "localhost", 0)
        see(socket.getaddrinfo, "localhost", 80, flags="none")
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            for method in sock.bind, sock.connect, sock.send, sock.sendall, sock.sendto:
                for args in (), ((),), (b"", ()), (("127.0.0.1",),), ("text", None):
                    see(method, *args)

    def test_mocks():
        for value in "fixed", None, b"bytes":
            with mock.patch("uuid.UUID", return_value=value):
                see(lambda: uuid4() is value)
        with mock.patch("tempfile.tempdir", 7):
            see(lambda: len(next(tempfile._RandomNameSequence())))
        with mock.patch.object(threading.Thread, "start", autospec=True) as start:
            threading.Thread(name="mocked").start()
            see(lambda: start.call_args.args[0].name)

    def test_memory():
        names = tempfile._RandomNameSequence()
        uuid4(), next(names)
        tracemalloc.start()
        for _ in range(5000):
            uuid4(), next(names)
        kept, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert kept < 5000

    def test_children():
        child = multiprocessing.Process(target=int)
        child.start()
        see(threading.active_count)
        child.join()
"""


def test_patched_functions_look_and_behave_as_without_the_plugin(chat_suite):
    def seen(*args, passed):
        result = suite.run("-s", *args).assert_outcomes(passed=passed)
        return [each.strip(". \n") for each in result.output.split("SAW")[1:-1]]

    suite = chat_suite(COVERED, "test_a.py")
    suite.write("test_b.py", OBSERVING + "        see(str, 'the end')")
    suite.run("--record", "test_a.py").assert_outcomes(passed=1)
    without = seen("-p", "no:agent_replay", "test_b.py", passed=5)
    assert len(without) > 100
    assert seen("test_b.py", passed=5) == without
    assert seen("test_a.py", "test_b.py", passed=6) == without


@pytest.mark.parametrize("scope", ["function", "module"])
def test_a_replayed_error_shortens_no_wait_of_the_next_test(chat_suite, provider, scope):
    suite = chat_suite(f"""
        from urllib3 import Retry
        from conftest import waits

        @pytest.fixture(scope="{scope}")
        def refused():
            with pytest.raises(httpx.HTTPStatusError, match="429"):
                ask("a")

        def wait():
            Retry(backoff_factor=1).increment().increment().sleep()
            assert waits.pop() == 2

        @pytest.mark.agent_replay
        def test_error(refused): pass
        def test_unmarked(): wait()

        @pytest.mark.agent_replay
        def test_error_again(refused): pass
        @pytest.mark.agent_replay
        def test_marked(): wait()
    """)
    suite.write("conftest.py", "import time\nwaits = []\ntime.sleep = waits.append")
    provider.respond = lambda conversation: error(429)
    suite.run("--record").assert_outcomes(passed=4)
    suite.run_unplugged().assert_outcomes(passed=4)


IDS = """
    import functools, tempfile, uuid

    AT_IMPORT = str(uuid.uuid4())

    @pytest.fixture(scope="session")
    def wide():
        return f"{uuid.uuid4()} {tempfile.mktemp()}"

    @pytest.fixture
    def narrow():
        return f"{uuid.uuid4()} {tempfile.mktemp()}"

    @functools.cache
    def cached():
        return str(uuid.uuid4())

    def echo(*texts):
        assert ask(" ".join(texts)).endswith(" ".join(texts))

    def test_crowding(wide):
        for _ in range(45_000):
            uuid.uuid4()
"""


def test_ids_from_before_a_test_was_covered_are_renamed(chat_suite):
    suite = chat_suite(
        IDS
        + """
    def test_leaving_some_behind():
        import late
        cached()

    @pytest.mark.agent_replay
    def test_marked(request):
        import late
        echo(AT_IMPORT, request.getfixturevalue("wide"), late.ID, cached())
    """
    )
    suite.write("late.py", "import uuid\nID = str(uuid.uuid4())")
    suite.run("--record", "-k", "marked").assert_outcomes(passed=1)
    suite.run_unplugged().assert_outcomes(passed=3)


@pytest.mark.parametrize(
    "covering",
    [
        "request.getfixturevalue('agent_replay'); echo(AT_IMPORT, wide, narrow)",
        "from pytest_agentreplay import use_cassette\n"
        "        with use_cassette('a.jsonl', MODE): echo(AT_IMPORT, wide, narrow)",
    ],
    ids=["fixture", "block"],
)
def test_so_are_they_where_nothing_showed_that_a_cassette_would_be_used(chat_suite, covering):
    test = f"\n    MODE = 'record'\n    def test_late(request, wide, narrow):\n        {covering}"
    suite = chat_suite(IDS + test)
    suite.run("--record", "-k", "late").assert_outcomes(passed=1)
    suite.edit("test_x.py", "'record'", "'replay'")
    suite.run_unplugged().assert_outcomes(passed=2)


def test_what_another_test_has_connected_or_looked_up_is_still_guarded(chat_suite, provider):
    suite = chat_suite("""
        import socket
        from multiprocessing import get_context

        kept = {}

        def test_forking():
            kept["pool"] = get_context().Pool(1)

        @pytest.mark.agent_replay
        def test_misses_in_a_worker():
            with kept["pool"] as pool:
                pool.apply(ask, ["a"])

        @pytest.mark.agent_replay
        def test_looking_up():
            kept["address"] = socket.gethostbyname("db.example.test")

        def test_connecting_to_a_made_up_address():
            with socket.create_connection((kept["address"], 80)) as connection:
                assert connection.getpeername()[0] == "127.0.0.1"
    """)
    result = suite.run().assert_outcomes(passed=3, failed=1)
    assert "FAILED test_x.py::test_misses_in_a_worker" in result.output
    assert "1 missed" in result.output
    assert not provider.requests
