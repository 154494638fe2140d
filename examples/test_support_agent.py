import pytest
from support_agent import Order, answer

pytestmark = pytest.mark.agent_replay


@pytest.fixture
def orders():
    return {17: Order(euros=12, city="Lisbon"), 42: Order(euros=30, city="Oslo")}


def refunded(orders):
    return [number for number, order in orders.items() if order.refunded]


def test_tracking_names_the_city_and_refunds_nothing(orders):
    assert "Lisbon" in answer("Where is order 17?", orders)
    assert refunded(orders) == []


def test_a_refund_goes_to_the_right_order(orders):
    assert "30" in answer("Please refund order 42.", orders)
    assert refunded(orders) == [42]


def test_a_refund_takes_one_tool_and_stays_within_its_token_budget(orders, agent_replay):
    answer("Please refund order 42.", orders)
    tools = [(call.name, call.arguments) for call in agent_replay.tool_calls]
    assert tools == [("refund_order", {"order_id": 42})]
    assert len(agent_replay.calls) == 2
    assert 0 < agent_replay.usage.total_tokens < 1_000


def test_an_unknown_order_is_not_refunded(orders):
    assert "not exist" in answer("Please refund order 99.", orders)
    assert refunded(orders) == []
