"""Which line answers when several could, and when none may."""

import json
import re
from uuid import uuid4

import pytest

from pytest_agentreplay import recorded
from tests.engine.scripts import keep_lines, lose_parts, numbers, said, users
from tests.support.provider import Raw, error

URL = "http://api.example.test/things"
SECRET, OTHER_SECRET = "q7Zp2mVx9LkT4wRb", "n3Hc8sYd5JfG1aUe"


def test_a_line_that_answered_loosely_does_not_answer_again_exactly(bench):
    bench.record(users(bench, "x", "y"))
    assert bench.replay(users(bench, "new", "x"), ignore=["user"]) == [1, 2]
    bench.misses(users(bench, "new", "x", "y"), ignore=["user"])


def test_a_line_that_answered_exactly_does_not_answer_again_loosely(bench):
    bench.record(users(bench, *"wxyz"))
    assert bench.replay(users(bench, "new", "y", "new", "new"), ignore=["user"]) == [1, 3, 2, 4]


def test_a_line_that_was_taken_gives_way_to_the_next_identical_one(bench):
    bench.record(users(bench, *"xyxx"))
    assert bench.replay(users(bench, "new", *"xxy"), ignore=["user"]) == [1, 3, 4, 2]


def test_a_new_line_never_takes_the_key_of_one_that_answered_loosely(bench):
    bench.record(users(bench, "x", "x"))
    assert bench.record(users(bench, "new", "new", "x", "x"), ignore=["user"]) == [1, 2, 3, 4]
    assert [line["key"]["occurrence"] for line in bench.lines()] == [0, 1, 2, 3]


def test_a_loose_hit_takes_its_own_occurrence(bench):
    bench.record(users(bench, "x"))
    assert bench.record(users(bench, "y", "y"), ignore=["user"]) == [1, 2]
    assert bench.replay(users(bench, "y", "y"), ignore=["user"]) == [1, 2]


def test_an_unconfirmed_error_is_stepped_over_or_else_replaced(bench, provider):
    def script(calls):
        return [bench.client.get(URL).status_code for _ in range(calls)]

    provider.queue(error(500), Raw(201), error(500), Raw(202), error(500), Raw(203))
    with pytest.raises(ZeroDivisionError):
        bench.record(lambda _: script(5) and 1 / 0)
    assert bench.record(lambda _: script(3)) == bench.replay(lambda _: script(3)) == [201, 202, 203]
    assert [line["key"]["occurrence"] for line in bench.lines()] == [0, 1, 2, 3, 4, 4]


def test_an_unconfirmed_first_error_is_replaced(bench, provider):
    provider.queue(error(500))
    with pytest.raises(Exception, match="500"):
        bench.record(lambda _: bench.ask("a"))
    bench.record(lambda _: bench.ask("a"))
    assert [line["key"]["occurrence"] for line in bench.lines()] == [0, 0]


def test_only_the_calls_that_were_not_made_are_reported_as_unused(bench):
    bench.record(lambda _: [bench.ask("apple"), bench.ask("pear"), bench.ask("plum")])
    report = bench.misses(lambda _: bench.ask("pear"), all_used=True)
    assert re.findall("apple|pear|plum", report) == ["apple", "plum"]


@pytest.mark.parametrize("user", [str, lambda: SECRET, lambda: str(uuid4())])
def test_a_value_that_matched_exactly_cannot_stand_for_another_later(bench, user):
    def script(replay, second):
        replay.secret(SECRET)
        return bench.ask("Open ORD-1", user=user()), bench.ask(f"Close {second}")

    bench.record(lambda replay: script(replay, "ORD-1"))
    bench.misses(lambda replay: script(replay, "ORD-2"), volatile=[r"ORD-\d"])


@pytest.mark.parametrize(
    ("then", "today", "hits"),
    [
        (["1 1"], ["2 3"], False),
        (["1 2"], ["3 3"], False),
        (["1", "2"], ["3", "3"], False),
        (["1", "1"], ["2", "3"], False),
        (["1 2", "2"], ["2 1", "1"], True),
    ],
)
def test_a_renaming_is_one_to_one_within_a_call_and_between_calls(bench, then, today, hits):
    def script(calls):
        prompts = [re.sub(r"\d", r"ORD-\g<0>", f"{'x' * n} {each}") for n, each in enumerate(calls)]
        assert [said(bench.ask(prompt)) for prompt in prompts] == prompts

    bench.record(lambda _: script(then))
    (bench.replay if hits else bench.misses)(lambda _: script(today), volatile=[r"ORD-\d"])


