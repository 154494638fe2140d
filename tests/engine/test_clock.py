"""What is recorded at one instant replays at another, and no other date or number may change."""

import gzip
import io
import json
import random
import sqlite3
import time
import zipfile
from contextlib import closing
from datetime import date, datetime, timedelta, timezone
from email.utils import formatdate
from zoneinfo import ZoneInfo

import freezegun
import pytest
import time_machine

from tests.engine.conftest import CHAT, URL
from tests.support.provider import Answer, Raw, ToolCall

UTC = timezone.utc
ZONES = "UTC Asia/Tokyo America/Los_Angeles Europe/Berlin Asia/Kolkata Australia/Sydney".split()
FORMATS = [
    "%Y-%m-%d",
    "%Y-%m-%d (%A)",
    "%Y-%m-%d %A",
    "%A, %Y-%m-%d %I:%M %p",
    "%Y-%m-%d %H:%M",
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%d %H:%M:%S.%f",
    "%Y-%m-%d %H:%M:%S %Z",
    "%Y-%m-%d %H:%M:%S %z %Z",
    "%Y-%m-%dT%H:%M:%S%z",
    "%Y/%m/%d",
    "%m/%d/%Y",
    "%d/%m/%Y %H:%M",
    "%d.%m.%Y",
    "%m/%d/%y",
    "%m/%d/%Y, %I:%M:%S %p",
    "%Y%m%d",
    "report_%Y%m%d_%H%M%S.txt",
    "%Y%m%dT%H%M%S",
    "%Y%m%d%H%M%S",
    "%Y%m%dT%H%M%S%f",
    "%Y-%m-%dT%H-%M-%S-%f",
    "%b %d, %H:%M:%S",
    "%Y-%m-%d_%H-%M-%S",
    "%Y-%m",
    "%B %Y",
    "%B %d, %Y",
    "%b %d, %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%A",
    "%B",
    "%Y",
    "%B %d",
    "%A, %B %d, %Y",
    "%A, %d %B %Y",
    "%A, %B %d, %Y at %I:%M %p %Z",
    "%a %b %d %Y",
    "%a %b %e %H:%M:%S %Z %Y",
    "%a %b %d %Y %H:%M:%S GMT%z",
    "%a, %d %b %Y %H:%M:%S %z",
    "%d/%b/%Y:%H:%M:%S %z",
    "%H:%M",
    "%H:%M:%S",
    "%I:%M %p",
    "%I:%M %p on %A, %B %d, %Y",
    "%Y年%m月%d日",
]


def ordinal(day):
    return f"{day}{'th' if 10 < day < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(day % 10, 'th')}"


SPELLINGS = [
    *(lambda now, format=format: now.strftime(format) for format in FORMATS),
    lambda now: now.isoformat(),
    lambda now: str(now),
    lambda now: now.replace(tzinfo=None).isoformat(),
    lambda now: now.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
    lambda now: now.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S"),
    lambda now: now.astimezone(UTC).strftime("%Y-%m-%d"),
    lambda now: now.astimezone(ZoneInfo("America/New_York")).strftime("%B %d, %Y %I:%M %p %Z"),
    lambda now: now.astimezone(ZoneInfo("Asia/Kathmandu")).isoformat(),
    lambda now: now.replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None).isoformat(),
    lambda now: now.ctime(),
    lambda now: repr(now.date()),
    lambda now: repr(now.replace(tzinfo=None, fold=0)),
    lambda now: f"{now:%A, %B %d, %Y}".lower(),
    lambda now: f"{now:%d%b%Y} or {now:%d %b %y}, in {now:%Y%m}",
    lambda now: f"{now.astimezone(ZoneInfo('America/New_York')):%F %H:%M} ET",
    lambda now: f"{now.astimezone(ZoneInfo('Asia/Seoul')):%F %H:%M} (Asia/Seoul)",
    lambda now: f"?since={now:%FT%T}".replace(":", "%3A"),
    lambda now: json.dumps(f"{now:%Y年%m月%d日}"),
    lambda now: formatdate(now.timestamp(), usegmt=True),
    lambda now: f"{now:%B} {now.day}, {now.year}",
    lambda now: f"{now:%A, %B} {ordinal(now.day)}, {now.year}",
    lambda now: f"the {ordinal(now.day)} of {now:%B}",
    lambda now: f"{now.month}/{now.day}/{now.year}",
    lambda now: f"{now:%A %d %b}".upper(),
    lambda now: str(now.timestamp()),
    lambda now: str(int(now.timestamp())),
    lambda now: str(int(now.timestamp() * 1000)),
]
EDGES = [
    datetime(2026, 12, 31, 23, 59, 59, 900_000),
    datetime(2027, 1, 1, 0, 0, 0),
    datetime(2028, 2, 29, 23, 59, 59),
    datetime(2027, 4, 30, 12, 0, 0),
    datetime(2027, 5, 1, 0, 0, 1),
    datetime(2027, 3, 28, 3, 0, 0),  # Summer time has just begun in Berlin.
    datetime(2027, 11, 7, 1, 30, 0, fold=1),  # It has just ended in Los Angeles.
]

