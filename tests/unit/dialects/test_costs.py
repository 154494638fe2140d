"""A call costs what the provider's own counters say, and an unknown cost is never zero."""

import json

import genai_prices
import pytest

from pytest_agentreplay._providers.dialects import pytest_agent_replay_dialect as dialects
from pytest_agentreplay._review.call import Call, cost_of, is_unpriced
from pytest_agentreplay._support.model import Request, Response

ANTHROPIC = "https://api.anthropic.com/v1/messages"
OPENAI = "https://api.openai.com/v1/chat/completions"
OPENROUTER = "https://openrouter.ai/api/v1/chat/completions"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/{}:generateContent"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/{}/converse"
SONNET, OPUS = "claude-sonnet-4-5", "claude-opus-4-1"
CHAT = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
MESSAGE = {"input_tokens": 1000, "output_tokens": 100}


def call(url, model, *replies, status=200):
    body = {"model": model, "messages": [{"role": "user", "content": "Hi"}]}
    kind, text = "application/json", json.dumps(replies[0])
    if replies[1:]:
        kind, text = "text/event-stream", "".join(f"data: {json.dumps(r)}\n\n" for r in replies)
    request = Request("POST", url.format(model), {}, json.dumps(body).encode())
    response = Response(status, (("content-type", kind),), text.encode())
    return Call(request, response, True, "", dialects)


def listed(seller, model, terms=None, **counters):
    usage = genai_prices.Usage(**counters)
    price = genai_prices.calc_price(usage, model, provider_id=seller, price_context=terms)
    return float(price.total_price)


AN_HOUR = {"cache_creation_input_tokens": 500, "cache_creation": {"ephemeral_1h_input_tokens": 500}}
LONG_CACHE = {"input_tokens": 1500, "cache_write_tokens": 500, "cache_write_1h_tokens": 500}
COUNTERS = {
    "long cache": (ANTHROPIC, "anthropic", SONNET, {"usage": MESSAGE | AN_HOUR}, LONG_CACHE),
    "long cache behind a gateway": (
        "http://localhost:4000/v1/messages",
        "anthropic",
        SONNET,
        {"usage": MESSAGE | AN_HOUR},
        LONG_CACHE,
    ),
    "web search": (
        ANTHROPIC,
        "anthropic",
        SONNET,
        {"usage": MESSAGE | {"server_tool_use": {"web_search_requests": 3}}},
        {"web_searches": 3},
    ),
    "audio": (
        OPENAI,
        "openai",
        "gpt-audio",
        {"usage": CHAT | {"prompt_tokens_details": {"audio_tokens": 900}}},
        {"input_audio_tokens": 900},
    ),
    "image": (
        GEMINI,
        "google",
        "gemini-2.5-flash-image",
        {
            "usageMetadata": {
                "promptTokenCount": 1000,
                "candidatesTokenCount": 100,
                "candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 90}],
            }
        },
        {"output_image_tokens": 90},
    ),
    "long cache on Bedrock": (
        BEDROCK,
        "aws",
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        {
            "usage": {
                "inputTokens": 1000,
                "outputTokens": 100,
                "cacheWriteInputTokens": 500,
                "cacheDetails": [{"ttl": "1h", "inputTokens": 500}],
            }
        },
        LONG_CACHE,
    ),
    "flex": (
        OPENAI,
        "openai",
        "gpt-5",
        {"usage": CHAT, "service_tier": "flex"},
        {"terms": {"service_tier": "flex"}},
    ),
}


@pytest.mark.parametrize("case", COUNTERS.values(), ids=COUNTERS)
@pytest.mark.parametrize("before", [(), ({"type": "ping"},)], ids=["plain", "streamed"])
def test_every_counter_has_its_own_rate(case, before):
    url, seller, model, reply, counters = case
    right = listed(seller, model, **MESSAGE | counters)
    assert right != listed(seller, model, **MESSAGE)
    assert call(url, model, *before, reply).cost == pytest.approx(right)


