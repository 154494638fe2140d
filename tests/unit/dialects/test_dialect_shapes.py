"""Shapes that no public recording shows. These bodies are made up, after the providers' SDKs."""

import json

import pytest

from pytest_agentreplay._providers.dialects import pytest_agent_replay_dialect as dialect
from pytest_agentreplay._providers.meaning import Meaning, Message, ToolCall, Usage
from pytest_agentreplay._support.model import Request, Response

CHAT = "https://api.openai.com/v1/chat/completions"
ANTHROPIC = "https://api.anthropic.com/v1/messages"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/m"
BEDROCK = "https://bedrock-runtime.eu-west-1.amazonaws.com/model/m"
OLLAMA = "http://localhost:11434/api"
ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
HI = (Message("user", "Hi"),)


def understand(url, body, *events, headers=(), method="POST"):
    stream = "\n".join(map(json.dumps, events)).encode()
    request = Request(method, url, {}, json.dumps(body).encode())
    return dialect(request, Response(200, headers, stream) if events else None)


def piece(name=None, arguments=None, **fields):
    call = {"function": {"name": name, "arguments": arguments}, **fields}
    return {"choices": [{"delta": {"tool_calls": [call]}}]}


@pytest.mark.parametrize(
    "pieces",
    [
        [
            piece("f", "", index=0),
            piece("f", '{"n":', index=1),
            piece(None, '{"n":1}', index=0),
            piece(None, "2}", index=1),
        ],
        [piece("f", '{"n":1}', index=0, id="a"), piece("f", '{"n":2}', index=0, id="b")],
        [piece("f", '{"n":1}', id=""), piece("f", '{"n":2}', id="")],
        [piece("f", '{"n":', id="a"), piece("f", "1}", id="a"), piece("f", {"n": 2}, id="b")],
    ],
    ids=["interleaved", "one index", "no index or id", "repeated name"],
)
def test_streamed_tool_calls_are_told_apart(pieces):
    calls = understand(CHAT, ASK, *pieces).tool_calls
    assert [(call.name, call.arguments) for call in calls] == [("f", {"n": 1}), ("f", {"n": 2})]


def test_arguments_that_were_cut_off_stay_text():
    assert understand(CHAT, ASK, piece("f", '{"n":', id="a")).tool_calls == (
        ToolCall("f", '{"n":', "a"),
    )


def test_only_the_first_choice_is_the_answer():
    chunks = [
        {"choices": [{"index": n % 2, "delta": {"content": text}}]} for n, text in enumerate("aXbY")
    ]
    assert understand(CHAT, ASK, *chunks).text == "ab"


def test_a_call_without_a_response_still_has_its_conversation():
    assert understand(CHAT, ASK) == Meaning("openai", "m", HI)


@pytest.mark.parametrize(
    ("url", "body"),
    [
        (CHAT, {"messages": [{"role": "user",
         "content": [{"type": "image_url", "image_url": {"url": "data:"}},
         {"type": "file", "file": {"filename": "a.pdf"}}]}]}),
        ("https://api.openai.com/v1/responses",
         {"input": [{"role": "user",
         "content": [{"type": "input_image"}, {"type": "input_file", "filename": "a.pdf"}]}]}),
        (ANTHROPIC, {"messages": [{"role": "user",
         "content": [{"type": "image", "source": {}}, {"type": "document", "title": "a.pdf"}]}]}),
        (GEMINI + ":generateContent",
         {"contents": [{"parts": [{"inline_data": {"mime_type": "image/png"}},
         {"fileData": {"displayName": "a.pdf"}}]}]}),
        (BEDROCK + "/converse",
         {"messages": [{"role": "user",
         "content": [{"image": {}}, {"cachePoint": {}}, {"document": {"name": "a.pdf"}}]}]}),
    ],
)  # fmt: skip
def test_attachments_look_the_same_for_every_provider(url, body):
    assert understand(url, {"model": "m", **body}).messages == (
        Message("user", "[image]\n[file: a.pdf]"),
    )


