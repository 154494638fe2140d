"""The harness itself, checked against real clients."""

import asyncio
import json
import socket
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx
import openai
import pytest

from tests.support.provider import DROP, Answer, Conversation, Provider, Raw, ToolCall, error

HELLO = [{"role": "user", "content": "hello"}]
ARGUMENTS = {"city": "Zürich", "days": 3}
ANSWER = Answer("Let me look.", [ToolCall("weather", ARGUMENTS)])
SCHEMA = {"type": "object"}
TOOLS_URL = "https://tools.example.test"
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


@pytest.fixture
def heard(provider):
    """The conversations that reach the provider, which gives `ANSWER` to each."""
    conversations = []
    provider.respond = lambda conversation: conversations.append(conversation) or ANSWER
    return conversations


@pytest.fixture
def gpt(network):
    with openai.OpenAI(api_key="dummy", max_retries=0) as client:
        yield client


def ask(client, text):
    messages = [{"role": "user", "content": text}]
    return client.chat.completions.create(model="m", messages=messages).choices[0].message.content


@both_ways
def test_openai_reads_a_chat_answer(gpt, heard, stream):
    request = {
        "model": "m",
        "messages": [*HELLO, {"role": "tool", "tool_call_id": "c", "content": "sunny"}],
        "tools": [{"type": "function", "function": {"name": "weather", "strict": True}}],
    }
    if stream:
        with gpt.chat.completions.stream(**request) as events:
            completion = events.get_final_completion()
    else:
        completion = gpt.chat.completions.create(**request)
    message = completion.choices[0].message
    assert message.content == ANSWER.text
    assert json.loads(message.tool_calls[0].function.arguments) == ARGUMENTS
    assert completion.usage.total_tokens == 15
    assert heard == [Conversation(["hello"], ["sunny"], ["weather"])]


@both_ways
def test_openai_reads_a_responses_answer(gpt, heard, stream):
    request = {
        "model": "m",
        "input": [*HELLO, {"type": "function_call_output", "call_id": "c", "output": "sunny"}],
        "tools": [{"type": "function", "name": "weather", "parameters": SCHEMA}],
    }
    if stream:
        with gpt.responses.stream(**request) as events:
            pieces = [e.delta for e in events if e.type == "response.output_text.delta"]
            response = events.get_final_response()
        assert pieces == ["Let ", "me l", "ook."]
    else:
        response = gpt.responses.create(**request)
    assert response.output_text == ANSWER.text
    assert json.loads(response.output[1].arguments) == ARGUMENTS
    assert response.usage.total_tokens == 15
    assert heard == [Conversation(["hello"], ["sunny"], ["weather"])]


def test_openai_reads_embeddings_transcriptions_and_azure_answers(gpt, provider):
    vectors = gpt.embeddings.create(model="m", input=["a", "bcd"]).data
    assert [vector.embedding for vector in vectors] == [[1, 0, 1], [1, 1, 3]]
    transcript = gpt.audio.transcriptions.create(model="m", file=("a.wav", b"\xff\x00\r\n"))
    assert transcript.text.startswith("answer 2 to: 4 bytes of audio")
    endpoint = "https://team.openai.azure.com"
    with openai.AzureOpenAI(api_key="dummy", api_version="1", azure_endpoint=endpoint) as azure:
        assert ask(azure, "hello") == "answer 3 to: hello"
    assert provider.requests[-1].path == "/openai/deployments/m/chat/completions"


