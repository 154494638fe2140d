from __future__ import annotations

import contextlib
import enum
import json
import subprocess
import sys
import types
import uuid
from collections import Counter, OrderedDict
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

import openai
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_agentreplay import AgentReplayError, CassetteMiss, recorded
from tests.support.notices import noticed
from tests.support.provider import ToolCall

if TYPE_CHECKING:
    from collections.abc import Sequence


class Colour(enum.Enum):
    RED = "red"


class Point(NamedTuple):
    x: int
    colour: Colour


@dataclass(frozen=True)
class Item:
    name: str
    at: Point


@dataclass(frozen=True)
class Gift(Item):
    wrapped: bool = True


@dataclass
class Order:
    items: list[Item]
    cents: int = field(default=1)

    def __post_init__(self):
        self.cents *= 100


class Customer(pydantic.BaseModel):
    full_name: str = pydantic.Field(alias="fullName")
    seen: datetime | None = None
    extra: Any = None

    @pydantic.field_validator("full_name")
    @classmethod
    def greeted(cls, name):
        return f"Dear {name}"


class Site(pydantic.BaseModel):
    url: pydantic.HttpUrl


class Report(TypedDict):
    customer: Customer


VALUES = [
    None,
    [1, 1.0, True, "1", 10**30, 1e300, -0.0, float("inf")],
    (1, (2, [3])),
    {"$type": "tuple", "value": [1]},
    {1: "a", (2, 3): {"b"}, None: frozenset([4])},
    [b"text", b"\xff\0", bytearray(b"\x80"), "line\u2028end"],
    [datetime(2025, 1, 2, 3, tzinfo=timezone.utc), datetime(2025, 1, 2), date(2025, 1, 2)],
    [timedelta(days=-1, microseconds=5), Decimal("1.10"), uuid.UUID(int=7), Path("a/b")],
    [OrderedDict(b=1, a=2), Counter("aab")],
    Order([Item("pen", Point(1, Colour.RED)), Gift("cup", Point(2, Colour.RED))]),
    {"customer": Customer(fullName="Ada", extra=(1, b"2"))},
    Site(url="https://example.test/a"),
]


@pytest.mark.parametrize("value", VALUES, ids=range(len(VALUES)))
def test_a_result_has_its_types_while_recording_and_on_replay(twice, value):
    runs = []

    @recorded
    def fetch() -> Order | Sequence[Site] | Report | None:
        runs.append(1)
        return value

    live, replayed = twice(lambda _: fetch())
    assert live == replayed == value
    assert repr(live) == repr(replayed) == repr(value)
    assert runs == [1]


def test_a_model_keeps_which_fields_were_set(twice):
    @recorded
    def fetch() -> Customer:
        return Customer(fullName="Ada")

    assert twice(lambda _: fetch().model_fields_set) == ({"full_name"}, {"full_name"})


def test_a_class_that_is_an_argument_may_be_returned_and_is_in_the_key(twice, opened):
    @recorded
    def extract(kind):
        return kind(fullName="Ada")

    assert twice(lambda _: extract(Customer).full_name) == ("Dear Ada", "Dear Ada")
    with pytest.raises(CassetteMiss), opened("replay"):
        extract(Site)


LEAVES = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False), st.text(max_size=4),
    st.binary(max_size=4), st.dates(), st.just("$type"),
)  # fmt: skip
NESTED = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(LEAVES, inner, max_size=3)
    ),
    max_leaves=8,
)


def test_any_nesting_of_values_comes_back_as_it_was(twice):
    values = []

    @settings(derandomize=True, database=None, deadline=None)
    @given(NESTED)
    def collect(value):
        values.append(value)

    @recorded
    def get(number):
        return values[number]

    collect()
    _, replayed = twice(lambda _: [get(number) for number in range(len(values))])
    assert list(map(repr, replayed)) == list(map(repr, values))


def looped():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({"rows": [object()]}, r"the result\['rows'\]\[0\] is of type object"),
        (Point(1, Colour.RED), "Point, which the return annotation does not name"),
        (looped(), "holds itself"),
        ("\ud800", "lone surrogate"),
    ],
    ids=["object", "unnamed", "loop", "surrogate"],
)
def test_a_result_that_cannot_be_stored_fails_even_if_swallowed(opened, cassette, value, words):
    fetch = recorded(lambda: value)
    with (
        pytest.raises(AgentReplayError, match=words),
        opened("record"),
        contextlib.suppress(BaseException),
    ):
        fetch()
    assert not cassette.exists()