pytestmark = pytest.mark.skipif(not hasattr(time, "tzset"), reason="the zone cannot be set")


def at(text, zone="UTC"):
    instant = datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone))
    return time_machine.travel(instant, tick=False)


def local_now():
    return datetime.now().astimezone()


def an_instant(rng):
    naive = datetime(2024, 1, 1) + timedelta(seconds=rng.uniform(0, 8 * 365 * 86400))
    naive = rng.choice(EDGES) if rng.random() < 0.3 else naive
    return naive.replace(tzinfo=ZoneInfo(rng.choice(ZONES)))


def not_now(rng, spell, *instants):
    """Another instant in that spelling, which is not that of any of these, nor of the real time."""
    instants = [*instants, local_now()]
    near = [it + timedelta(hours=hours) for it in instants for hours in range(-24, 25, 6)]
    taken = {spell(each) for each in near}
    minutes = {(it.hour, it.minute // 30) for it in instants}
    minutes |= {(it.astimezone(UTC).hour, it.minute // 30) for it in instants}
    for _ in range(200):
        other = an_instant(rng).astimezone(UTC) - timedelta(days=4000)
        is_near = any(min((other.hour - h) % 24, (h - other.hour) % 24) < 2 for h, _ in minutes)
        if spell(other) not in taken and not is_near:
            return spell(other)
    return "a day"  # The days around those instants have taken every weekday.


@pytest.mark.parametrize("seed", range(len(SPELLINGS)))
def test_now_replays_in_every_spelling_and_nothing_else_may_change(bench, seed):
    rng, spell = random.Random(seed), SPELLINGS[seed]
    for _ in range(3):
        bench.path.unlink(missing_ok=True)
        then, today = an_instant(rng), an_instant(rng)
        fixed, count = not_now(rng, spell, then, today), rng.randrange(1, 60)

        def script(replay, now=None, fixed=fixed, count=count):
            prompt = f"It is {now or spell(local_now())}; due: {fixed}; send {count} of them."
            assert bench.ask(prompt).endswith(prompt)

        with time_machine.travel(then, tick=False):
            bench.record(script)
        other = not_now(rng, spell, then, today)
        with time_machine.travel(today, tick=False):
            bench.replay(script)
            now = spell(local_now())
            bench.misses(lambda replay, count=count: script(replay, count=count + 1))
            bench.misses(lambda replay, other=other: script(replay, now=other))
            bench.misses(lambda replay, now=now: script(replay, fixed=now))
            if other != fixed:
                bench.misses(lambda replay, other=other: script(replay, fixed=other))


def test_a_fixed_date_is_matched_on_the_day_that_it_comes_and_on_the_day_that_it_was(bench):
    def script(replay, due="2027-02-01"):
        prompt = f"Today is {date.today()}. Placed 2027-01-10, due {due}."
        assert bench.ask(prompt).endswith(prompt)

    with at("2027-01-10 12:00"):
        bench.record(script)
    with at("2027-02-01 12:00"):
        bench.replay(script)
    with at("2027-03-01 12:00"):
        report = bench.misses(lambda replay: script(replay, "2027-03-01"))
    assert "[-2027-02-01-]{+2027-03-01+}" in report
    assert "[-2027-01-10-]" not in report


@pytest.mark.parametrize(
    ("then", "today"),
    [
        ("day 10", "day 11"),
        ("at 9 sharp", "at 14 sharp"),
        ("2027-01-10", "01/11/2027"),
        ("January 10", "Jan 11"),
        ("2027-01-10", "2027-1-11"),
        ("2027-01-10 09:30", "2027-01-11 14:45:00"),
        ("2030-05-05 09:30", "2030-05-05 14:45"),
        ("2027-01-10 17:00", "2027-01-11 22:00"),
        ("09:30 OPEN", "14:45 SHUT"),
        ("09:30 EST", "09:30 PST"),
        ("gpt-5-2027-01-10", "gpt-5-2027-01-11"),
    ],
)
def test_what_is_not_now_in_the_same_spelling_misses(bench, then, today):
    with at("2027-01-10 09:30"):
        bench.record(lambda replay: bench.ask(then))
    with at("2027-01-11 14:45"):
        bench.misses(lambda replay: bench.ask(today))


def test_of_two_fixed_dates_each_keeps_its_answer_when_one_is_today(bench):
    def script(replay, days):
        replay.volatile(ticket := f"T{random.random()}")
        return {day: bench.ask(f"{ticket} on {day}").partition(" to:")[0] for day in days}

    with at("2027-01-10 12:00"):
        answers = bench.record(lambda replay: script(replay, ["2027-01-10", "2027-01-11"]))
    with at("2027-01-11 12:00"):
        assert bench.replay(lambda replay: script(replay, ["2027-01-11", "2027-01-10"])) == answers


@pytest.mark.parametrize("rules", [[], ["datetime"]])
def test_stamps_need_not_pair_one_to_one(bench, rules):
    def script(clock, pause):
        first = datetime.now()
        clock.shift(pause)
        prompt = f"row {first:%F %T}, row {datetime.now():%F %T}"
        answer = bench.ask(prompt)
        assert f"row {first:%F %T}" in answer
        assert rules or answer.endswith(prompt)

    with at("2027-01-10 23:59:59") as clock:
        bench.record(lambda replay: script(clock, 0))
    with at("2027-06-30 23:59:59") as clock:
        bench.replay(lambda replay: script(clock, 1), volatile=rules)


def test_a_json_number_may_be_the_time_in_a_request_and_in_its_answer(bench, echo):
    def script(replay, amount=1_500_000_000):
        echo(checked_at=time.time(), log=[[time.time_ns() // 10**6, 3]], amount=amount)

    with at("2027-01-10 09:30:00.250"):
        bench.record(script)
    with at("2028-03-01 14:45:00.500"):
        bench.replay(script)
        assert "amount 1500000000 → " in bench.misses(lambda it: script(it, int(time.time())))


def test_dates_may_be_the_keys_of_an_object_in_any_order(bench, echo):
    with at("2027-01-10 09:30"):
        bench.record(lambda replay: echo(days={"2020-01-01": 1, "2027-01-10": 2}))
    with at("2027-01-11 09:30"):
        bench.replay(lambda replay: echo(days={"2027-01-11": 2, "2020-01-01": 1}))
        bench.misses(lambda replay: echo(days={"2027-01-11": 1, "2020-01-01": 2}))


def test_a_database_has_the_real_time_beside_a_frozen_clock(bench):
    def script(replay):
        with closing(sqlite3.connect(":memory:")) as database:
            [stamp] = database.execute("select strftime('%Y-%m-%d %H:%M:%f')").fetchone()
        bench.ask(f"On {date.today()} we read {stamp}")

    with freezegun.freeze_time("2019-05-04 23:00", tz_offset=3):
        bench.record(script)
    time.sleep(0.002)
    with freezegun.freeze_time("2021-07-08"):
        bench.replay(script)


@pytest.mark.parametrize("freeze", [freezegun.freeze_time, time_machine.travel])
def test_a_line_is_dated_by_the_real_clock(bench, freeze):
    with freeze(datetime(2019, 5, 4, tzinfo=UTC)):
        bench.record(lambda replay: bench.ask("Hello"))
    written = datetime.fromisoformat(bench.lines()[0]["at"].replace("Z", "+00:00"))
    assert abs(written - datetime.now(UTC)) < timedelta(minutes=10)


@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_has_todays_date_where_it_quotes_the_prompts(bench, provider, stream):
    words = "It is {}, or {}. At {} we meet."
    provider.queue(Answer(words.format("Friday", "January 1st, 2027", "2027-01-01T15:00")))

    def script(replay):
        prompt = f"It is {date.today():%A}. The date: {date.today()}"
        body = {"model": "gpt-4o", "messages": [{"role": "user", "content": prompt}]}
        bench.client.post("http://a.test/v1/chat/completions", json=body | {"stream": stream})
        return replay.calls[0].text

    with at("2027-01-01 09:30"):
        bench.record(script)
    with at("2028-02-22 09:30"):
        text = bench.replay(script)
    assert text == words.format("Tuesday", "February 22nd, 2028", "2028-02-22T15:00")


@pytest.mark.parametrize(
    "words",
    [
        "On March 10, 1876.",
        "Mario Day is March 10 every year.",
        "Score: 03/10",
        "Bin day is Wednesday.",
        "It is March.",
        "That was in 2027.",
    ],
)
def test_an_answer_that_only_shares_a_part_of_the_date_is_not_altered(bench, provider, words):
    def script(replay):
        return bench.ask(f"{date.today():Today is %A. The month is %B. The date is %F.}")

    provider.queue(Answer(words))
    with at("2027-03-10 09:30"):
        bench.record(script)
    with at("2028-04-13 09:30"):
        assert bench.replay(script) == words


def test_an_answer_to_a_request_with_no_time_keeps_its_dates_but_not_an_instant(bench, provider):
    provider.routes["/things"] = Raw(body={"holiday": "2027-01-01", "row": "2027-01-01 09:30:00"})

    def script(replay):
        bench.ask(f"Today is {date.today()}. Save a row of {datetime.now()}.")
        return bench.client.get(URL).json()

    with at("2027-01-01 09:30"):
        bench.record(script)
    with at("2027-01-05 10:00"):
        assert bench.replay(script) == {"holiday": "2027-01-01", "row": "2027-01-05 10:00:00"}


def test_an_older_line_has_the_clock_as_far_as_its_date_tells(bench):
    def script(replay, hour="09:30"):
        bench.ask(f"Today is {date.today()}. It was {datetime.now():%F %H:%M}. Open at {hour}.")

    with at("2026-03-01 12:00", "Europe/Berlin"):
        bench.record(script)
    [line] = bench.lines()
    del line["clock"]
    bench.path.write_text(json.dumps(line | {"at": "2026-03-01T11:00:30.000Z"}) + "\n")
    with at("2027-01-10 10:30", "Asia/Tokyo"):
        bench.replay(script)
        bench.misses(lambda replay: script(replay, "10:30"))


def test_a_lost_part_is_made_again_with_the_date_of_its_recording(bench):
    def script(replay):
        for question in "One?", "Two?", "Three?":
            bench.ask(f"Today is {date.today():%B %d, %Y}. " + "Be kind. " * 300, question)

    with at("2027-01-10 09:30"):
        bench.record(script)
    lines = bench.text().splitlines(keepends=True)
    kept = [line for line in lines if '"type":"part"' not in line]
    assert len(kept) < len(lines)
    bench.path.write_text("".join(kept))
    with at("2027-02-11 09:30"):
        bench.replay(script)


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("rows.csv", data)
    return file.getvalue()


def gzipped(data):
    return gzip.compress(data, mtime=time.time())


@pytest.mark.parametrize("pack", [gzipped, zipped])
def test_an_archive_may_have_the_time_in_its_header(bench, pack):
    def script(replay, rows=b"1,2"):
        bench.client.post(URL, files={"file": ("rows", pack(rows))})
        bench.client.put(URL, content=pack(rows))

    with at("2027-01-10 09:30:01", "Asia/Tokyo"):
        bench.record(script)
    with at("2027-02-11 10:30"):
        bench.replay(script)
        bench.misses(lambda replay: script(replay, b"1,3"))


def test_an_archive_with_a_fixed_time_replays_when_that_time_is_now(bench):
    data = gzip.compress(b"1,2", mtime=datetime(2019, 1, 1, tzinfo=UTC).timestamp())
    bench.record(lambda replay: bench.client.put(URL, content=data))
    with at("2019-01-01 00:00"):
        bench.replay(lambda replay: bench.client.put(URL, content=data))


def test_a_date_that_is_worked_out_misses_and_the_report_names_now(bench):
    def script(replay):
        bench.ask(f"Today is {date.today()}. Book {date.today() + timedelta(7):%B %d}.")

    with at("2027-01-10 09:30"):
        bench.record(script)
    with at("2027-01-30 09:30"):
        report = bench.misses(script)
    assert "time_machine.travel(agent_replay.now)" in report
    assert "fresh" not in report


def test_now_stays_that_of_the_first_recording(bench):
    def script(replay, *more):
        with time_machine.travel(replay.now):
            for question in "Book", *more:
                bench.ask(f"{question} {date.today() + timedelta(7)}")
        return replay.now

    first = bench.record(script)
    assert abs(first - datetime.now(UTC)) < timedelta(minutes=10)
    assert bench.record(lambda replay: script(replay, "Cancel")) == first
    # As after an update that has replaced the first call.
    bench.path.write_text(json.dumps(bench.lines()[1]) + "\n")
    with at("2031-01-01 00:00"):
        assert bench.replay(lambda replay: replay.now) == first
    with bench.open("fresh") as replay:
        assert script(replay) > first


def test_now_serves_a_test_that_was_recorded_without_it(bench):
    bench.record(lambda replay: bench.ask("Hello"))
    with at("2031-01-01 00:00"):
        now = bench.replay(lambda replay: replay.now)
    assert abs(now - datetime.now(UTC)) < timedelta(minutes=10)


def chat(bench, replay, *prompts, **fields):
    messages = [{"role": "user", "content": prompt} for prompt in prompts]
    bench.client.post(CHAT, json={"model": "gpt-4o", "messages": messages, **fields})
    call = replay.calls[-1]
    return call.tool_calls[0].arguments if call.tool_calls else call.text


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "answer",
    [
        ToolCall("search", {"from": "2027-01-01", "to": "2027-01-08"}),
        ToolCall("search", {"from": "2026-12-25", "to": "2027-01-01"}),
        ToolCall("search", {"from": "2027-01-01T09:30:00", "to": "2027-01-01T10:30:00"}),
        ToolCall("search", {"from": 1798795800, "to": 1798799400}),
        "You stay from January 1, 2027 until January 8.",
        "It is 09:30 now, so be there at 10:30.",
        "It is 2027-01-01, so tomorrow is a Saturday.",
    ],
    ids=range(7),
)
def test_an_answer_with_a_date_that_was_worked_out_is_as_recorded(bench, provider, answer, stream):
    def script(replay):
        prompt = f"It is {datetime.now():%FT%T}, or {int(time.time())}."
        return chat(bench, replay, prompt, stream=stream)

    provider.queue(answer)
    with at("2027-01-01 09:30"):
        recorded = bench.record(script)
    with at("2027-03-01 16:00"):
        assert bench.replay(script) == recorded


def test_so_is_an_earlier_answer_and_a_miss_that_follows_names_now(bench, provider):
    def script(replay, checks=False):
        prompt = f"Today is {date.today()}."
        start = chat(bench, replay, prompt)["day"]
        is_past = checks and start < str(date.today())
        return start, chat(bench, replay, prompt, f"{start} is {'past' if is_past else 'free'}")

    provider.queue(ToolCall("arrive", {"day": "2027-01-01"}), "You leave on 2027-01-08.")
    with at("2027-01-01 09:30"):
        recorded = bench.record(script)
    with at("2027-03-01 09:30"):
        assert bench.replay(script) == recorded
        assert "travel(agent_replay.now)" in bench.misses(lambda it: script(it, checks=True))


def test_a_date_that_a_request_gave_or_an_id_holds_is_not_worked_out(bench, provider):
    def script(replay):
        return chat(bench, replay, f"Today is {date.today()}. It is due on 2027-06-05.")

    provider.queue("From 2027-01-01 to June 5, as ticket x4Mar7/12/05q says.")
    with at("2027-01-01 09:30"):
        bench.record(script)
    with at("2027-03-01 09:30"):
        assert bench.replay(script).startswith("From 2027-03-01 to June 5")


@pytest.mark.parametrize(
    ("other", "stamp"),
    [("2027-01-08", "2027-01-01 09:30:00"), ("2026-12-25", "2027-03-01 16:00:00")],
)
def test_a_services_stamp_overtakes_no_date_beside_it(bench, provider, other, stamp):
    provider.routes["/things"] = Raw(body=["2027-01-01 09:30:00", "2027-01-01", other])

    def script(replay):
        return bench.client.post(URL, json=str(datetime.now())).json()

    with at("2027-01-01 09:30"):
        bench.record(script)
    with at("2027-03-01 16:00"):
        assert bench.replay(script) == [stamp, "2027-01-01", other]


def test_an_answer_stays_as_an_update_saw_it(bench, provider):
    def script(replay, question):
        prompt = f"Today is {date.today()}."
        return chat(bench, replay, prompt, chat(bench, replay, prompt), question)

    provider.queue("Come on 2027-01-01.", "On 2027-01-08.", "Yes.")
    with at("2027-01-01 09:30"):
        bench.record(lambda replay: script(replay, "When do I leave?"))
    with at("2027-02-01 09:30"):
        bench.record(lambda replay: script(replay, "Is it free?"))
    lines = bench.text().splitlines(keepends=True)
    bench.path.write_text("".join(line for line in lines if "2027-01-08" not in line))
    with at("2027-03-01 09:30"):
        assert bench.replay(lambda replay: script(replay, "Is it free?")) == "Yes."
