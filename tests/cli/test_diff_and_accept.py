import os
import shutil
import subprocess
import time
import uuid
from datetime import datetime

import httpx
import pytest

from pytest_agentreplay import use_cassette
from tests.support.provider import Answer, Raw, ToolCall


def changes(printed):
    return [
        (call["state"], *change.values())
        for compared in printed.json
        for call in compared["calls"]
        for change in call["changes"]
    ]


def test_ids_and_timestamps_are_no_change(command, chat, provider):
    for name in "a.jsonl", "b.jsonl":
        provider.queue(ToolCall("find", {"id": 17}), "Done.")
        chat(name, f"Ticket {uuid.uuid4()} of {datetime.now().isoformat()}")
    printed = command("diff", "a.jsonl", "b.jsonl")
    assert (printed.status, printed.out) == (0, "None of 1 cassette changed.\n")


def test_prompts_answers_tools_tokens_and_cost_are_compared(command, chat, provider):
    prompt = (
        "You help the customers of a small shop, and you always answer them in %s, and politely."
    )
    provider.queue(ToolCall("find", {"id": 17}), "Shipped.")
    chat("a.jsonl", prompt % "English", temperature=0)
    provider.queue(ToolCall("track", {"id": 17}), Answer("Lost.", output_tokens=105))
    chat("a.jsonl", prompt % "French", temperature=1, mode="fresh", fail=True)
    assert changes(command("diff", "--json")) == [
        ("changed", "temperature", "0", "1"),
        ("changed", "user", prompt % "English", prompt % "French"),
        ("changed", "tool calls", 'find({"id": 17})', 'track({"id": 17})'),
        ("changed", "temperature", "0", "1"),
        ("changed", "answer", "Shipped.", "Lost."),
    ]
    printed = command("diff", "a.jsonl")
    assert printed.status == 1
    for text in (
        "+++ a.jsonl.new [unfinished]",
        "answer them in [-English-]{+French+}, and",
        "3 changes shown above",
        "tools      find → track",
        "tokens out 10 → 110",
        "cost       $0.000150 → $0.0011",
    ):
        assert text in printed.out
    assert f"+ {prompt % 'French'}" in command("diff", "a.jsonl.new", "--full").out


def test_an_inserted_call_is_one_change(command, chat, provider):
    provider.respond = lambda conversation: conversation.last_text.upper()
    chat("old/a.jsonl", "one", "three")
    chat("new/a.jsonl", "one", "two", "three")
    chat("old/gone.jsonl", "bye")
    assert changes(command("diff", "old", "new", "--json")) == [
        ("added", "user", "", "two"),
        ("added", "answer", "", "TWO"),
        ("removed", "system", "Be brief.", ""),
        ("removed", "user", "bye", ""),
        ("removed", "answer", "BYE", ""),
    ]


def test_another_image_is_a_change(command, chat, provider):
    provider.respond = lambda conversation: "A pet."
    for pet in "cat", "dog":
        chat(f"{pet}.jsonl", [{"type": "image_url", "image_url": {"url": f"https://x/{pet}"}}])
    [change] = changes(command("diff", "cat.jsonl", "dog.jsonl", "--json"))
    assert change[2:] == ("https://x/cat", "https://x/dog")


