"""Whatever reply a dialect writes, it reads back as the same one."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_agentreplay import Request, ToolCall, Usage
from pytest_agentreplay._providers.dialects import chat_of, interpret
from pytest_agentreplay._providers.writing import CannotWrite, Output

CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
PROMPT = {"model": "m", "prompt": "Hi"}
CLAUDE, NOVA = CHAT | {"anthropic_version": "1"}, CHAT | {"schemaVersion": "messages-v1"}
COMMAND = {"model": "m", "message": "Hi"}
COUNTED = {"stream": True, "stream_options": {"include_usage": True}}
CACHE, THINKING = "cache_read_tokens cache_write_tokens", "reasoning_tokens"


def by_flag(path, body, lacks=""):
    return [(path, body | {"stream": False}, lacks), (path, body | COUNTED, lacks)]


def invoked(body, lacks=""):
    return [(f"/model/m/{end}", body, lacks) for end in ("invoke", "invoke-with-response-stream")]


REQUESTS = [
    *by_flag("/v1/chat/completions", CHAT),
    *by_flag("https://api.mistral.ai/v1/chat/completions", CHAT, "refusal"),
    *by_flag("/v1/completions", PROMPT, "tool_calls reasoning"),
    *by_flag("/v1/responses", {"model": "m", "input": "Hi"}),
    *by_flag("/v1/messages", CHAT),
    *by_flag("/v2/chat", CHAT, f"refusal {CACHE} {THINKING}"),
    *by_flag("/v1/chat", COMMAND, f"reasoning {CACHE} {THINKING}"),
    *by_flag("/api/chat", CHAT, f"refusal {CACHE} {THINKING}"),
    *by_flag("/api/generate", PROMPT, f"tool_calls refusal {CACHE} {THINKING}"),
    ("/v1/models/m:generateContent", {}, "cache_write_tokens"),
    ("/v1/models/m:streamGenerateContent", {}, "cache_write_tokens"),
    ("/v1/models/m:streamGenerateContent?alt=sse", {}, "cache_write_tokens"),
    ("/v1internal:streamGenerateContent?alt=sse", {"request": {}}, "cache_write_tokens"),
    ("/model/m/converse", CHAT, THINKING),
    ("/model/m/converse-stream", CHAT, THINKING),
    *invoked(CLAUDE),
    *invoked(CHAT),
    *invoked(NOVA, THINKING),
    *invoked(COMMAND, f"reasoning {CACHE} {THINKING}"),
]

texts = st.text() | st.sampled_from(["data: [DONE]\n\n", "\r\n", "\u2028", "\ud83d", " " * 40])
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)
objects = st.dictionaries(texts, values, max_size=2)
calls = st.lists(st.tuples(st.sampled_from("ab"), objects), max_size=3)
counts = st.lists(st.integers(0, 10**6), min_size=5, max_size=5)
FINISHES = "stop", "tool_calls", "length", "refusal"


def request_for(path, body):
    url = path if "//" in path else f"https://llm.example{path}"
    return Request("POST", url, {}, json.dumps(body).encode())


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(texts, texts, calls, st.sampled_from(FINISHES), counts)
def test_every_dialect_reads_back_what_it_wrote(text, reasoning, calls, finish, counts):
    for path, body, lacks in REQUESTS:
        request, lacks = request_for(path, body), lacks.split()
        details = dict(zip(f"{CACHE} {THINKING}".split(), counts, strict=False))
        read, written, thought = (0 if name in lacks else n for name, n in details.items())
        usage = Usage(
            1 + counts[3] + read + written, counts[4] + thought, 0, read, written, thought
        )
        has_ids = "message" not in body
        tools = tuple(
            ToolCall(name, arguments, f"id{index}" * has_ids)
            for index, (name, arguments) in enumerate([] if "tool_calls" in lacks else calls)
        )
        thinking = "" if "reasoning" in lacks else reasoning
        output = Output(
            "1", "m", text, thinking, tools, "stop" if finish in lacks else finish, usage
        )

        meaning = interpret(request, chat_of(request).write(output))
        assert (meaning.text, meaning.tool_calls, meaning.usage) == (text, tools, usage), path


@pytest.mark.parametrize(("path", "body", "lacks"), [each for each in REQUESTS if each[2]])
def test_a_dialect_drops_no_part_of_a_reply_in_silence(path, body, lacks):
    for part in lacks.split():
        usage = Usage(5, 5, **({part: 1} if part.endswith("tokens") else {}))
        tools = (ToolCall("a", {}, "id"),) * (part == "tool_calls")
        finish = "refusal" if part == "refusal" else "stop"
        output = Output("1", "m", "Hi", "Hm" * (part == "reasoning"), tools, finish, usage)
        with pytest.raises(CannotWrite, match=part):
            chat_of(request_for(path, body)).write(output)
