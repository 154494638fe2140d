"""Scripted replies as the SDKs of OpenAI, Anthropic and AWS read them.

The first two check every body and event against their own types.
"""

import json
from functools import cache

import anthropic
import boto3
import openai
import pytest

from pytest_agentreplay import Reply, ToolCall, Usage, use_cassette
from tests.sdk import scripts
from tests.sdk.scripts import FUNCTION, MESSAGES, ORDER, SCHEMA, TOOLS, Order, Sdk, seen

CLAUDE = {"model": "claude-haiku-4-5", "max_tokens": 99, "messages": MESSAGES}
GPT = {"model": "gpt-4o", "messages": MESSAGES}


@cache
def made(kind, strict=True, **arguments):
    return kind(**arguments, _strict_response_validation=strict, max_retries=0)


def gpt(url=None, strict=True):
    return made(openai.OpenAI, strict, api_key="dummy", base_url=url)


def claude(url=None):
    return made(anthropic.Anthropic, api_key="dummy", base_url=url)


@cache
def bedrock(url=None):
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)


def chat(url, stream):
    api = gpt(url).chat.completions
    if stream:
        with api.stream(**GPT, tools=TOOLS, stream_options={"include_usage": True}) as events:
            whole = events.until_done().current_completion_snapshot
    else:
        whole = api.create(**GPT, tools=TOOLS)
    (choice,), usage = whole.choices, whole.usage
    message = choice.message
    calls = [(each.function.name, each.function.arguments) for each in message.tool_calls or ()]
    said = message.refusal or message.content, calls, getattr(message, "reasoning_content", None)
    ending = "refusal" if message.refusal else choice.finish_reason
    return seen(*said, ending, usage.prompt_tokens, usage.completion_tokens)


def completions(url, stream):
    options = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    # Its type has no form for a chunk before the last, so a stream is not checked against it.
    api = gpt(url, strict=not stream).completions
    answer = api.create(model="gpt-3.5-turbo-instruct", prompt="Refund order 17", **options)
    parts = list(answer) if stream else [answer]
    choices, usage = [choice for part in parts for choice in part.choices], parts[-1].usage
    text, ending = "".join(choice.text for choice in choices), choices[-1].finish_reason
    return seen(text, [], None, ending, usage.prompt_tokens, usage.completion_tokens)


def responses(url, stream):
    tools = [{"type": "function", "strict": False, **FUNCTION}]
    api, request = gpt(url).responses, {"model": "gpt-5", "input": MESSAGES, "tools": tools}
    if stream:
        with api.stream(**request) as helper:
            events = list(helper)
        whole = events[-1].response
        assert [event.sequence_number for event in events] == list(range(len(events)))
    else:
        whole = api.create(**request)
    parts = [part for item in whole.output if item.type == "message" for part in item.content]
    refusal = "".join(part.refusal for part in parts if part.type == "refusal")
    calls = [(item.name, item.arguments) for item in whole.output if item.type == "function_call"]
    thought = "".join(item.summary[0].text for item in whole.output if item.type == "reasoning")
    text = refusal or whole.output_text
    if stream:
        deltas = "".join(event.delta for event in events if event.type.endswith(".delta"))
        assert deltas == thought + text + "".join(arguments for _, arguments in calls)
    ending = "refusal" if refusal else getattr(whole.incomplete_details, "reason", whole.status)
    return seen(text, calls, thought, ending, whole.usage.input_tokens, whole.usage.output_tokens)


def messages(url, stream, client=None):
    api = (client or claude(url)).messages
    request = CLAUDE | {"tools": [{"name": "find", "input_schema": SCHEMA}]}
    if stream:
        with api.stream(**request) as events:
            whole = events.get_final_message()
    else:
        whole = api.create(**request)
    text = "".join(block.text for block in whole.content if block.type == "text")
    calls = [(block.name, block.input) for block in whole.content if block.type == "tool_use"]
    thought = "".join(b.thinking for b in whole.content if b.type == "thinking" and b.signature)
    usage = whole.usage
    return seen(text, calls, thought, whole.stop_reason, usage.input_tokens, usage.output_tokens)


