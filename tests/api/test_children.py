"""Children of `multiprocessing` record, replay and miss like threads."""

import gc
import json
import multiprocessing
import os
import re
import shutil
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from websockets.sync.server import serve

from pytest_agentreplay import CassetteMiss, recorded, use_cassette
from tests.support import in_a_child as child
from tests.support import seams
from tests.support.in_a_child import in_a_process
from tests.support.provider import DROP, Answer

METHODS = multiprocessing.get_all_start_methods()
QUICKEST = "fork" if "fork" in METHODS else "spawn"
RELEASED = Path(__file__).parent / "released"
needs_fork = pytest.mark.skipif("fork" not in METHODS, reason="this system cannot fork")
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*fork:DeprecationWarning"
)  # The provider's threads.


def lines(cassette):
    return [json.loads(line) for line in cassette.read_text().splitlines()]


@pytest.fixture(scope="module", params=METHODS)
def pool(request):
    """It is older than any cassette, so its workers learn of one only from their tasks."""
    with multiprocessing.get_context(request.param).Pool(2) as pool:
        yield pool


def test_identical_calls_in_children_get_their_own_answers(pool, twice, provider, cassette):
    def body(replay):
        answers = pool.map(partial(child.ask, provider.url), ["a"] * 4, chunksize=1)
        answers.append(child.ask(provider.url, "a"))
        assert sorted(call.text for call in replay.calls) == sorted(answers)
        return answers

    live, replayed = twice(body)
    assert live == replayed
    assert sorted(live) == [f"answer {number} to: a" for number in range(1, 6)]
    assert len(provider.requests) == 5
    assert lines(cassette)[-1]["type"] == "finished"


def by_map(pool, url, pauses):
    return pool.map(partial(child.ask_after, url), pauses, chunksize=1)


def by_imap(pool, url, pauses):
    return list(pool.imap(partial(child.ask_after, url), pauses))


def by_apply(pool, url, pauses):
    return [job.get() for job in [pool.apply_async(child.ask_after, [url, it]) for it in pauses]]


def by_an_executor(pool, url, pauses):
    with ProcessPoolExecutor(2, multiprocessing.get_context(QUICKEST)) as executor:
        return list(executor.map(partial(child.ask_after, url), pauses))


def by_threads_of_a_task(pool, url, pauses):
    return pool.apply(child.ask_in_threads_after, [url, *pauses])


def by_processes(pool, url, pauses):
    context = multiprocessing.get_context(QUICKEST)
    pipes = [context.Pipe(duplex=False) for _ in pauses]
    processes = [
        context.Process(target=child.send_back, args=[writer, child.ask_after, url, pause])
        for (_, writer), pause in zip(pipes, pauses, strict=True)
    ]
    for process in processes:
        process.start()
    answers = [reader.recv() for reader, _ in pipes]
    for process in processes:
        process.join()
    return answers


@pytest.mark.parametrize("pool", [QUICKEST], indirect=True)
@pytest.mark.parametrize(
    "way", [by_map, by_imap, by_apply, by_an_executor, by_threads_of_a_task, by_processes]
)
def test_a_childs_job_gets_its_own_answer_whichever_calls_first(pool, twice, provider, way):
    pauses = iter([[0, 0.15], [0.15, 0]])
    live, replayed = twice(lambda replay: way(pool, provider.url, next(pauses)))
    assert live == replayed


def test_so_does_an_item_whatever_the_size_of_its_chunk(pool, twice, provider):
    sizes, items = iter([4, 2]), [(provider.url, "a")] * 4
    live, replayed = twice(lambda replay: pool.starmap(child.ask, items, next(sizes)))
    assert live == replayed


