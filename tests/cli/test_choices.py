"""Answers with several choices, as `n=2` asks for."""

import json

import httpx
import pytest

from pytest_agentreplay import use_cassette
from tests.support.provider import Raw

CHAT = "https://api.openai.com/v1/chat/completions"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-pro:generateContent"


def plain(*texts):
    choices = [{"index": i, "message": {"content": text}} for i, text in enumerate(texts)]
    return CHAT, Raw(body={"choices": choices})


def streamed(*texts):
    deltas = [(i, text[half]) for half in (slice(2), slice(2, 9)) for i, text in enumerate(texts)]
    events = [{"choices": [{"index": i, "delta": {"content": text}}]} for i, text in deltas]
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
    return CHAT, Raw(body=body, headers={"content-type": "text/event-stream"})


def candidates(*texts):
    found = [{"index": i, "content": {"parts": [{"text": text}]}} for i, text in enumerate(texts)]
    return GEMINI, Raw(body={"candidates": found})


@pytest.mark.parametrize("form", [plain, streamed, candidates])
def test_every_choice_is_shown_and_compared(command, network, provider, form):
    for name, second in ("a.jsonl", "Coffee."), ("b.jsonl", "Milk."):
        url, reply = form("Tea.", second)
        provider.queue(reply)
        with use_cassette(name, "record"):
            httpx.post(url, json={"model": "gpt-4o", "messages": [], "n": 2})
    assert "  choice 1  Tea.\n  choice 2  Coffee.\n" in command("show", "a.jsonl").out
    [call] = command("show", "a.jsonl", "--json").json[0]["calls"]
    assert (call["text"], [each["text"] for each in call["other_choices"]]) == ("Tea.", ["Coffee."])
    compared = command("diff", "a.jsonl", "b.jsonl").out
    assert "answer of choice 2\n    - Coffee.\n    + Milk." in compared
