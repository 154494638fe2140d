"""The file: torn, edited, saved by other programs, and on a disk that fails."""

import codecs
import json
import random
import re
import warnings
from collections import Counter
from pathlib import Path

import pytest

from pytest_agentreplay import AgentReplayError, AgentReplayWarning
from tests.support.command import bodies_in, main, output_of
from tests.support.provider import Raw, error

LONG = "Ünïcode 🙂 and a line separator \u2028 in a long prompt. " * 12


def conversation(bench):
    return lambda _: [bench.ask(LONG, *["é"] * turn) for turn in range(3)]


def ends_of_calls(data):
    return [match.end() - 1 for match in re.finditer(rb'"type":"call".*\n', data)]


def read_back(folder, contents, capsys):
    """For each file's content, its calls and the number of complaints, by one `show`."""
    folder.mkdir()
    paths = [folder / f"{number}.jsonl" for number in range(len(contents))]
    for path, data in zip(paths, contents, strict=True):
        path.write_bytes(data)
    assert main(["show", "--full", "--json", *paths]) in (0, 1)  # It skips a file with no line.
    out, err = capsys.readouterr()
    read = {int(Path(each["path"]).stem): each["calls"] for each in json.loads(out)}
    complaints = Counter(map(int, re.findall(r"(\d+)\.jsonl:", err)))
    return [(read.get(number, []), complaints[number]) for number in range(len(contents))]


def test_a_cassette_cut_at_any_byte_keeps_every_whole_line(bench, tmp_path, capsys):
    bench.record(conversation(bench))
    data = bench.path.read_bytes()
    ends = ends_of_calls(data)
    cuts = [data[:cut] for cut in range(len(data))]
    for cut, (calls, complaints) in enumerate(read_back(tmp_path / "cuts", cuts, capsys)):
        assert len(calls) == sum(end <= cut for end in ends)
        is_torn = b"\n" not in data[max(0, cut - 1) : cut + 1] and cut > 0
        assert complaints == is_torn
        assert all(bodies_in(calls))


def test_recording_goes_on_after_a_cut_and_pays_only_for_what_is_missing(bench, provider):
    first = bench.record(conversation(bench))
    data = bench.path.read_bytes()
    inside_a_character = data.index("🙂".encode()) + 2
    for cut in [inside_a_character, *random.Random(1).sample(range(len(data)), 25)]:
        bench.path.write_bytes(data[:cut])
        kept, heard = sum(end <= cut for end in ends_of_calls(data)), len(provider.requests)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AgentReplayWarning)
            answers = bench.record(conversation(bench))
            assert bench.replay(conversation(bench)) == answers
        assert answers[:kept] == first[:kept]
        assert len(provider.requests) - heard == 3 - kept
        (cassette,) = json.loads(output_of("show", "--full", "--json", bench.path))
        assert cassette["finished"]
        assert all(bodies_in(cassette["calls"]))


def test_a_lost_part_stops_no_call_from_matching(bench):
    answers = bench.record(conversation(bench))
    part, _, rest = bench.text().partition("\n")
    assert json.loads(part)["type"] == "part"
    bench.path.write_text(part[:90] + "\n" + rest, encoding="utf-8")
    with pytest.warns(AgentReplayWarning, match=r"cassette\.jsonl:1: skipped a torn line"):
        assert bench.replay(conversation(bench)) == answers


def resorted(data):
    lines = (json.dumps(json.loads(line), sort_keys=True) for line in data.splitlines())
    return "\n".join(lines).encode()


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: b"\n" + data.replace(b"\n", b"  \n \t\n"),
        lambda data: data.rstrip(),
        resorted,
        lambda data: data.decode().replace("\n", "\r\n").encode("utf-16"),
        lambda data: codecs.BOM_UTF16_BE + data.decode().encode("utf-16-be"),
        lambda data: data.decode().encode("utf-16-le"),
        lambda data: data + codecs.BOM_UTF8 + data,
    ],
    ids="crlf cr bom blank unended resorted utf16 utf16be utf16bare joined".split(),
)
@pytest.mark.filterwarnings("error")
def test_a_file_as_people_save_it_replays_and_takes_more_calls(bench, saved):
    answers = bench.record(conversation(bench))
    data = saved(bench.path.read_bytes())
    bench.path.write_bytes(data)
    assert bench.record(conversation(bench)) == answers
    assert bench.path.read_bytes() == data

    def longer(replay):
        return [*conversation(bench)(replay), bench.ask(LONG, "one more")]

    assert bench.record(longer)[:3] == bench.replay(longer)[:3] == answers


