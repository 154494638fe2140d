"""A date that is written in the project is no reading of the clock, even on its own day."""

import importlib.util
import re
import sys
import textwrap
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
import time_machine

from tests.support import seams

FRIDAY, MONDAY = "2027-01-01 12:00", "2027-01-04 12:00"
HEAD = """
import json
from datetime import date, datetime, timedelta, timezone
from pathlib import Path
"""
pytestmark = pytest.mark.skipif(not hasattr(time, "tzset"), reason="the zone cannot be set")


@pytest.fixture
def run(bench, tmp_path, monkeypatch):
    """Runs `test_it(ask)` of a project in a new folder, at an instant in Los Angeles."""

    def load(path):
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, path.stem, module)
        spec.loader.exec_module(module)
        return module

    def run(how, instant, files, edit=("", "")):
        root = tmp_path / f"checkout-{len(list(tmp_path.iterdir()))}"
        for name, text in files.items():
            text = textwrap.dedent(text).replace(*edit)
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(HEAD + text if name.endswith(".py") else text, "utf-8")
        seams.set_folders(monkeypatch, root)
        monkeypatch.setenv("PYTEST_CURRENT_TEST", "test_shop.py::test_it (call)")
        zoned = datetime.fromisoformat(instant).replace(tzinfo=ZoneInfo("America/Los_Angeles"))
        with time_machine.travel(zoned, tick=False):
            *_, tests = [load(root / name) for name in files if name.endswith(".py")]
            return how(lambda replay: tests.test_it(bench.ask))

    return run


def project(test, app="", before="", **files):
    body = textwrap.indent(textwrap.dedent(test), "    ")
    source = f"import shop\n{textwrap.dedent(before)}\n\ndef test_it(ask):\n{body}\n"
    return files | {"shop.py": app, "test_shop.py": source}


BOOK = 'def book(ask, day):\n    return ask(f"Book a table for {day}.")\n'
TODAY = 'def prompt():\n    return f"Today is {date.today():%A}."\n'
READ = 'ask((Path(__file__).parent / "{}").read_text())'
WRITTEN = {
    "in the test": project('ask("Book a table for Friday.")'),
    "first in its line": project('ask("Be kind.\\nFriday is the day.")'),
    "alone": project('ask("Friday")'),
    "in a variable": project('day = "Friday"\nask(f"Book {day}.")'),
    "added on": project('day = "Friday"\nask("Book a table for " + day)'),
    "formatted": project('ask("Book a table for {}.".format("Friday"))'),
    "an argument": project('shop.book(ask, "Friday")', BOOK),
    "a constant of the tests": project("shop.book(ask, DAY)", BOOK, 'DAY = "Friday"'),
    "beside its template": project('ask("Book a table for Friday.")', BOOK),
    "beside the clock": project('ask(shop.prompt(), "Book a table for Friday.")', TODAY),
    "in the app": project("ask(shop.ASK)", 'ASK = """Be kind.\nWe shut on Friday, at noon."""'),
    "a constant of the app": project("ask(shop.ASK)", 'DAY = "Friday"\nASK = f"We shut on {DAY}"'),
    "in a prompt file": project(
        READ.format("prompts/a.md"), **{"prompts/a.md": "\ufeff# Hi\r\n- We shut on Friday.\r\n"}
    ),
    "in YAML": project(
        READ.format("a.yaml").replace("text()", "text()[6:]"), **{"a.yaml": "goal: Plan Friday\n"}
    ),
}


@pytest.mark.parametrize("name", WRITTEN)
def test_an_edit_that_coincides_with_the_clock_misses(bench, run, name):
    run(bench.record, FRIDAY, WRITTEN[name])
    run(bench.replay, MONDAY, WRITTEN[name])
    report = run(bench.misses, MONDAY, WRITTEN[name], ("Friday", "Monday"))
    assert re.search("Friday.*Monday", report)
    assert "agent_replay.now" not in report


@pytest.mark.parametrize(
    ("test", "old", "new"),
    [
        ('ask("It is due on 2027-01-01.")', "01-01", "01-04"),
        ('ask("It is due on January 1, 2027 at 09:00.")', "y 1", "y 4"),
        ('due = date(2027, 1, 1)\nask(f"It is due on {due:%B %d}.")', "1, 1", "1, 4"),
    ],
)
def test_so_does_that_of_a_whole_date(bench, run, test, old, new):
    run(bench.record, FRIDAY, project(test))
    run(bench.misses, MONDAY, project(test), (old, new))