def test_a_cassette_cannot_name_a_module_to_import_or_a_class_to_build(opened, cassette):
    @recorded
    def fetch():
        return (1,)

    @recorded
    def fail():
        raise KeyError("k")

    with opened("record"), pytest.raises(KeyError):
        fetch(), fail()
    text = cassette.read_text().replace('"tuple"', '"test_recorded_values.Colour"')
    cassette.write_text(text.replace('"KeyError"', '"this.Zen"'))
    with opened("replay"), pytest.raises(Exception, match="'k'") as caught:
        fail()
    assert type(caught.value).__name__ == "Zen"
    assert "this" not in sys.modules
    with pytest.raises(AgentReplayError, match="annotation does not name"), opened("replay"):
        fetch()


class OutOfStock(LookupError):
    def __init__(self, item, *, left):
        super().__init__(f"{item} is out of stock")
        self.left = left


def invalid():
    try:
        Site(url=5)
    except pydantic.ValidationError as error:
        return error


ERRORS = [
    KeyError("k"),
    OutOfStock("pen", left=(0, 1)),
    FileNotFoundError(2, "No such file", "a.txt"),
    UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"),
    json.JSONDecodeError("Expecting value", "x", 0),
    subprocess.CalledProcessError(3, ["ls"], b"out"),
    invalid(),
]
if sys.version_info >= (3, 11):
    ERRORS.append(ExceptionGroup("two", [KeyError(1), OutOfStock("cup", left=0)]))  # noqa: F821


@pytest.mark.parametrize("error", ERRORS, ids=lambda error: type(error).__name__)
def test_an_exception_replays_with_its_class_text_and_attributes(twice, error):
    @recorded
    def fail():
        raise error

    def body(_):
        with pytest.raises(type(error)) as caught:
            fail()
        return caught.value

    live, replayed = twice(body)
    assert live is error is not replayed
    assert (type(replayed), str(replayed), vars(replayed)) == (type(error), str(error), vars(error))


def test_an_attribute_that_cannot_be_stored_is_named_and_the_text_is_kept(opened):
    class Refused(Exception):
        def __str__(self):
            return f"refused by {self.peer.__name__}"

    @recorded
    def fail():
        error = Refused()
        error.peer = json
        raise error

    with noticed() as notices, opened("record"), pytest.raises(Refused):
        fail()
    assert "peer" in notices[0]
    with opened("replay"), pytest.raises(Refused, match="refused by json"):
        fail()


def test_code_that_uses_an_attribute_that_was_not_stored_fails_even_if_it_is_careful(opened):
    @recorded
    def fetch():
        error = LookupError()
        error.response = types.SimpleNamespace(status=429)
        raise error

    def status():
        with pytest.raises(LookupError) as caught:
            fetch()
        return getattr(getattr(caught.value, "response", None), "status", None)

    with opened("record"):
        assert status() == 429
    with pytest.raises(AgentReplayError, match="uses response of the exception"), opened("replay"):
        status()


def test_an_exceptions_text_is_kept_when_its_arguments_cannot_be(twice):
    @recorded
    def fail():
        raise KeyError(range(3))

    def body(_):
        with pytest.raises(KeyError) as caught:
            fail()
        return str(caught.value)

    assert twice(body) == ("range(0, 3)", "range(0, 3)")


def test_secrets_are_not_written_but_the_recording_caller_gets_them(twice, cassette, monkeypatch):
    secret, token = "q7Zr81LmXw2Kp5Vd", "Hh3k9Qw7Lp2Zx8Nv4Bc6"
    monkeypatch.setenv("SHOP_API_KEY", secret)

    @recorded
    def log_in(key):
        return {"text": key, "raw": b"\xff" + key.encode(), "access_token": token}

    @recorded
    def fail():
        raise PermissionError(f"bad key {secret}")

    def body(_):
        with pytest.raises(PermissionError):
            fail()
        return log_in(secret)

    live, replayed = twice(body)
    assert live["text"] == replayed["text"] == secret  # Today's call has it as an argument.
    assert secret not in cassette.read_text()
    assert token not in repr(replayed) + cassette.read_text()


def test_volatile_arguments_match_and_todays_values_are_in_the_result(twice):
    runs = []

    @recorded
    def save(order, job):
        runs.append(1)
        return (order, f"saved for {job}")

    def body(replay):
        order, job = uuid.uuid4(), f"job-number-{len(runs)}"
        replay.volatile(job)
        return save(order, job) == (order, f"saved for {job}")

    assert twice(body) == (True, True)
    assert runs == [1]


def test_an_sdks_own_method_can_be_recorded(twice, provider):
    provider.queue(ToolCall("find_order", {"id": 17}))
    client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="dummy")
    create = recorded(client.chat.completions.create)

    live, replayed = twice(lambda _: create(model="m", messages=[{"role": "user", "content": "a"}]))
    assert type(replayed) is openai.types.chat.ChatCompletion
    assert replayed.choices[0].message.tool_calls[0].function.name == "find_order"
    assert replayed.to_dict() == live.to_dict()
