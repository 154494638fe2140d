import asyncio
import functools
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone

import pytest

from pytest_agentreplay import AgentReplayError, CassetteMiss

DAYS = [f"2025-03-0{day}T00:00:00Z" for day in range(1, 6)]


def test_gaps_are_filled_and_deleting_the_cassette_resets_everything(opened, cassette):
    runs = []

    def work_through(days):
        with opened("record") as replay:
            for day in days:
                work = functools.partial(runs.append, day)
                replay.window(DAYS[day], DAYS[day + 1], work, note=f"day {day}")
            return [(window.start.day, window.end.day, window.note) for window in replay.windows]

    assert work_through([2, 0]) == [(1, 2, "day 0"), (3, 4, "day 2")]
    assert len(work_through([0, 1, 2, 1])) == 3
    assert runs == [2, 0, 1]
    cassette.unlink()
    work_through([0])
    assert runs == [2, 0, 1, 0]


def test_every_spelling_of_an_instant_is_the_same_window_but_an_overlap_is_not(opened):
    numbers = iter(range(9))
    oslo = timezone(timedelta(hours=1))
    starts = DAYS[0], "2025-03-01", "2025-03-01T01:00:00.0+01:00", date(2025, 3, 1)
    with opened("record") as replay:
        for start in *starts, datetime(2025, 3, 1), datetime(2025, 3, 1, 1, tzinfo=oslo):
            assert replay.window(start, DAYS[2], numbers.__next__) == 0
        assert replay.window(DAYS[0], DAYS[1], numbers.__next__) == 1


def test_a_window_that_raised_is_not_done_but_its_calls_are_kept(opened, ask, provider):
    def work():
        return ask("count") + divisor * "!" * (1 // divisor)

    with opened("record") as replay:
        divisor = 0
        with pytest.raises(ZeroDivisionError):
            replay.window(*DAYS[:2], work)
        assert replay.windows == []
    with opened("record") as replay:
        divisor = 1
        assert replay.window(*DAYS[:2], work) == "answer 1 to: count!"
    with opened("replay", all_used=True) as replay:
        replay.window(*DAYS[:2], work)
        assert [call.text for call in replay.calls] == ["answer 1 to: count"]
    assert len(provider.requests) == 1


def test_a_changed_signature_runs_again_or_misses_whatever_is_volatile(opened):
    work = iter(range(9)).__next__
    with opened("record") as replay:
        assert [replay.window(*DAYS[:2], work, signature={"v": v}) for v in (1, 2, 1)] == [0, 1, 0]
    for ends, signature in (DAYS[:2], {"v": 3}), (DAYS[1:3], {"v": 1}):
        with pytest.raises(CassetteMiss), opened("replay", volatile=["datetime"]) as replay:
            replay.window(*ends, work, signature=signature)


@dataclass
class Digest:
    lines: int


def test_lambdas_go_by_what_they_call_and_take_its_annotation(twice):
    def digest() -> Digest:
        return Digest(3)

    def count():
        return 4

    def body(replay):
        return [replay.window(*DAYS[:2], fn) for fn in (lambda: digest(), lambda: count())]

    assert twice(body) == ([Digest(3), 4], [Digest(3), 4])


def test_the_window_of_an_async_function_is_awaited(twice):
    runs = []

    async def work():
        runs.append(1)
        return (1, 2)

    async def main(replay):
        return [await replay.window(*DAYS[:2], fn) for fn in (work, work, lambda: work())]

    assert twice(lambda replay: asyncio.run(main(replay))) == ([(1, 2)] * 3, [(1, 2)] * 3)
    assert len(runs) == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("yesterday", DAYS[0], int), "ISO 8601 strings, not 'yesterday'"),
        ((DAYS[1], DAYS[0], int), "before it starts"),
        ((DAYS[0], DAYS[1], 5), "not its result"),
    ],
)
def test_a_bad_window_is_explained(opened, arguments, words):
    with opened("record") as replay, pytest.raises(AgentReplayError, match=words):
        replay.window(*arguments)
