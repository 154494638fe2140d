"""What a recorded method does to its object tells later calls apart, though replay skips it."""

import asyncio
import multiprocessing
import shutil
import threading
import time
import uuid
from collections import deque
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import openai
import pytest

from pytest_agentreplay import AgentReplayError, CassetteMiss, recorded, use_cassette


class Chat:
    def __init__(self, **more):
        self.history = []
        vars(self).update(more)

    def remember(self, question):
        self.history.append(question)
        return len(self.history)

    @recorded
    def ask(self, question):
        return f"{self.remember(question)}: {question}"

    @recorded
    def look_up(self, word):
        return word.upper()

    @recorded
    async def ask_later(self, question):
        await asyncio.sleep(0)
        return self.remember(question)

    @recorded
    def stream(self, question):
        yield question
        yield self.remember(question)

    @recorded
    def fail(self, question):
        raise LookupError(self.remember(question))


class Memory:
    def __init__(self):
        self.turns = deque()


@dataclass
class Notes:
    by_topic: dict = field(default_factory=dict)


class Nested(Chat):
    def __init__(self):
        self._parts = {"memory": Memory()}

    def remember(self, question):
        self._parts["memory"].turns.append(question)
        return len(self._parts["memory"].turns)


class InADataclass(Chat):
    def remember(self, question):
        vars(self).setdefault("notes", Notes()).by_topic[question] = time.time()
        return len(self.notes.by_topic)


@dataclass(slots=True)
class Cursor:
    page: int = 0

    @recorded
    def ask(self, question):
        self.page += 1
        return self.page


def on_the_class():
    class Shared(Chat):
        history = []  # noqa: RUF012

        def __init__(self):
            pass

    return Shared().ask


def a_class_method():
    class Counter:
        count = 0

        @recorded
        @classmethod
        def ask(cls, question):
            cls.count += 1
            return cls.count

    return Counter.ask


def failure_of(chat, question):
    with pytest.raises(LookupError) as caught:
        chat.fail(question)
    return caught.value.args


def in_a_thread(chat, question):
    with ThreadPoolExecutor() as pool:
        return pool.submit(chat.ask, question).result()


def with_a_chat(ask):
    return lambda: lambda question, chat=Chat(): ask(chat, question)  # noqa: B008


ASKERS = {
    "list": lambda: Chat().ask,
    "bound": lambda: recorded(Chat().remember),
    "nested": lambda: Nested().ask,
    "new attribute": lambda: InADataclass().ask,
    "slots": lambda: Cursor().ask,
    "class attribute": on_the_class,
    "class method": a_class_method,
    "async": with_a_chat(lambda chat, question: asyncio.run(chat.ask_later(question))),
    "generator": with_a_chat(lambda chat, question: list(chat.stream(question))),
    "raising": with_a_chat(failure_of),
    "thread": with_a_chat(in_a_thread),
}


@pytest.mark.parametrize("asker", ASKERS.values(), ids=ASKERS)
def test_a_question_is_answered_only_after_those_that_came_before_it(twice, opened, asker):
    live, replayed = twice(lambda _: list(map(asker(), "abc")))
    assert live == replayed
    with opened("replay"):
        assert list(map(asker(), "ab")) == live[:2]
    for questions in "b", "ba", "ac":
        with pytest.raises(CassetteMiss, match='calls have changed "self'), opened("replay"):
            list(map(asker(), questions))


def test_methods_that_change_nothing_may_be_reordered_but_not_across_a_change(opened):
    with opened("record"):
        chat = Chat()
        chat.look_up("a"), chat.look_up("b"), chat.ask("?"), chat.look_up("c"), chat.look_up("d")
    with opened("replay"):
        chat = Chat()
        assert [chat.look_up("b"), chat.ask("?"), *map(chat.look_up, "dc")] == [*"B", "1: ?", *"DC"]
        with pytest.raises(CassetteMiss, match=r"self\.history"), opened("replay"):
            Chat().look_up("c")


def test_what_a_client_does_on_first_use_is_no_change(opened, network):
    class Asker:
        def __init__(self):
            self.client = openai.OpenAI(api_key="dummy")

        @recorded
        def ask(self, question):
            self._spare = openai.OpenAI(api_key="dummy")
            with self.client, self._spare:
                return self.client.models.with_raw_response.retrieve(question).status_code

        @recorded
        def word(self):
            return "word"

    with opened("record"):
        asker = Asker()
        asker.ask("a"), asker.word()
    with opened("replay"):
        assert Asker().word() == "word"


