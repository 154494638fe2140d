"""Public recordings of real providers, against the values that their bodies state."""

import copy
import json
import random
from dataclasses import replace
from functools import cache

import pytest

from pytest_agentreplay._providers.dialects import pytest_agent_replay_dialect
from pytest_agentreplay._providers.meaning import Message, ToolCall, Usage
from pytest_agentreplay._providers.prices import cost
from pytest_agentreplay._vcr.reading import read
from pytest_agentreplay._wire.payloads import json_payloads

WEATHER = [
    ("get_current_weather", {"location": "Seattle, WA"}),
    ("get_current_weather", {"location": "San Francisco, CA"}),
]
PARIS = "The capital of France is Paris."
NOVA = "bedrock us.amazon.nova-micro-v1:0"

# Start of the file's name, call; provider and model; text, with … for a middle left out;
# tool calls; usage as input, output, total, cache read, cache write, reasoning.
ANSWERS = [
    ("test_sync_chat_completions", 0, "openai gpt-4.1-2025-04-14", "Four plus five is nine.", [],
     (23, 6, 29)),
    ("test_chat_completion_tool_calls", 0, "openai gpt-4o-mini-2024-07-18", "", WEATHER,
     (75, 51, 126)),
    ("test_chat_completion_multiple", 0, "openai gpt-4o-mini-2024-07-18", "", WEATHER,
     (75, 51, 126)),
    ("test_chat_completion_404", 0, "openai this-model-does-not-exist", "", [], None),
    ("test_run_stream_sync", 0, "openai gpt-4o-mini-2024-07-18", "",
     [("get_capital", {"country": "UK"})], (53, 15, 68)),
    ("test_run_stream_sync", 1, "openai gpt-4o-mini-2024-07-18", "The capital of the UK is London.",
     [], (78, 9, 87)),
    ("test_tools_streaming_variant_a", 0, "openai moonshotai/kimi-k2", "", [("llm_version", {})],
     (57, 17, 74)),
    ("test_azure", 0, "azure gpt-4o-2024-11-20", "The capital of France is **Paris**.", [],
     (14, 9, 23)),
    ("test_groq", 0, "groq llama-3.3-70b-versatile", PARIS, [], (48, 8, 56)),
    ("test_mistral", 1, "mistral mistral-large-latest", "cache probe two.", [], (268, 5, 273, 224)),
    ("test_ollama", 0, "ollama qwen3:0.6b", '{ "city": "Paris", "country": "France" }', [],
     (136, 15, 151)),
    ("test_compatible_api", 0, "google gemini-2.5-pro-preview-05-06", "",
     [("get_current_time", {})], (35, 74, 109, 0, 0, 62)),
    ("test_embeddings", 0, "openai text-embedding-3-small", "", [], (9, 0, 9)),
    ("test_responses_api", 0, "openai gpt-4.1-2025-04-14", "",
     [("get_weather", {"location": "Paris, France"})], (65, 17, 82)),
    ("test_openai_responses_phase", 0, "openai gpt-5.5-2026-04-23", "I\u2019ll check…“PotatoLand.”",
     [("get_capital", {"country": "PotatoLand"})], (63, 69, 132, 0, 0, 26)),
    ("test_background_mode", 0, "openai gpt-5.6-sol", "", [], None),
    ("test_background_mode", 1, "openai gpt-5.6-sol", "2 + 2 = 4.", [], (14, 12, 26)),
    ("test_stop_settings", 0, "anthropic claude-sonnet-4-5-20250929", "The beautiful city of ", [],
     (32, 5, 37)),
    ("test_mixed_tools", 0, "anthropic claude-sonnet-4-5-20250929", "",
     [("get_population", {"city": "London"}), ("get_area", {"city": "London"})], (781, 74, 855)),
    ("test_anthropic_chat_model", 0, "anthropic claude-3-opus-20240229", "",
     [("plus", {"a": 1, "b": 2}), ("minus", {"a": 2, "b": 1})], (469, 104, 573)),
    ("test_anthropic_model_thinking", 0, "anthropic claude-sonnet-4-20250514",
     "Here are the basic steps…crossing streets.", [], (43, 282, 325)),
    ("test_inline_system_prompt", 0, "anthropic claude-opus-4-8", "OK", [],
     (1592, 4, 1596, 0, 1590)),
    ("test_inline_system_prompt", 1, "anthropic claude-opus-4-8", "OK", [], (1592, 4, 1596, 1590)),
    ("test_model_name_suggestion[anthropic]", 0, "anthropic claude-sonet-4-5", "", [], None),
    ("test_google_model.", 0, "google gemini-2.5-flash", "Hello! How can I help you today?", [],
     (9, 43, 52, 0, 0, 34)),
    ("test_google_model_stream", 0, "google gemini-2.0-flash-exp", PARIS + "\n", [], (13, 8, 21)),
    ("test_google_model_iter", 1, "google gemini-2.0-flash", "",
     [("get_temperature", {"city": "Paris"})], (64, 5, 69)),
    ("test_tools.", 0, "google gemini-2.5-flash", "", [("pelican_name_generator", {})],
     (32, 54, 86, 0, 0, 42)),
    ("test_tools.", 2, "google gemini-2.5-flash", "How about Charles and Sammy?", [],
     (137, 6, 143)),
    ("test_google_url_input", 1, "google gemini-2.0-flash", "The image shows…atmosphere.", [],
     (9, 56, 65)),
    ("test_bedrock_model_retry", 0, NOVA, "<thinking> To determine…</thinking>\n",
     [("get_capital", {"country": "France"})], (426, 66, 492)),
    ("test_bedrock_model_iter", 0, NOVA, "<thinking> To find…</thinking>\n",
     [("get_temperature", {"city": "Paris"})], (471, 91, 562)),
    ("test_bedrock_model_stream", 0, NOVA, PARIS + '…"The City of Love."', [], (13, 82, 95)),
    ("test_gateway", 0, "bedrock amazon.nova-micro-v1:0", PARIS + "…attractions.", [], (7, 78, 85)),
    ("test_agent_loop", 0, "bedrock us.anthropic.claude-sonnet-5", "",
     [("get_weather", {"location": "San Francisco, CA"})], (446, 55, 501)),
    ("test_invoke_model", 0, "bedrock anthropic.claude-v2", "Okay, I will repeat: This is a test",
     [], (14, 10, 24)),
    ("test_model_name_suggestion[bedrock]", 0, "bedrock us.amazon.nova-micro-v1:O", "", [], None),
    ("test_cohere", 0, "cohere command-r7b-12-2024", PARIS + "…and the arts.", [], (13, 61, 74)),
]  # fmt: skip

