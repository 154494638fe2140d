"""MCP servers on standard input and output, with a client and a server that a test can steer."""

import json
import os
import subprocess
import sys
import tempfile
import time

import psutil
import pytest

from pytest_agentreplay import AgentReplayError, CassetteMiss, recorded, use_cassette
from tests.mcp.plain_client import PlainClient
from tests.support import seams
from tests.support.command import main
from tests.support.in_a_child import in_a_process
from tests.support.notices import noticed

pytestmark = pytest.mark.subprocess


@pytest.fixture
def talk(path, server):
    def talk(mode, conversation, command=server, settings=None, **client):
        with (
            noticed() as talk.notices,
            use_cassette(path, mode, **settings or {}) as replay,
            PlainClient(replay.mcp(command), **client) as connected,
        ):
            return conversation(connected)

    return talk


def calls(*tools):
    return lambda client: [client.call(tool) for tool in tools]


def is_gone(pid):
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.01)
    return False


def test_a_replay_needs_no_server_and_changes_no_byte(talk, script, path):
    assert talk("record", calls("count", "count")) == ["1", "2"]
    before = path.read_bytes()
    script.unlink()
    for mode in "replay", "record":
        assert talk(mode, calls("count", "count"), settings={"all_used": True}) == ["1", "2"]
    assert path.read_bytes() == before
    assert main(["check", str(path)]) == 0


def test_ids_tokens_and_the_clients_version_are_todays(talk):
    def conversation(token):
        def run(client):
            counts = [(client.begin("count"), client.read()) for _ in range(3)]
            assert [number for number, _ in counts] == [answer["id"] for _, answer in counts]
            client.begin("work", token=token)
            said = [client.said() for _ in range(3 if token else 2)]
            return [answer["result"]["content"][0]["text"] for _, answer in counts] + said

        return run

    assert talk("record", conversation("a")) == ["1", "2", "3", "starting", "a", "work"]
    # Each id is now the one that the next equal call had.
    shifted = talk("replay", conversation("b"), first_id=2, version="2")
    assert shifted == ["1", "2", "3", "starting", "b", "work"]
    assert talk("replay", conversation(None)) == ["1", "2", "3", "starting", "work"]


def test_a_changed_argument_is_a_miss_that_the_client_cannot_swallow(talk):
    talk("record", lambda client: [client.call("count"), client.call("echo", text="one")])
    with pytest.raises(CassetteMiss) as miss:
        talk("replay", lambda client: client.call("echo", text="two"))
    assert "No recorded answer for tools/call echo to the MCP server plain_server.py" in str(
        miss.value
    )
    assert "An argument changed. The nearest is recorded call 4" in str(miss.value)
    assert 'params.arguments.text "one" → "two"' in str(miss.value)
    with pytest.raises(CassetteMiss, match=r"It is a new call\.\n"):
        talk("replay", lambda client: client.call("shout", text="one"))


def test_another_server_does_not_get_the_answers(talk):
    talk("record", calls("count"))
    with pytest.raises(CassetteMiss, match="The server changed"):
        talk("replay", calls("count"), [sys.executable, "other.py"])


def test_overlapping_calls_and_their_notifications_keep_their_order(talk):
    def conversation(*order):
        def run(client):
            for tool in order:
                client.begin(tool)
            return [client.said() for _ in range(3)]

        return run

    expected = ["release", "released", "hold"]
    assert talk("record", conversation("hold", "release")) == expected
    for order in ("hold", "release"), ("release", "hold"):
        assert talk("replay", conversation(*order)) == expected
        assert not talk.notices


def test_a_call_that_never_comes_costs_a_wait_and_a_notice(talk, monkeypatch):
    def both(client):
        return [client.begin("hold"), client.call("release"), client.said(), client.said()]

    talk("record", both)
    seams.set_patience(monkeypatch, "earlier MCP call", 0.1)
    assert talk("replay", lambda client: [client.call("hold"), client.said()]) == [
        "released",
        "hold",
    ]
    assert "did not end in its turn" in "".join(talk.notices)


def test_a_notification_between_calls_comes_between_them(talk):
    def conversation(client):
        return [client.call("later"), client.said(), client.call("count")]

    for mode in "record", "replay":
        assert talk(mode, conversation) == ["later", "afterwards", "1"]