@pytest.mark.parametrize("ignore", ["self.history", "self"])
@pytest.mark.parametrize("where", ["decorator", "setting"])
def test_a_change_that_is_ignored_neither_orders_calls_nor_stops_a_recording(opened, ignore, where):
    ask = recorded(Chat.remember, ignore=[ignore] * (where == "decorator"))
    settings = {"ignore": [ignore] * (where == "setting")}
    with opened("record", **settings):
        chat = Chat()
        ask(chat, "a"), ask(chat, "b")
    for mode in "record", "replay":
        with opened(mode, **settings):
            chat = Chat()
            assert [ask(chat, "b"), ask(chat, "a"), ask(chat, "c")] == [2, 1, 1]


def test_ids_that_differ_in_each_run_and_a_second_object_do_not_disturb_the_marks(twice):
    def body(_):
        one, other = Chat(), Chat()
        return [each.ask(str(uuid.uuid4()))[0] for each in (one, other, other, one, one)]

    assert twice(body) == (list("11223"),) * 2


def test_a_recording_does_not_go_on_with_an_object_that_lacks_a_change(opened, cassette):
    with opened("record"):
        Chat().ask("a")
    before = cassette.read_bytes()
    with pytest.raises(CassetteMiss, match=r'(?s)a new call.*"fresh"'), opened("replay"):
        list(map(Chat().ask, "ab"))
    chat = Chat()
    with pytest.raises(AgentReplayError, match=r'(?s)self\.history.*"fresh"'), opened("record"):
        chat.ask("a"), chat.ask("b")
    assert (chat.history, cassette.read_bytes()) == ([], before)
    with opened("record"):
        assert [Chat().ask("a"), Chat().ask("b")] == ["1: a", "1: b"]


def test_a_method_is_not_recorded_around_a_skipped_change_to_its_own_object(opened):
    class Interview(Chat):
        @recorded
        def run(self):
            self.ask("a")
            if is_killed:
                raise KeyboardInterrupt
            return self.history

    is_killed = True
    with pytest.raises(KeyboardInterrupt), opened("record"):
        Interview().run()
    is_killed = False
    with pytest.raises(AgentReplayError, match=r"self\.history"), opened("record"):
        Interview().run()
    for mode in "fresh", "replay":
        with opened(mode):
            interview = Interview()
            assert [interview.run(), interview.ask("b")] == [["a"], "2: b"]


def test_calls_that_overlapped_come_in_any_order_but_all_before_the_next(twice, opened):
    async def main(questions):
        chat = Chat()
        await asyncio.gather(*map(chat.ask_later, questions))
        return await chat.ask_later("last")

    assert twice(lambda _: asyncio.run(main("abc"))) == (4, 4)
    with opened("replay"):
        assert asyncio.run(main("cab")) == 4
    with pytest.raises(CassetteMiss), opened("replay"):
        asyncio.run(main("ac"))


def test_a_thread_that_overtakes_the_call_before_it_waits_for_that(opened):
    with opened("record"):
        live = list(map(Chat().ask, "ab"))
    chat, both = Chat(), threading.Barrier(2)

    def ask(question):
        both.wait(30)
        time.sleep(0.05 * (question == "a"))
        return chat.ask(question)

    with opened("replay"), ThreadPoolExecutor(2) as pool:
        assert list(pool.map(ask, "ab")) == live


def test_many_jobs_in_a_pool_replay_however_they_raced(twice):
    def body(_):
        chat = Chat()
        with ThreadPoolExecutor(4) as pool:
            return [*pool.map(chat.ask, range(40)), chat.ask("last")]

    live, replayed = twice(body)
    assert live == replayed


class Released(Chat):
    @recorded(name="released.ask")
    def ask(self, question):
        return self.remember(question)


def test_lines_of_the_first_release_leave_no_mark_but_going_on_is_refused(opened, cassette):
    """The first release recorded this cassette, with the questions "a" and "b"."""
    shutil.copy(Path(__file__).parent / "released" / "history.jsonl", cassette)
    before = cassette.read_bytes()
    with opened("replay"):
        assert list(map(Released().ask, "ba")) == [2, 1]
    with pytest.raises(AgentReplayError, match=r'(?s)self\.history.*"fresh"'), opened("record"):
        list(map(Released().ask, "abc"))
    assert cassette.read_bytes() == before


def test_a_recording_does_not_go_on_after_a_change_that_was_skipped_inside_a_function(opened):
    def talk(questions):
        chat = Chat()
        recorded(lambda: chat.ask("a"), name="opening")()
        return list(map(chat.ask, questions))

    with opened("record"):
        talk("")
    with pytest.raises(AgentReplayError, match=r'(?s)self\.history.*"fresh"'), opened("record"):
        talk("b")
    for mode in "fresh", "replay":
        with opened(mode):
            assert talk("b") == ["2: b"]


