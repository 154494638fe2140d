"""Which line answers when several could, and when none may."""

import json
import os
import re
import uuid
from urllib.parse import quote
from uuid import uuid4

import pytest

from pytest_agentreplay import _generated, recorded
from pytest_agentreplay._variables import PLACEHOLDER
from tests.support.provider import Provider, Raw, error

CHAT = "http://api.example.test/v1/chat/completions"
URL = "http://api.example.test/things"
SECRET, OTHER_SECRET = "q7Zp2mVx9LkT4wRb", "n3Hc8sYd5JfG1aUe"


@pytest.fixture
def new_process(monkeypatch):
    """Forgets which ids were generated."""
    return lambda: monkeypatch.setattr(_generated, "generations", [_generated.Ids()])


@pytest.fixture
def echo(bench, provider):
    """Sends the fields to a service that repeats them, and checks that they come back."""
    provider.routes["/things"] = lambda request: Raw(body=request.json)

    def echo(user="", **fields):
        reply = bench.client.post(URL, params={"user": user}, json=fields)
        assert reply.json() == fields

    return echo


def said(answer):
    return answer.partition(" to: ")[2]


def numbers(answers):
    return [int(answer.split()[1]) for answer in answers]


def keep_lines(bench, keep):
    lines = bench.text().splitlines(keepends=True)
    bench.path.write_text("".join(line for line in lines if keep(json.loads(line))), "utf-8")


def lose_parts(bench):
    keep_lines(bench, lambda line: line["type"] != "part")


def users(bench, *names):
    return lambda _: numbers(bench.ask("a", user=name) for name in names)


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


def test_a_call_whose_request_is_lost_still_hits_and_hinders_no_other(bench):
    def script(replay, name):
        replay.volatile(name)
        return numbers([bench.ask("long " * 100), bench.ask(f"Greet {name}")])

    bench.record(lambda replay: script(replay, "ann"))
    lose_parts(bench)
    assert bench.replay(lambda replay: script(replay, "bob")) == [1, 2]
    bench.misses(lambda replay: [replay.volatile("bob"), bench.ask("other")])


def test_calls_in_their_order_hit_by_their_keys_alone_with_other_ids(bench, new_process):
    def script(_):
        new_process()
        first, second = uuid4(), uuid4()
        prompts = [f"{first}", "no id", f"{second} {first.hex}", f"{second}"]
        assert [said(bench.ask("long " * 100, prompt)) for prompt in prompts] == prompts

    bench.record(script)
    lose_parts(bench)
    bench.replay(script, all_used=True)


@pytest.mark.parametrize(
    ("then", "today", "hits"),
    [
        ("a0 b1", "b0 a1", True),
        ("a0 b0 c1", "b0 a0 c1", True),
        ("a0 b1", "b0 a0", False),
        ("a0 b0", "a0 b1", False),
        ("a0 b1", "a0 b0", False),
        ("a0 b1 c0", "a0 c1", False),
        ("a0 b1 c1", "b0 a0", False),
        ("a0 b1 c1", "b1 a0 c0", False),
        ("a0 b1 c0", "b1 a0 c1", False),
        ("a0", "a0 a0", False),
        ("a0 b0", "a0 b0 b0", False),
    ],
)
def test_generated_ids_pair_up_one_to_one_in_any_order(bench, new_process, then, today, hits):
    def script(steps):
        new_process()
        ids = uuid4(), uuid4()
        prompts = [f"{verb} {ids[int(n)]}" for verb, n in steps.split()]
        assert [said(bench.ask(prompt)) for prompt in prompts] == prompts

    bench.record(lambda _: script(then))
    (bench.replay if hits else bench.misses)(lambda _: script(today))


def test_an_id_that_both_runs_have_stands_only_for_itself(bench):
    first, second = uuid4(), uuid4()
    bench.record(lambda _: [bench.ask(f"a {first}", user="x"), bench.ask(f"b {second}")])
    bench.misses(lambda _: bench.ask(f"a {second}", user="x"))
    assert bench.replay(lambda _: bench.ask(f"a {first}", user="y"), ignore=["user"])


