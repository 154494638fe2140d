import asyncio
import io
import os
import traceback
import urllib.error
import uuid
from datetime import date
from decimal import Decimal

import pydantic
import pytest

from pytest_agentreplay import recorded
from tests.support import seams
from tests.support.stand_ins import stand_in

DAY = "2025-03-01", "2025-03-02"
KEY = "Zq9f8e7d6c5b4a3Zx81mTk42"


@pytest.fixture
def move(monkeypatch, tmp_path):
    """Gives the next run folders of its own, by their kind."""

    def move(run):
        root, base = tmp_path / run / "project", tmp_path / run / "temp"
        seams.set_folders(monkeypatch, root, base, "test_0")
        return {"root": root, "basetemp": base, "tmp_path": base / "test_0"}

    return move


def pieces(text):
    return [text[start : start + 7] for start in range(0, len(text), 7)]


@pytest.mark.parametrize("folder", ["root", "basetemp", "tmp_path"])
@pytest.mark.parametrize("kind", ["function", "window", "generator", "exception", "inner call"])
def test_a_folder_that_no_request_has_named_is_todays(opened, move, ask, folder, kind):
    def generator():
        yield from pieces(path)

    def fail():
        raise FileNotFoundError(path)

    def found():
        if kind == "window":
            return replay.window(*DAY, lambda: path)
        if kind == "generator":
            return "".join(recorded(generator)())
        if kind == "exception":
            with pytest.raises(FileNotFoundError) as caught:
                recorded(fail)()
            return str(caught.value)
        if kind == "inner call":
            recorded(lambda: bool(ask(path)))()
            return replay.calls[0].text.partition("to: ")[2]
        return recorded(lambda: path)()

    for mode in "record", "replay":
        path = (move(mode)[folder] / "a.txt").as_posix()
        with opened(mode) as replay:
            assert found() == path
            ask(f"Found {path}")


WRAPPINGS = {
    "text": (str, str),
    "bytes": (str.encode, bytes.decode),
    "event": (lambda piece: {"type": "text", "delta": piece}, lambda item: item["delta"]),
    "tuple": (lambda piece: ("text", piece), lambda item: item[1]),
}


@pytest.mark.parametrize(("wrap", "unwrap"), WRAPPINGS.values(), ids=WRAPPINGS)
def test_values_that_are_split_between_items_are_redacted_and_renamed(twice, wrap, unwrap):
    @recorded
    def stream(order):
        yield from map(wrap, pieces(f"Use {KEY} for {order}."))

    def body(replay):
        replay.secret(KEY)
        order = str(uuid.uuid4())
        return "".join(map(unwrap, stream(order))).replace(order, "it")

    assert twice(body) == (f"Use {KEY} for it.", f"Use {stand_in(KEY)} for it.")


@pytest.mark.parametrize(
    "value", [uuid.UUID(int=7**45), Decimal(4111111111111111), date(1984, 5, 6)]
)
def test_a_typed_result_that_turns_out_to_be_a_secret_keeps_its_type(twice, cassette, value):
    def body(replay):
        result = recorded(lambda: value)()
        replay.secret(str(value))
        return type(result)

    assert twice(body) == (type(value), type(value))
    assert str(value) not in cassette.read_text()


def test_a_split_secret_that_is_declared_later_is_taken_out(twice):
    @recorded
    def stream():
        yield from pieces(f"Use {KEY}.")

    def body(replay):
        text = "".join(stream())
        replay.secret(KEY)
        return text

    assert twice(body) == (f"Use {KEY}.", f"Use {stand_in(KEY)}.")


def test_a_redacted_uuid_matches_where_it_is_sent_on(twice, ask):
    def body(replay):
        token = recorded(lambda: uuid.UUID(int=7**45))()
        ask(f"Log in with {token}")
        replay.secret(str(token))
        return len(replay.calls)

    assert twice(body) == (1, 1)


class Shifted(pydantic.BaseModel, extra="allow"):
    a: int = pydantic.Field(alias="b")
    b: int = pydantic.Field(alias="c")
    d: int = pydantic.Field(0, validation_alias="e")
    e: int = pydantic.Field(0, validation_alias="f")


def test_a_model_whose_aliases_are_other_fields_names_comes_back_whole(twice):
    model = Shifted(b=1, c=2, e=3, f=4, more=5)

    @recorded
    def get() -> Shifted:
        return model

    for result in twice(lambda _: get()):
        assert (result, repr(result)) == (model, repr(model))


class Delegating(Exception):
    def __getattr__(self, name):
        return getattr(self.response, name)


def delegating():
    error = Delegating("not found")
    error.response = type("Response", (), {"code": 404})()
    error.code = 404
    return error


@pytest.mark.parametrize(
    "make", [lambda: urllib.error.HTTPError("http://a", 404, "no", {}, io.BytesIO()), delegating]
)
def test_an_exception_that_lost_what_it_delegates_to_can_be_printed(opened, make):
    original = make()

    @recorded
    def fetch():
        raise original

    with opened("record"), pytest.raises(type(original)):
        fetch()
    with opened("replay"), pytest.raises(type(original)) as caught:
        fetch()
    assert str(original) in "".join(traceback.format_exception(caught.value))
    assert (caught.value.code, hasattr(caught.value, "other")) == (404, False)
    getattr(original, "close", int)()


def test_values_declared_inside_a_function_shift_no_others(twice, ask):
    def body(replay):
        def fresh():
            replay.volatile(name := os.urandom(6).hex())
            return name

        inner = recorded(fresh, name="inner")
        made = replay.window(*DAY, lambda: [inner(), fresh()])
        own = fresh()
        return ask(f"{made} {own}").endswith(f"{made} {own}")

    assert twice(body) == (True, True)


def test_coroutines_that_began_together_end_in_the_recorded_order(twice):
    async def main():
        gates = [asyncio.Event() for _ in range(5)]
        order = [3, 0, 4, 2, 1]

        @recorded
        async def work(number):
            if position := order.index(number):
                await gates[order[position - 1]].wait()
            gates[number].set()
            return number

        tasks = [asyncio.ensure_future(work(number)) for number in range(5)]
        return [await each for each in asyncio.as_completed(tasks)]

    assert twice(lambda _: asyncio.run(main())) == ([3, 0, 4, 2, 1], [3, 0, 4, 2, 1])


def test_no_coroutine_waits_for_one_that_is_cancelled_or_never_called(opened):
    @recorded
    async def work(number):
        return number

    async def record():
        return [await work(number) for number in range(3)]

    async def replay():
        cancelled, last = asyncio.ensure_future(work(1)), asyncio.ensure_future(work(2))
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        assert cancelled.cancel()
        return await asyncio.wait_for(last, 30)

    with opened("record"):
        asyncio.run(record())
    with opened("replay"):
        assert asyncio.run(replay()) == 2