def test_calls_that_overlapped_end_in_their_recorded_order(pool, twice, provider):
    def respond(chat):
        both_have_come.wait(20)  # Or a worker that is late would not overlap the other.
        if chat.last_text == "slow":
            time.sleep(0.2)
        return chat.last_text

    def body(replay):
        in_workers = list(pool.imap_unordered(partial(child.ask, provider.url), ["slow", "quick"]))
        return in_workers, pool.apply(child.ask_in_tasks, [provider.url, "slow", "quick"])

    both_have_come, provider.respond = threading.Barrier(2), respond
    assert twice(body) == ((["quick", "slow"],) * 2,) * 2


def test_a_miss_comes_out_of_the_pool_which_goes_on_working(pool, opened, provider):
    ask = partial(child.ask, provider.url)
    for wait in (
        lambda: pool.map_async(ask, ["a"]).get(20),
        lambda: pool.apply_async(ask, ["a"]).get(20),
        lambda: pool.imap_unordered(ask, ["a"]).next(20),
        lambda: pool.apply(child.error_of, [ask, "a"]),
    ):
        with pytest.raises(CassetteMiss, match=r"made in a child process"), opened("replay"):
            wait()
    assert not provider.requests
    assert pool.apply(ask, ["between blocks"]) == "answer 1 to: between blocks"


def test_streams_transport_errors_and_routes_work_in_a_child(pool, twice, provider):
    def body(replay):
        routed = {"choices": [{"message": {"content": "routed"}}]}
        replay.routes.post(host="routed.example.test").respond(json=routed)
        return (
            pool.apply(child.error_of, [child.ask, provider.url, "dropped"]),
            pool.apply(child.stream, [provider.url, "streamed"]),
            pool.apply(child.ask, ["http://routed.example.test", "a"]),
        )

    provider.queue(DROP)
    live, replayed = twice(body)
    assert live == replayed
    assert (live[0], live[1][-2], live[2]) == ("RemoteDisconnected", b"data: [DONE]\n", "routed")
    assert len(provider.requests) == 2


def test_a_task_is_filed_under_the_function_and_phase_that_submitted_it(
    pool, twice, provider, cassette
):
    @recorded
    def fan_out():
        return pool.apply(child.ask, [provider.url, "inside"])

    def body(replay):
        with replay.phase("plan"):
            fan_out()
        pool.apply(child.ask, [provider.url, "outside"])
        return [call.phase for call in replay.calls]

    assert twice(body) == (["plan_001", ""],) * 2
    inside, _, outside, _ = lines(cassette)
    assert ("parent" in inside["key"], "parent" in outside["key"]) == (True, False)


def test_recorded_functions_run_in_a_child_only_while_recording(pool, twice, provider, cassette):
    live, replayed = twice(
        lambda replay: (
            pool.apply(child.tool_with_ids, [provider.url]),
            pool.apply(child.all_words, ["one two"]),
            len(replay.calls),
        )
    )
    assert live == replayed
    assert live[1:] == (["one", "two"], 1)
    assert "parent" in lines(cassette)[0]["key"]


def test_uuids_that_a_child_makes_are_renamed_whoever_sends_them(pool, twice, provider):
    def body(replay):
        handed_over = pool.apply(child.new_id)
        quoted = handed_over in child.ask(provider.url, f"order {handed_over}")
        return quoted, pool.apply(child.ask_about_an_id, [provider.url])

    assert twice(body) == ((True, True),) * 2


def test_a_secret_that_only_the_child_has_is_not_written(pool, opened, provider, cassette):
    secret = "Zq81LmP0xv7TbW2nKd94"
    with opened("record"):
        pool.apply(child.quote_a_secret, [provider.url, secret])
    assert "my token is" in cassette.read_text()
    assert secret not in cassette.read_text()


def test_a_child_has_the_placeholders_and_the_guard_only_within_the_block(pool, opened):
    def body():
        assert pool.apply(os.getenv, ["OPENAI_API_KEY"]) == os.environ["OPENAI_API_KEY"]
        assert pool.apply(child.error_of, [child.connect]) == "CassetteMiss"

    with pytest.raises(CassetteMiss, match=r"db\.example\.test"), opened("replay"):
        body()
    assert "placeholder" not in pool.apply(os.getenv, ["OPENAI_API_KEY", ""])