def claude_on_bedrock(url, stream):
    keys = {"aws_access_key": "dummy", "aws_secret_key": "dummy", "aws_region": "us-east-1"}
    return messages(url, stream, made(anthropic.AnthropicBedrock, base_url=url, **keys))


def claude_on_vertex(url, stream):
    place = {"region": "global", "project_id": "shop", "access_token": "dummy"}
    return messages(url, stream, made(anthropic.AnthropicVertex, base_url=url, **place))


CONVERSATION = {
    "messages": [{"role": "user", "content": [{"text": "Refund order 17"}]}],
    "toolConfig": {"tools": [{"toolSpec": {"name": "find", "inputSchema": {"json": SCHEMA}}}]},
}
NOVA = "us.amazon.nova-micro-v1:0"


def converse(url, stream):
    if stream:
        return _joined(bedrock(url).converse_stream(modelId=NOVA, **CONVERSATION)["stream"])
    return _whole(bedrock(url).converse(modelId=NOVA, **CONVERSATION))


def nova_invoked(url, stream):
    request = {"modelId": NOVA, "body": json.dumps(CONVERSATION)}
    if stream:
        events = bedrock(url).invoke_model_with_response_stream(**request)["body"]
        return _joined(json.loads(event["chunk"]["bytes"]) for event in events)
    return _whole(json.load(bedrock(url).invoke_model(**request)["body"]))


def _whole(answer):
    blocks, usage = answer["output"]["message"]["content"], answer["usage"]
    text = "".join(block.get("text", "") for block in blocks)
    calls = [(use["name"], use["input"]) for block in blocks if (use := block.get("toolUse"))]
    thoughts = (b["reasoningContent"]["reasoningText"] for b in blocks if "reasoningContent" in b)
    said = text, calls, "".join(each["text"] for each in thoughts)
    return seen(*said, answer["stopReason"], usage["inputTokens"], usage["outputTokens"])


def _joined(events):
    start, *middle, stop, end = events
    assert start == {"messageStart": {"role": "assistant"}}
    text, thought, calls = "", "", []
    for event in middle:
        if begun := event.get("contentBlockStart"):
            calls.append([begun["start"]["toolUse"]["name"], ""])
        delta = event.get("contentBlockDelta", {}).get("delta", {})
        text += delta.get("text", "")
        thought += delta.get("reasoningContent", {}).get("text", "")
        if "toolUse" in delta:
            calls[-1][1] += delta["toolUse"]["input"]
    ending, usage = stop["messageStop"]["stopReason"], end["metadata"]["usage"]
    return seen(text, calls, thought, ending, usage["inputTokens"], usage["outputTokens"])


ANTHROPIC, AWS = (
    "end_turn tool_use max_tokens refusal",
    "end_turn tool_use max_tokens content_filtered",
)
# The proxy has no folder for a cloud, but a script tells a dialect by its path alone.
SDKS = [
    Sdk(chat, "openai", "stop tool_calls length refusal"),
    Sdk(completions, "openai", "stop - length content_filter", ("tool_calls", "reasoning")),
    Sdk(responses, "openai", "completed completed max_output_tokens refusal"),
    Sdk(messages, "anthropic", ANTHROPIC),
    Sdk(claude_on_bedrock, "anthropic", ANTHROPIC),
    Sdk(claude_on_vertex, "anthropic", ANTHROPIC),
    Sdk(converse, "anthropic", AWS),
    Sdk(nova_invoked, "anthropic", AWS),
]


@pytest.mark.filterwarnings("ignore:deprecated")  # OpenAI says so of its completions.
@scripts.each_way
@pytest.mark.parametrize("sdk", SDKS, ids=lambda sdk: sdk.ask.__name__)
def test_an_sdk_reads_each_reply_as_it_was_scripted(sdk, stream, proxied, tmp_path):
    scripts.check(sdk, stream, proxied, tmp_path)