def test_a_stream_is_priced_by_its_first_and_last_counters_together():
    start = {
        "type": "message_start",
        "message": {"usage": MESSAGE | AN_HOUR | {"output_tokens": 1}},
    }
    end = {"type": "message_delta", "usage": {"output_tokens": 100, "input_tokens": None}}
    right = listed("anthropic", SONNET, **MESSAGE | LONG_CACHE)
    assert call(ANTHROPIC, SONNET, start, end).cost == pytest.approx(right)


@pytest.mark.parametrize("streamed", [False, True])
def test_iterations_add_up_and_each_has_the_price_of_its_model(streamed):
    steps = [
        {"type": "compaction", "input_tokens": 150_000, "output_tokens": 80},
        {"type": "advisor_message", "model": OPUS, "input_tokens": 60_000, "output_tokens": 20},
        {"type": "message", **MESSAGE},
    ]
    usage = MESSAGE | {"iterations": steps, "server_tool_use": {"web_search_requests": 1}}
    start = [{"message": {"usage": {"input_tokens": 150_000}}}] * streamed
    answered = call(ANTHROPIC, SONNET, *start, {"usage": usage})
    assert (answered.usage.input_tokens, answered.usage.output_tokens) == (211_000, 200)
    # No single iteration reaches the rate for long prompts.
    own = listed("anthropic", SONNET, input_tokens=151_000, output_tokens=180, web_searches=1)
    advice = listed("anthropic", OPUS, input_tokens=60_000, output_tokens=20)
    assert answered.cost == pytest.approx(own + advice)
    steps[1]["model"] = "claude-unheard-of"
    assert call(ANTHROPIC, SONNET, {"usage": usage}).cost is None


@pytest.mark.parametrize(
    ("url", "stated", "dollars"),
    [
        (OPENROUTER, {"cost": 0.25}, 0.25),
        (
            OPENROUTER,
            {"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}},
            0.21,
        ),
        (OPENROUTER, {"cost": 0, "is_byok": True}, None),
        (OPENROUTER, {"cost": "much"}, None),
        ("https://api.perplexity.ai/chat/completions", {"cost": {"total_cost": 0.25}}, 0.25),
        ("https://api.x.ai/v1/chat/completions", {"cost_in_usd_ticks": 2_500_000_000}, 0.25),
        ("https://gateway.example.test/v1/chat/completions", {"cost": 7}, None),
    ],
)
def test_a_stated_cost_counts_where_its_unit_is_known(url, stated, dollars):
    assert call(url, "unheard-of", {"usage": CHAT | stated}).cost == pytest.approx(dollars)


@pytest.mark.parametrize(
    ("url", "reply"),
    [
        (OPENAI, {"choices": []}),
        (OPENAI, {"usage": {"prompt_tokens": 0, "completion_tokens": 0}}),
        (OPENAI, {"usage": CHAT | {"prompt_tokens_details": {"cached_tokens": 5000}}}),
        ("https://api.openai.com/v1/images/generations", {"data": []}),
        ("https://api.openai.com/v1/threads/t/runs", {"max_prompt_tokens": None, "usage": None}),
        ("https://api.cohere.com/v1/generate", {"meta": {"billed_units": MESSAGE}}),
        ("https://models.example.test/infer", {"usage": CHAT}),
    ],
)
def test_a_cost_that_cannot_be_worked_out_is_not_zero(url, reply):
    unknown = call(url, "gpt-4o", reply)
    assert (unknown.cost, is_unpriced(unknown), cost_of([unknown])) == (None, True, None)


def test_errors_token_counts_and_other_services_are_not_unpriced():
    calls = [
        call(OPENAI, "gpt-4o", {"error": {}}, status=429),
        call(ANTHROPIC + "/count_tokens", SONNET, {"input_tokens": 9}),
        call("https://shop.example.test/quota", "", {"usage": 3, "push_tokens": []}),
    ]
    assert cost_of(calls) == 0


@pytest.mark.parametrize("odd", [None, "9", -1, 1e999, True, [], [1], {}, {"model": 3}])
@pytest.mark.parametrize("name", ["iterations", "cache_creation", "server_tool_use", "speed"])
def test_a_counter_of_the_wrong_type_raises_nothing(name, odd):
    cost = call(ANTHROPIC, SONNET, {"usage": MESSAGE | {name: odd}}).cost
    assert cost == pytest.approx(listed("anthropic", SONNET, **MESSAGE))
