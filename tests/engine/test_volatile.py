"""Values that differ between runs are renamed one to one, both ways, and nothing else is."""

import json
import random
import re
import uuid
from urllib.parse import quote
from uuid import uuid4

import pytest

from pytest_agentreplay import AgentReplayError
from tests.support.provider import Raw

THEN = {"root": "/home/ann/shop", "basetemp": "/tmp/pytest-of-ann/pytest-3", "tmp_path": "test_a0"}
TODAY = {"root": "/ci/é build", "basetemp": "/b/popen-gw1", "tmp_path": "test_a2"}
WINDOWS = {"root": r"C:\src\shop", "basetemp": r"C:\Users\ann\Temp\pytest-0", "tmp_path": "test_a1"}
FIXED = [str(uuid.UUID(int=random.Random(n).getrandbits(128), version=4)) for n in range(4)]


def path(folders, *names):
    separator = "\\" if folders is WINDOWS else "/"
    return separator.join([folders["basetemp"], folders["tmp_path"], *names])


def said(answer):
    return answer.partition(" to: ")[2]


@pytest.mark.parametrize("spell", [str, json.dumps, lambda text: quote(text, safe="")])
@pytest.mark.parametrize(("then", "today"), [(THEN, TODAY), (WINDOWS, TODAY), (TODAY, THEN)])
def test_folders_are_renamed_both_ways_in_every_spelling(bench, move, spell, then, today):
    def script(folders):
        move(**folders)
        prompt = f"Copy {spell(folders['root'])} to {spell(path(folders, 'sub', 'a.txt'))}."
        answer = bench.ask(prompt)
        return prompt, answer, bench.ask(prompt, answer, "Done?")

    bench.record(lambda _: script(then))
    assert "pytest-" not in json.dumps([line["request"] for line in bench.lines()])
    prompt, answer, _ = bench.replay(lambda _: script(today))
    if spell is json.dumps:
        assert [json.loads(each) for each in re.findall('".*?"', said(answer))] == [
            today["root"],
            path(today, "sub", "a.txt"),
        ]
    else:
        assert said(answer) == prompt


def test_a_cassette_from_elsewhere_replays_on_windows(bench, move):
    move(**THEN)
    bench.record(lambda _: bench.ask(json.dumps({"path": path(THEN, "a.txt")})))
    move(**WINDOWS)
    answer = bench.replay(lambda _: bench.ask(json.dumps({"path": path(WINDOWS, "a.txt")})))
    assert json.loads(said(answer))["path"] == path(WINDOWS, "a.txt").replace("\\", "/")


def test_a_resolved_folder_is_the_same_folder(bench, move, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "real")
    move(root=str(tmp_path / "link"))
    bench.record(lambda _: bench.ask(f"Read {tmp_path}/real/a.txt"))
    move(**THEN)
    prompt = f"Read {THEN['root']}/a.txt"
    assert said(bench.replay(lambda _: bench.ask(prompt))) == prompt


@pytest.mark.parametrize(
    "other", ["{tmp}/b.txt", "{root}/a.txt", "{tmp}x/a.txt", "{base}/data0/a.txt", "/etc/a.txt"]
)
def test_another_file_is_a_miss(bench, move, other):
    move(**THEN)
    bench.record(lambda _: bench.ask(path(THEN, "a.txt")))
    move(**TODAY)
    prompt = other.format(tmp=path(TODAY), root=TODAY["root"], base=TODAY["basetemp"])
    bench.misses(lambda _: bench.ask(prompt))


@pytest.mark.parametrize(("then", "today"), [("/app", "/home/ann"), ("/home/ann", "/app")])
def test_fixed_text_that_is_one_machines_root_by_chance_still_hits(bench, move, then, today):
    def script(root, folders):
        move(**{**folders, "root": root})
        return said(bench.ask(f"GET /app/health into {path(folders)}"))

    bench.record(lambda _: script(then, THEN))
    assert bench.replay(lambda _: script(today, TODAY)) == f"GET /app/health into {path(TODAY)}"


