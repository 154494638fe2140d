"""Updates of tests that use services with state."""

import textwrap

import pytest

from tests.support.provider import error
from tests.support.services import Services

NO_PROOF = "-oagent_replay_prove=false"
HTTP = """
def send(method, url, text=None):
    return httpx.request(method, f"http://{url}", content=text, verify=False).json()

def sandbox():
    return "box.test/sandboxes/" + send("POST", "box.test/sandboxes")["id"]
"""


@pytest.fixture
def services(provider):
    provider.routes = Services()
    return provider.routes


@pytest.fixture
def stateful(project, services):
    return lambda source: project(HTTP + textwrap.dedent(source))


def test_what_is_read_back_is_what_was_written_today(stateful, services):
    it = stateful("""
        def test_store():
            send("GET", "other.test/kv/a"), send("PUT", "other.test/kv/a", "same")
            text = chat("Write")
            send("PUT", "store.test/kv/a", text)
            assert send("GET", "store.test/kv/a")["value"] == text
            ask("unchanged")
        """)
    it.update(pays=6)
    services.heard.clear()
    it.update(pays=3, tone="terse").assert_outcomes(passed=1, rerun=0)
    assert services.heard == ["PUT store.test/kv/a", "GET store.test/kv/a"]
    assert it.counts() == {"test_store": 6}
    it.offline(tone="terse").assert_outcomes(passed=1)


SANDBOX = """
    @pytest.mark.parametrize("n", range(2))
    def test_code(n):
        ask("unchanged")
        box = sandbox()
        try:
            code = chat(f"Code {n}")
            assert send("POST", box, code) == {"runs": [code]}
            assert not word("bug")
        finally:
            send("DELETE", box)
    """


@pytest.mark.parametrize(
    "flags", [["--agent-replay-update"], ["--record"]], ids=["update", "record"]
)
def test_a_sandbox_is_made_anew_and_the_first_attempt_sends_it_nothing(stateful, services, flags):
    it = stateful(SANDBOX)
    it.run("--agent-replay", pays=10)
    result = it.run(*flags, pays=8, tone="terse").assert_outcomes(passed=2, rerun=2)
    assert "2 tests: ran again with box.test live" in result.output
    if "--record" not in flags:
        assert "along with the other calls to box.test\n  6 calls in 2 tests" in result.output
    assert "would follow" not in result.output
    assert "did not update" not in result.output
    assert not services.things
    assert set(it.counts().values()) == {9 if "--record" in flags else 5}
    it.offline(tone="terse").assert_outcomes(passed=2)
    assert it.passes_check()


def test_a_test_that_fails_with_its_service_live_is_reported_and_not_paid_for_again(stateful):
    it = stateful(SANDBOX)
    it.update("-k0", pays=5)
    before = it.cassettes()
    result = it.update("-k0", "--junitxml=out.xml", pays=4, tone="terse", bug="1")
    result.assert_outcomes(failed=1, rerun=1)
    assert 'assert not word("bug")' in result.output
    assert (it.suite.root / "out.xml").read_text().count("<failure") == 1
    assert it.cassettes() == before
    it.update("-k0", pays=0, tone="terse").assert_outcomes(passed=1)
    assert it.counts() == {"test_code[0]": 5}
    it.offline("-k0", tone="terse").assert_outcomes(passed=1)


def test_a_first_recording_that_failed_and_cleaned_up_gets_a_new_sandbox(stateful):
    it = stateful(SANDBOX)
    it.run("--agent-replay", "-k0", pays=5, bug="1").assert_outcomes(failed=1)
    it.run("--agent-replay", "-k0", pays=4, tone="terse").assert_outcomes(passed=1)
    it.offline("-k0", tone="terse").assert_outcomes(passed=1)


