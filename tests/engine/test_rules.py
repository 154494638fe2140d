"""What a user's rules, declared values and secrets do to matching."""

import json
import re

import pytest

from tests.engine.scripts import said
from tests.support.stand_ins import PLACEHOLDER, stand_in

CHAT = "http://api.example.test/v1/chat/completions"
URL = "http://api.example.test/things"
SECRET, OTHER_SECRET = "q7Zp2mVx9LkT4wRb", "n3Hc8sYd5JfG1aUe"


def test_a_pattern_may_be_declared_midway(bench):
    def script(replay, day, order):
        first = bench.ask(f"On {day}")
        replay.volatile(re.compile(r"ORD-\d|(?=!)"))
        return said(first), said(bench.ask(f"Take {order}!"))

    bench.record(lambda replay: script(replay, "2026-01-01", "ORD-1"))
    answers = bench.replay(lambda replay: script(replay, "2026-01-02", "ORD-2"), volatile="date")
    assert answers == ("On 2026-01-02", "Take ORD-2!")


def test_a_secret_that_is_declared_midway_applies_to_the_recorded_calls(bench):
    def script(replay, user, declare):
        bench.ask("a", user=user)
        if declare:
            replay.secret("open sesame")
        return bench.ask("Say open sesame", "b")

    answer = bench.record(lambda replay: script(replay, "x", False))
    assert bench.replay(lambda replay: script(replay, "y", True), ignore=["user"]) == answer


@pytest.mark.parametrize(
    ("today", "hits"),
    [
        (f"In {SECRET} and {SECRET}.", True),
        (f"In {SECRET} and {OTHER_SECRET}.", False),
        (f"On {SECRET} and {SECRET}.", False),
        (f"In {SECRET} or {SECRET}.", False),
        (f"In {SECRET} and {SECRET}!", False),
    ],
)
def test_a_secret_of_the_recording_machine_is_known_again_only_where_it_stood(bench, today, hits):
    bench.record(
        lambda replay: [replay.secret(SECRET), bench.ask(f"In {SECRET} and {SECRET}.", "b")]
    )
    (bench.replay if hits else bench.misses)(lambda _: bench.ask(today, "b"))


def test_one_secret_may_be_known_today_and_another_not(bench):
    def script(replay, *known):
        for secret in known:
            replay.secret(secret)
        return bench.ask(f"{SECRET} {OTHER_SECRET}", "b")

    answer = bench.record(lambda replay: script(replay, SECRET, OTHER_SECRET))
    assert bench.replay(lambda replay: script(replay, SECRET)) == answer


@pytest.mark.parametrize(
    ("then", "today", "hits"),
    [
        ("Hi x.", "Hi bob.", True),
        ("Hi .", "Hi bob.", False),
        ("Hi ann lee.", "Hi bob.", False),
        ("Ho ann.", "Hi bob.", False),
        ("Hi ann!", "Hi bob.", False),
        ("Hi ann and eve.", "Hi bob and bob.", False),
        ("Hi ann.", "Hi eve.", False),
    ],
)
def test_a_value_declared_only_today_stands_for_one_of_the_same_build(bench, then, today, hits):
    bench.record(lambda _: bench.ask(then))
    run = bench.replay if hits else bench.misses
    answer = run(lambda replay: [replay.volatile("bob"), bench.ask(today)][1])
    assert not hits or said(answer) == today


def test_a_value_declared_then_is_not_guessed_again(bench):
    def script(replay, names, prompt):
        for name in names:
            replay.volatile(name)
        return said(bench.ask(prompt))

    bench.record(lambda replay: script(replay, ["ann"], "Hi eve, ann"))
    bench.misses(lambda replay: script(replay, ["bob"], "Hi bob, ann"))
    assert bench.replay(lambda replay: script(replay, ["bob", "kim"], "Hi kim, bob")) == (
        "Hi kim, bob"
    )


@pytest.mark.parametrize(
    ("text", "then", "today", "hits"),
    [
        ("{}", "1", "2", True),
        ("{} {}", "17", "99", True),
        ("a{}", "17", "99", False),
        (" a{}", "17", "99", False),
        ("{}a ", "17", "99", False),
        ("a {} a", "17", "99", True),
        ("\\n{}", "17", "99", True),
        ("a\\t{}", "17", "99", True),
        ("a{}", "#17", "#99", True),
        ("{}a", "17%", "99%", True),
        ("a{}", "1-7", "9-9", False),
        ("{}a", "1-7", "9-9", False),
        ("a{}a", "1234567", "7654321", False),
        ("a{}a", "12345678", "87654321", True),
    ],
)
def test_a_short_declared_value_counts_only_as_a_word(bench, echo, text, then, today, hits):
    def script(replay, value):
        replay.volatile(value)
        echo(text=text.replace("{}", value))

    bench.record(lambda replay: script(replay, then))
    (bench.replay if hits else bench.misses)(lambda replay: script(replay, today))


def test_a_declared_value_is_put_back_inside_nested_json(bench, provider):
    def script(replay, name):
        provider.queue(json.dumps({"name": name}))
        replay.volatile(name)
        return json.loads(bench.ask(name))["name"]

    bench.record(lambda replay: script(replay, 'René "R" Roy'))
    assert bench.replay(lambda replay: script(replay, 'Zoë "Z"')) == 'Zoë "Z"'


