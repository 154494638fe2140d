import textwrap

import pytest

# A bare client, since importing an SDK takes longer than the rest of a run.
PRELUDE = """\
import httpx, pytest

def ask(prompt, model="gpt-4o", **fields):
    body = {"model": model, "messages": [{"role": "user", "content": prompt}], **fields}
    reply = httpx.post("http://api.example.test/v1/chat/completions", json=body, verify=False)
    return reply.raise_for_status().json()["choices"][0]["message"]["content"]

"""


@pytest.fixture
def chat_suite(suite):
    """Writes a module that has `ask(prompt)` and `pytest` at hand, and gives the suite."""

    def write(source, name="test_x.py"):
        suite.write(name, PRELUDE + textwrap.dedent(source) + "\n")
        return suite

    return write