TWO_SERVICES = """
    def test_both():
        first, second = "first.test/kv/a", "second.test/kv/a"
        send("PUT", "idle.test/kv/a", "same"), send("PUT", "idle.test/kv/b", "same")
        send("POST", first, word("start", "a")), send("POST", second, "a")
        send("POST", first, word("middle", "b")), send("POST", second, word("other", "b"))
        written = word("start", "a") + word("middle", "b") + "c"
        assert send("POST", first, "c") == {"value": written}
        send("PUT", "later.test/kv/a", "same"), send("PUT", "later.test/kv/b", "same")
    """


@pytest.mark.parametrize("flag", ["--agent-replay-update", "--record"])
@pytest.mark.parametrize("edit", ["middle", "start"], ids=["in a rerun", "in the first attempt"])
def test_a_service_hears_its_writes_once_though_another_stops_the_test(
    stateful, services, flag, edit
):
    it, words = stateful(TWO_SERVICES), {edit: "new", "other": "new"}
    it.update(NO_PROOF, pays=9)
    services.values.clear(), services.heard.clear()
    it.run(flag, NO_PROOF, pays=5, **words).assert_outcomes(passed=1)
    assert sorted(services.heard) == ["POST first.test/kv/a"] * 3 + ["POST second.test/kv/a"] * 2
    it.offline(**words).assert_outcomes(passed=1)
    assert it.passes_check()


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("sandbox()", 'send("DELETE", box)'),
        ('f"box.test/kv/{uuid.uuid4()}"', 'assert send("GET", box)["value"]'),
        ('"box.test/kv/a"', 'send("DELETE", box)'),
    ],
    ids=["cleaned up", "named anew in each attempt", "changed from its first write"],
)
def test_so_does_one_whose_state_ends_with_the_attempt(stateful, services, start, end):
    it = stateful(f"""
        import uuid

        def test_both():
            send("PUT", "idle.test/kv/a", "same"), send("PUT", "idle.test/kv/b", "same")
            box = {start}
            try:
                send("POST", box, word("code", "old"))
                send("POST", "log.test/kv/a", "a"), send("POST", "log.test/kv/a", word("code"))
            finally:
                {end}
        """)
    calls = 6 + (start == "sandbox()")
    it.update(NO_PROOF, pays=calls)
    it.update(NO_PROOF, pays=calls - 2, code="new").assert_outcomes(passed=1, rerun=1)
    assert not services.things
    it.offline(code="new").assert_outcomes(passed=1)


def test_a_store_is_resumed_after_a_sandbox_has_stopped_its_rerun(stateful):
    it = stateful("""
        def test_both():
            send("POST", "log.test/kv/a", "a"), send("POST", "log.test/kv/a", word("edit"))
            box = sandbox()
            send("POST", box, word("edit")), send("DELETE", box), send("POST", "log.test/kv/a", "z")
        """)
    it.update(NO_PROOF, pays=6)
    it.update(NO_PROOF, pays=6, edit="new").assert_outcomes(passed=1)


def test_a_service_is_recorded_anew_if_it_quotes_one_that_went_live_later(stateful, services):
    it = stateful("""
        def test_both():
            box = sandbox()
            send("PUT", "log.test/kv/a", "a"), send("PUT", "log.test/kv/b", word("edit") + box)
            send("POST", box, word("edit"))
            assert send("GET", "log.test/kv/b")["value"] == word("edit") + box
        """)
    it.update(NO_PROOF, pays=5)
    services.things.clear()
    it.update(NO_PROOF, pays=7, edit="new").assert_outcomes(passed=1)
    assert list(services.things.values()) == [["new"]]
    it.offline(edit="new").assert_outcomes(passed=1)