def test_other_traffic_is_compared_too(command, network, provider):
    for name, status, order in ("a", 200, 17), ("b", 404, 18):
        provider.queue(Raw(status, {"id": f"plan-{name}", "created": time.time()}))
        with use_cassette(f"{name}.jsonl", "record"):
            httpx.post("https://shop.example/orders", json={"order": {"id": order}})
    status, order, (_, _, old, new) = changes(command("diff", "a.jsonl", "b.jsonl", "--json"))
    assert (status, order) == (
        ("changed", "status", "200", "404"),
        ("changed", "order.id", "17", "18"),
    )
    assert old.replace("plan-a", "plan-b") == new


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_git_revision_is_the_old_side(command, chat, provider, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    provider.respond = lambda conversation: "Yes."
    for name in "t/same", "t/é[1]", "t/sub/gone":
        chat(f"{name}.jsonl", "Tea?")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in ["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Record"]:
        subprocess.run(["git", *arguments], check=True)
    chat("t/é[1].jsonl", "Coffee?", mode="fresh")
    chat("t/added.jsonl", "Milk?")
    shutil.rmtree(tmp_path / "t/sub")
    one = command("diff", "t/é[1].jsonl", "--rev", "HEAD", "--json")
    assert changes(one) == [("changed", "user", "Tea?", "Coffee?")]
    states = [
        [c["state"] for c in e["calls"]] for e in command("diff", "--rev=HEAD", "--json").json
    ]
    assert states == [["added"], [], ["removed"], ["changed"]]
    for revision in "no-such-branch", "--output=x":
        printed = command("diff", f"--rev={revision}")
        assert (printed.status, revision in printed.err) == (2, True)


def test_diff_and_accept_say_when_there_is_no_new_recording(command, chat):
    chat("a.jsonl", "Hi")
    for name in "diff", "accept":
        assert command(name).out == "No cassette has a .new recording.\n"
        printed = command(name, "a.jsonl")
        assert (printed.status, "a.jsonl has no .new recording" in printed.err) == (2, True)


@pytest.fixture
def renewed(chat):
    def renew(name):
        chat(name, "Old")
        path = chat(name, "New", mode="fresh", fail=True)
        return path.with_name(path.name + ".new")

    return renew


@pytest.mark.parametrize("argument", ["a.jsonl", "a.jsonl.new", "."])
def test_accept_moves_the_new_recording_as_it_is(command, chat, renewed, network, argument):
    new = renewed("a.jsonl")
    data = new.read_bytes()
    printed = command("accept", argument)
    assert (printed.status, printed.out.splitlines()[0]) == (0, "Accepted a.jsonl [unfinished]")
    assert (new.exists(), new.with_suffix("").read_bytes()) == (False, data)
    network.unplug()
    chat("a.jsonl", "New", mode="replay")


@pytest.mark.parametrize("data", [b"", b'{"v":1,"type":"call","key":{"con'])
def test_accept_never_replaces_a_cassette_with_an_empty_one(command, renewed, data):
    good, bad = renewed("a.jsonl"), renewed("b.jsonl")
    bad.write_bytes(data)
    assert command("accept", good, bad).status == 2
    assert good.exists()
    assert b"Old" in bad.with_suffix("").read_bytes()


@pytest.mark.parametrize("home", ["test_x", "conftest"])
def test_a_wide_fixture_is_accepted_with_its_tests(command, renewed, home):
    fixture = renewed(f"t/cassettes/{home}/fixture@agent.jsonl")
    test = renewed("t/cassettes/test_x/test_a.jsonl")
    stranger = renewed("u/cassettes/test_y/test_b.jsonl")
    for one, other in (fixture, test), (test, fixture):
        printed = command("accept", one)
        assert (printed.status, one.exists()) == (2, True)
        assert printed.err.endswith(f"{other.name}\n")
    assert command("accept", stranger).status == 0
    assert "Tests quote their fixtures' answers" in command("accept", "t").out
    assert not fixture.exists()


def test_a_plugins_fixture_reaches_the_whole_project(command, renewed):
    fixture = renewed("t/plugins/cassettes/llm/fixture@agent.jsonl")
    test = renewed("t/cassettes/test_x/test_a.jsonl")
    for one in fixture, test:
        assert (command("accept", one).status, one.exists()) == (2, True)


def test_alone_parts_a_fixture_from_its_tests(command, renewed):
    fixture, test = (renewed(f"cassettes/test_x/{name}.jsonl") for name in ("fixture@a", "test_a"))
    assert len(command("accept", test, "--alone", "--json").json) == 1
    assert (fixture.exists(), test.exists()) == (True, False)