def test_an_id_that_was_fixed_then_cannot_stand_for_a_generated_one(bench, new_process):
    fixed = uuid4()
    new_process()
    bench.record(lambda _: [bench.ask(f"a {fixed}"), bench.ask(f"b {uuid4()}")])
    _generated.generations[0].add(fixed.hex)
    bench.misses(lambda _: bench.ask(f"a {uuid4()}"))


def test_an_id_that_the_provider_repeats_is_still_ours_and_is_noted_once(bench):
    ours = uuid4()
    bench.record(lambda _: [bench.ask(f"a {ours}"), bench.ask(f"b {ours}")])
    assert [line.get("volatile") for line in bench.lines()] == [{"ids": [ours.hex]}, None]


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


def test_a_declared_value_is_noted_once_and_without_its_secret(bench):
    def script(replay):
        replay.secret(SECRET)
        replay.volatile(f"user {SECRET}")
        return bench.ask("a"), bench.ask("b")

    bench.record(script)
    noted = {"declared": {"0": "user __REDACTED__"}}
    assert [line.get("volatile") for line in bench.lines()] == [noted, None]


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
    "rules", [{"ignore": ["/[a-z_]+/"]}, {"ignore": ["/[^<]+/"]}, {"volatile": ["root|basetemp"]}]
)
def test_no_rule_reaches_into_the_marker_of_a_folder(bench, move, rules):
    move(root="/home/ann/shop", basetemp="/var/scratch")
    bench.record(lambda _: bench.ask("/home/ann/shop"))
    bench.misses(lambda _: bench.ask("/var/scratch"), **rules)