def test_a_wide_fixtures_sandbox_is_renewed_with_all_its_tests_or_not_at_all(stateful, services):
    it = stateful("""
        @pytest.fixture(scope="module")
        def box():
            ask("set up")
            yield (box := sandbox())
            send("DELETE", box)

        def test_unchanged(box):
            assert "runs" in send("POST", box, ask("same"))

        def test_changed(box):
            assert "runs" in send("POST", box, chat("Code"))
        """)
    it.update(pays=7)
    before = it.cassettes()
    alone = it.update("-k", "test_changed", pays=1, tone="terse").assert_outcomes(failed=1)
    assert "To pay only for what changed: pytest --agent-replay-update test_x.py\n" in alone.output
    assert it.cassettes() == before
    it.update("-n2", pays=4, tone="terse").assert_outcomes(passed=2, rerun=1)
    assert sorted(it.counts().values()) == [2, 2, 3]
    assert not services.things
    it.offline(tone="terse").assert_outcomes(passed=2)


def test_a_recorded_function_reads_anew_and_keeps_its_model_call(stateful):
    it = stateful("""
        @recorded
        def load():
            ask("unchanged")
            return send("GET", "store.test/kv/a")["value"]

        def test_store():
            send("PUT", "store.test/kv/a", word("text", "old"))
            assert load() == word("text", "old")
        """)
    it.update(pays=3)
    it.update(pays=2, text="new").assert_outcomes(passed=1)
    assert it.counts() == {"test_store": 4}
    it.offline(text="new").assert_outcomes(passed=1)


def test_a_write_that_another_thread_no_longer_makes_is_a_miss_that_an_update_mends(
    stateful, services
):
    it = stateful("""
        from concurrent.futures import ThreadPoolExecutor

        def test_store():
            keys = word("keys", "ab")
            with ThreadPoolExecutor(1) as pool:
                list(pool.map(lambda key: send("PUT", f"store.test/kv/{key}", "set"), keys))
            assert (send("GET", "store.test/kv/b")["value"] == "set") == ("b" in keys)
        """)
    it.update(pays=3)
    services.values.clear()
    missed = it.offline(keys="a").assert_outcomes(failed=1)
    assert "Recorded call 2 may have written to store.test, and was not made" in missed.output
    it.update(pays=2, keys="a").assert_outcomes(passed=1)
    it.offline(keys="a").assert_outcomes(passed=1)


def test_a_providers_files_and_conversations_are_made_anew(project, provider, services):
    it = project("""
        from openai import OpenAI

        def test_file():
            client = OpenAI()
            client.responses.create(model="gpt-4o", input="unchanged")
            file = client.files.create(file=("a.txt", b"text"), purpose="user_data")
            parts = [{"type": "input_file", "file_id": file.id}]
            parts += [{"type": "input_text", "text": word("q")}]
            client.responses.create(model="gpt-4o", input=[{"role": "user", "content": parts}])
            client.files.delete(file.id)

        def test_conversation():
            client = OpenAI()
            made = client.conversations.create()
            for text in "first", "second" + word("q"), "third":
                client.responses.create(model="gpt-4o", input=text, conversation=made.id)

        def test_a_file_that_no_changed_call_names():
            client = OpenAI()
            client.files.create(file=("a.txt", b"text"), purpose="user_data")
            client.responses.create(model="gpt-4o", input="about nothing" + word("q"))
        """)
    it.update(pays=10)
    services.things.clear()
    it.update(pays=8, q="?").assert_outcomes(passed=3, rerun=2)
    assert list(services.things.values()) == [["first", "second?", "third"]]
    it.offline(q="?").assert_outcomes(passed=3)


def test_answers_that_a_provider_has_lost_are_asked_anew_and_no_others(project, provider):
    it = project("""
        def test_chain():
            ask("at another address")
            last = {}
            for text in "first", "second" + word("q"):
                body = {"model": "gpt-4o", "input": text, **last}
                answer = httpx.post("http://api.example.test/v1/responses", json=body, verify=False)
                last = {"previous_response_id": answer.raise_for_status().json()["id"]}
        """)
    it.update(pays=3)
    it.update(pays=1, q="?").assert_outcomes(passed=1, rerun=0)
    provider.queue(error(404, "Previous response not found."))
    it.update(pays=3, q="!").assert_outcomes(passed=1, rerun=1)
    assert it.counts() == {"test_chain": 3}
    it.update(pays=1, q=".").assert_outcomes(passed=1, rerun=0)
    it.offline(q=".").assert_outcomes(passed=1)


