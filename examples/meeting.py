"""A meeting planner whose clock is a published MCP server, `mcp-server-time`."""

import json

from mcp import Client, StdioServerParameters

CLOCK = StdioServerParameters(command="mcp-server-time", args=["--local-timezone", "UTC"])


async def local_times(time: str, zone: str, guests: list[str]) -> dict[str, str]:
    """For a meeting at `time` in `zone`, the time in the zone of each guest."""
    times = {}
    async with Client(CLOCK) as clock:
        for guest in guests:
            arguments = {"source_timezone": zone, "time": time, "target_timezone": guest}
            result = await clock.call_tool("convert_time", arguments)
            if result.is_error:
                raise ValueError(result.content[0].text)
            times[guest] = json.loads(result.content[0].text)["target"]["datetime"][11:16]
    return times