@both_ways
@pytest.mark.parametrize("bedrock", [False, True], ids=["direct", "bedrock"])
def test_anthropic_reads_an_answer(network, heard, stream, bedrock):
    if bedrock:
        pytest.importorskip("botocore")
        keys = {"aws_access_key": "dummy", "aws_secret_key": "dummy"}
        client = anthropic.AnthropicBedrock(aws_region="us-east-1", **keys)
    else:
        client = anthropic.Anthropic(api_key="dummy")
    result = {"type": "tool_result", "tool_use_id": "c", "content": "sunny"}
    request = {
        "model": "m",
        "messages": [*HELLO, {"role": "user", "content": [result]}],
        "tools": [{"name": "weather", "input_schema": SCHEMA}],
    }
    with client:
        if stream:
            with client.messages.stream(max_tokens=9, **request) as events:
                message = events.get_final_message()
        else:
            message = client.messages.create(max_tokens=9, **request)
        assert heard == [Conversation(["hello"], ["sunny"], ["weather"])]
        if not bedrock:
            assert client.messages.count_tokens(**request).input_tokens == 10
    assert (message.content[0].text, message.content[1].input) == (ANSWER.text, ARGUMENTS)
    assert (message.usage.input_tokens, message.usage.output_tokens) == (10, 5)


def test_boto3_reads_converse_answers(network, heard):
    session = pytest.importorskip("boto3").Session("dummy", "dummy", region_name="eu-west-1")
    client = session.client("bedrock-runtime")
    result = {"toolResult": {"toolUseId": "c", "content": [{"text": "sunny"}]}}
    request = {
        "modelId": "anthropic.claude-v2:1",
        "messages": [{"role": "user", "content": [{"text": "hello"}, result]}],
        "toolConfig": {"tools": [{"toolSpec": {"name": "weather", "inputSchema": {"json": {}}}}]},
    }
    text, call = client.converse(**request)["output"]["message"]["content"]
    events = list(client.converse_stream(**request)["stream"])
    client.close()
    assert (text["text"], call["toolUse"]["input"]) == (ANSWER.text, ARGUMENTS)
    deltas = [e["contentBlockDelta"]["delta"] for e in events if "contentBlockDelta" in e]
    assert "".join(delta.get("text", "") for delta in deltas) == ANSWER.text
    assert json.loads("".join(d["toolUse"]["input"] for d in deltas if "toolUse" in d)) == ARGUMENTS
    assert events[-1]["metadata"]["usage"]["totalTokens"] == 15
    assert heard == [Conversation(["hello"], ["sunny"], ["weather"])] * 2


@both_ways
def test_google_genai_reads_an_answer(network, heard, stream):
    client = pytest.importorskip("google.genai").Client(api_key="dummy")
    result = {"function_response": {"name": "weather", "response": {"sky": "sunny"}}}
    request = {
        "model": "m",
        "contents": [{"role": "user", "parts": [{"text": "hello"}, result]}],
        "config": {"tools": [{"function_declarations": [{"name": "weather"}]}]},
    }
    with client:
        if stream:
            replies = list(client.models.generate_content_stream(**request))
        else:
            replies = [client.models.generate_content(**request)]
    *texts, call = [part for reply in replies for part in reply.parts]
    assert "".join(part.text for part in texts) == ANSWER.text
    assert call.function_call.args == ARGUMENTS
    assert replies[-1].usage_metadata.total_token_count == 15
    assert heard == [Conversation(["hello"], ['{"sky":"sunny"}'], ["weather"])]


def test_cohere_reads_answers(network, heard):
    with httpx.Client() as http:
        client = pytest.importorskip("cohere").ClientV2(api_key="dummy", httpx_client=http)
        message = client.chat(model="m", messages=HELLO).message
        events = list(client.chat_stream(model="m", messages=HELLO))
    assert message.content[0].text == ANSWER.text
    assert json.loads(message.tool_calls[0].function.arguments) == ARGUMENTS
    texts = [e.delta.message.content.text for e in events if e.type == "content-delta"]
    calls = [e.delta.message.tool_calls for e in events if e.type == "tool-call-delta"]
    assert "".join(texts) == ANSWER.text
    assert json.loads("".join(call.function.arguments for call in calls)) == ARGUMENTS
    assert events[-1].delta.usage.tokens.output_tokens == 5


@both_ways
def test_ollama_reads_an_answer(provider, heard, stream):
    client = pytest.importorskip("ollama").Client(provider.url)
    reply = client.chat("m", HELLO, stream=stream)
    replies = list(reply) if stream else [reply]
    assert "".join(each.message.content for each in replies) == ANSWER.text
    [call] = [call for each in replies for call in each.message.tool_calls or ()]
    assert call.function.arguments == ARGUMENTS
    assert replies[-1].eval_count == 5


