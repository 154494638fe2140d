"""Cassettes for the report's tests, recorded from the scripted provider through real SDKs."""

import json
from contextlib import contextmanager, suppress

import anthropic
import httpx2
import openai

from pytest_agentreplay import use_cassette
from tests.support.provider import DROP, Answer, ToolCall, error

SYSTEM = "You are a shop's support agent. Look an order up before you act on it."
TOOLS = [
    {"type": "function", "function": {"name": "find_order", "description": "Consults the ledger"}}
]
HOSTILE = (
    "</script><script>window.hacked = 1</script><!--<script>"
    "<img src=x onerror='window.hacked = 1'> &amp; $data ${script} \x1b[31mred \u202egnp.exe"
)


def chat(provider, messages, model="gpt-4o", **options):
    with openai.OpenAI(base_url=f"{provider.url}/v1", api_key="dummy", max_retries=0) as client:
        completion = client.chat.completions.create(model=model, messages=messages, **options)
    return completion.choices[0].message


def ask(provider, question, answer, model="gpt-4o"):
    provider.queue(answer)
    return chat(provider, [{"role": "user", "content": question}], model)


def edit_lines(path, edit):
    """`edit` changes the list of the cassette's answering lines in place."""
    lines = [json.loads(line) for line in path.read_bytes().splitlines()]
    edit([line for line in lines if "key" in line])
    path.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")


@contextmanager
def failing(path, mode):
    """A run that does not pass. In fresh mode it leaves a `.new`."""
    with suppress(ZeroDivisionError), use_cassette(path, mode):
        yield
        raise ZeroDivisionError


def refund(provider, last_words):
    provider.queue(
        Answer("", [ToolCall("find_order", {"order_id": 17})], 1000, 20),
        Answer(last_words, [], 2000, 80),
    )
    messages = [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": "My teapot arrived broken. Please refund order 17."},
    ]
    reply = chat(provider, messages, tools=TOOLS)
    result = '{"item": "teapot", "euros": 12, "city": "Lisbon"}'
    messages += [reply, {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": result}]
    chat(provider, messages, tools=TOOLS)


def record_all(provider, folder):
    with use_cassette(folder / "shop/refund.jsonl", "record"):
        refund(provider, "I have refunded 12 euros to your card.")
    with failing(folder / "shop/refund.jsonl", "fresh"):
        refund(provider, "I have credited 12 euros to your account.")
        ask(provider, "Rate this chat.", "Five stars.")

    with use_cassette(folder / "shop/stream.jsonl", "record"):
        provider.queue(Answer("We open at nine,\nand close at six.", [], 40, 9))
        client = anthropic.Anthropic(base_url=provider.url, api_key="dummy")
        question = [{"role": "user", "content": "When do you open?"}]
        with client, client.messages.stream(model="homemade", max_tokens=9, messages=question) as s:
            s.until_done()
    edit_lines(folder / "shop/stream.jsonl", lambda calls: calls[0].update(drifted=True))

    with use_cassette(folder / "odd/errors.jsonl", "record", record_hosts=["127.0.0.1"]):
        for reply in error(429, "Slow down"), DROP:
            with suppress(openai.APIError):
                ask(provider, "Are you there?", reply)
        httpx2.get(f"{provider.url}/weather?city=Oslo")

    with use_cassette(folder / "odd/hostile.jsonl", "record"):
        ask(provider, HOSTILE, Answer(HOSTILE, [ToolCall(HOSTILE, {HOSTILE: 1})]), model=HOSTILE)
    with failing(folder / "odd/hostile.jsonl", "fresh"):
        ask(provider, HOSTILE, f"{HOSTILE} <b>again</b>", model=HOSTILE)

    with failing(folder / "odd/long & 100% #é.jsonl", "record"):
        ask(provider, "Go on.", "word " * 2000 + "finale")
    with (folder / "odd/long & 100% #é.jsonl").open("ab") as file:
        file.write(b'{"v":1,"type":"ca')

    with use_cassette(folder / "shop/timed.jsonl", "record"):
        for question in "Plan.", "Act left.", "Act right.":
            ask(provider, question, "Done.", model="gpt-4o-mini")
    edit_lines(folder / "shop/timed.jsonl", _set_times)


def _set_times(calls):
    """Two seconds of planning, and then two calls side by side."""
    spans = ("plan_001", 2, 2), ("act_001", 8, 6), ("act_001", 6, 2)
    for call, (phase, end, seconds) in zip(calls, spans, strict=True):
        call.update(phase=phase, at=f"2026-01-05T10:00:0{end}.000Z", seconds=seconds)