@pytest.mark.parametrize("method", METHODS)
def test_processes_executors_and_grandchildren_share_the_cassette(method, twice, provider):
    def body(replay):
        with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as executor:
            answers = [executor.submit(child.ask, provider.url, "a").result()]
        with replay.phase("deep"):
            answers.append(in_a_process(method, in_a_process, method, child.ask, provider.url, "a"))
        return answers, [call.phase for call in replay.calls]

    assert twice(body) == ((["answer 1 to: a", "answer 2 to: a"], ["", "deep_001"]),) * 2
    assert len(provider.requests) == 2


def test_a_child_that_is_killed_in_a_stream_replays_as_far_as_it_came(twice, provider, cassette):
    def body(replay):
        reader, writer = multiprocessing.Pipe()
        context = multiprocessing.get_context(QUICKEST)
        process = context.Process(target=child.start_a_stream, args=[provider.url, writer])
        process.start()
        writer.close()
        first = reader.recv()
        process.kill()
        process.join()
        return first

    provider.queue("done", Answer("one two three four", midway=(gate := threading.Event())))
    live, replayed = twice(body)
    gate.set()
    assert live == replayed
    assert [line.get("ending") for line in lines(cassette)] == [None, "open", None]


@pytest.mark.parametrize("where", ["a child", "a thread that has a pool"])
def test_an_app_whose_model_call_is_made_in_a_child_always_runs(where, twice, provider):
    context, versions = multiprocessing.get_context(QUICKEST), ["new", "old"]
    ask = partial(child.ask, provider.url, "inner")

    def body(replay):
        reader, writer = multiprocessing.Pipe()
        with context.Pool(1) as pool:
            kind, answer = threading.Thread, partial(pool.apply, ask)
            if where == "a child":
                kind, answer = context.Process, ask
            app = kind(
                target=child.serve_an_app, args=[writer, versions.pop(), answer], daemon=True
            )
            app.start()
            with child.post(reader.recv(), "outer") as reply:
                said = reply.read()
            app.join(5)
        return said

    assert twice(body) == (b"old answer 1 to: inner", b"new answer 1 to: inner")


def test_a_call_that_outlives_its_block_is_kept_in_that_cassette(opened, provider):
    provider.queue(Answer("late", midway=(gate := threading.Event())))
    with multiprocessing.get_context(QUICKEST).Pool(1) as pool:
        with opened("record"):
            pending = pool.apply_async(child.ask, [provider.url, "a"])
            provider.wait_for(1)
        gate.set()
        assert pending.get(20) == "late"
    with opened("replay"):
        assert child.ask(provider.url, "a") == "late"


@needs_fork
def test_a_forked_child_can_use_the_object_of_its_block(twice, provider, cassette):
    def body(replay):
        def work():
            value = os.urandom(6).hex()
            replay.volatile(value)
            replay.volatile(re.compile(r"pid \d+"))
            replay.secret("swordfish")
            with replay.phase("forked"):
                child.ask(provider.url, f"{value} pid {os.getpid()} swordfish")
            window = replay.window("2026-01-01", "2026-01-02", os.getpid)
            return window, [call.phase for call in replay.calls]

        return in_a_process("fork", work), len(replay.calls)

    live, replayed = twice(body)
    assert live == replayed
    assert (live[0][1], live[1]) == (["forked_001"], 1)
    assert "swordfish" not in cassette.read_text()


@needs_fork
def test_a_forked_child_is_told_what_only_its_parent_can_do(opened):
    with opened("record") as replay:
        uses = [
            replay.proxy,
            replay.claude_env,
            lambda: replay.run_agent("exec", ["true"]),
            lambda: replay.events,
            lambda: replay.left_executing,
        ]
        errors = in_a_process("fork", lambda: [child.error_of(use) for use in uses])
    assert errors == ["AgentReplayError"] * 5


