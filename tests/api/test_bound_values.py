import functools
import uuid
from dataclasses import dataclass
from datetime import date
from functools import partial

import pytest

from pytest_agentreplay import AgentReplayError, CassetteMiss, recorded
from tests.support import seams

DAY = "2025-03-01", "2025-03-02"


def passed_on(function):
    return functools.wraps(function)(lambda *args: function(*args))


@dataclass(frozen=True)
class Account:
    region: str
    client: object = None

    def where(self):
        return self.region

    __call__ = where
    decorated = passed_on(where)


class Tool:
    def __init__(self, region):
        self.region, self.calls, self.log = region, 0, []

    def where(self):
        self.calls += 1
        self.log.append("asked")
        return self.region


def query(client, region):
    return region


BINDINGS = {
    "method": lambda region: Account(region, object()).where,
    "decorated method": lambda region: Account(region).decorated,
    "callable object": Account,
    "built-in method": lambda region: region.lower,
    "partial": lambda region: partial(query, object(), region),
    "keywords": lambda region: partial(lambda **given: given["region"], region=region),
    "partial of a method": lambda region: partial(Account(region).where),
    "decorated partial": lambda region: passed_on(partial(query, None, region)),
    "function in a partial": lambda region: partial(lambda ask: ask(), Account(region).where),
    "default": lambda region: lambda region=region: region,
    "keyword default": lambda region: lambda *, region=region: region,
}


@pytest.mark.parametrize("bind", BINDINGS.values(), ids=BINDINGS)
@pytest.mark.parametrize("name", ["", "named"])
@pytest.mark.parametrize("kind", ["function", "window"])
def test_what_a_callable_is_bound_to_is_in_the_key(opened, bind, name, kind):
    def call(region):
        if kind == "window":
            return replay.window(*DAY, bind(region), name)
        return recorded(bind(region), name=name)()

    with opened("record") as replay:
        assert [call("eu"), call("us")] == ["eu", "us"]
    with opened("replay") as replay:
        assert [call("us"), call("eu")] == ["us", "eu"]
    with pytest.raises(CassetteMiss), opened("replay") as replay:
        call("asia")


def test_a_bound_argument_can_be_ignored(opened):
    for mode, client in ("record", "one"), ("replay", "another"):
        with opened(mode):
            assert recorded(partial(query, client), ignore=["client"])("eu") == "eu"


def test_the_counters_and_logs_of_a_tool_do_not_make_it_miss(twice):
    def body(replay):
        tool = Tool("eu")
        where = recorded(tool.where)
        return [where(), where(), replay.window(*DAY, tool.where), replay.window(*DAY, tool.where)]

    assert twice(body) == (["eu"] * 4, ["eu"] * 4)


@pytest.mark.parametrize(
    "bind",
    [
        lambda number: Tool(number).where,
        lambda number: partial(Tool.where, Tool(number)),
        lambda number: lambda: number,
        lambda number: (lambda day: lambda: day.day)(date(2025, 3, number)),
        lambda number: (lambda account: lambda: account.where())(Account(str(number))),
    ],
)
def test_windows_that_differ_in_what_no_key_holds_are_refused(opened, bind):
    with pytest.raises(AgentReplayError, match="Tell them apart"), opened("record") as replay:
        [replay.window(*DAY, bind(number)) for number in (1, 2)]


def test_a_name_does_not_let_two_objects_share_a_window(opened):
    with pytest.raises(AgentReplayError, match="Tell them apart"), opened("record") as replay:
        [replay.window(*DAY, Tool(region).where, "named") for region in ("eu", "us")]


@recorded
def count(ids):
    return len(ids)


@pytest.mark.parametrize("spell", [lambda each: each, str, lambda each: ("order", each.hex)])
@pytest.mark.parametrize("set_first", [True, False])
def test_a_set_of_generated_ids_replays(twice, spell, set_first):
    def body(_):
        ids = [spell(uuid.uuid4()) for _ in range(8)]
        return [count(each) for each in ([set(ids), ids] if set_first else [ids, set(ids)])]

    assert twice(body) == ([8, 8], [8, 8])


def test_a_set_of_ids_that_a_recorded_function_made_replays(opened, monkeypatch):
    @recorded
    def make():
        return [uuid.uuid4() for _ in range(8)]

    with opened("record"):
        count(set(make()))
    seams.forget_generated_ids(monkeypatch)
    with opened("replay"):
        assert count(set(make())) == 8