def asked(name):
    def conversation(client):
        client.begin("ask")
        question = client.read()
        client.send(id=question["id"], result={"action": "accept", "content": {"name": name}})
        return question["params"]["message"], client.said()

    return conversation


def test_the_servers_request_replays_and_the_reply_is_matched(talk):
    for mode in "record", "replay":
        assert talk(mode, asked("Ada")) == ("Who?", "Ada")
    with pytest.raises(CassetteMiss, match=r'(?s)The reply changed.*mode="fresh"'):
        talk("replay", asked("Bob"))
    with pytest.raises(AgentReplayError, match=r'(?s)not find the state.*mode="fresh"'):
        talk("record", asked("Bob"))


def test_no_answer_comes_without_the_reply_that_it_depends_on(talk):
    talk("record", asked("Ada"))
    assert talk("replay", lambda client: (client.call("ask"), client)[1]).rest == b""


def test_a_cancelled_call_replays_and_waiting_for_it_is_a_miss(talk, monkeypatch):
    def conversation(client):
        client.send(method="notifications/cancelled", params={"requestId": client.begin("hold")})
        return client.call("count")

    assert talk("record", conversation) == talk("replay", conversation, first_id=9) == "1"
    seams.set_patience(monkeypatch, "MCP answer", 0.1)
    with pytest.raises(CassetteMiss, match="waits for an answer that was not recorded"):
        talk("replay", calls("hold"))


def test_a_resumed_job_starts_the_server_which_hears_the_handshake_and_no_old_call(
    talk, server, tmp_path
):
    log = tmp_path / "log"
    command = [*server, "--log", log]
    with pytest.raises(ZeroDivisionError):
        talk("record", lambda client: calls("first")(client) and 1 / 0, command)
    log.unlink()
    assert talk("record", calls("first", "second"), command, first_id=5) == ["first", "second"]
    assert log.read_text().split() == ["initialize", "notifications/initialized", "second"]
    assert "had not heard 1 call" in "".join(talk.notices)
    assert talk("replay", calls("first", "second"), command) == ["first", "second"]


def test_a_tool_that_failed_in_a_failing_test_is_called_again(talk, server, tmp_path):
    command = [*server, "--log", tmp_path / "log"]
    with pytest.raises(ZeroDivisionError):
        talk("record", lambda client: calls("kept", "fail")(client) and 1 / 0, command)
    talk("record", calls("kept", "fail"), command)
    heard = (tmp_path / "log").read_text().split()
    assert (heard.count("kept"), heard.count("fail")) == (1, 2)


def test_a_client_may_send_all_at_once_and_close_its_end(path, server):
    text = "\u2028é" * 200_000
    messages = [
        {"id": "a", "method": "initialize"},
        {"id": "b", "method": "tools/call", "params": {"name": "x", "arguments": {"text": text}}},
    ]
    sent = "\r\n\n".join(json.dumps({"jsonrpc": "2.0", **each}) for each in messages).encode()
    outputs = []
    for mode in "record", "replay":
        with use_cassette(path, mode) as replay:
            outputs.append(subprocess.check_output(replay.mcp(server), input=sent, timeout=30))
    assert outputs[0] == outputs[1]
    assert json.loads(outputs[0].splitlines()[1])["result"]["content"][0]["text"] == text


def test_servers_of_one_name_are_told_apart_by_how_they_were_started(path, server):
    def ask(replay, argument, region):
        with PlainClient(replay.mcp([*server, argument]), env={"REGION": region}) as client:
            return json.loads(client.call("start", REGION=1))

    starts = [("a", "north"), ("b", "north"), ("a", "south")]
    for mode, order in ("record", starts), ("replay", starts[::-1]):
        with noticed() as notices, use_cassette(path, mode) as replay:
            for argument, region in order:
                assert ask(replay, argument, region) == [[argument], {"REGION": region}]
        assert not notices
    for start, what in (("c", "north"), "arguments"), (("b", "south"), "(arguments|environment)"):
        strict = use_cassette(path, "replay")
        with pytest.raises(CassetteMiss, match=f"MCP server's {what}"), strict as replay:
            ask(replay, *start)
    with use_cassette(path, "replay", ignore=["headers.mcp-arguments"]) as replay:
        assert ask(replay, "c", "south") == [["a"], {"REGION": "south"}]


