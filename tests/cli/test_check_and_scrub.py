import json
import random
import re
from pathlib import Path

import httpx
import pytest
import yaml

from pytest_agentreplay import recorded, use_cassette
from tests.support.provider import Raw
from tests.support.stand_ins import stand_in

NAME = "Wilhelmina-von-Quux"
"""Nothing shows that this is a secret, so recording writes it."""
KEY = "sk-" + "a1B2c3D4" * 4
LONG = "Some words of padding.\n" * 30


@pytest.fixture
def scrub(command, monkeypatch):
    """Takes `NAME` out, on a machine that then forgets it."""

    def run(path="a.jsonl", secret=NAME):
        with monkeypatch.context() as patch:
            patch.setenv("WHO", secret)
            before = command("check", path, "--env", "WHO")
            assert "secret" in before.out
            assert secret not in before.out + before.err
            assert command("scrub", path, "--env", "WHO", "--json").json[0]["changed"]
            data = Path(path).read_bytes()
            assert secret.encode() not in data
            shown = command("show", "--full", path)
            assert secret not in shown.out
            assert "holds a secret" not in shown.err
            assert command("scrub", path, "--env", "WHO").out == "No secrets in 1 cassette.\n"
            assert Path(path).read_bytes() == data
            return found(command("check", path, "--env", "WHO", "--json"))

    return run


def found(printed):
    return [(each["line"], each["kind"]) for each in printed.json]


def edit(path, change):
    path.write_text("".join(f"{line}\n" for line in change(path.read_text().splitlines())))


def malformed(lines):
    return [line.replace('"response":{', '"response":{"base64":"?",') for line in lines]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda lines: lines, []),
        (lambda lines: [*lines[:-1], '{"v":9,"type":"future"}', lines[-1]], []),
        (lambda lines: [lines[0][:50], *lines], [(1, "torn")]),
        (lambda lines: ["<<<<<<< HEAD", *lines, ">>>>>>> x"], [(1, "conflict"), (5, "conflict")]),
        (lambda lines: [line.replace("brief", "long") for line in lines], [(2, "key")]),
        (lambda lines: lines[1:], [(1, "request")]),
        (lambda lines: lines[:-1], [(None, "unfinished")]),
        (malformed, [(2, "response")]),
        (lambda lines: [x.replace("answer 1", KEY) for x in lines], [(2, "secret")]),
        (lambda lines: ["version https://git-lfs.github.com/spec/v1"], [(None, "unreadable")]),
    ],
)
def test_check_names_each_fault_by_its_line(command, chat, change, expected):
    edit(chat("a.jsonl", LONG), change)
    assert found(command("check", "a.jsonl", "--json")) == expected
    printed = command("check", "a.jsonl")
    assert printed.status == int(bool(expected))
    assert KEY not in printed.out + printed.err


def test_check_knows_the_secrets_of_the_settings_and_the_environment(command, chat, monkeypatch):
    chat("a.jsonl", NAME)
    monkeypatch.setenv("WHO", NAME)
    assert command("check").status == 0
    Path("pytest.ini").write_text("[pytest]\nagent_replay_secrets = WHO\n")
    assert command("check").status == 1
    Path("pytest.ini").unlink()
    monkeypatch.setenv("SHOP_TOKEN", NAME)
    assert command("check").status == 0  # Words are no secret, unless they are a password.
    chat("b.jsonl", "quux-4711!")
    monkeypatch.setenv("SHOP_PASSWORD", "quux-4711!")
    assert command("check").status == 1


def test_the_pre_commit_hook_checks_cassettes_only(command, chat):
    [hook] = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    names = ["cassettes/test_x/a.jsonl", "t/cassettes/test_x/a.jsonl.new", "data/train.jsonl"]
    assert [name for name in names if re.search(hook["files"], name)] == names[:2]
    chat(names[0], "Hi", fail=True)
    assert command(*hook["entry"].split()[1:], names[0]).status == 1


@pytest.mark.parametrize(
    "save",
    [
        lambda data: data,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n").rstrip(),
        lambda data: data.decode().encode("utf-16"),
        lambda data: b"".join(
            json.dumps(json.loads(x)).encode() + b"\n" for x in data.splitlines()
        ),
        lambda data: b'{"v":99}\n' + data + b'{"torn',
    ],
)
def test_scrub_changes_no_byte_of_a_clean_file(command, chat, save):
    path = chat("a.jsonl", LONG, "é", stream=True)
    path.write_bytes(data := save(path.read_bytes()))
    assert command("scrub", path).status == 0
    assert path.read_bytes() == data


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("padding", ["", LONG])
def test_a_scrubbed_conversation_replays_without_knowing_the_secret(
    scrub, chat, network, stream, padding
):
    questions = f"{padding}I am {NAME}.", "Who am I?", "Thanks"
    chat("a.jsonl", *questions, stream=stream)
    assert scrub() == []
    network.unplug()
    chat("a.jsonl", *questions, stream=stream, mode="replay")


def test_a_key_that_a_stream_splits_is_found_by_its_shape(command, chat, provider):
    def replayed():
        with use_cassette(path, "replay") as replay:
            sent = provider.requests[0]
            key = {"authorization": sent.headers["authorization"]}
            httpx.post("https://api.openai.com/v1/chat/completions", json=sent.json, headers=key)
        return replay.calls[0].text

    provider.queue(f"Use {KEY.replace('sk-', 'zq-')} now.")
    path = chat("a.jsonl", "Key?", stream=True)
    path.write_text(path.read_text().replace("zq-", "sk-"))
    assert KEY not in path.read_text()
    assert KEY in replayed()
    assert KEY not in command("show").out
    assert found(command("check", "--json")) == [(1, "secret")]
    command("scrub")
    assert replayed() == f"Use {stand_in(KEY)} now."
    assert f"assistant Use {stand_in(KEY)} now." in command("show").out


