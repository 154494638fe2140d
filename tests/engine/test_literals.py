"""Where a value or a folder begins and ends, and which answers get today's."""

import re
from urllib.parse import quote
from uuid import uuid4

import pytest

from pytest_agentreplay import CassetteMiss, recorded
from tests.support import seams
from tests.support.provider import Raw

URL = "http://api.example.test/things"
ORDERS = {"volatile": [r"ORD-\d"]}


@pytest.mark.parametrize(
    ("text", "value", "is_renamed"),
    [
        ("1.{}", "17", False),
        ("{}.5a", "17", False),
        ("{}.a5", "17", True),
        ("a1.{}", "17", False),
        ("{}a", "12345678", True),
        ("a.{}", "17", True),
        ("1,{}", "17", True),
        ("1.{}", "ab", True),
        ("1.{}", "1234567", False),
        ("1.{}", "12345678", True),
        ("%20{}", "17", True),
        ("a%20{}", "17", True),
        ("a{}", "17", False),
        (" a{}", "17", False),
        ("a {}", "17", True),
        ("{}a ", "17", False),
        ("{} a", "17", True),
        ("a{}", "#1", True),
        ("a{}", "1#", False),
        ("号{}号", "17", True),
        ("a{}", "1234567", False),
        ("a{}", "12345678", True),
        ("0{}", "12345678", False),
        ("a{}", "abcdefgh", False),
        ("0{}", "abcdefgh", True),
        ("gpt-4o-{}", "17", False),
        ("/models/" + "a" * 71 + "-{}", "17", False),
        ("/models/" + "a" * 72 + "-{}", "17", True),
    ],
)
def test_an_answer_gets_todays_value_only_where_it_stands_whole(
    bench, provider, text, value, is_renamed
):
    def script(replay, value):
        replay.volatile(value)
        return bench.client.post(URL, json=[value]).json()

    provider.queue(Raw(body=[text.format(value)]))
    bench.record(lambda replay: script(replay, value))
    answer = bench.replay(lambda replay: script(replay, "today"))
    assert answer == [text.format("today" if is_renamed else value)]


def test_a_declared_value_is_renamed_in_each_of_its_spellings(bench):
    def script(replay, name):
        replay.volatile(name)
        prompt = f"{name}, {quote(name)}"
        assert bench.ask(prompt).endswith(prompt)

    bench.record(lambda replay: script(replay, "ann lee"))
    bench.replay(lambda replay: script(replay, "bob kim"))


def test_a_date_in_a_models_name_is_not_renamed_anywhere_in_a_request(bench):
    bench.record(lambda _: bench.ask("Ask gpt-4o-2024-05-13"))
    bench.misses(lambda _: bench.ask("Ask gpt-4o-2024-08-06"), volatile="date")


def test_an_exact_hit_keeps_the_values_that_it_names_and_gets_todays_for_others(bench, provider):
    def script(first, second):
        bench.ask(f"open {first} {second}")
        return bench.ask("see ORD-1")

    provider.queue("opened", "ORD-1 ORD-2")
    bench.record(lambda _: script("ORD-1", "ORD-2"))
    assert bench.replay(lambda _: script("ORD-3", "ORD-4"), **ORDERS) == "ORD-1 ORD-4"


def test_an_exact_hit_on_a_recorded_id_still_gets_todays(bench):
    then, today = uuid4().hex, uuid4().hex
    bench.record(lambda _: [bench.ask(f"a {then}"), bench.ask(f"b {then}")])
    answers = bench.replay(lambda _: [bench.ask(f"a {today}"), bench.ask(f"b {then}")])
    assert answers[1].endswith(today)


@pytest.mark.parametrize(
    ("then", "today", "hits"), [("/a/bb", "/x/yy", False), ("/a/b/c", "/x/y/z", True)]
)
def test_only_a_long_path_counts_when_it_is_joined_to_a_word(bench, move, then, today, hits):
    def script(root):
        move(root=root)
        assert bench.ask(f"-I{root}").endswith(root)

    bench.record(lambda _: script(then))
    (bench.replay if hits else bench.misses)(lambda _: script(today))


@pytest.mark.parametrize(("own", "marker"), [("a=b", "tmp_path>"), ("", "basetemp>/a=b")])
def test_a_tests_own_folder_may_have_any_name(bench, move, own, marker):
    move(basetemp="/var/scratch", tmp_path=own)
    bench.record(lambda _: bench.ask("/var/scratch/a=b /var/scratch/"))
    content = bench.lines()[0]["request"]["json"]["messages"][0]["content"]
    assert content == f"<replay:{marker} <replay:basetemp>/"