@pytest.mark.usefixtures("bare_answers")
def test_a_declared_value_is_noted_twice_and_without_its_secret(bench):
    def script(replay):
        replay.secret(SECRET)
        replay.volatile(f"user {SECRET}")
        return list(map(bench.ask, "abc"))

    bench.record(script)
    noted = {"declared": {"0": f"user {stand_in(SECRET)}"}}
    assert [line.get("volatile") for line in bench.lines()] == [noted, noted, None]


@pytest.mark.parametrize(
    "request_on",
    [
        lambda day: {"params": {"api-version": day}},
        lambda day: {"headers": {"anthropic-version": day}},
        lambda day: {"json": {"anthropic_version": day}},
    ],
)
def test_a_date_that_names_a_version_is_neither_renamed_nor_tied(bench, request_on):
    def script(version, day):
        return bench.client.post(f"{URL}/{day}", **request_on(version))

    bench.record(lambda _: script("2026-01-01", "2026-01-01"))
    bench.replay(lambda _: script("2026-01-01", "2026-02-02"), volatile="date")
    bench.misses(lambda _: script("2026-02-02", "2026-02-02"), volatile="date")


@pytest.mark.parametrize("body", [None, "model", '["model"]'])
def test_rules_apply_to_a_request_that_is_no_object(bench, body):
    def script(stamp):
        return bench.client.post(URL, params={"ts": stamp}, content=body).text

    answer = bench.record(lambda _: script(1))
    assert bench.replay(lambda _: script(2), ignore=["query.ts"]) == answer


@pytest.mark.parametrize(
    ("rule", "field", "hits"),
    [
        ("query.range", "params", True),
        ("query.*", "params", True),
        ("headers.*", "headers", True),
        ("headers.Range", "headers", True),
        ("query", "params", False),
        ("headers", "headers", False),
        ("query.range", "headers", False),
        ("headers.range", "params", False),
        ("other.range", "params", False),
        ("other.range", "headers", False),
    ],
)
def test_an_ignore_rule_reaches_the_query_and_headers_only_by_name(bench, rule, field, hits):
    bench.record(lambda _: bench.client.get(URL, **{field: {"range": "1"}}))
    run = bench.replay if hits else bench.misses
    run(lambda _: bench.client.get(URL, **{field: {"range": "2"}}), ignore=[rule])


@pytest.mark.parametrize(("key", "hits"), [("agents-sdk:run:1", True), ("mine", False), (1, False)])
def test_only_the_cache_key_that_the_agents_sdk_makes_is_ignored(bench, key, hits):
    bench.record(lambda _: bench.ask("a", prompt_cache_key=key))
    (bench.replay if hits else bench.misses)(lambda _: bench.ask("a"))


@pytest.mark.parametrize(
    ("fields", "written"),
    [
        ({"api_key": "plain"}, {"api_key": "plain"}),
        ({"api_key": ""}, {"api_key": ""}),
        ({"api_key": SECRET}, {"api_key": stand_in(SECRET)}),
        ({"authorization": f"Bearer {SECRET}"}, {"authorization": f"Bearer {stand_in(SECRET)}"}),
        ({"password": SECRET}, {"password": stand_in(SECRET)}),
        ({"password": "postgres"}, {"password": "postgres"}),
        ({"password": 12345678}, {"password": 12345678}),
        ({"name": SECRET}, {"name": SECRET}),
    ],
)
def test_a_nested_credential_is_taken_out_wherever_it_stands(bench, fields, written):
    bench.record(lambda _: bench.ask(f"Use {SECRET}", tool=fields))
    assert bench.lines()[0]["request"]["json"]["tool"] == written
    is_secret = SECRET in str(fields) and SECRET not in str(written)
    assert (SECRET in bench.text()) != is_secret


def test_two_keys_that_are_both_secrets_stay_two(bench):
    def script(replay, first):
        replay.secret(SECRET)
        replay.secret(OTHER_SECRET)
        return bench.ask("a", quota={SECRET: first, OTHER_SECRET: 2})

    bench.record(lambda replay: script(replay, 1))
    bench.misses(lambda replay: script(replay, 3))


def test_a_placeholder_for_a_version_stands_for_the_recorded_one(bench):
    def script(version):
        return bench.ask("a", url=f"{CHAT}?api-version={version}")

    assert bench.record(lambda _: script("2026-01-01")) == bench.replay(
        lambda _: script(PLACEHOLDER)
    )


def test_a_declared_value_that_was_edited_to_nothing_hinders_no_match(bench):
    answer = bench.record(lambda _: bench.ask("a", user="x"))
    bench.path.write_text(json.dumps({**bench.lines()[0], "volatile": {"declared": {"0": ""}}}))
    assert bench.replay(lambda _: bench.ask("a", user="y"), ignore=["user"]) == answer


def test_what_a_rule_ignores_is_still_stored(bench):
    bench.record(lambda _: bench.ask("a"))
    bench.record(lambda _: bench.ask("b", user="x"), ignore=["user"])
    assert bench.lines()[1]["request"]["json"]["user"] == "x"


def test_a_declared_value_is_not_learnt_from_another_request(bench):
    bench.record(lambda _: [bench.ask("Hi ann."), bench.ask("Ho eve.")])
    answer = bench.replay(lambda replay: [replay.volatile("bob"), bench.ask("Hi bob.")][1])
    assert answer == "answer 1 to: Hi bob."
