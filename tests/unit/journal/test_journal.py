import io
import json
import os
import random
import re
import subprocess
import sys
from types import MappingProxyType

import pytest

from pytest_agentreplay._journal import stream
from pytest_agentreplay._journal.journal import Journal, derive_run_id, trim
from pytest_agentreplay._support.errors import AgentReplayError, LimitError
from pytest_agentreplay._support.limits import MAX_NESTING


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "journal")


def offsets(events):
    return [event["offset"] for event in events]


def fill(journal, kinds):
    journal.extend("run", [{"kind": kind} for kind in kinds])
    return journal.folder / "run.jsonl"


def test_a_run_id_is_the_sha256_of_its_seed():
    digest = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    assert derive_run_id("abc") == derive_run_id(b"abc") == digest
    with pytest.raises(AgentReplayError, match="str or bytes"):
        derive_run_id(17)


def test_events_are_versioned_lines_and_come_back_with_their_offsets(journal):
    assert journal.append("run", {"kind": "hit", "city": "Zürich"}) == 0
    assert journal.append("other", {"kind": "hit"}) == 0
    assert journal.extend("run", [MappingProxyType({"kind": "miss"})] * 2) == range(1, 3)
    assert journal.read_window("run", 0, 2) == [
        {"offset": 0, "kind": "hit", "city": "Zürich"},
        {"offset": 1, "kind": "miss"},
    ]
    first = (journal.folder / "run.jsonl").read_text("utf-8").splitlines()[0]
    assert first == '{"v": 1, "offset": 0, "kind": "hit", "city": "Zürich"}'


def test_any_text_and_any_integer_come_back_unchanged(journal):
    event = {"kind": "a\nb", "text": "\r\u2028\x00\\\ud800 😀", "n": 2**80}
    journal.append("run", event)
    assert journal.read_from("run", 0) == [{"offset": 0, **event}]


def test_reads_select_by_offset_limit_and_kind(journal):
    fill(journal, ["hit", "miss", "hit", "phase", "miss"])
    assert offsets(journal.read_from("run", 3)) == [3, 4]
    assert offsets(journal.read_window("run", 1, 2)) == [1, 2]
    assert offsets(journal.read_window("run", 3, 10**30)) == [3, 4]
    assert journal.read_from("run", 5) == journal.read_window("run", 0, 0) == []
    assert offsets(journal.read_filtered("run", 1, ["hit", "phase"])) == [2, 3]
    assert offsets(journal.read_filtered("run", 0, "miss")) == [1, 4]
    assert offsets(journal.read_filtered("run", 2, [])) == [2, 3, 4]


def test_an_unknown_run_is_empty_and_leaves_no_trace(journal):
    assert journal.read_from("run", 0) == journal.runs() == list(journal.extend("run", [])) == []
    trim(journal.folder, 0)
    assert not journal.folder.exists()


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ({}, "kind"),
        ("hit", "mapping"),
        ({"kind": 1}, "kind"),
        ({"kind": "a", "offset": 3}, 'sets "offset"'),
        ({"kind": "a", "v": 3}, 'sets "v"'),
        ({"kind": "a", "value": {1}}, "type set"),
        ({"kind": "a", "value": float("nan")}, "cannot be stored"),
    ],
)
def test_a_bad_event_is_refused_with_its_whole_batch(journal, event, cause):
    with pytest.raises(AgentReplayError, match=cause):
        journal.extend("run", [{"kind": "good"}, event])
    assert journal.read_from("run", 0) == []


def test_nesting_is_limited(journal):
    def nested(levels):
        value = 0
        for _ in range(levels - 1):
            value = [value]
        return {"kind": "deep", "value": value, "wide": [[]] * 500}

    assert journal.append("run", nested(MAX_NESTING)) == 0
    for levels in MAX_NESTING + 1, 20_000:
        with pytest.raises(LimitError):
            journal.append("run", nested(levels))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("", 0, 1), "run id"),
        ((7, 0, 1), "run id"),
        (("a", -1, 1), "offset"),
        (("a", 0, -1), "limit"),
    ],
)
def test_bad_arguments_are_named(journal, arguments, cause):
    with pytest.raises(AgentReplayError, match=cause):
        journal.read_window(*arguments)


def test_every_run_id_has_its_own_portable_file_inside_the_folder(journal, tmp_path):
    run_ids = ["run", "Run", "RUN", "run.", "run\n", "..", "../up", "a/b", "a\\b", "con", "C:x"]
    run_ids += [str(tmp_path / "absolute"), "é", "e\u0301", "\0", "\ud800", "x" * 999, "x" * 998]
    for run_id in run_ids * 2:
        journal.append(run_id, {"kind": run_id})
    for run_id in run_ids:
        assert journal.read_from(run_id, 0) == [{"offset": n, "kind": run_id} for n in (0, 1)]
    assert sorted(journal.runs()) == sorted(run_ids)
    assert os.listdir(tmp_path) == ["journal"]
    for name in os.listdir(journal.folder):
        assert re.fullmatch(r"(?!con\.)[a-z0-9_+-]{1,100}\.jsonl", name)


def test_a_stream_cut_at_any_byte_goes_on_without_a_gap(journal):
    journal.extend("A Run", [{"kind": "é"}] * 3)
    [path] = journal.folder.iterdir()
    whole = path.read_bytes()
    for cut in range(len(whole)):
        path.write_bytes(whole[:cut])
        kept = max(whole[:cut].count(b"}") - 1, 0)
        assert offsets(journal.read_from("A Run", 0)) == list(range(kept))
        assert journal.append("A Run", {"kind": "next"}) == kept
        assert offsets(journal.read_from("A Run", 0)) == list(range(kept + 1))
        assert journal.runs() == ["A Run"]