@pytest.mark.parametrize(
    ("own", "noted"), [("test_a0", ["basetemp", "tmp_path"]), ("", ["basetemp"])]
)
def test_a_function_gets_todays_folders_though_no_request_named_them(bench, move, own, noted):
    def script(base, name):
        @recorded(ignore="name")  # By itself it is no folder.
        def where():
            return f"{base}/{name} {base}/"

        move(root="/home/ann", basetemp=base, tmp_path=name)
        assert where() == f"{base}/{name} {base}/"

    bench.record(lambda _: script("/var/then", own))
    assert re.findall(r"replay:(\w+)", str(bench.lines("step")[0]["volatile"])) == noted
    bench.replay(lambda _: script("/var/today", own.replace("0", "1")))


@pytest.mark.usefixtures("bare_answers")
def test_a_providers_answer_is_not_searched_for_folders(bench, provider, move):
    move(root="/home/ann")
    provider.queue("see /home/ann")
    bench.record(lambda _: bench.ask("a"))
    assert "volatile" not in bench.lines()[0]


def test_a_call_inside_a_function_gets_todays_folder_though_none_was_named(bench, move, provider):
    def script(root):
        @recorded
        def tool():
            bench.ask(root)
            return 1

        move(root=root)
        return tool()

    bench.record(lambda _: script("/home/ann"))
    answer = bench.replay(lambda replay: script("/home/bob") and replay.calls[0].text)
    assert answer.endswith("/home/bob")


@pytest.mark.parametrize("following", ["号", "0"])
def test_an_id_that_is_cut_short_may_be_followed_by_anything(bench, following):
    def script(digits):
        prompt = f"{digits[:9]}号 {digits[:8]}-{digits[8:11]}号 {digits[:10]}{following}"
        assert bench.ask(prompt).endswith(prompt)

    def generate():
        while (digits := uuid4().hex)[10] == "0":
            pass
        return digits

    bench.record(lambda _: script(generate()))
    bench.replay(lambda _: script(generate()))


@pytest.mark.parametrize(
    ("fields", "is_secret"),
    [
        (lambda value: {"X-Service-Token": value}, True),
        (lambda value: {"Cookie": f"session={value}"}, True),
        (lambda value: {"token": value}, True),
        (lambda value: {"page_token": value}, False),
    ],
)
def test_headers_in_a_body_give_their_secrets_away(bench, fields, is_secret):
    bench.record(lambda _: bench.ask("a", tool=fields("q7Zp2mVx9LkT4wRb")))
    assert ("q7Zp2mVx9LkT4wRb" not in bench.text()) == is_secret


def test_a_declared_secret_is_taken_out_as_a_number_too(bench):
    bench.record(lambda replay: [replay.secret("1000"), bench.ask("a", pin=1000, seed=1001)])
    stored = bench.lines()[0]["request"]["json"]
    assert (len(stored["pin"]), stored["pin"] != "1000", stored["seed"]) == (4, True, 1001)


def test_a_miss_is_among_the_events_at_once(bench):
    with pytest.raises(CassetteMiss), bench.open("replay") as replay:  # noqa: PT012
        with pytest.raises(CassetteMiss) as caught:
            bench.ask()
        heard = [(event["kind"], event["cause"]) for event in replay.events]
    assert heard == [("miss", caught.value.cause)]


def test_a_dummy_in_a_secrets_variable_stands_for_the_recorded_secret(bench, monkeypatch):
    def script(key):
        monkeypatch.setenv("ACME_API_KEY", key)
        return bench.ask(f"Use {key}", "ok")

    assert bench.record(lambda _: script("q7Zp2mVx9LkT4wRb")) == bench.replay(
        lambda _: script("dummy")
    )
    bench.misses(lambda _: bench.ask("Use other", "ok"))


@pytest.mark.parametrize("address", ["", "localhost:40051"])
@pytest.mark.usefixtures("own_ports")
def test_a_function_that_is_written_again_adds_its_folders_to_what_it_noted(bench, move, address):
    @recorded
    def places(address):
        yield from ["nowhere", "/home/ann"]

    move(root="/home/ann")
    with bench.open("record"):
        next(outliving := places(address))
    list(outliving)
    first, second = (line.get("volatile", {}).get("places", {}) for line in bench.lines("step"))
    assert (len(first), second) == (bool(address), {**first, "<replay:root>": ["/home/ann"]})


@pytest.mark.usefixtures("own_ports")
def test_an_exact_match_with_a_port_wins_after_other_values_were_renamed(bench):
    bench.record(
        lambda _: [bench.ask("ORD-1"), *(bench.ask("localhost:40051", user=u) for u in "xy")]
    )
    with bench.open("replay", ignore=["user"], **ORDERS):
        bench.ask("ORD-2")
        assert bench.ask("localhost:40071", user="y") == "answer 3 to: localhost:40071"


def test_new_ids_hit_a_line_that_another_worker_added_meanwhile(bench):
    bench.record(lambda _: bench.ask(f"a {uuid4()}"))
    with bench.open("replay") as replay:
        bench.ask(f"a {uuid4()}")
        bench.record(lambda _: bench.ask(f"b {uuid4()}"))
        seams.catch_up(replay)
        assert bench.ask(f"b {uuid4()}").startswith("answer 2")