@pytest.mark.parametrize(
    ("fields", "written"),
    [
        ({"api_key": "plain"}, {"api_key": "__REDACTED__"}),
        ({"api_key": ""}, {"api_key": ""}),
        ({"api_key": SECRET}, {"api_key": "__REDACTED__"}),
        ({"authorization": f"Bearer {SECRET}"}, {"authorization": "Bearer __REDACTED__"}),
        ({"password": SECRET}, {"password": "__REDACTED__"}),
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


THEN, TODAY = "a1b2c3d4e5f64a7b8c9d0e1f2a3b4c5d", "f9e8d7c6b5a44f3e9d2c1b0a9f8e7d6c"


@pytest.fixture
def generate(monkeypatch, new_process):
    """A new process, in which `uuid4` happens to give these digits."""

    def generate(digits):
        new_process()
        with monkeypatch.context() as patch:
            patch.setattr("os.urandom", lambda _: bytes.fromhex(digits))
            return uuid4()

    return generate


@pytest.mark.parametrize(
    "text",
    """{hex:.8} {hex:.9} {hex:.12} {hex:.31} {hex} {id:.13} {id:.18} {id:.22} {id:.28} {id:.35} {id}
    0{hex:.8} 00{hex} {hex:.8}{hex:.8} {hex}{hex} {id}{id} {hex:.8}- {hex:.8}-end {hex:.8}-e.csv
    {hex:.8}-e5.csv {id:.12} {id:.13}-4a7bit {hex:.8}east {hex:.10}fox {hex}0 {id}0
    {hex:.8}0 {hex:.8}-{id} {hex:.12}-{hex} {HEX:.8}z {HEX}""".split(),
)
def test_an_id_is_renamed_however_it_is_cut_and_whatever_follows(bench, echo, generate, text):
    def script(digits, user):
        value = generate(digits)
        echo(user, text=text.format(hex=value.hex, id=str(value), HEX=value.hex.upper()))

    bench.record(lambda _: script(THEN, "x"))
    bench.replay(lambda _: script(TODAY, "x"))
    bench.replay(lambda _: script(TODAY, "y"), ignore=["query.user"])


def test_the_digits_of_an_id_with_dashes_elsewhere_are_not_that_id(bench, generate):
    bench.record(lambda _: bench.ask(generate(THEN).hex[:8] + "----" + THEN[8:]))
    bench.misses(lambda _: bench.ask(generate(TODAY).hex[:8] + "----" + TODAY[8:]))


@pytest.mark.parametrize(("start", "rest"), [(8, "0" * 24), (31, "0")])
def test_another_whole_id_with_the_same_start_is_not_renamed(bench, generate, start, rest):
    bench.record(lambda _: bench.ask(generate(THEN).hex[:start] + rest))
    bench.misses(lambda _: bench.ask(generate(TODAY).hex[:start] + rest))


@pytest.mark.parametrize(
    ("text", "hits"), [("{0}", True), ("{0.hex}", True), ("{0.hex:.12}", False)]
)
def test_an_id_that_starts_with_the_time_is_renamed_only_whole(bench, new_process, text, hits):
    def script(_):
        new_process()
        prompt = text.format(uuid.uuid1(node=1))
        assert said(bench.ask(prompt)) == prompt

    bench.record(script)
    (bench.replay if hits else bench.misses)(script)


def test_the_same_id_in_another_spelling_is_a_miss(bench):
    bench.record(lambda _: bench.ask(str(uuid4())[:13]))
    bench.misses(lambda _: bench.ask(uuid4().hex[:13]))
    bench.misses(lambda _: bench.ask(str(uuid4())[:18]))


def test_an_answer_keeps_a_recorded_id_that_today_has_no_partner_for(bench, provider):
    first, second = uuid4(), uuid4()
    provider.queue("one", f"{first} {second}")
    bench.record(lambda _: [bench.ask(f"a {first}"), bench.ask(f"b {second}")])
    today = uuid4()
    assert bench.replay(lambda _: bench.ask(f"b {today}")) == f"{first} {today}"


@pytest.mark.parametrize(
    ("text", "hits"),
    [
        ("{}", True),
        ("a {}", True),
        ("a%20{}", True),
        ("a\\n{}", True),
        ("{}:{}", True),
        ("a{}", False),
        ("/mnt{}", False),
        ("{}s", False),
        ("{}.old", False),
    ],
)
def test_a_folder_counts_only_as_a_whole_path(bench, echo, move, text, hits):
    def script(root):
        move(root=root)
        echo(text=text.replace("{}", root))

    bench.record(lambda _: script("/abc"))
    (bench.replay if hits else bench.misses)(lambda _: script("/xyz"))


@pytest.mark.parametrize("root", ["", "/", "/ab", "C:\\"])
def test_the_top_of_a_file_system_is_not_renamed(bench, move, root):
    move(root=root, basetemp="/var/scratch")
    prompt = f"ls {root} {os.getcwd()}"
    bench.record(lambda _: bench.ask(prompt))
    assert bench.lines()[0]["request"]["json"]["messages"][0]["content"] == prompt


def test_temporary_folders_are_stored_as_markers(bench, move):
    move(basetemp="/var/scratch", tmp_path="test_a0")
    names = ["", "/test_a0", "/data7", "/data3/x", "/data7", "/notes.txt"]
    bench.record(lambda _: bench.ask(" ".join(f"/var/scratch{name}" for name in names)))
    assert bench.lines()[0]["request"]["json"]["messages"][0]["content"].split() == [
        "<replay:basetemp>",
        "<replay:tmp_path>",
        "<replay:tmp-data-1>",
        "<replay:tmp-data-2>/x",
        "<replay:tmp-data-1>",
        "<replay:basetemp>/notes.txt",
    ]


def test_a_declared_folder_is_renamed_even_inside_the_root(bench, move):
    def script(replay, folder):
        move(root="/home/ann")
        replay._session.declare_folder("cwd", folder)
        return said(bench.ask(f"ls {folder}/a"))

    bench.record(lambda replay: script(replay, "/home/ann/one"))
    assert bench.replay(lambda replay: script(replay, "/srv/two")) == "ls /srv/two/a"


def test_windows_keeps_its_backslashes_from_one_machine_to_another(bench, move):
    def script(root):
        move(root=root)
        return said(bench.ask(rf"type {root}\sub\a.txt"))

    bench.record(lambda _: script(r"C:\shop"))
    assert bench.replay(lambda _: script(r"D:\work")) == r"type D:\work\sub\a.txt"


def test_a_folder_and_its_resolved_form_each_get_their_own(bench, move, tmp_path):
    def script(name):
        (tmp_path / name).mkdir()
        (tmp_path / f"to-{name}").symlink_to(tmp_path / name)
        move(root=str(tmp_path / f"to-{name}"))
        prompt = f"{tmp_path / name} {tmp_path / f'to-{name}'}"
        assert said(bench.ask(prompt)) == prompt

    bench.record(lambda _: script("then"))
    bench.replay(lambda _: script("today"))


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"])
def test_a_port_is_renamed_on_every_loopback_name_and_others_stay(bench, provider, host):
    provider.queue(f"{host}:5001 {host}:6000 5001")
    bench.record(lambda _: bench.ask(f"{host}:5001"))
    assert bench.replay(lambda _: bench.ask(f"{host}:7001")) == f"{host}:7001 {host}:6000 5001"


def test_ports_that_changed_places_are_followed_through_identical_calls(bench):
    def script(*steps):
        prompts = [f"{verb} localhost:{port}" for verb, port in steps]
        answers = [bench.ask(prompt) for prompt in prompts]
        assert list(map(said, answers)) == prompts
        return numbers(answers)

    bench.record(lambda _: script(("a", 51), ("b", 52), ("c", 51), ("c", 52), ("d", 53), ("d", 53)))
    today = ("b", 72), ("a", 71), ("c", 72), ("c", 71), ("d", 73), ("d", 73)
    assert bench.replay(lambda _: script(*today)) == [2, 1, 4, 3, 5, 6]


def test_ids_do_not_hide_that_ports_changed_places(bench):
    def script(*ports):
        for verb, port in zip(*ports, strict=True):
            bench.ask(f"{verb} localhost:{port}", user=str(uuid4()) if verb == "c" else "")

    bench.record(lambda _: script("abc", [51, 52, 51]))
    bench.replay(lambda _: script("bac", [72, 71, 71]))
    bench.misses(lambda _: script("bac", [72, 71, 72]))


def test_an_answer_that_names_its_own_port_gets_todays(bench, provider, authority):
    def script(server):
        reply = bench.client.get(f"{server.url}/v1/responses/1")
        return reply.text, *map(reply.headers.get, ["location", "x-upload-url", "x-note"])

    headers = dict.fromkeys(["location", "x-upload-url", "x-note"], provider.url)
    provider.routes["/v1/responses/1"] = Raw(body=provider.url, headers=headers)
    bench.record(lambda _: script(provider))
    with Provider(authority) as today:
        assert bench.replay(lambda _: script(today)) == (*[today.url] * 3, provider.url)


def test_an_answer_keeps_a_place_that_today_has_not_named(bench, move, provider):
    move(root="/home/ann")
    provider.queue("one", "see /home/ann")
    bench.record(lambda _: [bench.ask("ls /home/ann"), bench.ask("b")])
    move(root="/home/bob")
    assert bench.replay(lambda _: bench.ask("b")) == "see /home/ann"


@pytest.mark.parametrize("forms", [[], [""], ["/"]])
def test_a_place_that_was_edited_to_nothing_changes_no_answer(bench, move, forms):
    move(root="/home/ann")
    answer = bench.record(lambda _: bench.ask("ls /home/ann localhost:51", "a / b"))
    (line,) = bench.lines()
    line["volatile"]["places"] = {"<replay:root>": forms, "<replay:port-1>": []}
    bench.path.write_text(json.dumps(line))
    assert bench.replay(lambda _: bench.ask("ls /home/ann localhost:51", "a / b")) == answer


@pytest.mark.parametrize(
    ("first", "then"),
    [(["a localhost:71", "b localhost:72"], "c localhost:71"), (["b localhost:72"], "c ORD-1")],
)
def test_an_exact_match_still_wins_beside_ports(bench, first, then):
    def script(prompts, user):
        for prompt in prompts:
            bench.ask(prompt, user=user, tool={"api_key": SECRET})

    with bench.open("record"):
        script(["a localhost:71", "b localhost:72", then], "x")
        answer = bench.ask(then, user="y", tool={"api_key": SECRET})
    with bench.open("replay", ignore=["user"], volatile=[r"ORD-\d"]):
        script(first, "z")
        assert bench.ask(then, user="y", tool={"api_key": SECRET}) == answer


def test_a_new_line_does_not_take_the_key_of_one_for_the_other_port(bench):
    def script(*steps):
        return numbers(bench.ask(f"{verb} localhost:{port}") for verb, port in steps)

    then, today = [("a", 51), ("b", 52), ("c", 51)], [("b", 72), ("a", 71), ("c", 72)]
    bench.record(lambda _: script(*then))
    assert bench.record(lambda _: script(*today)) == [2, 1, 4]
    assert [line["key"]["occurrence"] for line in bench.lines()] == [0, 0, 0, 1]
    assert bench.replay(lambda _: script(*then)) == [1, 2, 3]
    assert bench.replay(lambda _: script(*today)) == [2, 1, 4]


def test_a_placeholder_for_a_version_stands_for_the_recorded_one(bench):
    def script(version):
        return bench.ask("a", url=f"{CHAT}?api-version={version}")

    assert bench.record(lambda _: script("2026-01-01")) == bench.replay(
        lambda _: script(PLACEHOLDER)
    )


def test_a_recorded_id_that_was_sent_as_it_is_cannot_stand_for_a_new_one(bench, echo, new_process):
    then = str(uuid4())
    bench.record(lambda _: [echo(a=then), echo("x", b=then)])
    new_process()
    bench.misses(lambda _: [echo("y", b=then), echo(a=str(uuid4()))], ignore=["query.user"])


def test_a_value_does_not_stand_for_nothing(bench):
    bench.record(lambda _: bench.ask("Take "))
    bench.misses(lambda _: bench.ask("Take ORD-2"), volatile=[r"ORD-\d|(?<=Take )"])


def test_a_declared_value_that_was_edited_to_nothing_hinders_no_match(bench):
    answer = bench.record(lambda _: bench.ask("a", user="x"))
    bench.path.write_text(json.dumps({**bench.lines()[0], "volatile": {"declared": {"0": ""}}}))
    assert bench.replay(lambda _: bench.ask("a", user="y"), ignore=["user"]) == answer


def test_values_pair_up_by_their_fields_and_not_by_their_spelling(bench, echo):
    bench.record(lambda _: echo(a="ORD-1", b="ORD-2", c="ORD-2 ORD-1"))
    bench.replay(lambda _: echo(b="ORD-3", a="ORD-9", c="ORD-3 ORD-9"), volatile=[r"ORD-\d"])


def test_a_folder_that_is_declared_midway_is_renamed_in_the_history_too(bench):
    with bench.open("record") as replay:
        bench.ask("ls /srv/two")
        replay._session.declare_folder("cwd", "/srv/two")
        bench.ask("ls /srv/two")
    assert "/srv/two" not in json.dumps(bench.lines()[1]["request"])


def test_a_line_notes_only_the_kinds_of_value_that_its_request_held(bench, move):
    move(root="/home/ann")
    bench.record(lambda replay: [replay.secret(SECRET), bench.ask(SECRET)])
    assert list(bench.lines()[0]["volatile"]) == ["secrets"]


@pytest.mark.parametrize(
    "spell",
    [lambda path: json.dumps(path, ensure_ascii=False), lambda path: path.replace("\\", "/")],
)
def test_a_windows_folder_is_renamed_in_its_other_spellings(bench, echo, move, spell):
    def script(root):
        move(root=root)
        echo(text=spell(root))

    bench.record(lambda _: script(r"C:\café\shop"))
    bench.replay(lambda _: script(r"D:\thé"))


def test_an_id_in_a_windows_path_is_renamed_with_the_folder(bench, echo, move):
    def script(root):
        move(root=root)
        echo(text=f"{root}/{uuid4()}.txt".replace("\\", "/"))

    bench.record(lambda _: script(r"C:\shop"))
    bench.replay(lambda _: script("/home/ann"))


def test_a_port_stays_in_an_answer_when_todays_call_has_none(bench, provider, monkeypatch):
    provider.queue(provider.url)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    bench.record(lambda _: bench.ask("a", url=f"{provider.url}/v1/chat/completions"))
    monkeypatch.delenv("OPENAI_BASE_URL")
    default = "https://api.openai.com/v1/chat/completions"
    assert bench.replay(lambda _: bench.ask("a", url=default)) == provider.url


def test_new_ids_do_not_hide_that_a_renamed_value_came_back(bench):
    def script(order):
        return bench.ask(f"open {order}"), bench.ask(f"close ORD-1 {uuid4()}")

    bench.record(lambda _: script("ORD-1"))
    bench.misses(lambda _: script("ORD-2"), volatile=[r"ORD-\d"])


def test_an_id_that_a_later_line_matched_exactly_cannot_stand_for_a_new_one(bench, new_process):
    then = uuid4()
    bench.record(lambda _: [bench.ask(f"a {then}"), bench.ask(f"b {then}")])
    new_process()
    bench.misses(lambda _: [bench.ask(f"b {then}"), bench.ask(f"a {uuid4()}")])


def test_an_id_after_backslashes_is_renamed_with_its_folder(bench, echo, move):
    move(root=r"C:\shop")
    bench.record(lambda _: echo(text=rf"C:\shop\out\{uuid4()}.txt"))
    move(root="/home/ann")
    bench.replay(lambda _: echo(text=f"/home/ann/out/{uuid4()}.txt"))


def test_a_used_line_behind_one_that_does_not_fit_does_not_answer_again(bench):
    def script(*calls):
        return [bench.ask(prompt, user=user) for prompt, user in calls]

    bench.record(lambda _: script(("a", "x"), ("ORD-1", "x"), ("ORD-2", "x")))
    today = ("a", "y"), ("ORD-2", "x"), ("ORD-2", "y")
    bench.misses(lambda _: script(*today), ignore=["user"], volatile=[r"ORD-\d"])


def test_what_a_rule_ignores_is_still_stored(bench):
    bench.record(lambda _: bench.ask("a"))
    bench.record(lambda _: bench.ask("b", user="x"), ignore=["user"])
    assert bench.lines()[1]["request"]["json"]["user"] == "x"


def test_a_declared_value_is_not_learnt_from_another_request(bench):
    bench.record(lambda _: [bench.ask("Hi ann."), bench.ask("Ho eve.")])
    answer = bench.replay(lambda replay: [replay.volatile("bob"), bench.ask("Hi bob.")][1])
    assert answer == "answer 1 to: Hi bob."


def test_a_quoted_folder_gets_forward_slashes_on_windows(bench, move):
    move(root="/home/ann")
    bench.record(lambda _: bench.ask(quote("/home/ann", safe="")))
    move(root=r"C:\shop")
    answer = bench.replay(lambda _: bench.ask(quote(r"C:\shop", safe="")))
    assert said(answer) == quote("C:/shop", safe="")


def test_several_kinds_of_value_are_put_back_in_a_body_and_a_header(bench, provider, move):
    def script(root, order):
        move(root=root)
        provider.routes["/things"] = Raw(body=[root], headers={"location": f"{root}/{order}"})
        reply = bench.client.post(URL, json=[root, order])
        assert (reply.json(), reply.headers["location"]) == ([root], f"{root}/{order}")

    bench.record(lambda _: script("/abc", "ORD-1"))
    bench.replay(lambda _: script("/wxyz", "ORD-2"), volatile=[r"ORD-\d"])
