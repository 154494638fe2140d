"""Folders and loopback ports, in requests and in answers."""

import json
import os
from urllib.parse import quote
from uuid import uuid4

import pytest

from tests.engine.scripts import numbers, said
from tests.support import seams
from tests.support.provider import Provider, Raw

URL = "http://api.example.test/things"
SECRET, OTHER_SECRET = "q7Zp2mVx9LkT4wRb", "n3Hc8sYd5JfG1aUe"


@pytest.mark.parametrize(
    "rules", [{"ignore": ["/[a-z_]+/"]}, {"ignore": ["/[^<]+/"]}, {"volatile": ["root|basetemp"]}]
)
def test_no_rule_reaches_into_the_marker_of_a_folder(bench, move, rules):
    move(root="/home/ann/shop", basetemp="/var/scratch")
    bench.record(lambda _: bench.ask("/home/ann/shop"))
    bench.misses(lambda _: bench.ask("/var/scratch"), **rules)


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
        seams.declare_folder(replay, "cwd", folder)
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
@pytest.mark.usefixtures("own_ports")
def test_a_port_is_renamed_on_every_loopback_name_and_others_stay(bench, provider, host):
    provider.queue(f"{host}:45001 {host}:6000 45001")
    bench.record(lambda _: bench.ask(f"{host}:45001"))
    assert bench.replay(lambda _: bench.ask(f"{host}:47001")) == f"{host}:47001 {host}:6000 45001"


@pytest.mark.usefixtures("own_ports")
def test_ports_that_changed_places_are_followed_through_identical_calls(bench):
    def script(*steps):
        prompts = [f"{verb} localhost:400{port}" for verb, port in steps]
        answers = [bench.ask(prompt) for prompt in prompts]
        assert list(map(said, answers)) == prompts
        return numbers(answers)

    bench.record(lambda _: script(("a", 51), ("b", 52), ("c", 51), ("c", 52), ("d", 53), ("d", 53)))
    today = ("b", 72), ("a", 71), ("c", 72), ("c", 71), ("d", 73), ("d", 73)
    assert bench.replay(lambda _: script(*today)) == [2, 1, 4, 3, 5, 6]


@pytest.mark.usefixtures("own_ports")
def test_ids_do_not_hide_that_ports_changed_places(bench):
    def script(*ports):
        for verb, port in zip(*ports, strict=True):
            bench.ask(f"{verb} localhost:400{port}", user=str(uuid4()) if verb == "c" else "")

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
    answer = bench.record(lambda _: bench.ask("ls /home/ann localhost:40051", "a / b"))
    (line,) = bench.lines()
    line["volatile"]["places"] = {"<replay:root>": forms, "<replay:port-1>": []}
    bench.path.write_text(json.dumps(line))
    assert bench.replay(lambda _: bench.ask("ls /home/ann localhost:40051", "a / b")) == answer


@pytest.mark.parametrize(
    ("first", "then"),
    [
        (["a localhost:40071", "b localhost:40072"], "c localhost:40071"),
        (["b localhost:40072"], "c ORD-1"),
    ],
)
def test_an_exact_match_still_wins_beside_ports(bench, first, then):
    def script(prompts, user):
        for prompt in prompts:
            bench.ask(prompt, user=user, tool={"api_key": SECRET})

    with bench.open("record"):
        script(["a localhost:40071", "b localhost:40072", then], "x")
        answer = bench.ask(then, user="y", tool={"api_key": SECRET})
    with bench.open("replay", ignore=["user"], volatile=[r"ORD-\d"]):
        script(first, "z")
        assert bench.ask(then, user="y", tool={"api_key": SECRET}) == answer


@pytest.mark.usefixtures("own_ports")
def test_a_new_line_does_not_take_the_key_of_one_for_the_other_port(bench):
    def script(*steps):
        return numbers(bench.ask(f"{verb} localhost:400{port}") for verb, port in steps)

    then, today = [("a", 51), ("b", 52), ("c", 51)], [("b", 72), ("a", 71), ("c", 72)]
    bench.record(lambda _: script(*then))
    assert bench.record(lambda _: script(*today)) == [2, 1, 4]
    assert [line["key"]["occurrence"] for line in bench.lines()] == [0, 0, 0, 1]
    assert bench.replay(lambda _: script(*then)) == [1, 2, 3]
    assert bench.replay(lambda _: script(*today)) == [2, 1, 4]


def test_a_folder_that_is_declared_midway_is_renamed_in_the_history_too(bench):
    with bench.open("record") as replay:
        bench.ask("ls /srv/two")
        seams.declare_folder(replay, "cwd", "/srv/two")
        bench.ask("ls /srv/two")
    assert "/srv/two" not in json.dumps(bench.lines()[1]["request"])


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


def test_an_id_after_backslashes_is_renamed_with_its_folder(bench, echo, move):
    move(root=r"C:\shop")
    bench.record(lambda _: echo(text=rf"C:\shop\out\{uuid4()}.txt"))
    move(root="/home/ann")
    bench.replay(lambda _: echo(text=f"/home/ann/out/{uuid4()}.txt"))


def test_a_quoted_folder_gets_forward_slashes_on_windows(bench, move):
    move(root="/home/ann")
    bench.record(lambda _: bench.ask(quote("/home/ann", safe="")))
    move(root=r"C:\shop")
    answer = bench.replay(lambda _: bench.ask(quote(r"C:\shop", safe="")))
    assert said(answer) == quote("C:/shop", safe="")


def test_a_key_does_not_depend_on_the_lines_that_the_request_missed(bench):
    def send(_):
        bench.client.post(f"{URL}/localhost:41111", params={"a": "localhost:42222"}, json=body)

    body = {"z": "localhost:43333", "api_key": "localhost:44444", "b": "localhost:45555"}
    bench.record(send)
    [alone] = bench.lines()
    bench.path.unlink()
    bench.record(lambda _: bench.ask("other"))
    bench.record(send)
    assert bench.lines()[1]["key"] == alone["key"]


def test_a_network_share_is_renamed(bench, move):
    def script(root):
        move(root=root)
        return bench.ask(f"list {root}")

    bench.record(lambda _: script(r"\\server\ann\shop"))
    assert said(bench.replay(lambda _: script("/srv/shop"))) == "list /srv/shop"


def test_an_answer_gets_a_folder_that_only_an_earlier_request_named(bench, move, provider):
    def script(replay, root):
        move(root=root)
        bench.ask(f"look in {root}")
        answer = bench.ask(f"job {uuid4()}")
        assert replay.calls[1].text == answer
        return answer

    provider.queue("Yes.", "It is /home/ann/shop/a.txt")
    bench.record(lambda replay: script(replay, "/home/ann/shop"))
    assert bench.replay(lambda replay: script(replay, "/srv/shop")) == "It is /srv/shop/a.txt"
