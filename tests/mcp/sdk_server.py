"""An MCP server that is built on the `mcp` package."""

import itertools

import anyio
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import SamplingMessage, TextContent

server, numbers = MCPServer("shop"), itertools.count(1)


@server.tool()
def ticket() -> int:
    return next(numbers)


@server.tool()
async def pack(order: int, seconds: float, context: Context) -> str:
    await context.report_progress(1, 2, f"half of {order}")
    await anyio.sleep(seconds)
    await context.report_progress(2, 2, f"all of {order}")
    return f"packed {order}"


@server.tool()
async def restock(context: Context) -> str:
    await context.notify_tools_changed()
    return "restocked"


@server.tool()
async def slogan(context: Context) -> str:
    question = SamplingMessage(role="user", content=TextContent(type="text", text="A slogan?"))
    answer = await context.session.create_message([question], max_tokens=9)
    return answer.content.text.upper()


@server.resource("shop://hours")
def hours() -> str:
    return "9 to 5"


if __name__ == "__main__":
    server.run()
