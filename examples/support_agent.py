"""A shop's support agent: a tool loop through the `openai` SDK."""

import json
import os
from dataclasses import dataclass

from openai import OpenAI

BASE_URL = os.environ.get("EXAMPLE_OPENAI_URL", "http://127.0.0.1:8080/v1")
MODEL = os.environ.get("EXAMPLE_OPENAI_MODEL", "SmolLM2-360M-Instruct")
INSTRUCTIONS = (
    "You are a shop's support agent. Use a tool, then tell the customer its result in one sentence."
)
MAX_TURNS = 5


@dataclass
class Order:
    euros: int
    city: str
    refunded: bool = False


def track_order(orders, order_id):
    """Find out where an order is."""
    return f"Order {order_id} is in {orders[order_id].city}."


def refund_order(orders, order_id):
    """Refund an order."""
    orders[order_id].refunded = True
    return f"Order {order_id} was refunded: {orders[order_id].euros} euros."


TOOLS = {tool.__name__: tool for tool in (track_order, refund_order)}
PARAMETERS = {
    "type": "object",
    "properties": {"order_id": {"type": "integer"}},
    "required": ["order_id"],
}
SCHEMAS = [
    {
        "type": "function",
        "function": {"name": name, "description": tool.__doc__, "parameters": PARAMETERS},
    }
    for name, tool in TOOLS.items()
]


def run_tool(function, orders):
    order_id = json.loads(function.arguments)["order_id"]
    if order_id not in orders:
        return f"Order {order_id} does not exist."
    return TOOLS[function.name](orders, order_id)


def answer(question, orders):
    """Runs the tools that the model asks for, until it replies to the customer."""
    messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": question}]
    with OpenAI(base_url=BASE_URL) as client:
        for _ in range(MAX_TURNS):
            completion = client.chat.completions.create(
                model=MODEL, messages=messages, tools=SCHEMAS, max_completion_tokens=200
            )
            message = completion.choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message)
            for call in message.tool_calls:
                result = run_tool(call.function, orders)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    raise RuntimeError(f"The model had not replied after {MAX_TURNS} turns.")