def test_a_reader_does_not_step_over_a_line_that_is_being_written(journal):
    path = fill(journal, "abc")
    whole = path.read_bytes()
    path.write_bytes(whole[:50])

    class Growing(io.FileIO):
        def __next__(self):
            line = super().__next__()
            if not line.endswith(b"\n"):
                path.write_bytes(whole)
            return line

    with Growing(path) as file:
        assert offsets(stream.events(file, 0)) == [0]


@pytest.mark.parametrize(
    "save",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: b"\n" + data.replace(b"\n", b"\n \n") + b"\n" * 9000,
        lambda data: data.rstrip(),
    ],
    ids=["crlf", "bom", "blank lines", "no final newline"],
)
@pytest.mark.parametrize("count", [1, 300])
def test_a_file_that_an_editor_saved_reads_the_same(journal, save, count):
    path = fill(journal, "a" * count)
    clean = journal.read_from("run", 0)
    path.write_bytes(save(path.read_bytes()))
    assert journal.read_from("run", 0) == clean
    assert journal.read_from("run", count - 1) == clean[-1:]
    assert journal.append("run", {"kind": "b"}) == count


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda data: data.decode().encode("utf-16"), "saved as UTF-16"),
        (lambda data: data.replace(b"\n", b"\r"), "saved with CR line ends"),
        (lambda data: b"[%b]" % b",".join(data.splitlines()), "reformatted"),
        (
            lambda data: json.dumps(json.loads(data.splitlines()[0]), indent=2).encode(),
            "reformatted",
        ),
    ],
)
def test_a_file_that_is_no_longer_lines_is_named_and_left_alone(journal, save, cause):
    path = fill(journal, "ab")
    path.write_bytes(saved := save(path.read_bytes()))
    with pytest.raises(AgentReplayError, match=rf"run\.jsonl was {cause}"):
        journal.read_from("run", 0)
    with pytest.raises(AgentReplayError, match=cause):
        journal.append("run", {"kind": "c"})
    assert path.read_bytes() == saved


def test_a_line_of_a_later_version_is_skipped_but_keeps_its_offset(journal):
    with fill(journal, "a").open("ab") as file:
        file.write(b'{"v": 2, "offset": 1, "kind": "future"}\n')
    assert journal.append("run", {"kind": "b"}) == 2
    assert offsets(journal.read_from("run", 0)) == [0, 2]


def test_every_offset_is_found_among_long_lines_and_junk(journal):
    rng = random.Random(1)
    junk = [b"", b"", b"\xff\n", b"[1]\n", b'{"offset": "x"}\n', b"[" * 5000, b"\0" * 9000]
    for offset in range(200):
        assert journal.append("run", {"kind": "x" * rng.choice([1, 90, 9000])}) == offset
        with (journal.folder / "run.jsonl").open("ab") as file:
            file.write(rng.choice(junk))
    for offset in range(202):
        assert offsets(journal.read_window("run", offset, 2)) == list(range(200))[offset:][:2]


def test_reading_the_end_or_appending_parses_few_lines(journal, monkeypatch):
    fill(journal, "a" * 20_000)
    parsed, parse = [], stream._parse
    monkeypatch.setattr(stream, "_parse", lambda line: parsed.append(line) or parse(line))
    assert offsets(journal.read_from("run", 19_998)) == [19_998, 19_999]
    assert offsets(journal.read_window("run", 7_000, 1)) == [7_000]
    assert journal.append("run", {"kind": "b"}) == 20_000
    assert len(parsed) < 200


def test_offsets_are_dense_across_processes_and_a_follower_misses_none(journal):
    code = """
import sys
from pytest_agentreplay._journal.journal import Journal
journal = Journal(sys.argv[1])
for n in range(200):
    print(journal.append("run", {"kind": sys.argv[2], "padding": "x" * 40 * n}))
"""
    writers = {
        name: subprocess.Popen(
            [sys.executable, "-c", code, journal.folder, name], stdout=subprocess.PIPE
        )
        for name in "abc"
    }
    seen = []
    while any(writer.poll() is None for writer in writers.values()):
        seen += journal.read_from("run", len(seen))
    seen += journal.read_from("run", len(seen))
    assert offsets(seen) == list(range(600))
    for name, writer in writers.items():
        returned = [int(line) for line in writer.communicate()[0].split()]
        assert returned == offsets(journal.read_filtered("run", 0, [name]))


def test_trimming_drops_the_oldest_runs_and_never_the_newest(journal):
    for age, run_id in enumerate("cadb"):
        journal.append(run_id, {"kind": "x" * 10_000})
        os.utime(journal.folder / f"{run_id}.jsonl", (1e9 + age * 10,) * 2)
    (journal.folder / "notes.txt").write_text("mine")
    trim(journal.folder, 50_000)
    assert journal.runs() == ["c", "a", "d", "b"]
    trim(journal.folder, 25_000)
    assert journal.runs() == ["d", "b"]
    trim(journal.folder, 0)
    assert sorted(os.listdir(journal.folder)) == ["b.jsonl", "notes.txt"]


def test_a_relative_folder_stays_put_when_the_working_folder_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    journal = Journal("journal")
    journal.append("run", {"kind": "a"})
    monkeypatch.chdir(tmp_path / "journal")
    assert journal.append("run", {"kind": "b"}) == 1