def test_calls_inside_a_function_stay_with_it(scrub, network):
    @recorded
    def greet(name):
        return [name, look_up(name)]

    @recorded
    def look_up(name):
        return httpx.get(f"https://shop.example/{name}", params={"q": name}).status_code

    with use_cassette("a.jsonl", "record"):
        greet(NAME)
    assert scrub() == []
    network.unplug()
    with use_cassette("a.jsonl", "replay", all_used=True) as replay:
        assert greet(NAME) == [NAME, 200]
    assert [call.response.status for call in replay.calls] == [200]


def test_bytes_that_a_function_returned_are_scrubbed_and_still_decode(scrub):
    export = recorded(lambda: b"\xff" + NAME.encode() + b"\0", name="export")
    with use_cassette("a.jsonl", "record"):
        export()
    assert scrub() == []
    with use_cassette("a.jsonl", "replay"):
        assert export() == b"\xff" + b"X" * len(NAME) + b"\0"


def test_requests_that_differ_only_in_a_secret_stay_apart(command, network, monkeypatch):
    def ask():
        names = NAME, "Bartholomew-the-Third", NAME
        return [httpx.post("https://shop.example/", json=[n]).json()["answer"] for n in names]

    with use_cassette("a.jsonl", "record"):
        assert ask() == [1, 2, 3]
    monkeypatch.setenv("A_TOKEN", NAME)
    monkeypatch.setenv("B_TOKEN", "Bartholomew-the-Third")
    scrubbed = command("scrub", "--env", "A_TOKEN", "--env", "B_TOKEN")
    assert scrubbed.out.startswith("Scrubbed 3 lines of a.jsonl")
    lines = map(json.loads, Path("a.jsonl").read_bytes().splitlines())
    assert len({line["key"]["content_hash"] for line in lines if "key" in line}) == 2
    network.unplug()
    with use_cassette("a.jsonl", "replay"):
        assert ask() == [1, 2, 3]


def test_lines_that_cannot_be_read_survive_without_the_secret(scrub, chat):
    path = chat("a.jsonl", LONG + NAME, "More")
    future = json.dumps({"v": 99, "type": "call", "note": f"for {NAME}"})
    edit(path, lambda lines: [future, f'{{"torn {NAME} her', lines[1], *lines])
    assert scrub() == [(2, "torn")]
    assert path.read_text().splitlines()[:2] == [
        future.replace(NAME, "__REDACTED__"),
        '{"torn __REDACTED__ her',
    ]


def test_a_secret_of_many_lines_leaves_the_parts_that_must_stay(command, chat):
    lines = [f"{letter * 30}0123456789+/{letter * 22}" for letter in "ABCDEFGH"]
    path = chat("a.jsonl", "Hi", extra_body={"pem": "\n".join(["-BEGIN-", *lines, "-END-"])})
    text = path.read_text().replace("-BEGIN-", "-----BEGIN PRIVATE KEY-----")
    path.write_text('{"v":99}\n' + text.replace("-END-", "-----END PRIVATE KEY-----"))
    assert (2, "secret") in found(command("check", "--json"))
    command("scrub")
    assert not any(line in path.read_text() for line in lines)
    assert command("check").status == 0


@pytest.mark.parametrize(
    "reply",
    [
        Raw(302, headers={"location": f"/for/{NAME}"}),
        Raw(body=b"\xff\0" + NAME.encode()),
        Raw(body={"a": json.dumps({"b": NAME})}, encoding="gzip"),
    ],
)
def test_any_part_of_a_response_is_scrubbed(scrub, network, provider, reply):
    provider.queue(reply)
    with use_cassette("a.jsonl", "record"):
        httpx.get("https://shop.example/")
    assert scrub() == []
    network.unplug()
    with use_cassette("a.jsonl", "replay"):
        response = httpx.get("https://shop.example/")
    assert response.status_code == reply.status
    assert NAME.encode() not in response.content + str(response.headers).encode()


def test_what_a_line_says_about_its_run_is_scrubbed(scrub, network):
    with use_cassette("a.jsonl", "record") as replay:
        replay.volatile(NAME)
        httpx.get("https://shop.example/")
    named = {"owner": f"test_a[{NAME}]", "phase": NAME}
    edit(Path("a.jsonl"), lambda lines: [json.dumps(json.loads(x) | named) for x in lines])
    assert scrub() == []


def test_a_malformed_response_does_not_stop_a_scrub(scrub, chat):
    edit(chat("a.jsonl", NAME), malformed)
    assert scrub() == [(1, "response")]


def test_no_command_crashes_on_a_damaged_cassette(command, chat, tmp_path):
    chance = random.Random(6)
    original = chat("whole.jsonl", LONG, "More", stream=True).read_text()
    values = [match.span() for match in re.finditer(r'(?<=":)(?:"(?:[^"\\]|\\.)*"|\d+)', original)]
    for _ in range(80):
        start, end = chance.choice(values)
        value = chance.choice(["null", "[]", "{}", '""', "1e999", f'"{KEY}"', '["x",{}]', ""])
        (tmp_path / "a.jsonl").write_text(original[:start] + value + original[end:])
        for arguments in "show", "stats", "check", "diff whole.jsonl", "export --force", "scrub":
            assert command(*arguments.split(), "a.jsonl").status in (0, 1), (arguments, value)
        assert "secret" not in command("check", "a.jsonl").out