@pytest.mark.parametrize(
    ("url", "reply", "written", "reasoning"),
    [
        (CHAT, {"usage": {"prompt_tokens": 100, "completion_tokens": 20,
         "prompt_cache_hit_tokens": 60}}, 0, 0),
        (CHAT, {"x_groq": {"usage": {"prompt_tokens": 100, "completion_tokens": 5,
         "total_tokens": 120, "prompt_tokens_details": {"cached_tokens": 60}}}}, 0, 15),
        (ANTHROPIC, {"usage": {"input_tokens": 10, "output_tokens": 20,
         "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30,
         "output_tokens_details": {"thinking_tokens": 15}}}, 30, 15),
        (GEMINI + ":generateContent",
         {"usageMetadata": {"promptTokenCount": 90, "toolUsePromptTokenCount": 10,
         "cachedContentTokenCount": 60, "candidatesTokenCount": 5, "thoughtsTokenCount": 15}}, 0,
         15),
        (BEDROCK + "/converse",
         {"usage": {"inputTokens": 10, "outputTokens": 20, "cacheReadInputTokens": 60,
         "cacheWriteInputTokens": 30}}, 30, 0),
    ],
)  # fmt: skip
def test_input_includes_the_cache_and_output_includes_reasoning(url, reply, written, reasoning):
    assert understand(url, ASK, reply).usage == Usage(100, 20, 120, 60, written, reasoning)


@pytest.mark.parametrize(
    ("url", "body", "reply", "provider"),
    [
        ("http://localhost:8000/v1/completions", {"model": "m", "prompt": "Hi"},
         {"choices": [{"text": "Yo"}]}, "openai"),
        ("https://a.openai.azure.com/openai/deployments/m/chat/completions",
         {"messages": ASK["messages"]}, {"choices": [{"message": {"refusal": "Yo"}}]}, "azure"),
        ("https://aiplatform.googleapis.com/v1/publishers/anthropic/models/m:rawPredict",
         {"messages": ASK["messages"]}, {"content": [{"type": "text", "text": "Yo"}]}, "google"),
        ("https://cloudcode-pa.googleapis.com/v1internal:generateContent",
         {"model": "m", "request": {"contents": [{"parts": [{"text": "Hi"}]}]}},
         {"response": {"candidates": [{"content": {"parts": [{"text": "Yo"}]}}]}}, "google"),
        (OLLAMA + "/generate", {"model": "m", "prompt": "Hi"}, {"response": "Yo"}, "ollama"),
        ("https://bedrock.test/model/arn%3Aaws%3Abedrock%3A%3A%3Afoundation-model%2Fm/invoke",
         {"prompt": "Hi"}, {"generation": "Yo"}, "bedrock"),
    ],
)  # fmt: skip
def test_other_routes_to_a_model_are_understood(url, body, reply, provider):
    assert understand(url, body, reply) == Meaning(provider, "m", HI, "Yo")


@pytest.mark.parametrize(
    ("body", "reply"),
    [
        ({"inputText": "Hi"}, {"results": [{"outputText": "Yo"}]}),
        ({"prompt": "Hi"}, {"outputs": [{"text": "Yo"}]}),
        ({"message": "Hi"}, {"text": "Yo"}),
        (ASK, {"choices": [{"message": {"content": "Yo"}}]}),
        ({"messages": [{"role": "user", "content": [{"text": "Hi"}]}]},
         {"output": {"message": {"content": [{"text": "Yo"}]}}}),
    ],
    ids=["titan", "mistral", "cohere", "openai", "nova"],
)  # fmt: skip
def test_bedrock_invoke_reads_each_makers_body_and_its_own_meter(body, reply):
    expected = Meaning("bedrock", "m", HI, "Yo", usage=Usage(3, 2))
    headers = (
        ("x-amzn-bedrock-input-token-count", "3"),
        ("x-amzn-bedrock-output-token-count", "2"),
    )
    assert understand(BEDROCK + "/invoke", body, reply, headers=headers) == expected
    metrics = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 3, "outputTokenCount": 2}}
    assert understand(BEDROCK + "/invoke-with-response-stream", body, reply, metrics) == expected


@pytest.mark.parametrize(
    ("url", "body", "reply", "usage"),
    [
        ("https://api.openai.com/v1/embeddings", {"input": ["a", "b"]},
         {"usage": {"total_tokens": 2}}, Usage(2)),
        (OLLAMA + "/embed", {"input": ["a", "b"]}, {"prompt_eval_count": 2}, Usage(2)),
        ("https://api.cohere.com/v2/embed", {"texts": ["a", "b"]},
         {"meta": {"billed_units": {"input_tokens": 2.0}}}, Usage(2)),
        (GEMINI + ":batchEmbedContents",
         {"requests": [{"content": {"parts": [{"text": text}]}} for text in "ab"]},
         {"embeddings": []}, None),
    ],
)  # fmt: skip
def test_each_text_to_embed_is_a_message(url, body, reply, usage):
    meaning = understand(url, {"model": "m", **body}, reply)
    assert (meaning.messages, meaning.usage) == (
        (Message("user", "a"), Message("user", "b")),
        usage,
    )


