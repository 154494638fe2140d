import json
import os
import shutil
import subprocess
import sys
import threading
from dataclasses import asdict

import anthropic
import httpx
import openai
import pytest
from websockets.sync.client import connect
from websockets.sync.server import serve

from pytest_agentreplay import recorded, use_cassette
from tests.support.command import shown
from tests.support.provider import DROP, ToolCall, error


def test_a_conversation_shows_each_turn_once(command, chat, provider):
    provider.queue(ToolCall("find_order", {"id": 17}), "It has\nshipped.", "Welcome.")
    tools = [{"type": "function", "function": {"name": "find_order", "parameters": {}}}]
    printed = command("show", chat("a.jsonl", "Where is 17?", "Thanks", tools=tools))
    url = "gpt-4o  POST https://api.openai.com/v1/chat/completions"
    usage = "  usage     10 tokens in, 5 out, $0.000075"
    assert printed.out.splitlines()[1:] == [
        *["", f"#1 {url}", "  options   tools=[find_order]", "  system    Be brief."],
        *["  user      Where is 17?", '  assistant → find_order({"id": 17})', usage],
        *["", f"#2 {url}", "  history   3 earlier messages", "  tool      shipped"],
        *["  assistant It has", "            shipped.", usage],
        *["", f"#3 {url}", "  history   5 earlier messages", "  user      Thanks"],
        *["  assistant Welcome.", usage],
        *["", "Total: 3 calls, 30 tokens in, 15 out, $0.000225"],
    ]
    assert command("show", "a.jsonl", "--full").out.count("Where is 17?") == 3


def test_a_stream_is_joined_and_json_has_the_same_facts(command, chat, provider):
    provider.queue("One long streamed answer.")
    [shown] = command("show", "--json", chat("a.jsonl", "Hi", stream=True)).json
    [call] = shown["calls"]
    assert (call["model"], call["text"]) == ("gpt-4o", "One long streamed answer.")
    assert [message["role"] for message in call["messages"]] == ["system", "user"]
    assert shown["finished"]


def test_a_question_that_is_asked_again_is_not_folded(command, chat, provider):
    provider.queue("Sure?", "Sure?", "Sure?")
    assert command("show", chat("a.jsonl", "yes", "yes", "yes")).out.count("user      yes") == 3


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("arguments", [["show"], ["show", "--json"], ["diff", "b.jsonl"]])
def test_recorded_text_stays_text(command, chat, monkeypatch, arguments, colour):
    chat("a.jsonl", "\x1b]0;title\x07\x9b2J\u202e[bold]x[/nothing] :smile:")
    chat("b.jsonl", "Hi")
    if colour:
        monkeypatch.setenv("FORCE_COLOR", "1")
    out = command(*arguments, "a.jsonl").out
    assert "[bold]x[/nothing] :smile:" in out
    assert not any(code in out for code in ("\x1b]", "\x07", "\x9b", "\u202e"))


def test_errors_other_traffic_and_marks_are_shown(command, network, provider, tmp_path):
    provider.queue(error(429, "slow down"), DROP)
    with use_cassette("a.jsonl", "record"):
        httpx.post("https://shop.example/orders?page=2", json={"id": 17})
        with pytest.raises(httpx.TransportError):
            httpx.get("https://shop.example/stock")
    first, second, *_ = (tmp_path / "a.jsonl").read_text().splitlines()
    drifted = json.dumps(json.loads(first) | {"drifted": True})
    (tmp_path / "a.jsonl").write_text(f"{drifted}\n{second}\n{{torn")
    printed = command("show", "a.jsonl")
    assert "#1 POST https://shop.example/orders?page=2  429 [drifted] [provisional]" in printed.out
    assert '  request   {"id": 17}' in printed.out
    assert "slow down" in printed.out
    assert "stock  RemoteProtocolError" in printed.out
    assert "[unfinished]" in printed.out
    assert (printed.status, "a.jsonl:3: skipped a torn line" in printed.err) == (0, True)
    assert command("stats", "--json").json["total"]["drifted"] == 1


def test_calls_are_nested_in_the_function_that_made_them(command, network):
    @recorded
    def stock(item):
        return httpx.get(f"https://shop.example/{item}").status_code

    with use_cassette("a.jsonl", "record") as replay:
        stock("nails")
        with pytest.raises(ValueError, match="literal"):
            recorded(lambda text: int(text), name="parse")("x")
        replay.window("2024-01-01", "2024-01-02", lambda: "summed", name="daily")
    out = command("show", "a.jsonl").out
    assert "stock\n  arguments " in out
    assert "  returned  200\n\n  #2 GET https://shop.example/nails" in out
    assert '  raised    "ValueError: invalid literal' in out
    assert "#4 WINDOW daily" in out
    assert '"summed"' in out


def test_a_websocket_shows_its_messages_and_is_no_fault(command):
    def spell(connection):
        for letter in connection.recv():
            connection.send(json.dumps({"type": "text.delta", "delta": letter}))
        connection.send(b"\xff\xfe")

    with serve(spell, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}/talk"
        with use_cassette("a.jsonl", "record", record_hosts="127.0.0.1"), connect(url) as socket:
            socket.send("Hello")
            assert len(list(socket)) == 6
    out = command("show").out
    assert "    sent      Hello\n    received  text.delta: Hello\n              [2 bytes]\n" in out
    assert "[open]" not in out
    assert command("check").status == 0
    assert "left out WebSocket traffic (2)" in command("export", ".").out


