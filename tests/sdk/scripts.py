"""What every SDK must make of a scripted reply, in process and through the proxy."""

import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace

import pydantic
import pytest

from pytest_agentreplay import AgentReplayError, Reply, ToolCall, Usage, use_cassette

TEXT = 'Order 17 was "refunded",\n\n  in Łódź\u2028🎉 '
CALLS = ToolCall("find", {"id": 17, "tags": ["a b", None]}), ToolCall("find", {})
SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}}
FUNCTION = {"name": "find", "description": "Finds an order.", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": FUNCTION}]
MESSAGES = [{"role": "user", "content": "Refund order 17"}]
REPLIES = {
    "text": Reply(TEXT, finish="stop"),
    "nothing": Reply(finish="stop"),
    "tool_calls": Reply(tool_calls=CALLS, finish="tool_calls"),
    "text and tool_calls": Reply(TEXT, CALLS, finish="tool_calls"),
    "reasoning": Reply(TEXT, reasoning="First I look it up.", finish="stop"),
    "length": Reply("Order 17 was ref", finish="length"),
    "refusal": Reply("I cannot help with that.", finish="refusal"),
}


class Order(pydantic.BaseModel):
    number: int = pydantic.Field(alias="orderNumber")
    city: str


ORDER = Order(orderNumber=17, city="Łódź")


@dataclass
class Sdk:
    ask: Callable
    """Takes a base URL or `None`, and whether to stream. It returns what `seen` does."""
    folder: str
    """Below the proxy's URL."""
    endings: str
    """Its words for stop, tool_calls, length and refusal."""
    lacks: tuple[str, ...] = ()


def seen(text, calls, reasoning, ending, given, made):
    calls = [(name, json.loads(each) if isinstance(each, str) else each) for name, each in calls]
    return text or "", calls, reasoning or None, ending, given, made


each_way = pytest.mark.parametrize(
    ("stream", "proxied"),
    [(False, False), (True, False), (False, True), (True, True)],
    ids=["plain", "streamed", "plain by proxy", "streamed by proxy"],
)


def check(sdk, stream, proxied, folder):
    endings = dict(
        zip(["stop", "tool_calls", "length", "refusal"], sdk.endings.split(), strict=False)
    )
    lacking = [name for name in REPLIES if name.split()[-1] in sdk.lacks]
    with use_cassette(folder / "c.jsonl", "replay") as replay, contextlib.ExitStack() as stack:
        url = f"{stack.enter_context(replay.proxy()).url}/{sdk.folder}" if proxied else None
        for reply in (reply for name, reply in REPLIES.items() if name not in lacking):
            replay.script(replace(reply, usage=Usage(11, 7)), when="order 17")
            calls = [(call.name, call.arguments) for call in reply.tool_calls]
            expected = reply.text, calls, reply.reasoning, endings[reply.finish], 11, 7
            assert sdk.ask(url, stream) == expected
    for name in lacking:
        refused = pytest.raises(AgentReplayError, match=f"has no form for .*{name.split()[-1]}")
        with refused, use_cassette(folder / "c.jsonl", "replay") as replay:
            replay.script(replace(REPLIES[name], check=False))
            sdk.ask(None, stream)
    assert not (folder / "c.jsonl").exists()
