"""A method's object is in the key, but not what replay or another machine would lack."""

import asyncio
import contextlib
import gc
import re
import sqlite3
import tempfile
import threading
import time
import uuid
import weakref
from collections import ChainMap, UserDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from types import MappingProxyType, SimpleNamespace
from urllib.parse import urlparse

import httpx
import pydantic
import pytest

from pytest_agentreplay import AgentReplayError, CassetteMiss, recorded
from tests.support.stand_ins import stand_in


class Shop:
    def __init__(self, region, **more):
        self.region, self.calls, self.log = region, 0, []
        vars(self).update(more)

    def look_up(self):
        self.calls += 1
        self.log.append("asked")
        self.last_asked = time.time()
        return self.region

    price = recorded(look_up)


@dataclass(slots=True)
class Slotted:
    region: str
    log: list = field(default_factory=list)

    @recorded
    def price(self):
        self.log.append("asked")
        return self.region


@dataclass(frozen=True)
class Frozen:
    region: str
    client: object = field(default_factory=object)
    log: list = field(default_factory=list)

    @recorded
    def price(self):
        self.log.append("asked")
        return self.region


class Model(pydantic.BaseModel):
    _region: str
    api_key: str | None = None

    def of(self, region):
        self._region = region
        return self

    @recorded
    def price(self):
        return self._region


class Holder:
    def __init__(self, settings):
        self._settings = settings

    @recorded
    def price(self):
        return self._settings["shop"].region


class Plain:
    def __init__(self, **attributes):
        vars(self).update(attributes)


METHODS = {
    "decorated": lambda region: Shop(region).price,
    "bound": lambda region: recorded(Shop(region).look_up),
    "partial": lambda region: recorded(partial(Shop.look_up, Shop(region))),
    "slots": lambda region: Slotted(region).price,
    "frozen": lambda region: Frozen(region).price,
    "model": lambda region: Model().of(region).price,
    "private and nested": lambda region: Holder({"shop": Frozen(region)}).price,
    "container": lambda region: partial(recorded({"region": region}.get), "region"),
}


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_two_objects_never_get_each_others_answers(opened, method):
    def thrice(region):
        price = method(region)
        return {price(), price(), price()}

    with opened("record"):
        assert [thrice("eu"), thrice("us")] == [{"eu"}, {"us"}]
    with opened("replay"):
        assert [thrice("us"), thrice("eu")] == [{"us"}, {"eu"}]
    with pytest.raises(CassetteMiss, match=r'region.*"eu".*"asia"'), opened("replay"):
        thrice("asia")


@pytest.mark.parametrize(
    "hold",
    [
        lambda region: httpx.URL(f"https://{region}.example.test"),
        lambda region: pydantic.HttpUrl(f"https://{region}.example.test"),
        lambda region: SimpleNamespace(region=region),
        lambda region: type("Settings", (dict,), {})(region=region),
        type("Name", (str,), {}),
        lambda region: MappingProxyType({"region": region}),
        lambda region: ChainMap({"region": region}),
        lambda region: UserDict(region=region),
        lambda region: range(ord(region[0])),
        re.compile,
    ],
)
@pytest.mark.parametrize("in_partial", [False, True])
def test_data_that_could_not_be_a_result_still_counts(twice, opened, hold, in_partial):
    def price(region):
        if in_partial:
            return recorded(partial(lambda where: "any", hold(region)))()
        return Shop("any", _where=hold(region)).price()

    assert twice(lambda _: price("eu")) == ("any", "any")
    with pytest.raises(CassetteMiss), opened("replay"):
        price("us")


def test_what_the_test_changes_between_calls_counts(twice, opened):
    def body(_, then="us"):
        shop = Shop("eu")
        first = shop.price()
        shop.region = then
        return first, shop.price(), shop.price()

    assert twice(body) == (("eu", "us", "us"),) * 2
    with pytest.raises(CassetteMiss, match=r"self\.region"), opened("replay"):
        body(None, "asia")


def test_an_object_that_earlier_tests_and_windows_used_replays_alone(opened, cassette):
    shared = Shop("eu")
    with opened("record") as replay:
        shared.price()
        replay.window("2025-03-01", "2025-03-02", shared.look_up)
    cassette.unlink()
    bookkeeping = ["self.calls", "self.last_asked", "self.log"]
    with opened("record", ignore=bookkeeping):
        shared.price()
    with opened("replay"):
        assert Shop("eu").price() == "eu"


