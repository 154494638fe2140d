"""An agent of the OpenAI Agents SDK, whose tools are an MCP server's."""

from pathlib import Path

from tests.support.provider import ToolCall

TEST = """
import asyncio
import sys

from agents import Agent, Runner
from agents.mcp import MCPServerStdio

async def run():
    params = {"command": sys.executable, "args": ["sdk_server.py"]}
    async with MCPServerStdio(params, client_session_timeout_seconds=120) as shop:
        agent = Agent(name="clerk", model="gpt-4o-mini", mcp_servers=[shop])
        return (await Runner.run(agent, "Take two tickets.")).final_output

def test_agent(agent_replay):
    assert "2" in asyncio.run(run())
    assert [tool.name for tool in agent_replay.tool_calls] == ["ticket", "ticket"]
"""


def test_an_agents_tool_loop_replays_without_its_server(suite, provider):
    suite.write("sdk_server.py", (Path(__file__).parents[2] / "mcp/sdk_server.py").read_text())
    suite.write("pytest.ini", "[pytest]\nagent_replay_mcp = sdk_server.py\n")
    suite.write("test_x.py", TEST)
    provider.respond = lambda chat: (
        ToolCall("ticket", {}) if len(chat.tool_results) < 2 else str(chat.tool_results[-1])
    )
    suite.run("--record").assert_outcomes(passed=1)
    elsewhere = suite.copy_to("elsewhere")
    (elsewhere.root / "sdk_server.py").unlink()
    elsewhere.run_unplugged("--replay").assert_outcomes(passed=1)
