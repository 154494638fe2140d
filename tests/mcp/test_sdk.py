"""The real `mcp` package as the client, over standard input and over HTTP."""

import asyncio
import json
import shutil
import sys
import threading
import time
from pathlib import Path

import httpx2
import pytest
import uvicorn

pytest.importorskip("mcp")

from mcp import Client, StdioServerParameters
from mcp.types import CreateMessageResult, Implementation, TextContent

from pytest_agentreplay import CassetteMiss, use_cassette
from tests.mcp.sdk_server import server as shop
from tests.support.notices import noticed
from tests.support.provider import Raw

pytestmark = [
    pytest.mark.subprocess,
    pytest.mark.filterwarnings("ignore:.*deprecated"),  # Sampling is, and servers still use it.
]
HERE = Path(__file__).parent


async def sample(context, params):
    content = TextContent(type="text", text="buy now")
    return CreateMessageResult(role="assistant", content=content, model="m")


async def visit(server, mode, *, is_shifted=False):
    """A shifted visit has other ids, and another version."""
    seen = []

    async def note(progress, total, message):
        seen.append(message)

    async def call(tool, **arguments):
        result = await client.call_tool(tool, arguments, progress_callback=note)
        seen.append(result.content[0].text)

    about = Implementation(name="tests", version=str(is_shifted))
    async with Client(server, mode=mode, sampling_callback=sample, client_info=about) as client:
        await client.list_tools()
        if not is_shifted:
            seen.append((await client.read_resource("shop://hours")).contents[0].text)
        await call("ticket")
        await call("ticket")
        await asyncio.gather(call("pack", order=1, seconds=0.4), call("pack", order=2, seconds=0))
        if mode == "legacy":
            await call("slogan")
        else:
            async with client.listen(tools_list_changed=True) as changes:
                await call("restock")
                seen.append(type(await anext(changes)).__name__)
    return seen


@pytest.mark.parametrize(
    ("mode", "last"), [("legacy", ["BUY NOW"]), ("auto", ["restocked", "ToolsListChanged"])]
)
def test_both_eras_of_the_protocol_replay_without_the_server(path, tmp_path, mode, last):
    script = Path(shutil.copy(HERE / "sdk_server.py", tmp_path))
    server = StdioServerParameters(command=sys.executable, args=[str(script)])
    with use_cassette(path, "record", mcp="sdk_server.py"):
        live = asyncio.run(visit(server, mode))
    assert live[:3] + live[-2 - len(last) :] == ["9 to 5", "1", "2", "all of 1", "packed 1", *last]
    script.unlink()
    for is_shifted in False, True:
        with noticed() as notices, use_cassette(path, "replay", mcp="sdk_server.py"):
            seen = asyncio.run(visit(server, mode, is_shifted=is_shifted))
        assert not notices
        # The client runs its callbacks as tasks, so only their order among themselves is fixed.
        for is_progress in True, False:
            now, then = ([e for e in s if (" of " in e) == is_progress] for s in (seen, live))
            assert now == then[is_shifted and not is_progress :]


def test_a_server_that_the_setting_does_not_name_is_left_alone(path, server):
    async def count():
        async with Client(StdioServerParameters(command=server[0], args=server[1:])) as client:
            return (await client.call_tool("count")).content[0].text

    with use_cassette(path, "replay", mcp="another"):
        assert asyncio.run(count()) == "1"


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_over_http_the_ids_and_the_clients_version_are_todays(path, mode):
    app = uvicorn.Config(shop.streamable_http_app(), port=0, log_config=None, ws="none")
    thread = threading.Thread(target=(http := uvicorn.Server(app)).run)
    thread.start()
    try:
        while not http.started and thread.is_alive():
            time.sleep(0.01)
        url = f"http://127.0.0.1:{http.servers[0].sockets[0].getsockname()[1]}/mcp"
        with use_cassette(path, "record", record_hosts="127.0.0.1"):
            live = asyncio.run(visit(url, mode))
    finally:
        http.should_exit = True
        thread.join()
    with use_cassette(path, "replay", record_hosts="127.0.0.1"):
        seen = asyncio.run(visit(url, mode, is_shifted=True))
    assert seen[:2] == live[1:3]
    assert sorted(seen) == sorted(live[1:])


def post(url, method, number):
    return httpx2.post(url, json={"jsonrpc": "2.0", "id": number, "method": method})


def test_only_the_id_changes_in_an_answer(path, provider, network):
    body = '{ "result": {"id": 1, "n": 1.10}, "jsonrpc": "2.0", "id" : %s }'
    provider.routes["/mcp"] = Raw(body=(body % 1).encode())
    with use_cassette(path, "record"):
        post("https://tools.example/mcp", "tools/list", 1)
    with use_cassette(path, "replay") as replay:
        answer = post("https://tools.example/mcp", "tools/list", "long")
        assert answer.text == replay.calls[0].response.body.decode() == body % json.dumps("long")


@pytest.mark.parametrize(
    ("url", "method"),
    [
        ("https://chain.example/rpc", "eth_blockNumber"),
        ("https://tools.example/messages/?session_id=7", "tools/list"),
    ],
    ids=["other JSON-RPC", "answered in another stream"],
)
def test_an_id_is_matched_where_it_cannot_be_replaced(path, network, url, method):
    with use_cassette(path, "record"):
        post(url, method, 1)
    with pytest.raises(CassetteMiss, match="id 1 → 2"), use_cassette(path, "replay"):
        post(url, method, 2)
