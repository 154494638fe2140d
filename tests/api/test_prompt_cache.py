"""A call that goes on with a conversation, but changes its start, is named. No other call is."""

import json

import httpx
import pytest

from pytest_agentreplay import AgentReplayError, Reply, ToolCall, Usage, use_cassette
from tests.support import command
from tests.support.provider import Raw

CHAT = "https://api.openai.com/v1/chat/completions"
RESPONSES = "https://api.openai.com/v1/responses"
MESSAGES = "https://api.anthropic.com/v1/messages"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash:generateContent"
CONVERSE = "https://bedrock-runtime.us-east-1.amazonaws.com/model/amazon.nova-lite-v1:0/converse"
PROMPT = "You are the support agent of a small shop. Answer briefly and politely."
ANSWER = "Order 17 has shipped."
MARKER = {"cache_control": {"type": "ephemeral"}}


def user(content):
    return {"role": "user", "content": content}


def said(content=ANSWER):
    return {"role": "assistant", "content": content}


def text(words, **more):
    return {"type": "text", "text": words, **more}


FIRST = [user("Where is order 17?")]
SECOND = [*FIRST, said(), user("Thanks")]


def chat(messages, system=PROMPT, tools=("find", "track"), model="gpt-4o"):
    offered = [{"type": "function", "function": {"name": name}} for name in tools]
    start = [{"role": "system", "content": system}] if system else []
    return CHAT, {"model": model, "messages": start + messages, "tools": offered}


def claude(messages, system=PROMPT, **more):
    return MESSAGES, {"model": "claude-sonnet-4-5", "system": system, "messages": messages, **more}


def gemini(messages, system=PROMPT):
    roles = {"user": "user", "assistant": "model"}
    contents = [{"role": roles[m["role"]], "parts": [{"text": m["content"]}]} for m in messages]
    return GEMINI, {"systemInstruction": {"parts": [{"text": system}]}, "contents": contents}


def converse(messages, system=PROMPT):
    turns = [{"role": m["role"], "content": [{"text": m["content"]}]} for m in messages]
    turns[-1]["content"].append({"cachePoint": {"type": "default"}})
    return CONVERSE, {"system": [{"text": system}], "messages": turns}


def responses(messages, system=PROMPT, **more):
    return RESPONSES, {"model": "gpt-4o", "instructions": system, "input": messages, **more}


def stored(messages, system=PROMPT):
    previous = {"previous_response_id": "resp_scripted1"} if messages[1:] else {}
    return responses(messages[-1]["content"], system, **previous)


def kept(messages, system=PROMPT):
    return responses(messages[-1]["content"], system, conversation="conv_1")


def interaction(messages, system=PROMPT):
    """A first question is sent as a bare text, and later as a step."""
    kinds = {"user": "user_input", "assistant": "model_output"}
    steps = [{"type": kinds[m["role"]], "content": [text(m["content"])]} for m in messages]
    sent = steps if messages[1:] else messages[0]["content"]
    url = "https://generativelanguage.googleapis.com/v1beta/interactions"
    return url, {"model": "gemini-2.5-flash", "system_instruction": system, "input": sent}


def mistral(messages, system=PROMPT):
    sent = {"model": "mistral-large-latest", "instructions": system, "inputs": messages}
    return "https://api.mistral.ai/v1/conversations", sent | {"store": False}


@pytest.fixture(scope="module")
def client():
    with httpx.Client() as client:
        yield client


@pytest.fixture
def breaks(opened, client):
    def run(*calls, answers=(ANSWER,), tokens=0):
        with opened("replay") as replay:
            for number, (url, body) in enumerate(calls):
                answer = answers[number] if number < len(answers) else f"Answer {number}"
                reply = answer if isinstance(answer, Reply) else Reply(answer, usage=Usage(tokens))
                replay.script(reply)
                client.post(url, json=body)
        return [str(each) for each in replay.cache_breaks]

    return run


@pytest.mark.parametrize(
    "api", [chat, claude, gemini, converse, responses, stored, kept, interaction, mistral]
)
def test_a_time_in_the_system_prompt_is_named_in_each_api(breaks, api):
    assert breaks(api(FIRST), api(SECOND)) == []
    (found,) = breaks(api(FIRST, f"It is 10:01. {PROMPT}"), api(SECOND, f"It is 10:02. {PROMPT}"))
    assert found.startswith("Call 2, POST ")
    assert "changes the system prompt of call 1" in found
    assert "It is [-10:01-]{+10:02+}. You are" in found


