import asyncio
import contextlib
import functools
import inspect
import itertools
import queue
import runpy
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
import trio

from pytest_agentreplay import AgentReplayError, CassetteMiss, recorded


def test_each_kind_of_function_looks_as_it_did_and_is_called_with_no_cassette():
    def plain(city: str, days: int = 1) -> str:
        """The forecast."""
        return city

    async def coroutine(city: str):
        return city

    def generator(city: str):
        yield (yield city)

    async def async_generator(city: str):
        yield (yield city)

    kinds = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    for function in plain, coroutine, generator, async_generator:
        wrapper = recorded(function)
        assert [is_kind(wrapper) for is_kind in kinds] == [is_kind(function) for is_kind in kinds]
        assert inspect.signature(wrapper) == inspect.signature(function)
        assert (wrapper.__name__, wrapper.__doc__) == (function.__name__, function.__doc__)
        assert wrapper.__annotations__ == function.__annotations__

    async def talk():
        items = recorded(async_generator)("a")
        return [await recorded(coroutine)("a"), await anext(items), await items.asend("b")]

    items = recorded(generator)("a")
    assert [recorded(plain)("a"), next(items), items.send("b")] == ["a", "a", "b"]
    assert asyncio.run(talk()) == ["a", "a", "b"]


def test_the_key_is_the_bound_arguments_and_the_occurrence(opened):
    numbers = itertools.count()

    @recorded
    def roll(sides, times=1):
        return next(numbers)

    with opened("record"):
        assert [roll(6), roll(8), roll(6)] == [0, 1, 2]
    with opened("replay"):
        assert [roll(8, 1), roll(times=1, sides=6), roll(6)] == [1, 0, 2]
    for other in [6.0], ["6"], [6, 2], [6, True]:
        with pytest.raises(CassetteMiss, match="roll"), opened("replay"):
            roll(*other)


def test_an_argument_that_cannot_be_stored_is_refused_until_it_is_ignored(opened, twice):
    def find(connection, order):
        return order

    with pytest.raises(AgentReplayError, match=r"(?s)connection is of.*ignore"), opened("record"):
        recorded(find)(object(), 1)
    assert twice(lambda _: recorded(find, ignore=["connection"])(object(), 1)) == (1, 1)
    with pytest.raises(AgentReplayError, match="no parameter 'conn'"):
        recorded(find, ignore=["conn"])


def test_the_remedy_for_an_argument_that_cannot_be_stored_names_its_parameter(opened):
    find = recorded(lambda log, rows: 1, name="find", ignore=["log"])
    with pytest.raises(AgentReplayError) as refusal, opened("record"):
        find(object(), [{"conn": object()}])
    assert 'leave it out: @recorded(ignore=["log", "rows"]).' in str(refusal.value)


def test_a_function_whose_decorator_supplies_an_argument_is_recorded(twice, opened):
    runs = []

    def with_database(function):
        @functools.wraps(function)
        def wrapper(*args):
            return function(*args, database=object())

        return wrapper

    class Orders:
        @recorded
        @with_database
        def find(self, order, database):
            runs.append(order)
            return order

    assert twice(lambda _: Orders().find(17)) == (17, 17)
    assert runs == [17]
    with pytest.raises(CassetteMiss), opened("replay"):
        Orders().find(18)


def test_a_wrong_call_gets_the_functions_own_error(opened):
    with opened("replay"), pytest.raises(TypeError, match="missing 1 required"):
        recorded(lambda order: order)()


def test_methods_replay_and_a_frozen_object_is_in_the_key(twice, opened):
    class Shop:
        sold = 0

        @recorded
        def sell(self):
            self.sold += 1
            return self.sold

        @recorded
        @classmethod
        def kind(cls):
            return cls.__name__

    class Kiosk(Shop):
        pass

    @dataclass(frozen=True)
    class City:
        name: str

        @recorded
        def weather(self):
            return self.name

    def body(_):
        shop = Shop()
        return shop.sell(), shop.sell(), Shop.kind(), City("Oslo").weather(), shop.sold

    assert twice(body) == ((1, 2, "Shop", "Oslo", 2), (1, 2, "Shop", "Oslo", 0))
    for other in City("Rome").weather, Kiosk.kind:
        with pytest.raises(CassetteMiss), opened("replay"):
            other()


TOOL = "from pytest_agentreplay import recorded\n@recorded\ndef find():\n    return {!r}\n"