@pytest.mark.usefixtures("own_ports")
def test_ports_are_renamed_one_to_one_in_any_order(bench):
    def script(*steps):
        return [said(bench.ask(f"{verb} http://localhost:4{port}/")) for verb, port in steps]

    bench.record(lambda _: script(("get", 5001), ("put", 5002), ("end", 5001)))
    assert bench.replay(lambda _: script(("put", 7002), ("get", 7001), ("end", 7001))) == [
        "put http://localhost:47002/",
        "get http://localhost:47001/",
        "end http://localhost:47001/",
    ]
    bench.misses(lambda _: script(("put", 7002), ("get", 7001), ("end", 7002)))
    bench.misses(lambda _: script(("get", 7001), ("put", 7001)))


@pytest.mark.parametrize(
    "spell",
    [
        str,
        lambda value: value.hex,
        lambda value: str(value).upper(),
        lambda value: f"pyd_ai_{value.hex}",
        lambda value: f"call_{value.hex[:28]}",
        lambda value: f"id{value.hex[:8]}-data.csv",
        lambda value: f"{value} is {value.hex}",
    ],
)
def test_generated_ids_are_renamed_both_ways(bench, spell):
    def script(_):
        prompt = f"Order {spell(uuid4())}."
        answer = bench.ask(prompt)
        assert said(answer) == prompt
        bench.ask(prompt, answer, "Thanks")

    bench.record(script)
    for _ in range(20):
        bench.replay(script)


def test_fixed_and_issued_ids_keep_their_own_answers(bench, provider):
    provider.routes["/new"] = lambda request: Raw(body=str(uuid4()))

    def script(order):
        issued = [bench.client.post("http://api.example.test/new").text for _ in range(2)]
        ids = [*issued, *FIXED[:2]]
        return {n: bench.ask(f"Run {uuid4()}", ids[n]) for n in order}

    recorded = bench.record(lambda _: script([0, 1, 2, 3]))
    assert bench.replay(lambda _: script([3, 1, 2, 0])) == recorded
    bench.misses(lambda _: bench.ask(f"Run {uuid4()}", FIXED[2]))
    bench.misses(lambda _: bench.ask(f"Run {uuid4()}", str(uuid4())))
    bench.misses(lambda _: bench.ask(f"Run {FIXED[2]}", FIXED[0]))


def test_ids_as_keys_hit_however_they_sort(bench):
    def script(_):
        first, second = str(uuid4()), str(uuid4())
        assert said(bench.ask(first, stock={first: 1, second: 2})) == first

    bench.record(script)
    for _ in range(10):
        bench.replay(script)


def test_a_renaming_holds_across_the_runs_that_recorded_a_cassette(bench):
    def script(*steps):
        ids = [uuid4(), uuid4()]
        return [said(bench.ask(f"{verb} {ids[n]}")) == f"{verb} {ids[n]}" for verb, n in steps]

    bench.record(lambda _: script(("open", 0)))
    bench.record(lambda _: script(("open", 0), ("close", 0)))
    assert len(bench.lines()) == 2
    assert bench.replay(lambda _: script(("open", 0), ("close", 0))) == [True, True]
    bench.misses(lambda _: script(("open", 0), ("close", 1)))


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.usefixtures("own_ports")
def test_a_consistent_renaming_always_hits_and_any_other_change_misses(bench, move, seed):
    rng = random.Random(seed)
    slots = "id0 id1 id2 hex0 port0 port1 tmp root data0 data1 fixed0 fixed1 red blue".split()
    turns = [[rng.choice(slots) for _ in range(rng.randint(1, 4))] for _ in range(4)]

    def script(folders, turns):
        move(**folders)
        ids, ports = [uuid4() for _ in range(3)], rng.sample(range(33000, 50000), 2)
        data = rng.sample(range(9), 2)
        values = {"tmp": path(folders, "f"), "root": folders["root"], "hex0": ids[0].hex}
        for n in range(2):
            values[f"port{n}"], values[f"fixed{n}"] = f"127.0.0.1:{ports[n]}", FIXED[n]
            values[f"data{n}"] = f"{folders['basetemp']}/data{data[n]}"
        values |= {f"id{n}": str(each) for n, each in enumerate(ids)}
        history = []
        for turn in turns:
            history.append(" ".join(values.get(slot, slot) for slot in turn))
            history.append(bench.ask(*history))
            assert said(history[-1]) == history[-2]

    def pattern(turns):
        """Two conversations are renamings of each other just when this is equal."""
        seen, result = {}, []
        for slot in (slot for turn in turns for slot in turn):
            kind = slot.rstrip("012")
            if kind in ("id", "hex", "port", "data"):
                slot = kind, seen.setdefault(slot.replace("hex", "id"), len(seen))
            result.append(slot)
        return result

    bench.record(lambda _: script(THEN, turns))
    bench.replay(lambda _: script(TODAY, turns))
    for _ in range(8):
        changed = [list(turn) for turn in turns]
        turn = rng.choice(changed)
        turn[rng.randrange(len(turn))] = rng.choice(slots)
        run = bench.replay if pattern(changed) == pattern(turns) else bench.misses
        run(lambda _, changed=changed: script(TODAY, changed))