def test_an_entry_has_the_tokens_and_dollars_that_were_lost(breaks):
    (found,) = breaks(claude(FIRST, "Step 1"), claude(SECOND, "Step 2"), tokens=100_000)
    assert found.endswith("about 100,000 more tokens, and saved $0.2700.")  # $3 less $0.30.
    (found,) = breaks(claude(FIRST, "Step 1"), claude(SECOND, "Step 2"), tokens=100)
    assert "begin to cache at 1,024 tokens" in found


THIRD = [*SECOND, said("Answer 1"), user("Bye")]
NAMED = {
    "tools in another order": (chat(SECOND, tools=["track", "find"]), "the tools"),
    "one more tool": (chat(SECOND, tools=["find", "track", "refund"]), "find, track{+, refund+}"),
    "no more tools": (chat(SECOND, tools=[]), "[-find, track-]"),
    "a longer prompt": (chat(SECOND, f"{PROMPT} The user is Ann."), "{+ The user is Ann.+}"),
    "a new prompt for the same tools": (chat(SECOND, "Now sum up."), "the system prompt"),
    "a second prompt": (chat([{"role": "system", "content": "Be kind"}, *SECOND]), "{+Be kind+}"),
    "an edited message": (chat([user("Where is order 18?"), *SECOND[1:]]), "[-17-]{+18+}"),
    "a window": (chat(SECOND[1:]), "an earlier message"),
    "a rewritten answer": (chat([*FIRST, said("Yes"), user("So")], f"{PROMPT} 2"), "{+ 2+}"),
}


@pytest.mark.parametrize(("second", "shown"), NAMED.values(), ids=NAMED)
def test_a_change_to_what_came_before_is_named(breaks, second, shown):
    (found,) = breaks(chat(FIRST), second)
    assert shown in found


def test_documents_in_the_system_prompt_are_named_though_they_outweigh_it(breaks):
    first, second = (f"Answer from these pages: {word * 50}" for word in ("hats ", "boots "))
    assert breaks(chat(FIRST, first, []), chat(SECOND, second, []))


def test_each_call_is_compared_with_the_turn_just_before_it(breaks):
    reminded = [*SECOND[:-1], user("Thanks (be brief)")]
    (found,) = breaks(chat(FIRST), chat(reminded), chat(THIRD))
    assert "changes an earlier message of call 2" in found


def test_the_order_of_a_schemas_keys_counts(breaks):
    def tools(*names):
        return [{"name": "find", "input_schema": {"properties": {name: {} for name in names}}}]

    (found,) = breaks(claude(FIRST, tools=tools("a", "b")), claude(SECOND, tools=tools("b", "a")))
    assert "tools, find: " in found


OTHERS = {
    "a judge": chat([*SECOND[:2], user("Score it")], "You are a strict judge.", tools=[]),
    "a judge who is told": chat([user(f"Score this: {ANSWER}")], "You judge.", tools=[]),
    "a sub-agent": chat(SECOND, "You are the billing agent of a small shop.", tools=["refund"]),
    "another model": chat(SECOND, f"{PROMPT} Go on.", model="gpt-4o-mini"),
    "another question": chat([user("Do you sell hats?")], f"{PROMPT} It is late."),
    "the same question again": chat(FIRST, f"{PROMPT} It is late."),
    "the same answer by chance": chat([user("Any news?"), said(), user("Good")], f"{PROMPT} 2"),
}


@pytest.mark.parametrize("other", OTHERS.values(), ids=OTHERS)
def test_another_agent_or_conversation_is_not_named(breaks, other):
    assert breaks(chat(FIRST), other) == []
    assert breaks(chat(FIRST), other, chat(SECOND)) == []


def test_a_handover_is_not_named_though_the_prompts_are_alike(breaks):
    call = {"id": "c1", "type": "function", "function": {"name": "track", "arguments": "{}"}}
    history = [*FIRST, {"role": "assistant", "tool_calls": [call]}]
    history.append({"role": "tool", "tool_call_id": "c1", "content": "Handed over"})
    answers = [Reply(tool_calls=ToolCall("track", {}, "c1"))]
    assert breaks(chat(FIRST), chat(history, f"{PROMPT} Track.", ["find"]), answers=answers) == []


def test_with_no_system_prompt_only_its_tools_tell_an_agent(breaks):
    assert breaks(chat(FIRST, ""), chat(SECOND, "", [])) == []
    assert breaks(chat(FIRST, ""), chat(SECOND, "", ["refund"])) == []
    assert breaks(chat(FIRST, ""), chat(SECOND, "", ["find"]))
    call = {"id": "c1", "type": "function", "function": {"name": "track", "arguments": "{}"}}
    history = [*FIRST, {"role": "assistant", "tool_calls": [call]}]
    history.append({"role": "tool", "tool_call_id": "c1", "content": "Shipped"})
    answers = [Reply(tool_calls=ToolCall("track", {}, "c1"))]
    assert breaks(chat(FIRST, ""), chat(history, "", []), answers=answers)


