"""The plain data that a recorded function's closure got from outside is matched."""

import time
import uuid
from dataclasses import dataclass

import pytest

from pytest_agentreplay import CassetteMiss, recorded

KEY = "sk-proj-dummyC1osure7Qm2Vb9Zt5Lw8Rc3"


@dataclass
class Task:
    prompt: str


def direct(prompt):
    return recorded(lambda: str(prompt))


def derived(verb):
    start = verb.strip()
    prompt = f"{start} this"
    return recorded(lambda: prompt)


def held(prompt):
    def build():
        return prompt

    return recorded(lambda: build())


def looped(prompts):
    for prompt in prompts.split(","):
        tool = recorded(lambda: prompt)  # noqa: B023
    return tool


FACTORIES = {
    "text": direct,
    "dict": lambda prompt: direct({"messages": [prompt]}),
    "dataclass": lambda prompt: direct(Task(prompt)),
    "derived": derived,
    "held function": held,
    "loop": looped,
    "lambda": lambda prompt: recorded(lambda: prompt),
}


@pytest.mark.parametrize("make", FACTORIES.values(), ids=FACTORIES)
def test_a_closure_over_another_prompt_misses(twice, opened, make):
    live, replayed = twice(lambda _: make("Sum up")())
    assert live == replayed
    with pytest.raises(CassetteMiss, match="Translate"), opened("replay"):
        make("Translate")()


def test_closures_of_one_name_are_told_apart_in_any_order(opened):
    def make(prompt):
        return recorded(lambda: prompt, name="tool")

    for mode, prompts in ("record", ["a", "b"]), ("replay", ["b", "a"]):
        with opened(mode):
            assert [make(prompt)() for prompt in prompts] == prompts


def test_counters_and_lists_of_calls_do_not_count(twice):
    def make(calls, log, count):
        @recorded
        def tool(word):
            nonlocal count
            count += 1
            calls.append(word)
            list.append(log, word)
            return word

        return tool

    calls = []

    def body(_):
        tool = make(calls, [], len(calls))
        return [tool("a"), tool("b")]

    assert twice(body) == (["a", "b"],) * 2
    assert calls == ["a", "b"]


def test_folders_ids_keys_and_the_clock_may_differ(twice, cassette, tmp_path_factory):
    def make(folder, job, api_key, client, seed):
        started = time.time()
        return recorded(lambda: all([folder, job, api_key, client, seed, started]), ignore="seed")

    keys = iter([KEY, "dummy"])

    def body(_):
        folder = tmp_path_factory.mktemp("work")
        return make(folder, uuid.uuid4(), next(keys), object(), time.time_ns())()

    assert twice(body) == (True, True)
    assert KEY not in cassette.read_text("utf-8")