@needs_fork
def test_a_forked_child_sees_the_windows_of_its_parent_and_the_reverse(twice):
    def body(replay):
        def work():
            replay.window("2026-01-02", "2026-01-03", os.getpid)
            return len(replay.windows)

        replay.window("2026-01-01", "2026-01-02", os.getpid)
        return in_a_process("fork", work), len(replay.windows)

    assert twice(body) == ((2, 2),) * 2


class Notebook:
    def __init__(self):
        self.notes = []

    @recorded
    def add(self, note):
        self.notes.append(note)
        return len(self.notes)


@needs_fork
@pytest.mark.parametrize("forks", [["fork"], ["fork", in_a_process, "fork"]])
def test_a_change_to_an_object_comes_along_in_a_fork(forks, twice, opened):
    def body(replay, first="a"):
        notebook = Notebook()
        if first:
            notebook.add(first)
        return in_a_process(*forks, child.error_of, notebook.add, "b")

    assert twice(body) == (None, None)
    with pytest.raises(CassetteMiss), opened("replay"):
        body(None, first="")


@needs_fork
def test_a_fork_that_runs_to_the_end_of_its_parents_block_writes_nothing_itself(
    opened, provider, cassette
):
    pid = None
    try:
        with opened("record") as replay:
            child.ask(provider.url, "before")
            pid = os.fork()
            if pid:
                os.waitpid(pid, 0)
            else:
                child.ask(provider.url, "forked")
    finally:
        if pid == 0:
            os._exit(0)
    assert [line["type"] for line in lines(cassette)] == ["call", "call", "finished"]
    assert len(list(replay.journal.read_filtered(replay.run_id, 0, ["recorded"]))) == 2


def test_a_websocket_of_a_child_is_recorded(pool, opened):
    def echo(connection):
        for message in connection:
            connection.send(message.upper())

    with serve(echo, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever).start()
        url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}/v1/realtime"
        with opened("record"):
            assert pool.apply(child.echo_over_a_websocket, [url, "a", "b"]) == ["A", "B"]
    with opened("replay", all_used=True):
        assert pool.apply(child.echo_over_a_websocket, [url, "a", "b"]) == ["A", "B"]
    with pytest.raises(CassetteMiss), opened("replay"):
        pool.apply(child.error_of, [child.echo_over_a_websocket, url, "a", "c"])


def test_a_worker_can_make_async_calls_between_blocks(pool, opened, provider):
    with opened("record"):
        pool.apply(child.ask, [provider.url, "within"])
    assert pool.apply(child.ask_in_tasks, [provider.url, "between"]) == ["between"]


def test_a_child_reaches_its_parent_by_a_port_where_sockets_have_no_names(suite, provider):
    suite.write(
        "test_x.py",
        f"""
        from tests.support import in_a_child as child, seams

        def test_a(agent_replay, monkeypatch):
            seams.listen_on_a_port(monkeypatch)
            answer = child.in_a_process({QUICKEST!r}, child.ask, {provider.url!r}, "a")
            assert [call.text for call in agent_replay.calls] == [answer]
        """,
    )
    root = Path(__file__).parents[2]
    suite.run("--record", "-o", f"pythonpath={root}").assert_outcomes(passed=1)


@needs_fork
def test_a_forked_child_does_not_take_a_new_object_for_an_old_cassette(opened, provider):
    old = []
    for _ in range(30):
        with opened("off") as replay:
            old.append(replay)
    with opened("record") as replay, multiprocessing.get_context("fork").Pool(1) as pool:
        old.clear()
        gc.collect()
        pool.map(partial(child.ask, provider.url), "abcdefghij")
    assert len(replay.calls) == 10


@needs_fork
def test_a_child_with_a_cassette_of_its_own_keeps_its_calls_and_its_childrens(
    opened, provider, tmp_path
):
    def work():
        with use_cassette(tmp_path / "own.jsonl", "record") as own:
            in_a_process("fork", child.ask, provider.url, "a")
        child.ask(provider.url, "b")
        return [call.text for call in own.calls]

    with opened("record") as replay:
        assert in_a_process("fork", work) == ["answer 1 to: a"]
    assert [call.text for call in replay.calls] == ["answer 2 to: b"]