def test_a_lost_part_costs_its_request_only(command, chat):
    path = chat("a.jsonl", "word " * 100)
    path.write_text("".join(path.read_text().splitlines(keepends=True)[1:]))
    printed = command("show", path)
    assert "#1 (request lost)" in printed.out
    assert "answer 1" in printed.out
    assert "has lost a part" in printed.err


def ask_anthropic(turns):
    with anthropic.Anthropic(api_key="dummy") as client:
        client.messages.create(model="m", max_tokens=len(turns), system="Be brief.", messages=turns)


def ask_responses(turns):
    with openai.OpenAI(api_key="dummy") as client:
        client.responses.create(model="m", instructions="Be brief.", input=turns)


@pytest.mark.parametrize("ask", [ask_anthropic, ask_responses])
def test_a_long_history_means_what_each_call_meant_alone(command, network, ask):
    turns = []
    with use_cassette("a.jsonl", "record") as replay:
        for number in range(1, 31):
            turns.append({"role": "user", "content": f"q{number}"})
            ask(turns)
            turns.append({"role": "assistant", "content": f"answer {number} to: q{number}"})
    for call, live in zip(shown("a.jsonl"), replay.calls, strict=True):
        meant = {name: getattr(live, name) for name in ("provider", "model", "text", "tool_calls")}
        meant |= {"messages": list(map(asdict, live.messages)), "usage": asdict(live.usage)}
        assert {name: call[name] for name in meant} == json.loads(json.dumps(meant))
    for call in command("show", "--json").json[0]["calls"][1:]:
        assert [message["text"] for message in call["messages"]] == [f"q{call['number']}"]


def test_a_long_history_is_read_again_where_its_instructions_change(network, tmp_path):
    turns = [{"role": "user", "content": f"q{number}"} for number in range(20)]
    with use_cassette(tmp_path / "a.jsonl", "record"):
        for count, system in (18, "Be brief."), (20, "Be kind."):
            body = {"model": "m", "system": system, "messages": turns[:count]}
            httpx.post("https://api.anthropic.com/v1/messages", json=body)
    calls = shown(tmp_path / "a.jsonl")
    assert [call["messages"][0]["text"] for call in calls] == ["Be brief.", "Be kind."]


def test_an_installed_dialect_and_redaction_apply(command, network, tmp_path):
    with use_cassette("a.jsonl", "record"):
        httpx.post("https://llm.example/think", json={"about": "ACME-1234"})
    (tmp_path / "acme-1.dist-info").mkdir()
    (tmp_path / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    (tmp_path / "acme-1.dist-info/entry_points.txt").write_text("[pytest11]\nacme = acme\n")
    (tmp_path / "acme.py").write_text(
        "import re, pytest_agentreplay\n"
        "def pytest_agent_replay_dialect(request, response):\n"
        "    return pytest_agentreplay.Meaning('acme', 'thinker-1', text='Hm.')\n"
        "def pytest_agent_replay_redact(text):\n"
        "    return re.findall(r'ACME-\\d+', text)\n"
    )

    def printed(name):
        program = [sys.executable, "-m", "pytest_agentreplay", name]
        return subprocess.run(program, capture_output=True, text=True, check=False).stdout

    assert "#1 thinker-1" in printed("show")
    assert "a.jsonl:1: secret" in printed("check")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_shows_a_changed_cassette_through_textconv(command, chat, tmp_path):
    def git(*arguments):
        env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.check_output(["git", *arguments], env=env, text=True)

    git("init", "-q")
    git("config", "diff.cassette.textconv", f"'{sys.executable}' -m pytest_agentreplay show")
    (tmp_path / ".gitattributes").write_text("**/cassettes/**/*.jsonl diff=cassette\n")
    git("add", chat("cassettes/test_x/a.jsonl", "Tea?"))
    chat("cassettes/test_x/a.jsonl", "Coffee?", mode="fresh")
    assert [line for line in git("diff").splitlines()[4:] if line[:1] in "+-"] == [
        "-  user      Tea?",
        "-  assistant answer 1 to: Tea?",
        "+  user      Coffee?",
        "+  assistant answer 2 to: Coffee?",
    ]


def test_stats_sums_by_file_and_by_model(command, chat, tmp_path):
    known, unknown = chat("a.jsonl", "Hi", "More"), chat("b.jsonl", "Hi", model="home-made")
    lines = [json.loads(line) for line in unknown.read_text().splitlines()]
    unknown.write_text(
        "".join(json.dumps(e | {"at": "2001-02-03T04:05:06Z"}) + "\n" for e in lines)
    )
    stats = command("stats", "--json").json
    assert [(m["model"], m["calls"], m["total_tokens"], m["cost"]) for m in stats["models"]] == [
        ("gpt-4o", 2, 30, pytest.approx(0.00015)),
        ("home-made", 1, 15, None),
    ]
    assert [each["bytes"] for each in stats["files"]] == [
        p.stat().st_size for p in (known, unknown)
    ]
    assert stats["files"][0]["age_days"] <= 1 < 8000 < stats["total"]["age_days"]
    out = command("stats").out
    assert next(line for line in out.splitlines() if "home-made" in line).split()[1:5] == [
        *["1", "10", "5", "unknown"]
    ]
    assert out.endswith("3 calls, 30 tokens in, 15 out, $0.000150+\n")