read_once = cache(read)


@pytest.fixture
def recorded(shared_cassettes):
    def find(name, index):
        [path] = (path for path in shared_cassettes.glob("*/*") if path.name.startswith(name))
        interaction = read_once(path)[index]
        return interaction.request, interaction.response

    return find


@pytest.mark.parametrize("case", ANSWERS, ids=lambda case: f"{case[0]}-{case[1]}")
def test_an_answer_is_read_as_the_provider_gave_it(recorded, case):
    name, index, source, text, calls, usage = case
    meaning = pytest_agent_replay_dialect(*recorded(name, index))
    assert f"{meaning.provider} {meaning.model}" == source
    start, gap, end = text.partition("…")
    assert (
        meaning.text[: len(start)] + gap + meaning.text[-len(end) :] if gap else meaning.text
    ) == text
    assert [(call.name, call.arguments) for call in meaning.tool_calls] == calls
    assert meaning.usage == (usage and Usage(*usage))


@pytest.mark.parametrize(
    ("name", "roles", "result"),
    [
        (
            "test_chat_completion_tool_calls",
            "system user assistant tool tool",
            "70 degrees and sunny",
        ),
        ("test_run_stream_sync", "user assistant tool", "London"),
        ("test_responses_api", "user assistant tool", "Rainy"),
        ("test_mixed_tools", "user assistant tool tool", "Area of London: 1,572 km²"),
        ("test_bedrock_model_iter", "system user assistant tool", "30°C"),
    ],
)
def test_an_answer_is_the_same_when_it_returns_as_history(recorded, name, roles, result):
    first, second = (pytest_agent_replay_dialect(*recorded(name, index)) for index in (0, 1))
    assert " ".join(message.role for message in second.messages) == roles
    assert Message("assistant", first.text, first.tool_calls) in second.messages
    assert second.messages[-1] == Message("tool", result, tool_call_id=first.tool_calls[-1].id)


