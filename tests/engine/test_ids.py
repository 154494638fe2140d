"""Which ids are renamed, and how they pair up."""

import uuid
from random import Random
from uuid import uuid4

import pytest

from tests.engine.scripts import lose_parts, said

CHAT = "http://api.example.test/v1/chat/completions"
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


def test_an_id_that_was_fixed_then_cannot_stand_for_a_generated_one(bench, new_process, generate):
    fixed = uuid4()
    new_process()
    bench.record(lambda _: [bench.ask(f"a {fixed}"), bench.ask(f"b {uuid4()}")])
    assert generate(fixed.hex) == fixed
    bench.misses(lambda _: bench.ask(f"a {uuid4()}"))


@pytest.mark.usefixtures("bare_answers")
def test_an_id_that_the_provider_repeats_is_still_ours_and_is_noted_twice(bench):
    ours = uuid4()
    bench.record(lambda _: [bench.ask(f"{word} {ours}") for word in "abc"])
    noted = {"ids": [ours.hex]}
    assert [line.get("volatile") for line in bench.lines()] == [noted, noted, None]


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


def test_a_recorded_id_that_was_sent_as_it_is_cannot_stand_for_a_new_one(bench, echo, new_process):
    then = str(uuid4())
    bench.record(lambda _: [echo(a=then), echo("x", b=then)])
    new_process()
    bench.misses(lambda _: [echo("y", b=then), echo(a=str(uuid4()))], ignore=["query.user"])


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


def test_a_recorded_id_cannot_stand_beside_the_one_that_stands_for_it(bench, new_process):
    then = uuid4()
    bench.record(lambda _: bench.ask(f"{then} is {then}"))
    new_process()
    bench.misses(lambda _: bench.ask(f"{uuid4()} is {then}"))


def test_ids_that_a_line_has_and_a_request_lacks_are_a_miss(bench, new_process):
    bench.record(lambda _: bench.ask(f"{uuid4()} is {uuid4()}"))
    new_process()
    one = uuid4()
    bench.misses(lambda _: bench.ask(f"{one} is {one}"))


def test_an_id_keeps_its_meaning_across_the_runs_that_recorded(bench, new_process):
    def script(*ids):
        return [bench.ask(f"call {n} for {id}") for n, id in enumerate(ids)]

    bench.record(lambda _: script(uuid4()))
    new_process()
    bench.record(lambda _: script(*[uuid4()] * 2))
    new_process()
    bench.replay(lambda _: script(*[uuid4()] * 2), all_used=True)
    assert "This is call 2." in bench.misses(lambda _: script(uuid4(), uuid4()))


def test_a_value_that_a_rule_renamed_cannot_come_back_as_it_was(bench, new_process):
    def script(*days):
        return [bench.ask(f"call {n} on {day} for {uuid4()}") for n, day in enumerate(days)]

    bench.record(lambda _: script("day-1", "day-1"))
    new_process()
    bench.replay(lambda _: script("day-2", "day-2"), volatile=[r"day-\d"])
    bench.misses(lambda _: script("day-2", "day-1"), volatile=[r"day-\d"])


def conversation(rng, root):
    """Requests whose history grows, is cut, is edited, repeats, and goes to several addresses."""
    ids, history = [uuid4() for _ in range(4)], []
    words = [*map(str, ids), ids[0].hex, f"{root}/a", "localhost:4" + root[-4:], "},{", "é", '"']
    for _ in range(12):
        if history and rng.random() < 0.3:
            del history[rng.randrange(len(history))]
        history += [" ".join(rng.choices(words, k=3)) for _ in range(rng.randrange(1, 4))]
        url = f"{CHAT}?v={rng.choice([1, 1, 1, ids[3]])}"
        for _ in range(rng.choice([1, 1, 2])):
            yield ["long " * 100, *history], url


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.usefixtures("own_ports")
def test_a_conversation_hits_by_its_keys_alone_unless_one_word_changed(
    bench, new_process, move, seed
):
    def script(root, changed=None):
        new_process()
        move(root)
        for turn, (prompts, url) in enumerate(conversation(Random(seed), root)):
            if turn == changed:
                prompts[seed % len(prompts)] += "!"
            assert said(bench.ask(*prompts, url=url)) == prompts[-1]

    bench.record(lambda _: script("/home/ann/1111"))
    lose_parts(bench)
    bench.replay(lambda _: script("/srv/2222"), all_used=True)
    assert "This is call 10." in bench.misses(lambda _: script("/srv/2222", changed=9))


@pytest.mark.parametrize("rule", ["uuid", r"order-[\w-]+", "declared"])
def test_an_id_that_a_rule_covers_too_is_paired_alike_in_every_call(bench, new_process, rule):
    def script(replay, day, fixed=None):
        new_process()
        order = f"order-{uuid4()}"
        if rule == "declared":
            replay.volatile(order)
        prompts = [order, f"{fixed or order} on {day}"]
        assert [said(bench.ask(prompt)) for prompt in prompts] == prompts
        return order

    volatile = ["date"] if rule == "declared" else ["date", rule]
    recorded = bench.record(lambda replay: script(replay, "2025-03-01"), volatile=volatile)
    bench.replay(lambda replay: script(replay, "2025-03-02"), volatile=volatile)
    bench.misses(lambda replay: script(replay, "2025-03-02", recorded), volatile=volatile)


@pytest.mark.parametrize(
    "naming",
    [
        lambda id: {"model": f"tuned-{id}"},
        lambda id: {"headers": {"acme-version": id}},
        lambda id: {"url": f"{CHAT}?api-version={id}"},
    ],
)
@pytest.mark.parametrize("order", ["ab", "ba"])
def test_an_id_in_a_model_or_a_version_is_not_renamed(bench, new_process, naming, order):
    def script(prompts):
        new_process()
        for prompt in prompts:
            bench.ask(prompt, **naming(str(uuid4())) if prompt == "a" else {})

    bench.record(lambda _: script("ab"))
    bench.misses(lambda _: script(order))