def test_a_union_merge_of_two_branches_answers_for_both(bench):
    bench.record(lambda _: bench.ask(LONG))
    base, answers, additions = bench.path.read_bytes(), [], b""
    for branch in "ours", "theirs":
        bench.path.write_bytes(base)
        answers.append(bench.record(lambda _, branch=branch: bench.ask(LONG, branch)))
        additions += bench.path.read_bytes().removeprefix(base)
    bench.path.write_bytes(base + additions)
    assert bench.replay(lambda _: [bench.ask(LONG, "ours"), bench.ask(LONG, "theirs")]) == answers


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: "version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
        (lambda text: json.dumps(json.loads(text.split("\n")[0]), indent=2), "pretty-printed"),
        (lambda text: "interactions:\n- request: {}\n", "vcrpy"),
    ],
)
def test_a_file_that_is_no_cassette_is_named_and_left_alone(bench, provider, spoil, cause):
    bench.record(lambda _: bench.ask("a"))
    bench.path.write_text(text := spoil(bench.text()))
    with pytest.raises(AgentReplayError, match=rf"cassette\.jsonl.*{cause}"):
        bench.record(lambda _: bench.ask("a"))
    assert (bench.text(), len(provider.requests)) == (text, 1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("<<<<<<< HEAD", "merge conflict"),
        ('{"v":99,"type":"call","key":"new"}', "format version 99"),
        ('{"v":1,"type":"hologram"}', "type 'hologram'"),
        ('{"v":1,"type":"call"}', "missing"),
        ('{"v":1,"type":"call","key":{"content_hash":"a","occurrence":-1}}', "malformed"),
        ("[1]", "malformed"),
        ("[" * 100_000, "nested|torn|malformed"),
    ],
    ids=lambda value: value[:20],
)
def test_a_line_that_cannot_be_used_is_skipped_with_its_cause(bench, line, cause):
    answer = bench.record(lambda _: bench.ask("a"))
    bench.path.write_text(f"{line}\n{bench.text()}")
    with pytest.warns(AgentReplayWarning, match=rf"cassette\.jsonl:1: .*({cause})"):
        assert bench.replay(lambda _: bench.ask("a")) == answer


def test_an_answer_edited_by_hand_replays_as_edited(bench):
    bench.record(lambda _: bench.ask("a"))
    bench.path.write_text(bench.text().replace("answer 1 to: a", "a much longer answer"))
    assert bench.replay(lambda _: bench.ask("a")) == "a much longer answer"


def test_the_loader_survives_any_damage(bench, tmp_path, capsys):
    bench.record(conversation(bench))
    data, rng = bench.path.read_bytes(), random.Random(2)
    pieces = [b"", b'"', b"null", b"[", b"{}", b"\n", b"\xff", b"-1", b"9" * 30, b"\0", b"\\"]
    contents = []
    for _ in range(1500):
        damaged = bytearray(data)
        for _ in range(rng.randint(1, 3)):
            start = rng.choice([match.end() for match in re.finditer(rb'[":,\[]', damaged)])
            damaged[start : start + rng.choice([0, 1, 3, 18])] = rng.choice(pieces)
        contents.append(damaged)
    read = read_back(tmp_path / "damaged", contents, capsys)
    survivors = sum(call["method"] is not None for calls, _ in read for call in calls)
    assert 1500 < survivors < 4500


def test_parts_that_multiply_or_go_in_a_circle_are_refused(bench):
    def part(name, *items):
        return {"v": 1, "type": "part", "id": name, "items": items}

    def call(name):
        request = {
            "method": "POST",
            "url": "u",
            "json": {"a": None},
            "parts": {"a": ["list", name]},
        }
        key = {"content_hash": name, "occurrence": 0}
        return {"v": 1, "type": "call", "key": key, "request": request, "response": {"status": 200}}

    lines = [part("0", {"add": ["x" * 10_000]}), part("loop", {"copy": ["loop", 0, 1]})]
    doubled = [part(str(n + 1), *[{"copy": [str(n), 0, 10**18]}] * 2) for n in range(60)]
    lines += [*doubled[:18], *map(call, ["3", "18", "loop", "absent"])]
    bench.path.write_text("\n".join(map(json.dumps, lines)))
    assert [body is not None for body in bench.bodies()] == [True] + [False] * 3
    bench.path.write_text("\n".join(map(json.dumps, [*lines, *doubled[18:], call("60")])))
    with pytest.raises(AgentReplayError, match=r"cassette\.jsonl: .* limit of 1 GiB"):
        bench.replay(lambda _: None)