def test_an_exact_hit_that_contradicts_the_renaming_does_not_undo_it(bench):
    def script(*steps):
        return [said(bench.ask(step)) for step in steps]

    bench.record(lambda _: script("open ORD-1", "see ORD-1", "close ORD-1", "pay ORD-5"))
    today = "open ORD-2", "see ORD-1", "close ORD-2", "pay ORD-1"
    answers = bench.replay(lambda _: script(*today), volatile=[r"ORD-\d"])
    assert answers[2:] == ["close ORD-2", "pay ORD-1"]


def test_runs_that_name_each_other_in_a_circle_still_replay(bench):
    bench.record(lambda _: bench.ask("open ORD-1"))
    (line,) = bench.lines()
    line["volatile"] = {"renamed": [["pattern", "ORD-1", line["run"], "ORD-1"]]}
    bench.path.write_text(json.dumps(line))
    answer = bench.replay(lambda _: bench.ask("open ORD-2"), volatile=[r"ORD-\d"])
    assert said(answer) == "open ORD-2"


def test_a_call_whose_request_is_lost_still_hits_and_hinders_no_other(bench):
    def script(replay, name):
        replay.volatile(name)
        return numbers([bench.ask("long " * 100), bench.ask(f"Greet {name}")])

    bench.record(lambda replay: script(replay, "ann"))
    lose_parts(bench)
    assert bench.replay(lambda replay: script(replay, "bob")) == [1, 2]
    bench.misses(lambda replay: [replay.volatile("bob"), bench.ask("other")])


def test_a_call_inside_a_function_does_not_answer_one_outside(bench):
    @recorded
    def inside():
        return bench.ask(f"a {uuid4()}")

    bench.record(lambda _: inside())
    keep_lines(bench, lambda line: line["type"] != "step")
    bench.misses(lambda _: bench.ask(f"a {uuid4()}"))


def test_calls_inside_nested_functions_count_as_used(bench):
    @recorded
    def inner():
        return bench.ask("a")

    @recorded
    def outer():
        return inner()

    bench.record(lambda _: outer())
    assert bench.replay(lambda replay: outer() and len(replay.calls), all_used=True) == 1


def test_a_list_that_starts_like_an_earlier_one_is_stored_as_it_is(bench):
    lists = [[1, 2], [1, 23], [1, 2], [1, 45, 6], [1, 45, 6], [1, 45], [1, 45, 7], [2, 45, 7], [1]]
    bench.record(lambda _: [bench.client.post(URL, json={"a": each}) for each in lists])
    assert [line["request"]["json"]["a"] for line in bench.lines()] == lists


def test_a_value_in_the_history_still_ties_a_later_call(bench):
    def script(*orders):
        return [bench.ask(*orders[: n + 1], "go") for n in range(len(orders))]

    bench.record(lambda _: script("ORD-1", "ORD-2", "ORD-1"))
    bench.replay(lambda _: script("ORD-3", "ORD-4", "ORD-3"), volatile=[r"ORD-\d"])
    bench.misses(lambda _: script("ORD-3", "ORD-4", "ORD-4"), volatile=[r"ORD-\d"])


def test_a_value_does_not_stand_for_nothing(bench):
    bench.record(lambda _: bench.ask("Take "))
    bench.misses(lambda _: bench.ask("Take ORD-2"), volatile=[r"ORD-\d|(?<=Take )"])


def test_values_pair_up_by_their_fields_and_not_by_their_spelling(bench, echo):
    bench.record(lambda _: echo(a="ORD-1", b="ORD-2", c="ORD-2 ORD-1"))
    bench.replay(lambda _: echo(b="ORD-3", a="ORD-9", c="ORD-3 ORD-9"), volatile=[r"ORD-\d"])


def test_a_line_notes_only_the_kinds_of_value_that_its_request_held(bench, move):
    move(root="/home/ann")
    bench.record(lambda replay: [replay.secret(SECRET), bench.ask(SECRET)])
    assert list(bench.lines()[0]["volatile"]) == ["secrets", "stand_ins"]


def test_a_used_line_behind_one_that_does_not_fit_does_not_answer_again(bench):
    def script(*calls):
        return [bench.ask(prompt, user=user) for prompt, user in calls]

    bench.record(lambda _: script(("a", "x"), ("ORD-1", "x"), ("ORD-2", "x")))
    today = ("a", "y"), ("ORD-2", "x"), ("ORD-2", "y")
    bench.misses(lambda _: script(*today), ignore=["user"], volatile=[r"ORD-\d"])


def test_several_kinds_of_value_are_put_back_in_a_body_and_a_header(bench, provider, move):
    def script(root, order):
        move(root=root)
        provider.routes["/things"] = Raw(body=[root], headers={"location": f"{root}/{order}"})
        reply = bench.client.post(URL, json=[root, order])
        assert (reply.json(), reply.headers["location"]) == ([root], f"{root}/{order}")

    bench.record(lambda _: script("/abc", "ORD-1"))
    bench.replay(lambda _: script("/wxyz", "ORD-2"), volatile=[r"ORD-\d"])
