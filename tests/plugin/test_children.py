"""Children of `multiprocessing` in a pytest run."""

import multiprocessing

from tests.plugin.test_hidden_misses import failed
from tests.support import seams

METHODS = multiprocessing.get_all_start_methods()

SOURCE = """
import contextlib, multiprocessing, os
from pytest_agentreplay import recorded

WORD = os.environ.get("WORD", "")

@recorded
def checked(number):
    assert number > 0
    return number

def check(number):
    return checked(number)

def swallow(prompt):
    with contextlib.suppress(BaseException):
        ask(prompt)

def answer(queue, prompt):
    queue.put(ask(prompt))

@pytest.fixture(scope="module", params=multiprocessing.get_all_start_methods())
def pool(request):
    with multiprocessing.get_context(request.param).Pool(1) as pool:
        pool.apply(ask, ["warm up"])
        yield pool

def test_raised(pool, agent_replay):
    assert pool.map(ask, [f"a{WORD}"] * 2) == [call.text for call in agent_replay.calls]

def test_swallowed(pool):
    pool.apply(swallow, [f"b{WORD}"])

def test_innocent(pool):
    assert pool.apply(ask, ["c"]).endswith("to: c")
    assert pool.apply(os.getenv, ["OPENAI_API_KEY"]) == os.environ["OPENAI_API_KEY"]
    assert pool.apply(check, [1]) == check(1)

def test_waits_for_a_dead_child():
    context = multiprocessing.get_context(multiprocessing.get_all_start_methods()[0])
    queue = context.Queue()
    context.Process(target=answer, args=[queue, f"d{WORD}"]).start()
    queue.get()
"""


def test_a_pool_that_outlives_its_test_gives_each_call_to_the_test_that_is_running(chat_suite):
    suite, each = chat_suite(SOURCE), len(METHODS)
    suite.write("conftest.py", seams.IMPATIENT_WATCHDOG)
    recorded = suite.run("--record").assert_outcomes(passed=3 * each + 1)
    kinds = [line["type"] for line in suite.lines("test_x/test_raised[spawn]")]
    assert kinds == ["call", "call", "finished"]
    assert f"{7 * each + 1} recorded" in recorded.output

    before = {path: path.read_bytes() for path in suite.cassettes()}
    suite.run_unplugged(
        "--replay", "--agent-replay-prune", "-n2", plugins=["xdist"]
    ).assert_outcomes(passed=3 * each + 1)
    assert {path: path.read_bytes() for path in suite.cassettes()} == before

    changed = suite.run_unplugged("--replay", env={"WORD": "x"})
    changed.assert_outcomes(failed=2 * each + 1, passed=each)
    assert not any("innocent" in name for name in failed(changed))
    assert not changed.lookups