@pytest.mark.parametrize(
    ("rule", "then", "today"),
    [
        ("date", "2026-03-01", "2027-11-30"),
        ("date", "Sun Mar 01 2026", "Tuesday, November 30, 2027"),
        ("datetime", "2026-03-01T10:00:00.5+01:00", "2027-11-30 23:59:59"),
        ("uuid", FIXED[0], FIXED[1]),
        (r"ORD-\d+", "ORD-1", "ORD-234"),
    ],
)
def test_a_new_volatile_rule_works_on_an_old_cassette(bench, rule, then, today):
    def script(value, again=None):
        return said(bench.ask(f"It is {value}.")), bench.ask(f"Still {again or value}?")

    bench.record(lambda _: script(then))
    bench.misses(lambda _: script(today))
    assert bench.replay(lambda _: script(today), volatile=[rule])[0] == f"It is {today}."
    bench.misses(lambda _: script(then, today), volatile=[rule])


def test_a_date_rule_does_not_rename_a_models_version(bench):
    bench.record(lambda _: bench.ask("a", model="gpt-4o-2024-05-13"))
    bench.misses(lambda _: bench.ask("a", model="gpt-4o-2024-08-06"), volatile="date")


def test_an_exact_match_wins_and_ties_go_by_send_order(bench):
    def script(*users):
        return [bench.ask("a", user=user)[:8] for user in users]

    bench.record(lambda _: script("x", "y", "z"))
    answers = bench.replay(lambda _: script("y", "new", "new"), ignore=["user"])
    assert answers == ["answer 2", "answer 1", "answer 3"]
    added = bench.record(lambda _: script(*["new"] * 4), ignore=["user"])
    assert bench.replay(lambda _: script(*["new"] * 4), ignore=["user"]) == added


@pytest.mark.parametrize(
    ("rule", "then", "today"),
    [
        ("meta.user", {"meta": {"user": 1, "k": 1}}, {"meta": {"user": 2, "k": 1}}),
        ("$.seed", {}, {"seed": 1}),
        ("input[*].id", {"input": [{"id": 1}, {"id": 2}]}, {"input": [{"id": 3}, {}]}),
        ("input[-1]", {"input": [1, 2]}, {"input": [1, 3]}),
        ("**.ts", {"a": [{"b": {"ts": 1}}], "ts": 1}, {"a": [{"b": {"ts": 2}}]}),
        ('meta["a.b"]', {"meta": {"a.b": 1}}, {"meta": {"a.b": 2}}),
        (r"/\d+ ms/", {"note": "3 ms, 3 ms"}, {"note": "3 ms, 41 ms"}),
        ("headers.Anthropic-Beta", {"headers": {"anthropic-beta": "a"}}, {}),
    ],
)
def test_an_ignore_rule_leaves_out_only_what_it_names(bench, rule, then, today):
    answer = bench.record(lambda _: bench.ask("a", **then))
    bench.misses(lambda _: bench.ask("a", **today))
    assert bench.replay(lambda _: bench.ask("a", **today), ignore=[rule]) == answer
    bench.misses(lambda _: bench.ask("b", **today), ignore=[rule])