def test_mistral_reads_answers(network, heard):
    with pytest.importorskip("mistralai.client").Mistral(api_key="dummy") as client:
        message = client.chat.complete(model="m", messages=HELLO).choices[0].message
        deltas = [e.data.choices[0].delta for e in client.chat.stream(model="m", messages=HELLO)]
    [call] = [call for delta in deltas for call in delta.tool_calls or ()]
    assert message.content == "".join(delta.content or "" for delta in deltas) == ANSWER.text
    assert call.function == message.tool_calls[0].function
    assert json.loads(call.function.arguments) == ARGUMENTS


def test_groq_reads_an_answer(network):
    with pytest.importorskip("groq").Groq(api_key="dummy") as client:
        assert ask(client, "hello") == "answer 1 to: hello"


def test_parallel_calls_get_unique_answers_that_name_their_question(gpt):
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda n: ask(gpt, f"q{n}").split(), range(16)))
    assert [words[-1] for words in answers] == [f"q{n}" for n in range(16)]
    assert sorted(int(words[1]) for words in answers) == list(range(1, 17))


def test_a_queued_answer_waits_for_a_model_call(gpt, provider):
    provider.queue(error(429), "scripted")
    provider.routes["/token"] = lambda request: Raw(body=request.query)
    assert httpx.get(f"{TOOLS_URL}/token?a=1").text == "a=1"
    with pytest.raises(openai.RateLimitError):
        ask(gpt, "hello")
    assert httpx.post(f"{TOOLS_URL}/x", content=iter([b"a", b"b"])).json()["body"] == "ab"
    assert [ask(gpt, "hello"), ask(gpt, "hello")] == ["scripted", "answer 5 to: hello"]


@pytest.mark.parametrize("encoding", [None, "gzip", "deflate", "br", "zstd"])
def test_a_chunk_arrives_while_the_next_is_held_back(provider, encoding):
    gate = threading.Event()
    provider.queue(Raw(chunks=["one", gate, "two"], encoding=encoding))
    with httpx.stream("GET", provider.url) as response:
        chunks = response.iter_bytes()
        assert next(chunks) == b"one"
        gate.set()
        assert b"".join(chunks) == b"two"
    assert response.headers.get("content-encoding") == encoding
    provider.queue(Raw(body="whole", encoding=encoding))
    assert httpx.get(provider.url).text == "whole"


@pytest.mark.parametrize("reply", [DROP, Raw(chunks=["one", DROP]), Answer("cut", midway=DROP)])
def test_a_dropped_connection_is_a_transport_error(network, provider, reply):
    provider.queue(reply)
    with pytest.raises(httpx.TransportError):
        httpx.post("https://api.openai.com/v1/chat/completions", json={})


def test_a_request_hangs_until_it_is_released(provider):
    gate = threading.Event()
    provider.queue(gate)
    with ThreadPoolExecutor(1) as pool:
        held = pool.submit(httpx.get, provider.url)
        provider.wait_for(1)
        assert httpx.get(provider.url).json()["answer"] == 2
        assert not held.done()
        gate.set()
        assert held.result().json()["answer"] == 1


@pytest.mark.parametrize(
    "body", ['{"messages": [1]}', "no JSON", '{"messages":[{"role":"user","content":"\\ud800"}]}']
)
def test_an_odd_body_on_a_model_path_still_gets_an_answer(provider, body):
    reply = httpx.post(f"{provider.url}/v1/chat/completions", content=body).json()
    assert reply["choices"][0]["message"]["content"].startswith("answer 1 to: ")