def test_secrets_in_the_arguments_and_the_environment_are_not_written(talk, server, path):
    secrets = [f"Zq{n}Lm93XbWn7Tk2Vd8Rc{n}" for n in range(8)] + ["hunter2!x", "s3cret-pw"]
    forms = [
        ["--token", "{}"],
        ["--apiKey={}"],
        ["-e", "SHOP_SECRET={}"],
        ["--header", "Authorization: Bearer {}"],
        ["{}"],
        ["https://shop.example/mcp?key={}"],
        ['{{"api_key": "{}"}}'],
        [],
        ["--password", "{}"],
        ["postgres://shop:{}@db/shop"],
    ]

    def start(mode, values):
        words = [w.format(value) for form, value in zip(forms, values, strict=True) for w in form]
        env = {"SHOP_TOKEN": values[7]}
        return talk(mode, lambda c: c.call("start", SHOP_TOKEN=1), [*server, *words], env=env)

    live = start("record", secrets)
    assert all(secret in live for secret in secrets)
    assert [secret for secret in secrets if secret in path.read_text()] == []
    # What only looks like a secret is matched. What is named as one may be another.
    others = [each if index in (4, 5, 6, 9) else "none" for index, each in enumerate(secrets)]
    assert "__REDACTED__" in start("replay", others)


def test_a_folder_that_the_server_was_given_is_todays_in_its_answers(talk, server):
    for mode in "record", "replay":
        with tempfile.TemporaryDirectory() as folder:
            assert json.loads(talk(mode, calls("start"), [*server, folder])[0])[0] == [folder]
            assert not talk.notices


def test_a_recorded_function_that_starts_a_server_has_its_calls_within_it(path, server):
    @recorded
    def count():
        with PlainClient(replay.mcp(server)) as client:
            return client.call("count")

    for mode in "record", "replay":
        with use_cassette(path, mode, all_used=True) as replay:
            assert count() == "1"


def test_a_missing_server_is_named(talk, path):
    with pytest.raises(AgentReplayError, match=r"no-such-server cannot be started: .*[Ff]ile"):
        talk("record", calls("count"), ["no-such-server"])
    assert not path.exists()


@pytest.mark.parametrize(
    ("tool", "text", "cause"),
    [
        ("die", "", "plain_server.py ended with status 3 before it had answered"),
        ("print", "Ready\x1b[0m", r"not a JSON-RPC message(?s:.*)Ready\\x1b\[0m"),
        ("print", '{"level": "info"}', "not a JSON-RPC message"),
    ],
)
def test_a_server_that_breaks_fails_the_test_and_finished_calls_are_kept(talk, tool, text, cause):
    def conversation(client):
        return client.call("count"), client.call(tool, text=text), client.call("next")

    with pytest.raises(AgentReplayError, match=cause):
        talk("record", conversation)
    assert talk("replay", calls("count")) == ["1"]
    with pytest.raises(CassetteMiss):
        talk("replay", conversation)


@pytest.mark.parametrize("ending", ["the test ends", "the stub is killed"])
def test_no_process_is_left_behind(path, server, ending):
    with use_cassette(path, "record") as replay:
        client = PlainClient(replay.mcp(server))
        pids = [client.process.pid, *map(int, client.call("spawn").split())]
        if ending == "the stub is killed":
            client.process.kill()
    with client:
        assert all(map(is_gone, pids))


def test_no_process_outlives_a_test_run_that_is_killed(path, server):
    program = f"""if True:
        from pytest_agentreplay import use_cassette
        from tests.mcp.plain_client import PlainClient
        with use_cassette({str(path)!r}, "record") as replay:
            client = PlainClient(replay.mcp({server!r}))
            print(client.process.pid, client.call("spawn"), flush=True)
            input()"""
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], cwd=root, **pipes) as run:
        pids = list(map(int, run.stdout.readline().split()))
        run.kill()
    assert len(pids) == 3
    assert all(map(is_gone, pids))
    assert '"spawn"' in path.read_text()