def words(rng, size):
    return " ".join(f"w{rng.randrange(10**6):06}" for _ in range(size // 8))


@pytest.mark.parametrize("history", ["grows", "slides", "new head", "moving mark", "one text"])
def test_history_is_stored_once(bench, provider, history):
    rng = random.Random(3)
    system = {"role": "system", "content": words(rng, 4000)}
    tools = [{"name": f"tool{n}", "description": words(rng, 200)} for n in range(10)]
    provider.routes["/chat"] = lambda request: Raw(body={"text": words(rng, 480)})
    messages, sent = [], []
    with bench.open("record"):
        for turn in range(60):
            messages.append({"role": "user", "content": words(rng, 480)})
            shown = {
                "grows": [system, *messages],
                "slides": [system, *messages[-100:]],
                "new head": [{"role": "system", "content": f"turn {turn}"}, system, *messages],
                "moving mark": [system, *messages[:-1], {**messages[-1], "cache_control": {}}],
                "one text": "\n".join(message["content"] for message in [system, *messages]),
            }[history]
            sent.append({"messages": shown, "tools": tools})
            reply = bench.client.post("http://api.example.test/chat", json=sent[-1]).json()
            messages.append({"role": "assistant", "content": reply["text"]})
    assert sum(len(request.body) for request in provider.requests) > 2_100_000
    assert bench.path.stat().st_size < 180_000
    assert bench.text().count(system["content"]) == 1
    assert bench.bodies() == sent


def test_a_resumed_recording_does_not_store_its_history_again(bench):
    bench.record(lambda _: bench.ask(LONG, "one"))
    bench.record(lambda _: bench.ask(LONG, "one", "two"))
    assert bench.text().count("in a long prompt") == 12


def test_a_folder_or_file_in_the_way_is_named_before_anything_is_paid(bench, provider):
    bench.path.mkdir()
    for mode in "record", "fresh", "replay":
        with (
            pytest.raises(AgentReplayError, match=r"cassette\.jsonl.*it is a folder"),
            bench.open(mode),
        ):
            bench.ask("a")
    (bench.path / "file").touch()
    bench.path = bench.path / "file" / "inner.jsonl"
    with pytest.raises(AgentReplayError, match="file is a file, where a folder should be"):
        bench.record(lambda _: bench.ask("a"))
    assert provider.requests == []


@pytest.mark.skipif(not Path("/proc/self").is_dir(), reason="needs a folder that nobody can write")
def test_a_read_only_folder_is_named_before_anything_is_paid(bench, provider):
    bench.path = Path("/proc/self/cassette.jsonl")
    with pytest.raises(AgentReplayError, match=r"cassette\.jsonl: cannot write.*was not made"):
        bench.record(lambda _: bench.ask("a"))
    assert provider.requests == []


def test_a_paid_call_is_saved_elsewhere_when_its_cassette_fails(
    bench, provider, tmp_path, monkeypatch
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    def block_the_cassette(request):
        bench.path.mkdir()
        return Raw(body="paid for")

    def script(_):
        return bench.client.get("http://api.example.test/dear").text

    provider.routes["/dear"] = block_the_cassette
    with pytest.raises(AgentReplayError, match="The recording is safe in") as caught:
        bench.record(script)
    bench.path = Path(re.search(r"safe in (.*?\.jsonl)", str(caught.value))[1])
    assert bench.replay(script) == "paid for"


@pytest.mark.parametrize("status", [401, 429, 500, 529])
def test_an_error_from_a_failed_run_does_not_poison_the_cassette(bench, provider, status):
    provider.queue(error(status))
    with pytest.raises(Exception, match=str(status)):
        bench.record(lambda _: bench.ask("a"))
    bench.misses(lambda _: bench.ask("a"))
    assert bench.record(lambda _: bench.ask("a")) == bench.replay(lambda _: bench.ask("a"))


@pytest.mark.parametrize(
    ("reply", "sticks"),
    [
        (Raw(400, body="API key not valid"), False),
        (Raw(400, body={"__type": "ThrottlingException"}), False),
        (Raw(418, headers={"x-should-retry": "true"}), False),
        (Raw(body='event: error\ndata: {"type": "error"}\n\n'), False),
        (Raw(400, body="max_tokens is too large"), True),
        (Raw(404), True),
    ],
)
def test_only_trouble_that_may_pass_is_tried_again_after_a_failed_run(
    bench, provider, reply, sticks
):
    provider.queue(reply)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            bench.record(lambda _: bench.client.get("http://api.example.test/a") and 1 / 0)
    assert len(provider.requests) == 2 - sticks


def test_an_error_that_the_test_expects_replays(bench, provider):
    def script(_):
        return [bench.client.get("http://api.example.test/a").status_code for _ in range(2)]

    provider.queue(error(429))
    assert bench.record(script) == bench.replay(script) == [429, 200]


def test_the_retry_that_succeeded_is_not_paid_for_again(bench, provider):
    def script(then):
        while (reply := bench.client.get("http://api.example.test/a")).status_code != 200:
            pass
        then()
        return reply.text

    provider.queue(error(429), error(500))
    with pytest.raises(ZeroDivisionError):
        bench.record(lambda _: script(lambda: 1 / 0))
    assert bench.record(lambda _: script(int)) == bench.replay(lambda _: script(int))
    assert len(provider.requests) == 3