def test_a_changed_conversation_over_a_websocket_is_held_anew(project):
    it = project("""
        import threading
        from websockets.sync.client import connect
        from websockets.sync.server import serve

        def add_up(connection):
            heard = ""
            for message in connection:
                connection.send(heard := heard + message)

        @pytest.mark.agent_replay(record_hosts=["127.0.0.1"])
        def test_talk():
            ask("unchanged")
            with serve(add_up, "127.0.0.1", 0) as server:
                threading.Thread(target=server.serve_forever, daemon=True).start()
                with connect(f"ws://127.0.0.1:{server.socket.getsockname()[1]}") as talk:
                    talk.send("a"), talk.recv(), talk.send(word("last", "b"))
                    assert talk.recv() == "a" + word("last", "b")
        """)
    it.update(pays=1).assert_outcomes(passed=1)
    it.update(pays=0, last="c").assert_outcomes(passed=1, rerun=1)
    assert it.counts() == {"test_talk": 4}
    it.offline(last="c").assert_outcomes(passed=1)


SERVER = """
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel
from typing import Annotated

server, items = MCPServer("list"), []

class Name(BaseModel):
    name: str

def ask_name() -> Elicit[Name]:
    return Elicit("Who?", Name)

@server.tool()
def add_item(item: str) -> str:
    items.append(item)
    return "added"

@server.tool()
def list_items() -> str:
    return ", ".join(items)

@server.tool()
def greet(who: Annotated[Name, Resolve(ask_name)]) -> str:
    return f"Hello, {who.name}"

server.run()
"""


def test_an_mcp_server_hears_the_whole_sequence(project):
    pytest.importorskip("mcp")
    it = project("""
        import asyncio, sys
        from mcp import Client, StdioServerParameters
        from mcp.types import ElicitResult

        async def reply(context, params):
            return ElicitResult(action="accept", content={"name": word("name", "Ada")})

        async def visit(*calls):
            server = StdioServerParameters(command=sys.executable, args=["server.py"])
            async with Client(server, elicitation_callback=reply) as client:
                return [(await client.call_tool(*call)).content[0].text for call in calls]

        def test_list():
            ask("unchanged")
            calls = [("add_item", {"item": "tea"})] + [("list_items", {})] * bool(word("name"))
            assert asyncio.run(visit(*calls))[1:] == ["tea"] * bool(word("name"))

        def test_greeting():
            assert asyncio.run(visit(("greet", {}))) == ["Hello, " + word("name", "Ada")]
        """)
    it.suite.write("server.py", SERVER)
    it.suite.write("pytest.ini", "[pytest]\nagent_replay_mcp = server.py\n")
    it.update(pays=1).assert_outcomes(passed=2)
    it.update(pays=0, name="Bob").assert_outcomes(passed=2, rerun=2)
    (it.suite.root / "server.py").write_text("raise SystemExit(1)")
    assert "without making" not in it.offline(name="Bob").assert_outcomes(passed=2).output


def test_an_estimate_counts_the_calls_that_a_service_must_hear_again(stateful):
    it = stateful("""
        def test_edited():
            box = sandbox()
            httpx.post(f"http://{box}", json={"run": "it", "code": word("code", "old")})
            send("DELETE", box)
            send("GET", "other.test/kv/a")

        def test_quoting():
            box = sandbox()
            send("POST", box, chat("Code")), send("DELETE", box)
        """)
    it.update("-oagent_replay_prove=false", pays=8)
    output = it.offline("--agent-replay-estimate", code="new").output
    assert "along with the other calls to box.test\n  2 calls in 1 test" in output
    assert "an update would make 3 calls in 1 test" in output
    assert "no old answer" not in output
    output = it.offline("--agent-replay-estimate", tone="terse").output
    assert "an update would make 1 call in 1 test" in output
    assert "with those, it is 4 calls in 1 test" in output