@pytest.fixture
def replay(tmp_path):
    with use_cassette(tmp_path / "c.jsonl", "replay") as replay:
        yield replay


@pytest.mark.parametrize("proxied", [False, True])
@pytest.mark.parametrize("reply", [ORDER, {"orderNumber": 17, "city": "Łódź"}], ids=type)
def test_the_sdks_parse_a_structured_reply(replay, reply, proxied):
    replay.script(*[reply] * 6)
    with replay.proxy() as proxy:
        ours = gpt(f"{proxy.url}/openai" if proxied else None)
        theirs = claude(f"{proxy.url}/anthropic" if proxied else None)
        request = GPT | {"response_format": Order}
        assert ours.chat.completions.parse(**request).choices[0].message.parsed == ORDER
        with ours.chat.completions.stream(**request) as events:
            assert events.get_final_completion().choices[0].message.parsed == ORDER
        request = {"model": "gpt-5", "input": "Which?", "text_format": Order}
        assert ours.responses.parse(**request).output_parsed == ORDER
        with ours.responses.stream(**request) as events:
            assert events.get_final_response().output_parsed == ORDER
        assert theirs.messages.parse(**CLAUDE, output_format=Order).parsed_output == ORDER
        with theirs.messages.stream(**CLAUDE, output_format=Order) as events:
            assert events.get_final_message().parsed_output == ORDER


def test_openais_parser_takes_the_paths_that_no_model_takes_on_demand(replay):
    def parse():
        return gpt().chat.completions.parse(**GPT, response_format=Order).choices[0].message

    replay.script(Reply("No.", finish="refusal"), Reply(finish="refusal"))
    replay.script(Reply('{"orderNum', finish="length"))
    assert parse().refusal == "No."
    with pytest.raises(openai.ContentFilterFinishReasonError):
        parse()
    with pytest.raises(openai.LengthFinishReasonError):
        parse()


@pytest.mark.asyncio
async def test_an_async_client_gets_a_stream_in_pieces(replay):
    replay.script("It was refunded.")
    async with anthropic.AsyncAnthropic() as client, client.messages.stream(**CLAUDE) as events:
        assert [text async for text in events.text_stream] == ["It", " was", " refunded."]


def test_a_chat_stream_has_usage_only_if_it_is_asked_for(replay):
    replay.script(Reply("Hi", usage=Usage(1, 1)))
    chunks = list(gpt().chat.completions.create(**GPT, stream=True))
    assert [chunk for chunk in chunks if chunk.usage or not chunk.choices] == []


def test_broken_arguments_reach_the_caller_as_they_are(replay):
    replay.script(ToolCall("find", '{"id": 1'))
    (call,) = gpt().chat.completions.create(**GPT, tools=TOOLS).choices[0].message.tool_calls
    assert call.function.arguments == replay.tool_calls[0].arguments == '{"id": 1'


def test_a_tool_is_called_in_the_form_in_which_it_was_offered(replay):
    replay.script(*[ToolCall("run", "ls -l")] * 2, *[ToolCall("find", {"id": 1})] * 2)
    api = gpt().chat.completions
    choice = api.create(**GPT, tools=[{"type": "custom", "custom": {"name": "run"}}]).choices[0]
    assert choice.message.tool_calls[0].custom.input == "ls -l"
    request = {"model": "gpt-5", "input": "Go"}
    with gpt().responses.stream(**request, tools=[{"type": "custom", "name": "run"}]) as events:
        (item,) = events.get_final_response().output
    assert (item.type, item.input) == ("custom_tool_call", "ls -l")

    choice = api.create(**GPT, functions=[FUNCTION]).choices[0]
    assert (choice.finish_reason, choice.message.function_call.name) == ("function_call", "find")
    group = {"type": "namespace", "name": "shop", "description": "The shop."}
    group["tools"] = [{"type": "function", **FUNCTION}]
    (item,) = gpt().responses.create(**request, tools=[group]).output
    assert (item.namespace, item.name) == ("shop", "find")