def test_a_job_whose_windows_each_make_their_own_object_goes_on(opened):
    def work():
        chat = Chat()
        chat.itself = chat
        return [chat.ask("a"), chat.ask("b")]

    for days in [1], [1, 2]:
        with opened("record") as replay:
            for day in days:
                done = replay.window(f"2025-03-0{day}", f"2025-03-0{day + 1}", work)
                assert done == ["1: a", "2: b"]


def test_a_function_is_not_recorded_around_a_skipped_change(opened):
    stops = [KeyboardInterrupt()]

    @recorded
    def interview():
        chat = Chat()
        chat.ask("a")
        if stops:
            raise stops.pop()
        return chat.history

    with pytest.raises(KeyboardInterrupt), opened("record"):
        interview()
    with pytest.raises(AgentReplayError, match=r'(?s)self\.history.*"fresh"'), opened("record"):
        interview()


class Member:
    def __init__(self, chat):
        self.chat = chat

    @recorded
    def tell(self, news):
        self.chat.history.append(news)

    @recorded
    def recall(self):
        return list(self.chat.history)


@pytest.mark.parametrize(
    "change",
    [lambda chat: Member(chat).tell("a"), lambda chat: chat.ask("a")],
    ids=["holder", "own"],
)
def test_a_change_to_a_shared_object_counts_for_all_that_hold_it(twice, opened, change):
    def body(_, change=change):
        chat = Chat()
        change(chat)
        return Member(chat).recall()

    assert twice(body) == (["a"], ["a"])
    with pytest.raises(CassetteMiss, match=r'changed "self\.chat\.history'), opened("replay"):
        body(None, id)
    with opened("replay", ignore=["self.chat.history"]):
        assert body(None, id) == ["a"]


def test_a_holder_is_not_recorded_while_an_object_within_it_lacks_a_change(opened):
    with opened("record"):
        Chat().ask("a")
    chat = Chat()
    with pytest.raises(AgentReplayError, match=r"self\.chat\.history"), opened("record"):
        chat.ask("a"), Member(chat).recall()


def conversation(questions):
    return list(map(Chat().ask, questions))


def test_a_child_process_tells_its_objects_calls_apart_too(twice, opened):
    def body(_, questions="ab"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(conversation, questions).result()

    assert twice(body) == (["1: a", "2: b"],) * 2
    with pytest.raises(CassetteMiss, match="calls have changed"), opened("replay"):
        body(None, "b")


WIDE = """
import os
import pytest
from pytest_agentreplay import recorded

class Chat:
    def __init__(self):
        self.history = []

    @recorded
    def ask(self, question):
        self.history.append(question)
        return " ".join(self.history)

@pytest.fixture(scope="module")
def chat():
    chat = Chat()
    chat.ask(os.environ.get("GREETING", "hello"))
    yield chat
    chat.ask("bye")

def test_one(chat):
    assert chat.ask("one") == "hello one"

def test_two(chat):
    assert chat.ask("two") == "hello two"
"""


def test_a_wide_fixtures_changes_count_and_an_earlier_tests_are_refused(suite):
    suite.write("test_x.py", WIDE)
    recording = suite.run("--record")
    recording.assert_outcomes(passed=1, failed=1, errors=1)  # The fixture's teardown asks too.
    assert "an earlier test has changed self.history" in recording.output
    suite.write("test_x.py", WIDE.replace("def test_one", "def unused"))
    suite.run("--fresh").assert_outcomes(passed=1)
    suite.run("--replay", "-k", "two").assert_outcomes(passed=1)
    changed = suite.run("--record", "-k", "two", env={"GREETING": "hi"})
    assert "assert 'hi two' == 'hello two'" in changed.output


@pytest.mark.parametrize("start", [lambda name: [], lambda name: [name]])
def test_an_object_that_is_reset_between_tests_is_recorded(tmp_path, start):
    chat = Chat()
    for mode in "record", "replay":
        for name in "one", "two":
            chat.history = start(name)
            with use_cassette(tmp_path / f"{name}.jsonl", mode):
                chat.ask("a")
                assert chat.ask("b") == f"{len(start(name)) + 2}: b"


def test_an_earlier_tests_change_to_an_ignored_attribute_does_not_count(tmp_path):
    chat = Chat()
    for name in "one", "two":
        with use_cassette(tmp_path / f"{name}.jsonl", "record", ignore=["self.history"]):
            chat.ask(name)
    assert chat.history == ["one", "two"]