def test_a_command_serves_only_its_own_test(path, server):
    with use_cassette(path, "record") as replay:
        command = replay.mcp(server)
        assert replay.mcp(command) == command
    assert b"has ended" in subprocess.run(command, capture_output=True, timeout=30).stderr


@pytest.mark.parametrize("command", ["npx -y server", [], [""], ["npx", 3], None])
def test_a_command_that_is_no_list_of_strings_is_refused(path, command):
    with use_cassette(path, "record") as replay, pytest.raises(AgentReplayError, match="a list"):
        replay.mcp(command)


LAUNCHED = [
    ("/opt/venv/bin/mcp-server-git --repository .", "mcp-server-git"),
    ("python3.12 -X utf8 -m mcp_server_time", "mcp_server_time"),
    ("python ./shop/server.py", "shop/server.py"),
    ("npx -y @acme/server-files@1.2.0 /data", "@acme/server-files"),
    ("uvx --from tools==2 mcp-server-fetch", "mcp-server-fetch"),
    ("uv --directory /work run main.py", "main.py"),
    ("docker run -i --rm -e TOKEN ghcr.io/acme/server:3", "ghcr.io/acme/server"),
    ("env DEBUG=1 node /usr/lib/shop/index.js", "index.js"),
    (r"C:\Tools\shop.exe", "shop"),
]


@pytest.mark.parametrize(("command", "name"), LAUNCHED)
def test_a_server_is_named_by_what_its_launcher_runs(path, command, name):
    with pytest.raises(CassetteMiss) as miss, use_cassette(path, "replay") as replay:
        PlainClient(replay.mcp(command.split())).__exit__()
    assert f"to the MCP server {name}\n" in str(miss.value)


def test_the_commands_show_calls_as_tools(talk, path, tmp_path, capsys):
    def conversation(text):
        return lambda client: [client.call("work", text=text), client.said(), client.call("fail")]

    talk("record", conversation("old"))
    old = path.rename(tmp_path / "old.jsonl")
    talk("record", conversation("new"))

    main(["show", str(path)])
    assert (
        "#3 MCP plain_server.py tools/call work\n"
        '  tool call work({"text": "new"})\n'
        '  server    notifications/message {"level": "info", "data": "starting"}\n'
        "  result    new\n"
    ) in capsys.readouterr().out
    main(["show", "--json", str(path)])
    listed = json.loads(capsys.readouterr().out)[0]["calls"]
    assert listed[2]["tool"] == {"name": "work", "arguments": {"text": "new"}}

    main(["diff", "--json", str(old), str(path)])
    output = capsys.readouterr().out
    assert all(piece in output for piece in ['"params.arguments.text"', '"where": "result"'])

    main(["diff", "--markdown", str(old), str(path)])
    assert "params.arguments.text" in capsys.readouterr().out

    main(["report", str(path), "-o", str(tmp_path / "report.html")])
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(piece in page for piece in ['"tool call"', '"tool result"', "tools/call work"])


def test_a_command_of_a_closed_cassette_is_not_served_by_one_that_is_open(path, server):
    with use_cassette(path, "record") as outer:
        outer.mcp(server)
        with use_cassette(path.with_name("inner.jsonl"), "record") as inner:
            command = inner.mcp(server)
        assert b"has ended" in subprocess.run(command, capture_output=True, timeout=30).stderr


def test_a_stub_reaches_its_test_by_a_port_where_sockets_have_no_names(talk, monkeypatch):
    seams.listen_on_a_port(monkeypatch)
    assert talk("record", calls("count")) == talk("replay", calls("count")) == ["1"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_can_start_a_server_which_inherits_what_only_the_child_has(path, server, script):
    def work(replay, worker):
        os.environ["WORKER"] = worker
        with (
            tempfile.TemporaryDirectory() as new,
            PlainClient(replay.mcp([*server, new])) as client,
        ):
            return client.call("count")

    with use_cassette(path, "record") as replay:
        assert in_a_process("fork", work, replay, "one") == "1"
    script.unlink()
    with use_cassette(path, "replay", all_used=True) as replay:
        assert in_a_process("fork", work, replay, "two") == "1"