def test_a_gemini_conversation_is_read_in_either_spelling(recorded):
    call_id = "call_27db36357f594e73b557ec8f70da9e87"
    assert pytest_agent_replay_dialect(*recorded("test_tools.", 1)).messages == (
        Message("user", "Two names for a pet pelican"),
        Message("assistant", "", (ToolCall("pelican_name_generator", {}, call_id),)),
        Message("tool", '{"output": "Charles"}', tool_call_id=call_id),
    )
    messages = pytest_agent_replay_dialect(*recorded("test_google_model_iter", 1)).messages
    assert messages[0] == Message("system", "You are a helpful chatbot.")
    assert messages[-1].text == '{"return_value": "Paris"}'


def test_a_video_is_a_placeholder(recorded):
    [message] = pytest_agent_replay_dialect(*recorded("test_google_url_input", 1)).messages
    assert message == Message("user", "What is the main content of this URL?\n[video]")


def test_a_tool_that_the_provider_ran_is_a_tool_call(recorded):
    meaning = pytest_agent_replay_dialect(*recorded("test_openai_code_execution", 1))
    [call] = meaning.tool_calls
    assert (call.name, call.arguments["code"][:13]) == ("code_interpreter", "import pandas")
    assert meaning.usage == Usage(1348, 624, 1972, reasoning_tokens=384)


def test_a_responses_stream_tells_its_answer_before_its_closing_events(recorded):
    request, response = recorded("test_openai_responses_phase", 0)
    whole = pytest_agent_replay_dialect(request, response)
    body = response.body.partition(b"event: response.function_call_arguments.done")[0]
    assert pytest_agent_replay_dialect(request, replace(response, body=body)) == replace(
        whole, usage=None
    )
    body = response.body.partition(b"event: response.output_text.done")[0]
    assert pytest_agent_replay_dialect(request, replace(response, body=body)).text == whole.text


@pytest.mark.parametrize(
    ("name", "index"),
    [
        ("TestLangChainChat.", 0),
        ("TestLangChain.", 0),
        ("test_google_url_input", 0),
        ("test_openai_code_execution", 0),
        ("test_openai_code_execution", 2),
    ],
)
def test_downloads_uploads_and_unknown_providers_have_no_meaning(recorded, name, index):
    assert pytest_agent_replay_dialect(*recorded(name, index)) is None


def test_the_cost_agrees_with_what_a_gateway_charged(recorded):
    request, response = recorded("test_gateway", 0)
    charged = response.json()["usage"]["pydantic_ai_gateway"]["cost_estimate"]
    assert cost(pytest_agent_replay_dialect(request, response), request.url) == pytest.approx(
        charged
    )


def damaged(documents, rng):
    documents = copy.deepcopy(documents)
    places, containers = [], [documents]
    for container in containers:
        for key in container if isinstance(container, dict) else range(len(container)):
            places.append((container, key))
            if isinstance(container[key], dict | list):
                containers.append(container[key])
    for container, key in rng.sample(places, min(len(places), 1 + len(places) // 10)):
        container[key] = rng.choice(
            [None, True, -1, 1e999, 10**40, "", "x", [], [[7]], {}, {"a": 1}]
        )
    return "\n".join(map(json.dumps, documents)).encode()


def test_damaged_bodies_give_a_partial_meaning_and_never_an_error(recorded):
    rng = random.Random(0)
    for name, index, *_ in ANSWERS:
        request, response = recorded(name, index)
        sent, received = json_payloads(request.body, ""), json_payloads(response.body, "")
        for _ in range(10):
            cut = response.body[: rng.randrange(len(response.body))]
            for body in cut, damaged(received, rng):
                bad_request = replace(request, body=damaged(sent, rng))
                if meaning := pytest_agent_replay_dialect(
                    bad_request, replace(response, body=body)
                ):
                    texts = [meaning.model, meaning.text, *(m.text for m in meaning.messages)]
                    texts += (call.name for call in meaning.tool_calls)
                    assert {type(text) for text in texts} == {str}
                    assert (cost(meaning, request.url) or 0) >= 0
