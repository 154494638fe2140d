import os
import shutil
from pathlib import Path

import pytest

from tests.support import seams

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
KILLS = 50

# One process imports the SDK and forks each attempt, which is killed at a seeded function call.
DRIVER = f"""
import contextlib, itertools, os, random, signal, sys
from datetime import date, timedelta
from pathlib import Path
import batch_job, openai

batch_job.REVIEWS = {{
    date(2025, 1, 1) + timedelta(day): [f"day {{day}} review {{n}}." for n in range(3)]
    for day in range(25)
}}
client = batch_job.OpenAI(base_url=batch_job.BASE_URL, max_retries=0)
tagged = lambda: client.with_options(default_headers={{"x-request-id": attempt}})  # Not matched.
batch_job.OpenAI = lambda **_: contextlib.nullcontext(tagged())
real = batch_job.product_in

def product_in(client, review):
    if sys.getprofile() is None and limit is not None:
        sys.setprofile(count)
    answer = real(client, review)
    os.write(received, f"{{attempt}} {{review}}\\n".encode())
    return answer

def count(frame, event, argument):
    file = frame.f_code.co_filename
    if file.endswith({seams.READING_SOURCES!r}):
        return  # It writes nothing, and would take most of the kills of a resumed job.
    if "pytest_agentreplay" in file and next(calls) == limit:
        os.kill(os.getpid(), signal.SIGKILL)

def run(folder, output):
    with open(output, "w") as file, contextlib.redirect_stdout(file):
        batch_job.run(Path(folder))

attempt, calls, limit = "unbroken", itertools.count(), None
sys.setprofile(count)
run("unbroken", "expected")
sys.setprofile(None)
span = next(calls) // 24  # Short enough for the job to outlast every kill.

received = os.open("received", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
batch_job.product_in = product_in
numbers = random.Random(5)
for number in range({KILLS}):
    attempt, calls, limit = str(number), itertools.count(), numbers.randrange(span)
    if not (child := os.fork()):
        if number % 5 == 0:  # While it starts and catches up. The others, at new work.
            sys.setprofile(count)
        run("killed", "output")
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
limit = None
attempt = "{KILLS}"
run("killed", "output")
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="each attempt is a fork")
def test_a_job_killed_fifty_times_ends_the_same_and_repeats_no_answered_call(suite, provider):
    provider.respond = lambda chat: chat.last_text.upper()
    suite.write("driver.py", DRIVER)
    for name in "batch_job.py", "support_agent.py":
        shutil.copy(EXAMPLES / name, suite.root)
    env = {"EXAMPLE_OPENAI_URL": f"{provider.url}/v1", "OPENAI_API_KEY": "dummy"}
    result = suite.python("driver.py", env=env)
    assert result.exit_code == 0, result.output

    expected = (suite.root / "expected").read_text()
    assert expected.count("REVIEW") == 75
    assert (suite.root / "output").read_text() == expected

    first_received = {}
    for line in (suite.root / "received").read_text().splitlines():
        attempt, review = line.split(" ", 1)
        first_received.setdefault(review, int(attempt))
    assert len(set(first_received.values())) > 10, "the kills should be spread over the job"
    for request in provider.requests[75:]:
        if len(request.body) < int(request.headers["content-length"]):
            continue  # The kill came while it was being sent, so it asked for nothing.
        review = request.json["messages"][-1]["content"]
        assert int(request.headers["x-request-id"]) <= first_received[review]