@pytest.mark.parametrize("declared_then", [True, False])
def test_declared_values_pair_up_by_order(bench, declared_then):
    def script(replay, user, number, declare=True, rest="pays"):
        for value in (user, number) if declare else ():
            replay.volatile(value)
        return said(bench.ask(f"{user} {rest} {number}, not 170"))

    bench.record(lambda replay: script(replay, "ann", 17, declared_then))
    assert bench.replay(lambda replay: script(replay, "bob", 99)) == "bob pays 99, not 170"
    bench.misses(lambda replay: script(replay, "bob", 99, rest="owes"))
    bench.misses(lambda replay: [replay.volatile("bob"), bench.ask("bob 17, not 170")])


def test_an_endpoint_from_a_variable_is_renamed_only_when_that_is_unset(
    bench, provider, monkeypatch
):
    default = "https://api.openai.com/v1/chat/completions"
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1/")
    answer = bench.record(lambda _: bench.ask("a", url=f"{provider.url}/v1/chat/completions"))
    bench.misses(lambda _: bench.ask("a", url=default))
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert bench.replay(lambda _: bench.ask("a", url=default)) == answer
    bench.misses(lambda _: bench.ask("a", url="https://api.groq.com/v1/chat/completions"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ignored": ["a"]}, "unknown setting 'ignored'. Did you mean 'ignore'"),
        ({"ignore": ["messages[x]"]}, r"bad ignore: 'messages\[x\]' is not a JSON path"),
        ({"ignore": [""]}, "bad ignore"),
        ({"ignore": [1]}, "bad ignore: 1 is not a string"),
        ({"volatile": ["(a"]}, r"bad volatile: '\(a' is not a regular expression"),
        ({"volatile": ["dates"]}, "Did you mean 'date'"),
        ({"volatile": [r"\d*"]}, "not empty text"),
        ({"live_hosts": ["a:b"]}, "'a:b' is not of the form host"),
        ({"secrets": ["sk-123"]}, "names of environment variables"),
    ],
)
def test_a_bad_setting_is_an_error_that_names_it(bench, settings, message):
    with pytest.raises(AgentReplayError, match=message):
        bench.open("replay", **settings)


@pytest.mark.parametrize(
    "text", ["已写入{}/a.txt", "在{}里1", "cc -I{}/inc", "--- a{}/x", "\x1b[1m{}"]
)
def test_a_folder_is_seen_whatever_it_is_joined_to(bench, move, text):
    def script(folders):
        move(**folders)
        assert said(bench.ask(text.format(path(folders)))) == text.format(path(folders))

    bench.record(lambda _: script(THEN))
    bench.replay(lambda _: script({**TODAY, "basetemp": "/b/pytest-9/popen-gw1"}))


@pytest.mark.parametrize(
    "fields",
    [
        lambda model: {"url": f"http://a.test/openai/deployments/{model}/chat/completions"},
        lambda model: {"requests": [{"params": {"model": model}}]},
    ],
)
def test_a_date_rule_spares_a_models_version_wherever_it_stands(bench, fields):
    bench.record(lambda _: bench.ask("a", **fields("gpt-4o-2024-08-06")))
    bench.misses(lambda _: bench.ask("a", **fields("gpt-4o-2024-11-20")), volatile="date")


def test_a_renamed_value_is_not_put_into_a_longer_one_or_an_exact_hit(bench, provider):
    provider.queue("ORD-1234, not ORD-12345", "ORD-1234 is old")
    bench.record(lambda _: [bench.ask("Open ORD-1234"), bench.ask("Old: ORD-1234")])
    answers = bench.replay(
        lambda _: [bench.ask("Open ORD-7777"), bench.ask("Old: ORD-1234")], volatile=r"ORD-\d+"
    )
    assert answers == ["ORD-7777, not ORD-12345", "ORD-1234 is old"]


def test_a_declared_value_is_renamed_in_every_spelling_but_not_inside_a_number(bench):
    def script(replay, name, number):
        replay.volatile(name), replay.volatile(number)
        prompt = f"{json.dumps(name)} {quote(name, safe='')} no. {number} at 10.0.0.1"
        assert said(bench.ask(prompt)) == prompt

    bench.record(lambda replay: script(replay, 'Zoë "A" 1/2', "1"))
    bench.replay(lambda replay: script(replay, 'Léa "B" 3/4', "7"))
