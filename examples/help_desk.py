"""Answers questions about the shop's policy: a stream through the `anthropic` SDK."""

import os

from anthropic import Anthropic

BASE_URL = os.environ.get("EXAMPLE_ANTHROPIC_URL", "http://127.0.0.1:8080")
MODEL = os.environ.get("EXAMPLE_ANTHROPIC_MODEL", "SmolLM2-360M-Instruct")
INSTRUCTIONS = (
    "Answer in one sentence, from this shop policy. "
    "Items can be returned within 45 days. Shipping costs 6 euros."
)


def stream_reply(question):
    """Yields the reply piece by piece, as the model writes it."""
    messages = [{"role": "user", "content": question}]
    with (
        Anthropic(base_url=BASE_URL) as client,
        client.messages.stream(
            model=MODEL, system=INSTRUCTIONS, messages=messages, max_tokens=200
        ) as stream,
    ):
        yield from stream.text_stream
