"""gRPC and Rust pass the mock network too, so here they get loopback addresses only."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_agentreplay import AgentReplayWarning, CassetteMiss, use_cassette

KINDS = ["unary_unary", "unary_stream", "stream_unary", "stream_stream"]


@pytest.fixture
def server():
    import grpc

    def handler(kind):
        def answer(request, context):
            server.calls += 1
            return iter([b"pong"]) if kind.endswith("stream") else b"pong"

        return getattr(grpc, f"{kind}_rpc_method_handler")(answer)

    handlers = grpc.method_handlers_generic_handler("Model", {k: handler(k) for k in KINDS})
    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool, [handlers])
        server.address, server.calls = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}", 0
        server.start()
        yield server
        server.stop(0).wait()


def start(channel, kind):
    request = iter([b"ping"]) if kind.startswith("stream") else b"ping"
    return getattr(channel, kind)(f"/Model/{kind}")(request)


def call(address, kind):
    import grpc

    with grpc.insecure_channel(address) as channel:
        reply = start(channel, kind)
        return b"".join(reply) if kind.endswith("stream") else reply


def call_async(address, kind):
    import grpc

    async def main():
        async with grpc.aio.insecure_channel(address) as channel:
            reply = start(channel, kind)
            return b"".join([r async for r in reply]) if kind.endswith("stream") else await reply

    return asyncio.run(main())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("send", [call, call_async])
def test_grpc_warns_while_recording_and_is_refused_on_replay(server, tmp_path, send, kind):
    def cassette(mode):
        return use_cassette(tmp_path / "calls.jsonl", mode, record_hosts=[server.address])

    with pytest.warns(AgentReplayWarning, match="will refuse .* by gRPC"), cassette("record"):
        assert send(server.address, kind) == b"pong"
    with pytest.raises(CassetteMiss, match=f"(?s){server.address}.*gRPC"), cassette("replay"):
        send(server.address, kind)
    assert server.calls == 1


def test_a_grpc_stub_that_was_built_earlier_is_refused_too(server, tmp_path):
    import grpc

    with grpc.insecure_channel(server.address) as channel:
        stub = channel.unary_unary("/Model/unary_unary")
        for method in "__call__", "future", "with_call":
            cassette = use_cassette(tmp_path / "c.jsonl", "replay", record_hosts=[server.address])
            with pytest.raises(CassetteMiss), cassette:
                getattr(stub, method)(b"ping")
    assert server.calls == 0


def test_the_tests_own_grpc_server_is_left_alone(server, tmp_path):
    with use_cassette(tmp_path / "calls.jsonl", "replay"):
        assert call(server.address, "unary_unary") == b"pong"


RUST = """
    import asyncio, os, litellm, pytest

    def ask():
        call = litellm.anthropic.messages.acreate(
            model="anthropic/claude-haiku-4-5", max_tokens=9, api_base=os.environ["PROVIDER"],
            messages=[{"role": "user", "content": "Hello"}],
        )
        return asyncio.run(call)["content"][0]["text"]

    def test_refused():
        assert "Hello" in ask()

    def test_counting_tokens_needs_no_download():
        assert litellm.token_counter("gpt-4o", text="Hello there") == 2
"""


def test_litellms_rust_client_warns_while_recording_and_is_refused_on_replay(suite, provider):
    suite.write("test_x.py", RUST)
    recording = suite.run("--record", env={"PROVIDER": provider.url}).assert_outcomes(passed=2)
    assert "Replay will refuse the connection to 127.0.0.1 by litellm's Rust" in recording.output
    replay = suite.run_unplugged("--replay", env={"PROVIDER": provider.url})
    assert "It comes from litellm's Rust client" in replay.output
    replay.assert_outcomes(passed=1, failed=1)
    assert recording.lookups == replay.lookups == []