def test_methods_that_overlap_hide_each_others_changes(twice):
    class Pool(Shop):
        @recorded
        def in_thread(self, number):
            self.calls += 1
            self.barrier.wait(30)
            return number

        @recorded
        async def in_task(self, number):
            self.calls += 1
            await asyncio.sleep(0)
            return number

    async def main():
        pool = Pool("eu", barrier=threading.Barrier(3))
        with ThreadPoolExecutor(3) as threads:
            numbers = list(threads.map(pool.in_thread, range(3)))
        return numbers + await asyncio.gather(*map(pool.in_task, range(3)))

    assert twice(lambda _: asyncio.run(main())) == ([0, 1, 2] * 2,) * 2


def test_a_generators_changes_are_told_from_those_of_its_reader(twice):
    class Feed(Shop):
        @recorded
        def items(self):
            for item in "ab":
                self.calls += 1
                yield item

    def body(_):
        feed = Feed("eu")
        for item in feed.items():
            feed.region += item
        return feed.price()

    assert twice(body) == ("euab", "euab")


def test_clients_temporary_folders_and_generated_ids_replay(twice, tmp_path_factory):
    class Tool(Shop):
        @cached_property
        def stamp(self):
            return time.time()

        @recorded
        def files(self):
            return [self.scratch, self.work / "a.txt", self.id]

    def body(_):
        with (
            httpx.Client() as client,
            contextlib.closing(sqlite3.connect(":memory:")) as database,
            tempfile.TemporaryDirectory() as scratch,
        ):
            work, id = tmp_path_factory.mktemp("work"), uuid.uuid4()
            tool = Tool("eu", client=client, _db=database, scratch=Path(scratch), work=work, id=id)
            return tool.stamp and tool.files() == [Path(scratch), work / "a.txt", id]

    assert twice(body) == (True, True)


@pytest.mark.parametrize(
    "holding",
    [
        lambda secret: {"api_key": secret},
        lambda secret: {"_password": secret},
        lambda secret: {"token": secret},
        lambda secret: {"auth": secret and ("ada", secret)},
        lambda secret: {"headers": {"Authorization": f"Bearer {secret}"}},
        lambda secret: {"settings": Model(api_key=secret) if secret else Model()},
        lambda secret: {"database": f"postgres://ada:{secret}@db/shop"},
        lambda secret: {"database": f"postgres://ada:p@{secret}@db/shop"},
        lambda secret: {"database": urlparse(f"postgres://ada:{secret}@db/shop")},
        lambda secret: {"database": f"host=db password={secret} user=ada"},
        lambda secret: {"database": f"Server=db;Pwd={secret};Uid=ada"},
        lambda secret: {"remote": f"https://{secret}@example.test/shop.git"},
        lambda secret: {"url": f"https://example.test/?api_key={secret}&q=pen"},
        lambda secret: {"api_keys": [secret], "secrets": {"shop": secret}},
        lambda secret: {"creds": ("ada", secret), "jwt": secret, "bearer": secret},
        lambda secret: {"db_pass": secret, "pwd": secret},
        lambda secret: {"token": secret and secret.encode()},
        lambda secret: {"openai": secret and pydantic.SecretStr(secret)},
        lambda secret: {"headers": [("Authorization", f"Bearer {secret}")]},
        lambda secret: {"headers": {"Authorization": f"Bearer {secret}"} if secret else {}},
        lambda secret: {"model": Plain(api_key=secret, inner=Plain(password=secret))},
        lambda secret: {"token": Plain(value=secret)},
        lambda secret: {"openai": type("ApiKey", (Plain,), {})(value=secret)},
        lambda secret: {"aws_access_key_id": secret, "session_cookie": secret, "api_token": secret},
        lambda secret: {"url": f"https://example.test/?client_secret={secret}&q=pen"},
        lambda secret: {"headers": {"Ocp-Apim-Subscription-Key": secret}},
    ],
)
@pytest.mark.parametrize("elsewhere", [None, "test"])
def test_a_credential_is_neither_written_nor_needed(opened, cassette, holding, elsewhere):
    with opened("record"):
        Shop("eu", **holding("correcthorsebattery")).price()
    assert "correcthorse" not in cassette.read_text()
    with opened("replay"):
        assert Shop("eu", **holding(elsewhere)).price() == "eu"


@pytest.mark.parametrize("name", ["key", "sort_key", "token", "max_tokens", "author"])
def test_a_name_that_only_sounds_like_a_credential_counts(opened, name):
    with opened("record"):
        Shop("eu", **{name: "price"}).price()
    with pytest.raises(CassetteMiss, match=name), opened("replay"):
        Shop("eu", **{name: "name"}).price()


