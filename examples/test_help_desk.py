import pytest
from help_desk import stream_reply

pytestmark = pytest.mark.agent_replay


def test_the_reply_arrives_in_pieces_and_follows_the_policy():
    pieces = list(stream_reply("How many days do I have to return an item?"))
    assert len(pieces) > 1
    assert "45 days" in "".join(pieces)
