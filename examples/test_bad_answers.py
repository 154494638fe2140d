"""The support agent meets answers that no model gives on demand. They are all scripted."""

import pytest
from support_agent import MAX_TURNS, Order, answer

from pytest_agentreplay import Reply, ToolCall


@pytest.fixture
def orders():
    return {17: Order(euros=12, city="Lisbon")}


def test_the_result_of_a_tool_goes_back_to_the_model(orders, agent_replay):
    agent_replay.script(ToolCall("refund_order", {"order_id": 17}))
    agent_replay.script("You get 12 euros back.", when="refunded: 12 euros")

    assert answer("Please refund order 17.", orders) == "You get 12 euros back."
    assert orders[17].refunded


def test_a_model_that_never_stops_calling_tools_is_stopped(orders, agent_replay):
    agent_replay.script(*[ToolCall("track_order", {"order_id": 17})] * MAX_TURNS)

    with pytest.raises(RuntimeError, match="had not replied"):
        answer("Where is order 17?", orders)


def test_a_tool_that_the_model_made_up_is_not_run(orders, agent_replay):
    made_up = ToolCall("cancel_order", {"order_id": 17})
    agent_replay.script(Reply(tool_calls=[made_up], check=False))

    with pytest.raises(KeyError, match="cancel_order"):
        answer("Please cancel order 17.", orders)
    assert not orders[17].refunded
