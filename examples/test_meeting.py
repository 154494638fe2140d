import asyncio

import pytest
from meeting import local_times


@pytest.mark.agent_replay(mcp=["mcp-server-time"])
def test_each_guest_gets_the_time_in_their_own_zone():
    times = asyncio.run(local_times("09:00", "Africa/Nairobi", ["Asia/Kolkata", "Asia/Tokyo"]))
    assert times == {"Asia/Kolkata": "11:30", "Asia/Tokyo": "15:00"}