DAYS = 'DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]\n'
GIVEN = 'def prompt(day):\n    return f"Today is {day}."\n'
WEEKDAY = 'date.today().strftime("%A")'
OF_THE_CLOCK = {
    "a table": project('ask(f"Today is {DAYS[date.today().weekday()]}.")', before=DAYS),
    "a table elsewhere": project("ask(shop.prompt(DAYS[date.today().weekday()]))", GIVEN, DAYS),
    "opening hours": project('ask("We open on Monday. " + shop.prompt())', TODAY),
    "an example": project('ask("Say:\\nToday is Monday.", shop.prompt())', TODAY),
    "first in its line": project(
        'ask(f"{date.today():%A} is the day.")', before='EXPECTED = "Monday is the day."'
    ),
    "another test": project("ask(shop.prompt())", TODAY, 'EXPECTED = "Today is Monday."'),
    "another's argument": project(
        f"ask(shop.prompt({WEEKDAY}))", GIVEN, 'def test_b():\n    shop.prompt(day="Monday")'
    ),
    "a value that is not sent": project('shut = "Monday"\nask(shop.prompt())', TODAY),
    "one that is sent later": project(f'ask(shop.prompt({WEEKDAY}))\nask("Monday")', GIVEN),
    "a format": project('ask(date.today().strftime("Today is %A."))', '# As in "Today is Monday."'),
    "a tool's result": project(f'shut = "Monday"\nask(json.dumps(dict(day={WEEKDAY})))'),
    "a saved prompt": project("ask(shop.prompt())", TODAY, **{"prompt.txt": "Today is Monday."}),
    "a saved report": project(
        f'ask(" ".join(["Notes", "of", {WEEKDAY}]))', **{"report.md": "Notes of Monday"}
    ),
    "the clock's setting": project('later = "2027-01-04"\nask(shop.prompt(date.today()))', GIVEN),
}


@pytest.mark.parametrize("name", OF_THE_CLOCK)
def test_the_clock_is_forgiven_although_the_project_names_today(bench, run, name):
    run(bench.record, FRIDAY, OF_THE_CLOCK[name])
    run(bench.replay, MONDAY, OF_THE_CLOCK[name])


@pytest.mark.parametrize(
    "files",
    [
        project('ask(f"Book {date.today() + timedelta(0)}.")'),
        project('now = datetime.now()\nday = now + timedelta(0)\nask(f"Book {day:%A, %B %d}.")'),
        project("shop.book(ask, date.today() + timedelta(0))", BOOK),
    ],
)
def test_tomorrow_is_not_today_when_it_is_that_day_in_utc(bench, run, files):
    run(bench.record, FRIDAY, files)
    run(bench.replay, "2027-01-04 20:00", files)
    run(bench.misses, "2027-01-04 20:00", files, ("delta(0)", "delta(1)"))


def test_the_day_in_utc_replays_beside_the_local_one(bench, run):
    test = """
    in_utc = datetime.now(timezone.utc).date()
    ask(f"Today is {date.today()}. The log is of {in_utc}.")
    """
    run(bench.record, FRIDAY, project(test))
    run(bench.replay, "2027-01-04 20:00", project(test))


EDITED = """
import asyncio, httpx, pytest

@pytest.mark.agent_replay
def test_a():
    async def main():
        body = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Book for Friday."}]}
        async with httpx.AsyncClient() as client:
            await client.post("http://api.example.test/v1/chat/completions", json=body)

    asyncio.run(main())
"""
TRAVEL = """
import datetime, time_machine
time_machine.travel(datetime.datetime(2027, 1, 8, 12)).start()
"""


def test_under_pytest_the_edit_misses_and_the_remedy_is_an_update(suite):
    suite.write("test_x.py", EDITED)
    suite.write("conftest.py", TRAVEL)
    suite.run("--record").assert_outcomes(passed=1)
    suite.edit("test_x.py", "Friday", "Monday")
    suite.edit("conftest.py", "1, 8", "1, 11")
    result = suite.run_unplugged("--replay").assert_outcomes(failed=1)
    assert "[-Friday-]{+Monday+}" in result.output
    assert "--agent-replay-update" in result.output
