import re
import textwrap

import pytest

from tests.support.command import main
from tests.support.provider import Answer


class Project:
    """A suite whose tests read their words from variables, so that a run can change any of them."""

    def __init__(self, suite):
        self.suite, self.provider = suite, suite.provider

    def run(self, *args, pays, **words):
        """Run pytest, and check how many calls reached the provider."""
        __tracebackhide__ = True
        before = len(self.provider.requests)
        result = self.suite.run(*args, **_options(args, words))
        assert len(self.provider.requests) - before == pays, result.output
        return result

    def update(self, *args, pays, **words):
        return self.run("--agent-replay-update", *args, pays=pays, **words)

    def offline(self, *args, **words):
        return self.suite.run_unplugged(*args, **_options(args, words))

    def files(self):
        found = self.suite.root.glob("cassettes/*/*")
        return {path.name: path.read_bytes() for path in found}

    def cassettes(self):
        return {name: data for name, data in self.files().items() if name.endswith(".jsonl")}

    def passes_check(self):
        return main(["check", str(self.suite.root / "cassettes")]) == 0

    def counts(self):
        """The calls in each file."""
        return {
            name.removesuffix(".jsonl"): data.count(b'"content_hash"')
            for name, data in self.files().items()
        }

    def age(self, name, *, only=None):
        """Date a cassette's lines long ago: all, or those that hold the text `only`."""
        path = self.suite.cassette(f"test_x/{name}")
        lines = path.read_text().splitlines(keepends=True)
        aged = [
            re.sub(r'"at":"\d{4}', '"at":"2020', line) if (only or "") in line else line
            for line in lines
        ]
        assert aged != lines
        path.write_text("".join(aged))


def _options(args, words):
    env = {f"WORD_{name}": value for name, value in words.items()}
    return {"env": env, "plugins": ["xdist"] * ("-n2" in args)}


WORDS = """\
import os
from pytest_agentreplay import recorded, use_cassette

def word(name, usual=""):
    return os.environ.get(f"WORD_{name}", usual)

def chat(text, **fields):
    return ask(f"You are a {word('tone', 'helpful')} assistant. {text}", **fields)

"""


@pytest.fixture
def project(chat_suite, provider):
    def write(source):
        return Project(chat_suite(WORDS + textwrap.dedent(source)))

    count = iter(range(10**6))
    provider.respond = lambda chat: f"It is reply-{next(count)} today."
    return write


@pytest.fixture
def at_a_dollar(provider):
    def charge():
        provider.respond = lambda chat: Answer("Fine.", input_tokens=0, output_tokens=100_000)

    return charge
