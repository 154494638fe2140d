"""Work grows in step with the job. It is counted in function calls, so no test here is timed."""

import re

import pytest

from tests.support import seams

SMALL, LARGE = 30, 120
IN_STEP = 7
"""Work that grows with the square gives 16. It is over 4, as the last calls have few rivals."""

COUNTING = """
import collections, cProfile, pathlib, pytest

work = collections.Counter()

@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    with cProfile.Profile(builtins=False) as profile:
        result = yield
    for entry in profile.getstats():
        parts = pathlib.Path(entry.code.co_filename).parts
        if "pytest_agentreplay" in parts and set(parts) & set(COUNTED):
            work[item.path.stem, "/".join(parts[-2:])] += entry.callcount
    return result

def pytest_unconfigure():
    for (module, file), count in work.items():
        print("WORK", module, file, count)
"""
CALLS = """
import os

NEW = "NEW" in os.environ
client = httpx.Client(verify=False)

def send(*texts):
    roles = ["system", *["user", "assistant"] * len(texts)]
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts)]
    url = "http://api.example.test/v1/chat/completions"
    reply = client.post(url, json={"model": "gpt-4o", "messages": messages})
    return reply.json()["choices"][0]["message"]["content"]

SYSTEM = f"You are a {'terse' if NEW else 'helpful'} assistant. " + "Keep to the rules. " * 500
"""
CONVERSATION = """
def test_a():
    texts = [SYSTEM]
    for turn in range(SIZE):
        texts.append(f"Question {turn}")
        texts.append(send(*texts))
"""
SMALL_CALLS = """
def test_a():
    for n in range(SIZE):
        question = f"Where is order {n} of shop {n + 1000 * NEW}?"
        answer = send("Be brief.", question)
        assert f"order {n} " in answer
"""
RENAMED = """
@pytest.mark.parametrize("n", range(SIZE), ids=lambda n: f"{'new' if NEW else 'old'}-{n}")
def test_a(n):
    send("Be brief.", f"Question {n}")
"""


def in_three_sizes(chat_suite, source):
    # The first module pays for all that is done only once.
    for name, size in ("first", 2), ("large", LARGE), ("small", SMALL):
        suite = chat_suite(f"{CALLS}\nSIZE = {size}\n{source}", f"test_{name}.py")
    return suite


def count_work(suite, files):
    suite.write("conftest.py", f"COUNTED = {files}\n{COUNTING}")


@pytest.fixture
def recorded(chat_suite):
    def record(source):
        suite = in_three_sizes(chat_suite, source)
        assert suite.run("--record").exit_code == 0
        count_work(suite, seams.EXPLAINING)
        return suite

    return record


def outgrowing(result):
    """The files whose work grows faster than the job. In a sum, the others would hide them."""
    found = re.findall(r"^WORK test_(\w+) (\S+) (\d+)$", result.output, re.MULTILINE)
    small, large = ({f: int(n) for m, f, n in found if m == size} for size in ("small", "large"))
    assert small
    growth = {file: count / max(small.get(file, 0), SMALL) for file, count in large.items()}
    return {file: round(times, 1) for file, times in growth.items() if times > IN_STEP}


@pytest.mark.parametrize("source", [CONVERSATION, SMALL_CALLS], ids=["turns", "small calls"])
def test_calls_that_all_changed_take_work_in_step_with_their_number(recorded, source):
    suite, calls = recorded(source), 2 + SMALL + LARGE
    for job, said in [
        ("estimate", f"an update would make {calls} calls"),
        ("accept-drift", f"marked {calls} calls as drifted"),
        ("update", f"removed {calls} unused calls"),
    ]:
        result = suite.copy_to(job).run(f"--agent-replay-{job}", env={"NEW": 1})
        assert (result.exit_code, said in result.output) == (0, True), result.output
        assert outgrowing(result) == {}, job
        if source is CONVERSATION and job != "accept-drift":
            assert f"{{+terse+}} assistant. Keep to the rules.…\n  {calls} calls" in result.output


def test_renamed_tests_take_work_in_step_with_their_number_and_each_finds_its_cassette(recorded):
    result = recorded(RENAMED).run_unplugged("--replay", "--tb=short", env={"NEW": 1})
    assert outgrowing(result) == {}
    assert f"{2 + SMALL + LARGE} tests: a cassette under another name" in result.output


def test_many_new_secrets_are_not_each_sought_in_every_closed_cassette(chat_suite):
    source = """
@pytest.mark.parametrize("n", range(SIZE))
def test_a(n):
    send("Be brief.", f"Question {n}")

def test_keys():
    keys = [f"Zq8Lw3Rt6Yp1Vn4X{SIZE}s{n}" for n in range(SIZE)]
    keys.append(f"Ab1c/{SIZE}De2/Gh3i/Jk4l")  # Only this one has no word to look up.
    send("Be brief.", " ".join(f"api_key: {key}" for key in keys))
"""
    suite = in_three_sizes(chat_suite, source)
    count_work(suite, seams.SWEEPING)
    result = suite.run("--record", "test_first.py", "test_small.py", "test_large.py")
    assert outgrowing(result.assert_outcomes(passed=5 + SMALL + LARGE)) == {}