def test_what_moves_into_geminis_explicit_cache_is_no_change(breaks):
    def cached(messages, name):
        return GEMINI, {"contents": gemini(messages)[1]["contents"], "cachedContent": name}

    assert breaks(cached(FIRST, "cachedContents/a"), cached(SECOND[1:], "cachedContents/b")) == []
    assert breaks(cached(FIRST, "cachedContents/a"), cached(SECOND[1:], "cachedContents/a"))


def test_a_call_that_is_not_read_gives_no_list(opened, network):
    with opened("record") as replay:
        httpx.post("https://api.openai.com/v1/images/generations", json={"prompt": "A cat"})
        assert replay.cache_breaks == []
        httpx.post("https://api.openai.com/v1/reveries", json={})
    with pytest.raises(AgentReplayError, match=r"(?s)`cache_breaks` is not known.*call 2, POST"):
        replay.cache_breaks  # noqa: B018


@pytest.mark.parametrize(
    ("url", "answer"),
    [
        ("https://api.openai.com/v1/reveries", Raw(body={})),
        ("https://models.example.test/think", Raw(body={"thought": "Hm"})),
        (
            CHAT,
            Raw(chunks=[b'data: {"a":1}\n\n'] * 2, headers={"content-type": "text/event-stream"}),
        ),
    ],
    ids=["a provider's new API", "an unknown provider", "an unknown stream"],
)
def test_nor_does_it_pass_the_check(opened, cassette, network, provider, capsys, url, answer):
    provider.queue(answer)
    with opened("record") as replay:
        httpx.post(url, json=chat(FIRST)[1])
    with pytest.raises(AgentReplayError, match="`cache_breaks` is not known"):
        replay.cache_breaks  # noqa: B018
    assert command.main(["check", cassette]) == 0
    assert command.main(["check", "--prompt-cache", cassette]) == 1
    output = capsys.readouterr().out
    assert ": unread: " in output
    assert f"call 1, POST {url.removeprefix('https://')}" in output


def test_two_conversations_with_equal_answers_are_kept_apart(breaks):
    calls = [chat(turn, f"{PROMPT} For user {n}.") for turn in (FIRST, SECOND) for n in (1, 2)]
    assert breaks(*calls, answers=[ANSWER, ANSWER]) == []


def test_what_never_reaches_the_model_is_no_change(breaks):
    first = claude([user([text("Where is order 17?", **MARKER)])], [text(PROMPT, **MARKER)])
    second = claude([*SECOND[:2], user([text("Thanks", **MARKER)])], max_tokens=5)
    third = claude(THIRD, tools=[{"name": "find", "defer_loading": True}])
    assert breaks(first, second, third) == []


def test_a_note_after_the_last_marker_is_no_change(breaks):
    question = text("Where is order 17?", **MARKER)
    assert breaks(claude([user([question, text("It is 10:01")])]), claude(SECOND)) == []
    assert breaks(claude([user([text("It is 10:01"), question])]), claude(SECOND))


def test_no_secret_is_shown(breaks, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-" + "a1B2c3D4" * 9)
    (found,) = breaks(chat(FIRST), chat(SECOND, f"{PROMPT} Use {key}"))
    assert "a1B2" not in found


def test_check_tells_each_cause_once(network, provider, tmp_path, capsys):
    provider.respond = lambda conversation: ANSWER
    for name in "abcd":
        with use_cassette(tmp_path / f"{name}.jsonl", "record"):
            prompts = [PROMPT if name in "cd" else f"Step {n} of {name}. {PROMPT}" for n in (1, 2)]
            tools = ["find"] if name == "c" else ["find", "track"]
            for url, body in chat(FIRST, prompts[0]), chat(SECOND, prompts[1], tools):
                httpx.post(url, json=body)
    assert command.main(["check", tmp_path]) == 0
    assert command.main(["check", "--prompt-cache", tmp_path / "d.jsonl"]) == 0
    capsys.readouterr()
    assert command.main(["check", "--prompt-cache", tmp_path]) == 1
    output = capsys.readouterr().out
    assert output.count("Step [-1-]{+2+}") == output.count("2 calls in 2 cassettes") == 1
    assert "2 findings in 4 cassettes" in output
    assert command.main(["check", "--prompt-cache", "--json", tmp_path]) == 1
    assert [each["kind"] for each in json.loads(capsys.readouterr().out)] == ["prompt-cache"] * 2