def test_a_faulty_script_fails_the_test(authority):
    faulty = Provider(authority)
    faulty.respond = lambda conversation: 1 / 0
    with pytest.raises(ZeroDivisionError), faulty, pytest.raises(httpx.TransportError):
        httpx.post(f"{faulty.url}/v1/messages", json={})


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_provider_is_a_proxy_to_itself(network, provider, scheme):
    with httpx.Client(proxy=provider.url) as client:
        answers = [client.get(f"{scheme}://tools.example.test/a").json()["answer"] for _ in "12"]
    request = provider.requests[-1]
    assert answers == [1, 2]
    assert (request.host, request.path, request.proxied) == ("tools.example.test", "/a", True)
    assert request.tls == (scheme == "https")
    assert network.lookups == []


def get_with_urllib(url):
    with urllib.request.build_opener().open(url) as response:
        return json.load(response)


async def get_with_httpx(url):
    async with httpx.AsyncClient() as client:
        return (await client.get(url)).json()


async def get_with_aiohttp(url):
    async with pytest.importorskip("aiohttp").ClientSession() as session, session.get(url) as reply:
        return await reply.json()


@pytest.mark.parametrize(
    "get",
    [
        pytest.param(get_with_urllib, id="urllib"),
        pytest.param(lambda url: pytest.importorskip("requests").get(url).json(), id="requests"),
        pytest.param(lambda url: asyncio.run(get_with_httpx(url)), id="anyio"),
        pytest.param(lambda url: pytest.importorskip("trio").run(get_with_httpx, url), id="trio"),
        pytest.param(lambda url: asyncio.run(get_with_aiohttp(url)), id="aiohttp"),
    ],
)
def test_any_name_leads_to_the_provider_until_the_network_is_unplugged(network, get):
    assert get("https://a.example.test/tls")["path"] == "/tls"
    assert get("http://b.example.test/plain")["path"] == "/plain"
    network.unplug()
    with pytest.raises((OSError, httpx.ConnectError), match="unplugged"):
        get("https://c.example.test")
    assert network.lookups == ["a.example.test", "b.example.test", "c.example.test"]


@pytest.mark.parametrize("method", ["connect", "connect_ex"])
def test_an_address_outside_loopback_is_refused(network, method):
    # Closed first, so that nothing could be sent even if the refusal were missing.
    closed = socket.socket()
    closed.close()
    with pytest.raises(OSError, match="mock network has no route"):
        getattr(closed, method)(("192.0.2.1", 443))
    assert network.refused == ["192.0.2.1"]


CALLING_TEST = """
    import os, urllib.request

    def test_call():
        assert urllib.request.urlopen("https://tools.example.test/a").status == 200

    def test_environment():
        assert "OPENAI_API_KEY" in os.environ and "CI" not in os.environ
"""


def test_a_suite_has_keys_and_a_network_unless_it_is_unplugged(suite, provider, monkeypatch):
    monkeypatch.setenv("CI", "true")
    suite.write("test_x.py", CALLING_TEST)
    result = suite.run("-n1", plugins=["xdist"]).assert_outcomes(passed=2)
    assert "tools.example.test" in result.lookups
    assert [request.path for request in provider.requests] == ["/a"]

    result = suite.copy_to("elsewhere").run_unplugged("-q").assert_outcomes(failed=2)
    with pytest.raises(AssertionError, match="mock network is unplugged"):
        result.assert_outcomes(failed=1)
    with pytest.raises(AssertionError, match=r"found .* exit code 1"):
        result.assert_outcomes(failed=2, exit_code=0)


def test_an_unplugged_run_may_not_reach_the_provider_on_loopback(suite, provider):
    suite.write("script.py", f"import urllib.request; urllib.request.urlopen({provider.url!r})")
    with pytest.raises(AssertionError, match="reached the provider"):
        suite.python("script.py", unplugged=True)


def test_a_child_that_hangs_can_be_killed_or_times_out(suite, provider):
    suite.write("test_x.py", CALLING_TEST)
    provider.queue(threading.Event())
    process = suite.start()
    provider.wait_for(1)
    process.kill()
    assert process.wait() != 0
    with pytest.raises(AssertionError, match="still running"):
        suite.python("-c", "import threading; threading.Event().wait()", timeout=0.1)
