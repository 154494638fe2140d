"""Scripted replies as the heavier SDKs read them, and whole tool loops in agent frameworks."""

import asyncio
from functools import cache

import pytest

from pytest_agentreplay import Reply, ToolCall, use_cassette
from tests.sdk import scripts
from tests.sdk.scripts import FUNCTION, MESSAGES, ORDER, TOOLS, Order, Sdk, seen


@cache
def made(kind, **arguments):
    return kind(**arguments)


@cache
def google(url=None):
    from google import genai

    return genai.Client(api_key="dummy", http_options={"base_url": url})


def gemini(url, stream):
    request = {"model": "gemini-2.5-flash", "contents": "Refund order 17"}
    request["config"] = {"tools": [{"function_declarations": [FUNCTION]}]}
    api = google(url).models
    chunks = (
        list(api.generate_content_stream(**request))
        if stream
        else [api.generate_content(**request)]
    )
    parts, usage = [part for chunk in chunks for part in chunk.parts], chunks[-1].usage_metadata
    text = "".join(part.text or "" for part in parts if not part.thought)
    calls = [(call.name, call.args) for chunk in chunks for call in chunk.function_calls or ()]
    said = text, calls, "".join(part.text for part in parts if part.thought)
    ending = chunks[-1].candidates[0].finish_reason.value
    return seen(*said, ending, usage.prompt_token_count, usage.candidates_token_count)


def cohere_v2(url, stream):
    from cohere import ClientV2

    client = made(ClientV2, api_key="dummy", base_url=url)
    request = {"model": "command-a", "messages": MESSAGES, "tools": TOOLS}
    if stream:
        events, calls = list(client.chat_stream(**request)), []
        blocks = [each.delta.message.content for each in events if each.type == "content-delta"]
        for each in events:
            if each.type == "tool-call-start":
                calls.append([each.delta.message.tool_calls.function.name, ""])
            elif each.type == "tool-call-delta":
                calls[each.index][1] += each.delta.message.tool_calls.function.arguments
        end = events[-1].delta
    else:
        end = client.chat(**request)
        blocks = end.message.content or ()
        calls = [(c.function.name, c.function.arguments) for c in end.message.tool_calls or ()]
    text, thought = ("".join(getattr(b, k, "") or "" for b in blocks) for k in ("text", "thinking"))
    paid = end.usage.billed_units
    return seen(text, calls, thought, end.finish_reason, paid.input_tokens, paid.output_tokens)


def cohere_v1(url, stream):
    from cohere import Client

    client = made(Client, api_key="dummy", base_url=url)
    request = {"model": "command-r", "message": "Refund order 17"}
    request["tools"] = [{"name": "find", "description": "Finds an order."}]
    if stream:
        events = list(client.chat_stream(**request))
        whole = events[-1].response
        assert "".join(e.text for e in events if e.event_type == "text-generation") == whole.text
    else:
        whole = client.chat(**request)
    calls, paid = [(c.name, c.parameters) for c in whole.tool_calls or ()], whole.meta.billed_units
    return seen(whole.text, calls, None, whole.finish_reason, paid.input_tokens, paid.output_tokens)


def ollama_chat(url, stream):
    from ollama import Client

    answer = made(Client, host=url).chat("qwen3", MESSAGES, tools=TOOLS, stream=stream)
    chunks = list(answer) if stream else [answer]
    parts, end = [chunk.message for chunk in chunks], chunks[-1]
    calls = [(c.function.name, c.function.arguments) for p in parts for c in p.tool_calls or ()]
    said = "".join(p.content for p in parts), calls, "".join(p.thinking or "" for p in parts)
    return seen(*said, end.done_reason, end.prompt_eval_count, end.eval_count)


def ollama_generate(url, stream):
    from ollama import Client

    answer = made(Client, host=url).generate("qwen3", "Refund order 17", stream=stream)
    parts = list(answer) if stream else [answer]
    said = "".join(p.response for p in parts), [], "".join(p.thinking or "" for p in parts)
    return seen(*said, parts[-1].done_reason, parts[-1].prompt_eval_count, parts[-1].eval_count)


def groq(url, stream):
    from groq import Groq

    api = made(Groq, api_key="dummy", base_url=url).chat.completions
    answer = api.create(model="qwen3", messages=MESSAGES, tools=TOOLS, stream=stream)
    return _like_openai(list(answer) if stream else [answer])


def mistral(url, stream):
    from mistralai.client import Mistral

    api = made(Mistral, api_key="dummy", server_url=url).chat
    request = {"model": "magistral-small", "messages": MESSAGES, "tools": TOOLS}
    return _like_openai(
        [e.data for e in api.stream(**request)] if stream else [api.complete(**request)]
    )


