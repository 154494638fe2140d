"""The project's own objects within a method's object count by their data."""

import sqlite3
import threading
import time
import uuid
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import httpx
import pytest

from pytest_agentreplay import CassetteMiss, recorded


class Part:
    def __init__(self, **attributes):
        vars(self).update(attributes)

    def run(self):
        return "done"

    answer = recorded(run)


class Slotted:
    __slots__ = ("name",)

    def __init__(self, name):
        self.name = name


@dataclass
class Settings:
    model: object


class Client(httpx.Client):
    def __init__(self, name):
        super().__init__(verify=False, timeout=time.time())
        self.name = name


def in_a_circle(name):
    first = Part()
    first.next = Part(name=name, next=first)
    return first


HOLDERS = {
    "plain": lambda name: Part(name=name),
    "private": lambda name: Part(_name=name),
    "slots": Slotted,
    "deep": lambda name: Part(inner=Part(inner=Part(name=name))),
    "list": lambda name: [Part(name="other"), Part(name=name)],
    "dict": lambda name: {"main": Part(name=name)},
    "set": lambda name: {Part(inner=Part(name=each)) for each in (name, *"abcdef")},
    "dataclass": lambda name: Settings(Part(name=name)),
    "circle": in_a_circle,
    "installed base": Client,
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize("attribute", ["model", "_model"])
def test_another_name_in_an_inner_object_is_a_miss(twice, opened, hold, attribute):
    def body(_, name="gpt-4o-mini"):
        return Part(**{attribute: hold(name)}).answer()

    assert twice(body) == ("done", "done")
    with pytest.raises(CassetteMiss, match=rf"self\.{attribute}.*gpt-4o"), opened("replay"):
        body(None, "gpt-4o")


def test_an_object_in_a_partial_counts_too(twice, opened):
    def body(_, name="small"):
        return recorded(partial(lambda model: model.name, Part(name=name)))()

    assert twice(body) == ("small", "small")
    with pytest.raises(CassetteMiss, match="large"), opened("replay"):
        body(None, "large")


def test_it_counts_which_object_is_held_twice(twice, opened):
    def body(_, chosen=0):
        models = [Part(name="small"), Part(name="large")]
        return Part(models=models, primary=models[chosen]).answer()

    assert twice(body) == ("done", "done")
    with pytest.raises(CassetteMiss, match="primary"), opened("replay"):
        body(None, 1)


def test_connections_ids_and_folders_within_replay(opened, tmp_path_factory):
    with closing(sqlite3.connect(":memory:")) as database:
        for mode, connection in ("record", database), ("replay", None):
            work, lock = tmp_path_factory.mktemp("work"), threading.Lock()
            store = Part(connection=connection, lock=lock, id=uuid.uuid4(), work=work)
            with opened(mode):
                assert Part(store=store).answer() == "done"


class Agent:
    def __init__(self):
        self.model = Part(name="small", calls=0)

    @recorded
    def ask(self):
        self.model.calls += 1
        self.model.last = time.time()
        return self.model.name

    @recorded
    def upgrade(self):
        self.model = Part(name="large", calls=0)


def test_what_the_test_changes_within_counts_and_what_a_method_changes_does_not(twice, opened):
    def body(_, then="medium"):
        agent = Agent()
        first = agent.ask()
        agent.model.name = then
        return first, agent.ask(), agent.upgrade(), agent.ask(), agent.ask()

    assert twice(body) == (("small", "medium", None, "large", "large"),) * 2
    with pytest.raises(CassetteMiss, match=r"self\.model\.name"), opened("replay"):
        body(None, "tiny")


def test_what_a_window_or_an_ignored_object_changes_within_does_not_count(twice):
    def body(replay):
        agent = Agent()
        replay.window("2025-03-01", "2025-03-02", partial(Agent.ask.__wrapped__, agent))
        recorded(Agent.ask.__wrapped__, name="blind", ignore=["self"])(agent)
        return agent.ask()

    assert twice(body) == ("small", "small")


def test_an_attribute_within_can_be_ignored(opened, cassette):
    run = recorded(Part.run, ignore=["self.model.started"])
    for mode, started in ("record", 1), ("replay", 2):
        with opened(mode):
            run(Part(model=Part(name="small", started=started)))
    assert "started" not in cassette.read_text()
    with pytest.raises(CassetteMiss), opened("replay"):
        run(Part(model=Part(name="large", started=1)))


def test_a_dense_web_and_a_long_chain_are_not_followed_for_ever(twice):
    web = [Part(number=number) for number in range(30)]
    for part in web:
        part.others = set(web)
    chain = None
    for _ in range(2000):
        chain = Part(next=chain)
    assert twice(lambda _: Part(web=web, chain=chain).answer()) == ("done", "done")
