"""The commands beside git, vcrpy and cassettes that people have damaged."""

import shutil
import subprocess
import sys

import anthropic
import pytest
import requests
import vcr

from pytest_agentreplay import recorded, use_cassette
from tests.support import seams
from tests.support.command import entry_point, output_of
from tests.support.provider import Raw
from tests.support.stand_ins import stand_in

KEY = "sk-proj-Zq81LmXw4Tn7Vb2Kd9Rf5Hs3Jy6Pc0Ga"
NAME = "cassettes/test_x/test_a.jsonl"


@pytest.fixture
def git(tmp_path):
    if not shutil.which("git"):
        pytest.skip("git is not installed")

    def run(*arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.test", *arguments]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout

    run("init")
    return run


def test_no_command_repeats_a_secret_that_a_cassette_holds(command, chat, tmp_path):
    path = chat(NAME, "Use PLANTED now")
    shutil.copy(path, f"{path}.new")
    path.write_bytes(leaky := path.read_bytes().replace(b"PLANTED", KEY.encode()))

    for arguments in ["show"], ["diff"], ["diff", f"{NAME}.new", NAME], ["export", NAME, "--force"]:
        for form in [], ["--json"]:
            printed = command(*arguments, *form)
            assert KEY[8:20] not in printed.out + printed.err
            assert "holds a secret" in printed.out + printed.err
    assert f"Use {stand_in(KEY)} now" in command("show").out
    assert KEY not in path.with_suffix(".yaml").read_text(encoding="utf-8")
    assert path.read_bytes() == leaky


def test_a_report_hides_a_secret_that_only_its_field_gives_away(command, network, tmp_path):
    secret, path = "Zq81mK4vTn7Lw2Xc9Rb5", tmp_path / "a.jsonl"
    with use_cassette(path, "record"):
        requests.post("http://example.test/", json={"planted": secret})
    path.write_bytes(path.read_bytes().replace(b'"planted"', b'"password"'))
    assert "secret" in command("check").out
    command("report", "-o", "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert secret not in page
    assert "a.jsonl: holds a secret" in page


def test_a_new_recording_with_a_merge_conflict_is_not_accepted(command, chat, tmp_path):
    old = chat(NAME, "Hello").read_bytes()
    (tmp_path / f"{NAME}.new").write_bytes(b"<<<<<<< HEAD\n" + old)
    printed = command("accept")
    assert (printed.status, "merge conflict" in printed.err) == (2, True)
    assert (tmp_path / NAME).read_bytes() == old


def test_vcrpy_replays_an_export_for_anthropics_bedrock_client(command, network, tmp_path):
    def ask():
        keys = {"aws_access_key": "dummy", "aws_secret_key": "dummy", "aws_region": "us-east-1"}
        with anthropic.AnthropicBedrock(**keys, max_retries=0) as client:
            messages = [{"role": "user", "content": "Hello"}]
            model = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
            return client.messages.create(model=model, max_tokens=9, messages=messages).content

    with use_cassette(tmp_path / "a.jsonl", "record"):
        answer = ask()
    network.unplug()
    assert "written twice" in command("export", "a.jsonl").out
    with vcr.use_cassette("a.yaml", record_mode="none") as cassette:
        assert ask() == answer
    assert "v1%3A0/invoke" in cassette.requests[0].uri


def test_a_revision_is_read_through_gits_filters(command, chat, git, tmp_path):
    chat(NAME, "Hello")
    for direction in "clean", "smudge":
        git("config", f"filter.turned.{direction}", "tr a-zA-Z n-za-mN-ZA-M")
    (tmp_path / ".gitattributes").write_text("cassettes/**/*.jsonl filter=turned\n")
    git("add", ".")
    git("commit", "-m", "Record")
    assert command("diff", "--rev", "HEAD").out == "None of 1 cassette changed.\n"


def test_the_textconv_of_the_help_gets_past_a_version_that_cannot_be_read(chat, git, tmp_path):
    path = chat(NAME, "Hello")
    git("add", ".")
    path.write_text('{\n  "v": 1\n}\n')
    program = f"'{sys.executable}' -m pytest_agentreplay"
    converter = output_of("textconv", "--help").split("'")[-2].replace("agent-replay", program)
    (tmp_path / ".gitattributes").write_text("*.jsonl diff=cassette\n")
    shown = git("-c", f"diff.cassette.textconv={converter}", "diff")
    assert b"-  user      Hello" in shown
    assert b'+  "v": 1' in shown


@pytest.mark.subprocess
def test_textconv_shows_the_conversation_and_loads_nothing_slow(chat):
    entry = entry_point()
    script = f"import sys; from {entry.module} import {entry.attr} as f; f(); print(*sys.modules)"
    command = [sys.executable, "-c", script, "textconv", chat(NAME, "Hello")]
    *shown, modules = subprocess.check_output(command, text=True).splitlines()
    assert shown[-3:] == [
        "  user      Hello",
        "  assistant answer 1 to: Hello",
        "  usage     10 tokens in, 5 out",
    ]
    slow = {
        "genai_prices",
        "rich",
        "argparse",
        "importlib.metadata",
        seams.module_for("secrets"),
    }
    assert slow.isdisjoint(modules.split())


def test_textconv_hides_no_damaged_line(command, chat):
    path = chat(NAME, "Hello")
    path.write_bytes(path.read_bytes() + b"<<<<<<< HEAD\n")
    printed = command("textconv", path)
    assert (printed.status, printed.out) == (0, path.read_text("utf-8"))


def test_report_says_what_it_wrote_in_json(command, chat, tmp_path):
    chat(NAME, "Hello")
    printed = command("report", "-o", "r.html", "--json")
    size = (tmp_path / "r.html").stat().st_size
    assert printed.json == {"path": "r.html", "cassettes": 1, "size": size}


def test_scrub_loses_neither_side_of_a_merge_conflict(command, chat):
    path = chat(NAME, "Use PLANTED now")
    ours = path.read_bytes().replace(b"PLANTED", KEY.encode())
    theirs = ours.replace(b"answer", b"reply")
    path.write_bytes(both := b"<<<<<<< HEAD\n%b=======\n%b>>>>>>> main\n" % (ours, theirs))
    printed = command("scrub")
    assert (printed.status, "merge conflict" in printed.err) == (1, True)
    assert path.read_bytes() == both


def test_vcrpy_replays_an_answer_that_redaction_has_shortened(command, network, provider, tmp_path):
    provider.routes["/key"] = Raw(body={"note": KEY})
    with use_cassette(tmp_path / "a.jsonl", "record"):
        requests.get("http://example.test/key")
    network.unplug()
    command("export", "a.jsonl")
    with vcr.use_cassette("a.yaml", record_mode="none"):
        reply = requests.get("http://example.test/key")
    assert reply.json() == {"note": stand_in(KEY)}
    assert int(reply.headers["content-length"]) == len(reply.content)


def test_scrub_finds_a_secret_that_a_generator_yielded_in_pieces(command, tmp_path, monkeypatch):
    @recorded
    def spell():
        yield from ["Use hunt", "er2-2", "024 now"]

    with use_cassette(tmp_path / "a.jsonl", "record"):
        list(spell())
    monkeypatch.setenv("LEAKED", "hunter2-2024")
    assert command("check", "--env", "LEAKED").status == 1
    command("scrub", "--env", "LEAKED")
    with use_cassette(tmp_path / "a.jsonl", "replay"):
        assert "".join(spell()) == f"Use {stand_in('hunter2-2024')} now"