@needs_fork
def test_the_miss_of_a_bare_fork_fails_the_block(opened, provider):
    def body():
        if not (pid := os.fork()):
            child.error_of(child.ask, provider.url, "a")
            os._exit(0)
        os.waitpid(pid, 0)

    with pytest.raises(CassetteMiss, match="made in a forked process"), opened("replay"):
        body()


@needs_fork
@pytest.mark.parametrize("mode", ["replay", "record"])
def test_what_forked_children_recorded_with_the_first_release_still_hits(
    mode, opened, provider, cassette
):
    def ask(*prompts):
        return [child.ask(provider.url, prompt).split()[1] for prompt in prompts]

    # The first release recorded these very steps from our provider, with these answers.
    shutil.copy(RELEASED / "forked.jsonl", cassette)
    with opened(mode, all_used=True):
        answers = [ask("a"), in_a_process("fork", ask, *"ab"), in_a_process("fork", ask, *"aab")]
        assert [*answers, ask("b")] == [["1"], ["2", "3"], ["4", "5", "6"], ["7"]]
    assert not provider.requests
    with pytest.raises(CassetteMiss), opened("replay"):
        in_a_process("fork", child.error_of, ask, *"bbbb")


@needs_fork
def test_a_call_that_the_first_release_left_with_the_pools_cassette_still_hits(
    opened, provider, tmp_path
):
    # The first release recorded these very steps from our provider.
    around = shutil.copy(RELEASED / "pool.jsonl", tmp_path)
    with use_cassette(around, "replay"), multiprocessing.get_context("fork").Pool(1) as pool:
        with opened("replay"):
            assert pool.apply(child.ask, [provider.url, "a"]) == "answer 1 to: a"
        with pytest.raises(CassetteMiss), opened("replay"):
            pool.apply(child.ask, [provider.url, "a"])
    assert not provider.requests


def test_nothing_is_left_behind_and_a_block_without_children_starts_nothing(suite, provider):
    suite.write(
        "job.py",
        """
        import multiprocessing, os, sys, tempfile, threading, psutil
        from concurrent.futures import ProcessPoolExecutor
        from pytest_agentreplay import use_cassette

        def held():
            sockets = psutil.Process().net_connections("all")
            return threading.active_count(), len(sockets), os.listdir(tempfile.gettempdir())

        if __name__ == "__main__":
            before = held()
            with use_cassette("a.jsonl", "replay"):
                assert held() == before
            assert sys.argv[1] not in sys.modules
            for method in {"fork", "spawn"}.intersection(multiprocessing.get_all_start_methods()):
                with use_cassette("a.jsonl", "replay"):
                    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
                        assert list(pool.map(abs, [-1, -2])) == [1, 2]
                assert held() == before, (method, held(), before)
        """,
    )
    result = suite.python("-W", "always", "job.py", seams.module_for("children"))
    assert (result.exit_code, result.output) == (0, "")


@needs_fork
def test_a_child_is_served_under_gevent(suite, provider):
    suite.write(
        "job.py",
        f"""
        from gevent import monkey
        monkey.patch_all()

        import multiprocessing, sys
        sys.path.insert(0, {str(Path(__file__).parents[2])!r})
        from pytest_agentreplay import use_cassette
        from tests.support.in_a_child import ask

        for mode in "record", "replay":
            with use_cassette("a.jsonl", mode) as replay:
                fork = multiprocessing.get_context("fork")
                process = fork.Process(target=ask, args=[{provider.url!r}, "a"])
                process.start()
                process.join()
            print(replay.calls[0].text)
        """,
    )
    result = suite.python("-W", "ignore", "job.py")
    assert (result.exit_code, result.output) == (0, "answer 1 to: a\n" * 2)