def _like_openai(chunks):
    text, thought, calls = "", "", []
    for choice in (chunk.choices[0] for chunk in chunks):
        part = getattr(choice, "delta", None) or choice.message
        thought += getattr(part, "reasoning", None) or ""
        for block in part.content if isinstance(part.content, list) else ():
            thought += "".join(each.text for each in getattr(block, "thinking", ()))
            text += getattr(block, "text", "")
        text += part.content if isinstance(part.content, str) else ""
        for call in part.tool_calls or ():
            calls += [[call.function.name, ""]] if call.function.name else []
            calls[-1][1] += call.function.arguments
    usage = chunks[-1].usage
    said = text, calls, thought, choice.finish_reason
    return seen(*said, usage.prompt_tokens, usage.completion_tokens)


SDKS = [
    Sdk(gemini, "gemini", "STOP STOP MAX_TOKENS SAFETY"),
    Sdk(cohere_v2, "cohere", "COMPLETE TOOL_CALL MAX_TOKENS", ("refusal",)),
    Sdk(cohere_v1, "cohere", "COMPLETE COMPLETE MAX_TOKENS ERROR_TOXIC", ("reasoning",)),
    Sdk(ollama_chat, "ollama", "stop stop length", ("refusal",)),
    Sdk(ollama_generate, "ollama", "stop - length", ("refusal", "tool_calls")),
    Sdk(groq, "groq", "stop tool_calls length", ("refusal",)),
    Sdk(mistral, "openai", "stop tool_calls length", ("refusal",)),
]


@scripts.each_way
@pytest.mark.parametrize("sdk", SDKS, ids=lambda sdk: sdk.ask.__name__)
def test_an_sdk_reads_each_reply_as_it_was_scripted(sdk, stream, proxied, tmp_path):
    scripts.check(sdk, stream, proxied, tmp_path)


@pytest.fixture
def replay(tmp_path):
    with use_cassette(tmp_path / "c.jsonl", "replay") as replay:
        yield replay


def test_geminis_sdk_parses_a_structured_reply(replay):
    replay.script(ORDER)
    config = {"response_mime_type": "application/json", "response_schema": Order}
    answer = google().models.generate_content(model="gemini-2.5-flash", contents="?", config=config)
    assert answer.parsed == ORDER


def find_order(number: int) -> str:
    """Finds an order."""
    return f"Order {number} is in Oslo."


@pytest.fixture
def loop(replay):
    """Scripts two rounds of tools, and gives the answer that quotes all of their results."""
    replay.script(
        Reply("I will look.", [ToolCall("find_order", {"number": 1})], reasoning="Use the tool."),
        [ToolCall("find_order", {"number": 2}), ToolCall("find_order", {"number": 3})],
        lambda call: f"Found {sum('in Oslo' in each.text for each in call.messages)}.",
    )
    yield "Found 3."
    assert [call.scripted for call in replay.calls] == [True] * 3
    results = [each.tool_call_id for each in replay.calls[-1].messages if each.role == "tool"]
    assert results == [call.id for call in replay.tool_calls]


each_pace = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


@each_pace
@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
def test_a_script_drives_a_tool_loop_in_langgraph(loop, api, stream):
    from langchain.agents import create_agent
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI

    if api == "anthropic":
        model = ChatAnthropic(model="claude-haiku-4-5", streaming=stream)
    else:
        model = ChatOpenAI(model="gpt-4o", use_responses_api=api == "responses", streaming=stream)
    state = create_agent(model, [find_order]).invoke({"messages": MESSAGES})
    assert state["messages"][-1].text == loop


@each_pace
@pytest.mark.parametrize(
    "model",
    """openai-chat:gpt-4o openai-responses:gpt-5 anthropic:claude-haiku-4-5 groq:qwen3
    google:gemini-2.5-flash bedrock:us.amazon.nova-micro-v1:0 mistral:mistral-small""".split(),
)
def test_a_script_drives_a_tool_loop_in_pydantic_ai(loop, model, stream):
    from pydantic_ai import Agent

    async def read(context, events):
        streamed.extend([event async for event in events])

    streamed = []
    run = Agent(model, tools=[find_order]).run("Go", event_stream_handler=read if stream else None)
    assert asyncio.run(run).output == loop
    assert bool(streamed) == stream


@each_pace
@pytest.mark.parametrize("api", ["OpenAIResponsesModel", "OpenAIChatCompletionsModel"])
def test_a_script_drives_a_tool_loop_in_openais_agents_sdk(loop, api, stream):
    import agents
    from openai import AsyncOpenAI

    async def run():
        model = getattr(agents, api)("gpt-4o", AsyncOpenAI())
        agent = agents.Agent("clerk", model=model, tools=[agents.function_tool(find_order)])
        config = agents.RunConfig(tracing_disabled=True)
        if not stream:
            return await agents.Runner.run(agent, "Go", run_config=config)
        result = agents.Runner.run_streamed(agent, "Go", run_config=config)
        assert len([event async for event in result.stream_events()]) > 10
        return result

    assert asyncio.run(run()).final_output == loop
