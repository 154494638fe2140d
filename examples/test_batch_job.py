import os
import subprocess
import sys
from pathlib import Path

from support_agent import BASE_URL

KILLED_AT_THE_FOURTH_REVIEW = """
import os, pathlib, sys, batch_job

def product_in(client, review, real=batch_job.product_in):
    if "clock" in review:
        os.kill(os.getpid(), 9)
    return real(client, review)

batch_job.product_in = product_in
batch_job.run(pathlib.Path(sys.argv[1]))
"""


def test_a_killed_job_resumes_and_pays_for_no_call_twice(agent_replay, tmp_path, monkeypatch):
    # The job has a cassette of its own. The proxy stands for the provider, and sees what is paid.
    monkeypatch.setenv("OPENAI_BASE_URL", BASE_URL)
    with agent_replay.proxy() as proxy:
        env = {**os.environ, **proxy.env, "EXAMPLE_OPENAI_URL": proxy.env["OPENAI_BASE_URL"]}

        def python(*args):
            command = [sys.executable, *args, tmp_path]
            here = Path(__file__).parent
            return subprocess.run(command, cwd=here, env=env, capture_output=True, text=True)

        assert python("-c", KILLED_AT_THE_FOURTH_REVIEW).returncode != 0
        assert len(agent_replay.calls) == 3
        resumed = python("batch_job.py")

    assert "the last run died in read_002" in resumed.stderr
    assert len(agent_replay.calls) == 6
    assert resumed.stdout.splitlines() == [
        "2025-03-01 | kettle | lamp",
        "2025-03-02 | chair | clock",
        "2025-03-03 | teapot | blanket",
    ]