@pytest.mark.parametrize("ignore", ["self.started", "self"])
def test_an_attribute_or_the_whole_object_can_be_ignored(opened, cassette, ignore):
    price = recorded(Shop.look_up, ignore=[ignore])
    for mode, started in ("record", 1), ("replay", 2):
        with opened(mode):
            shop = Shop("eu", started=started)
            assert [price(shop), recorded(shop.look_up, ignore=[ignore])()] == ["eu", "eu"]
    assert "started" not in cassette.read_text()
    with pytest.raises(AgentReplayError, match="no parameter 'self'"):
        recorded(lambda: 1, ignore=[ignore])


def test_the_setting_ignores_an_attribute_with_no_new_recording(opened):
    with opened("record"):
        Shop("eu", started=1).price()
    with opened("replay", ignore=["self.started"]):
        assert Shop("eu", started=2).price() == "eu"


def test_an_object_is_not_kept_alive(opened):
    with opened("record"):
        shop = Shop("eu")
        shop.price()
    is_alive = weakref.ref(shop)
    del shop
    gc.collect()
    assert not is_alive()


@dataclass
class Team:
    members: list = field(default_factory=list)
    calls: int = 0

    @recorded
    def price(self):
        self.calls += 1
        return self.members[0].region


@dataclass
class Member:
    region: str
    team: Team


def team_in(region):
    team = Team()
    team.members += [Member(region, team), Member("other", team)]
    return team


@pytest.mark.parametrize("holder", [team_in, lambda region: Shop("eu", team=team_in(region))])
def test_data_that_refers_back_to_its_holder_still_counts(twice, opened, holder):
    def body(_, region="eu"):
        held = holder(region)
        return held.price(), held.price()

    assert twice(body) == (("eu", "eu"),) * 2
    with pytest.raises(CassetteMiss, match="region"), opened("replay"):
        body(None, "us")


def test_a_web_of_cycles_is_not_followed_for_ever(twice):
    teams = [Team() for _ in range(20)]
    for team in teams:
        team.members += teams
    assert twice(lambda _: Shop("eu", teams=teams).price()) == ("eu", "eu")


@pytest.mark.parametrize(
    "holding",
    [
        lambda n: {"page_token": f"CAoQAA{n}x9"},
        lambda n: {"params": {"nextPageToken": f"CAoQAA{n}x9"}},
        lambda n: {"cache_key": f"9f86d081884c7d659a2feaa0c55ad01{n}"},
        lambda n: {"s3_key": f"uploads/9f86d081884c7d659a2feaa0c55ad01{n}.pdf"},
        lambda n: {"prices": {"cookie": n}},
        lambda n: {"session_tokens": n},
        lambda n: {"pwd": f"/srv/shop{n}"},
        lambda n: {"first_pass": f"Draft {n}, to be revised."},
        lambda n: {"token0": f"USD{n}"},
        lambda n: {"token": Plain(symbol=f"ERC20-USD{n}")},
        lambda n: {"service_key": f"orders{n}"},
        lambda n: {"columns": ["password", f"name{n}"]},
    ],
)
def test_what_says_which_thing_is_asked_for_is_no_credential(twice, opened, holding):
    assert twice(lambda _: Shop("eu", **holding(1)).price()) == ("eu", "eu")
    with pytest.raises(CassetteMiss), opened("replay"):
        Shop("eu", **holding(2)).price()


def test_a_credential_that_a_method_echoes_is_not_written(opened, cassette):
    class Echo(Shop):
        @recorded
        def status(self):
            return f"{self.api_key} has expired"

    with opened("record"):
        Echo("eu", api_key="correcthorsebattery").status()
    assert "correcthorse" not in cassette.read_text()
    with opened("replay"):
        assert Echo("eu", api_key=None).status() == f"{stand_in('correcthorsebattery')} has expired"


def test_a_temporary_file_is_renamed_but_for_its_suffix(twice, opened):
    class Tool(Shop):
        @recorded
        def where(self):
            return self.file

    def body(_, suffix=".db"):
        with tempfile.NamedTemporaryFile(suffix=suffix) as file:
            return Tool("eu", file=file.name).where() == file.name

    assert twice(body) == (True, True)
    with pytest.raises(CassetteMiss), opened("replay"):
        body(None, ".csv")


@pytest.mark.parametrize(
    "method", [lambda shop: shop.price, lambda shop: recorded(shop.look_up)], ids=["own", "bound"]
)
def test_a_miss_says_how_to_leave_an_attribute_out(opened, method):
    with opened("record"):
        method(Shop("eu", started=1.5, seen=["a", "b"]))()
    with pytest.raises(CassetteMiss) as miss, opened("replay"):
        method(Shop("eu", started=2.5, seen=[]))()
    assert '@recorded(ignore=["self.seen", "self.started"])' in str(miss.value)