def load(path, answer, name="__main__"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(TOOL.format(answer))
    return runpy.run_path(str(path), run_name=name)["find"]


def test_a_name_depends_on_the_package_and_not_on_the_folder_or_the_import(opened, tmp_path):
    for package in "here/shop", "there/shop", "there/bank":
        load(tmp_path / package / "__init__.py", "")
    with opened("record"):
        load(tmp_path / "here/shop/tools.py", "recorded")()
    with opened("replay", all_used=True):
        moved = load(tmp_path / "there/shop/tools.py", "recorded", "tests.shop.tools")
        assert moved() == "recorded"
    with pytest.raises(CassetteMiss, match=r"bank\.tools\.find"), opened("replay"):
        load(tmp_path / "there/bank/tools.py", "live")()


def test_two_functions_with_one_name_are_refused(opened, tmp_path):
    def tool_for(city):
        return recorded(lambda: city)

    twins = load(tmp_path / "a/tools.py", 1), load(tmp_path / "b/tools.py", 2)
    for first, second in twins, (tool_for("Oslo"), tool_for("Rome")):
        with pytest.raises(AgentReplayError, match="Two different functions"), opened("record"):
            first(), second()
    with opened("record"):
        assert [tool_for("Oslo")(), tool_for("Oslo")()] == ["Oslo", "Oslo"]


def in_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def in_pool(function):
    with ThreadPoolExecutor() as pool:
        pool.submit(function).result()


def in_loop(function):
    async def main():
        await asyncio.get_running_loop().run_in_executor(None, function)

    asyncio.run(main())


@pytest.mark.parametrize("run", [lambda function: function(), in_thread, in_pool, in_loop])
def test_calls_inside_a_function_belong_to_it(twice, ask, provider, run):
    @recorded
    def inner():
        run(lambda: ask("same"))

    @recorded
    def outer():
        inner()

    def body(replay):
        outer()
        return ask("same"), [(call.text, call.messages[0].text) for call in replay.calls]

    live, replayed = twice(body)
    assert live == replayed
    assert live == ("answer 2 to: same", [(f"answer {n} to: same", "same") for n in (1, 2)])
    assert len(provider.requests) == 2


def test_a_worker_that_outlives_the_function_serves_others_as_usual(twice, ask):
    def body(_):
        jobs, answers = queue.Queue(), queue.Queue()
        worker = threading.Thread(target=lambda: answers.put(ask(jobs.get())), daemon=True)
        with ThreadPoolExecutor(1) as pool:

            @recorded
            def start():
                worker.start()
                pool.submit(int).result()

            start()
            if worker.ident is None:
                worker.start()
            jobs.put("one")
            return answers.get(timeout=30), pool.submit(ask, "two").result()

    live, replayed = twice(body)
    assert live == replayed


def test_a_function_that_was_interrupted_pays_only_for_what_it_lacks(opened, ask, provider):
    stops = [KeyboardInterrupt()]

    @recorded
    def research():
        first = ask("one")
        if stops:
            raise stops.pop()
        return [first, ask("two")]

    with pytest.raises(KeyboardInterrupt), opened("record"):
        research()
    with opened("record"):
        assert research() == ["answer 1 to: one", "answer 2 to: two"]
    assert len(provider.requests) == 2


def test_an_exception_from_a_run_that_failed_is_not_replayed(opened):
    outages = [ConnectionError("down")]

    @recorded
    def fetch():
        if outages:
            raise outages.pop()
        return "up"

    with pytest.raises(ConnectionError), opened("record"):
        fetch()
    with opened("record"):
        assert fetch() == "up"


def test_a_generator_replays_and_its_consumers_calls_are_not_its_own(twice, ask):
    @recorded
    def drafts():
        yield ask("same")
        yield (ask("same"),)
        raise ValueError("no more")

    def body(_):
        seen = []
        with pytest.raises(ValueError, match="no more"):  # noqa: PT012
            for draft in drafts():
                seen += [draft, ask("same")]
        return seen

    live, replayed = twice(body)
    assert live == replayed
    assert len(set(live)) == 4


@pytest.mark.parametrize("kept", [None, []], ids=["closed", "left open"])
def test_an_abandoned_generator_replays_as_far_as_it_was_read(twice, opened, kept):
    @recorded
    def numbers():
        yield from itertools.count()

    def body(_, count=2):
        items = numbers()
        if kept is not None:
            kept.append(items)
        return list(itertools.islice(items, count))

    assert twice(body) == ([0, 1], [0, 1])
    with pytest.raises(CassetteMiss, match="after 2 items"), opened("replay"):
        body(None, 3)


def test_nothing_can_be_sent_into_a_recorded_generator(opened):
    @recorded
    def echo():
        yield (yield)

    items = echo()
    with pytest.raises(AgentReplayError, match="nothing can be sent"), opened("record"):
        next(items), items.send(1)


@pytest.mark.parametrize("run", [lambda main: asyncio.run(main()), trio.run], ids=["aio", "trio"])
def test_async_functions_and_generators_replay(twice, ask, provider, run):
    @recorded
    async def think():
        return ask("think")

    @recorded
    async def stream():
        yield await think()
        yield ask("stream")

    wrapped = recorded(lambda: think.__wrapped__())

    async def main():
        return [item async for item in stream()] + [await think(), await wrapped()]

    live, replayed = twice(lambda replay: (run(main), len(replay.calls)))
    assert live == replayed
    assert len(provider.requests) == live[1] == 4


def test_a_function_that_timed_out_times_out_again(twice):
    @recorded
    async def hang():
        await asyncio.Event().wait()

    async def main():
        with contextlib.suppress(asyncio.TimeoutError):
            return await asyncio.wait_for(hang(), 0.01)
        return "timed out"

    assert twice(lambda _: asyncio.run(main())) == ("timed out", "timed out")


def test_mode_off_calls_through_and_writes_nothing(opened, cassette):
    with opened("off"):
        assert recorded(lambda thing: thing)(threading) is threading
    assert not cassette.exists()