@pytest.mark.parametrize("tokens", [[1, 2, 3], [[1, 2, 3]]])
def test_token_numbers_are_a_placeholder(tokens):
    meaning = understand("https://api.openai.com/v1/embeddings", {"model": "m", "input": tokens})
    assert meaning.messages == (Message("user", "[tokens]"),)


def test_an_ollama_stream_is_joined():
    call = {"function": {"name": "f", "arguments": {"n": 1}}}
    messages = [
        {"role": "user", "content": "Hi", "images": ["AAAA"]},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "content": "7"},
    ]
    meaning = understand(
        OLLAMA + "/chat",
        {"model": "m", "messages": messages},
        {"message": {"content": "", "thinking": "Hm"}},
        {"message": {"content": "Y"}},
        {"message": {"content": "o", "tool_calls": [call]}},
        {"message": {"content": ""}, "done": True, "prompt_eval_count": 3, "eval_count": 2},
    )
    calls = (ToolCall("f", {"n": 1}),)
    history = (
        Message("user", "Hi\n[image]"),
        Message("assistant", "", calls),
        Message("tool", "7"),
    )
    assert meaning == Meaning("ollama", "m", history, "Yo", calls, Usage(3, 2))


def test_a_cohere_v2_stream_is_joined():
    def event(kind, **message):
        return {"type": kind, "index": 0, "delta": {"message": message}}

    meaning = understand(
        "https://api.cohere.com/v2/chat",
        ASK,
        event("message-start", role="assistant", content=[], tool_calls=[]),
        event("content-delta", content={"text": "Y"}),
        event("content-delta", content={"text": "o"}),
        event(
            "tool-call-start", tool_calls={"id": "a", "function": {"name": "f", "arguments": ""}}
        ),
        event("tool-call-delta", tool_calls={"function": {"arguments": '{"n": 1}'}}),
        {
            "type": "message-end",
            "delta": {"usage": {"billed_units": {"input_tokens": 3, "output_tokens": 2}}},
        },
    )
    assert meaning == Meaning("cohere", "m", HI, "Yo", (ToolCall("f", {"n": 1}, "a"),), Usage(3, 2))


def test_a_cohere_v1_stream_is_not_counted_twice():
    whole = {
        "text": "Yo",
        "tool_calls": [{"name": "f", "parameters": {"n": 1}}],
        "meta": {"billed_units": {"input_tokens": 3, "output_tokens": 2}},
    }
    meaning = understand(
        "https://api.cohere.com/v1/chat",
        {
            "preamble": "Be brief",
            "chat_history": [{"role": "CHATBOT", "message": "Yes?"}],
            "message": "Hi",
        },
        {"event_type": "text-generation", "text": "Yo"},
        {"event_type": "stream-end", "response": whole},
    )
    history = (Message("system", "Be brief"), Message("assistant", "Yes?"), *HI)
    assert meaning == Meaning("cohere", "", history, "Yo", (ToolCall("f", {"n": 1}),), Usage(3, 2))


@pytest.mark.parametrize(
    "path",
    [
        "api/chat",
        "v1/chat",
        "messages",
        "responses",
        "completions",
        "embeddings",
        "v1/messages/count_tokens",
    ],
)
def test_an_application_that_shares_a_path_is_no_model(path):
    assert understand(f"https://shop.test/{path}", {"message": "Hi"}, {"text": "Yo"}) is None


def test_fetching_a_stored_response_is_not_paid_for_again():
    stored = {"model": "m", "background": False, "usage": {"input_tokens": 3}}
    assert (
        understand("https://api.openai.com/v1/responses/resp_1", None, stored, method="GET") is None
    )


@pytest.mark.parametrize("body", [b"", b"\xff\0", b"null", b"[" * 5000, b'{"model": 1'], ids=len)
@pytest.mark.parametrize("url", [CHAT, ANTHROPIC, OLLAMA + "/chat", "http://[bad/responses", ""])
def test_bodies_that_are_not_json_objects_have_no_meaning(url, body):
    assert dialect(Request("POST", url, {}, body), Response(200, (), body)) is None
