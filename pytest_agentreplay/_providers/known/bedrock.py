"""Amazon Bedrock, with the profiles and logins of AWS."""

from __future__ import annotations

import binascii
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ..._support import disk
from ..._support.model import Response
from .. import kit
from ..provider import IsSet, Login, Provider
from . import anthropic, cohere, openai

AWS_REGION = "us-east-1"
"""The placeholder for a region is a real one, since SDKs and mocks of AWS look regions up."""
AWS_REGIONS = ("AWS_REGION", "AWS_DEFAULT_REGION")
REGION_IN_URL = r"\w+://[^/]*?\.([a-z]{2}(?:-[a-z]+)+-\d)\.(?:amazonaws\.com|api\.aws)/"
_URL = f"https://bedrock-runtime.{AWS_REGION}.amazonaws.com"
_MANTLE_URL = f"https://bedrock-mantle.{AWS_REGION}.api.aws"
_WORKSPACE = "ANTHROPIC_AWS_WORKSPACE_ID"
_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_LOGIN_VARIABLES = """AWS_BEARER_TOKEN_BEDROCK AWS_PROFILE AWS_WEB_IDENTITY_TOKEN_FILE
    AWS_CONTAINER_CREDENTIALS_RELATIVE_URI AWS_CONTAINER_CREDENTIALS_FULL_URI
    ANTHROPIC_AWS_API_KEY""".split()
_METADATA_SERVICES = "169.254.169.254 169.254.170.2 169.254.170.23 [fd00:ec2::254] [fd00:ec2::23]"
"""The other clouds use the first of these too."""
_STS_XML = (
    "<${Action}Response><${Action}Result><Credentials><AccessKeyId>$token</AccessKeyId>"
    "<SecretAccessKey>$token</SecretAccessKey><SessionToken>$token</SessionToken>"
    "<Expiration>$date</Expiration></Credentials></${Action}Result></${Action}Response>"
)
_SSO_JSON = (
    '{"roleCredentials": {"accessKeyId": "$token", "secretAccessKey": "$token", '
    '"sessionToken": "$token", "expiration": $epoch_ms}}'
)
_PATH = "/model/(.+)/(converse|converse-stream|invoke|invoke-with-response-stream)$"


def _dialect(call: kit.ParsedCall) -> kit.Meaning | None:
    if not (path := re.search(_PATH, call.path)):
        return None
    model = path[1].rpartition("/")[2]  # An ARN ends with the model's id.
    if path[2].startswith("converse"):
        return _converse(model, call.body, call.events)
    found = _invoke(model, call.body, call.events)
    return replace(found, usage=found.usage or _metered(call))


def _converse(model: str, body: kit.Node, events: list[kit.Node]) -> kit.Meaning:
    counts = kit.last((event["metadata"] or event)["usage"] for event in events)
    finish = kit.last((event["messageStop"] or event)["stopReason"] for event in events)
    usage, details = _usage(counts), kit.Details(finish.text)
    return kit.meaning("bedrock", model, _messages(body), _answer(events), usage, details=details)


def _invoke(model: str, body: kit.Node, events: list[kit.Node]) -> kit.Meaning:
    """Its bodies are those of the model's maker."""
    if body["anthropic_version"] and body["messages"]:
        return anthropic.read("bedrock", model, body, events)
    if any(event["choices"] for event in events):
        return openai.read("bedrock", model, body, events)
    if body["message"] or body["texts"]:
        return cohere.read("bedrock", model, body, events)
    if body["messages"]:  # Nova speaks `converse` here too.
        return _converse(model, body, events)
    outputs = (o for e in events for o in e["results"] or e["outputs"] or e["generations"] or e)
    texts = (o["outputText"] or o["generation"] or o["completion"] or o["text"] for o in outputs)
    prompts = kit.prompts(body["prompt"] or body["inputText"])
    answer = [each.text for each in texts]
    # A bare prompt offers no tools. Any other body that gets here is one that we do not know.
    is_known = body["prompt"] or body["inputText"] or not body or any(answer)
    details = kit.Details(None if is_known else "")
    return kit.meaning("bedrock", model, prompts, answer, None, details=details)


def _messages(body: kit.Node) -> Iterator[kit.Message]:
    yield from kit.turn("system", map(_text, body["system"]))
    for message in body["messages"]:
        yield from kit.turn(message["role"].text, map(_part, message["content"]))


def _part(block: kit.Node) -> kit.Part:
    if call := block["toolUse"]:
        return kit.tool_call(call["name"].text, call["input"], call["toolUseId"].text)
    if result := block["toolResult"]:
        return kit.tool_result(result["toolUseId"].text, map(_text, result["content"]))
    return _text(block)


def _text(block: kit.Node) -> str:
    if document := block["document"]:
        return kit.placeholder("file", document["name"].text)
    if cited := block["citationsContent"]:
        return "".join(piece["text"].text for piece in cited["content"])
    for kind in "image", "audio", "video":
        if block[kind]:
            return kit.placeholder(kind)
    words = block["text"] or block["json"] or block["guardContent"]["text"]["text"]
    return words.shown or block.text


def _answer(events: list[kit.Node]) -> Iterator[kit.Part]:
    calls: dict[int, kit.StreamedCall] = {}
    for event in events:
        yield from map(_part, event["output"]["message"]["content"])
        block = event["contentBlockStart"] or event["contentBlockDelta"]
        index, delta = block["contentBlockIndex"].count, block["delta"]
        if call := block["start"]["toolUse"]:
            calls[index] = kit.StreamedCall(call["name"].text, call["toolUseId"].text)
        elif delta["toolUse"] and index in calls:
            calls[index].pieces.append(delta["toolUse"]["input"].shown)
        else:
            yield delta["text"].text
    yield from (call.joined() for call in calls.values())


def _bills(events: list[kit.Node]) -> Iterator[kit.Bill]:
    counts = kit.last((event["metadata"] or event)["usage"] for event in events)
    if counts["inputTokens"] and (usage := _usage(counts)):
        yield kit.Bill(usage, "aws", body={"usage": counts.value})


def _usage(counts: kit.Node) -> kit.Usage | None:
    if not counts:
        return None
    cached = (counts["cacheReadInputTokens"] or counts["cacheReadInputTokenCount"]).count
    written = (counts["cacheWriteInputTokens"] or counts["cacheWriteInputTokenCount"]).count
    return kit.Usage(
        (counts["inputTokens"] or counts["inputTokenCount"]).count + cached + written,
        (counts["outputTokens"] or counts["outputTokenCount"]).count,
        cache_read_tokens=cached,
        cache_write_tokens=written,
    )


def _metered(call: kit.ParsedCall) -> kit.Usage | None:
    """Bedrock's own count: in a stream's last event, or else in headers."""
    if metrics := kit.last(event["amazon-bedrock-invocationMetrics"] for event in call.events):
        return _usage(metrics)
    given = re.fullmatch("[0-9]{1,15}", call.response.header("x-amzn-bedrock-input-token-count"))
    made = re.fullmatch("[0-9]{1,15}", call.response.header("x-amzn-bedrock-output-token-count"))
    return kit.Usage(int(given[0]), int(made[0]) if made else 0) if given else None


def _chat(call: kit.ParsedCall) -> kit.Chat | None:
    if not (path := re.search(_PATH, call.path)):
        return None
    body = call.body
    specs = (tool["toolSpec"] or tool["systemTool"] for tool in body["toolConfig"]["tools"])
    tools = [*(spec["name"].text for spec in specs), *openai.tools(body), *anthropic.tools(body)]
    if path[2] == "converse":
        return kit.Chat("Bedrock's Converse API", tools, lambda out: kit.as_json(_whole(out)))
    if path[2] == "converse-stream":
        return kit.Chat("Bedrock's Converse API", tools, lambda out: kit.as_frames(_stream(out)))
    if any(body[name] for name in ("messages", "message", "prompt", "textGenerationConfig")):
        return kit.Chat("this model on Bedrock", tools, partial(_write_invoked, call))
    return None


def _write_invoked(call: kit.ParsedCall, output: kit.Output) -> Response:
    body, usage = call.body, output.usage
    whole: Callable[[kit.Output], kit.Json]
    stream: Callable[[kit.Output], Iterator[kit.Json]]
    if body["anthropic_version"] and body["messages"]:
        whole, stream = partial(anthropic.whole, body), partial(anthropic.stream, body)
    elif body["message"]:
        whole, stream = cohere.v1_whole, cohere.v1_stream
    elif not body["messages"]:
        raise kit.CannotWrite("a scripted reply to a bare prompt. Call it through Converse")
    elif "nova" in output.model or body["schemaVersion"] or body["inferenceConfig"]:
        whole, stream = _whole, _stream
    else:
        whole, stream = partial(openai.completion, call), partial(openai.chunks, call)
    if call.path.endswith("/invoke"):
        counts = {"input": output.uncached_tokens, "output": usage.output_tokens}
        headers = ((f"x-amzn-bedrock-{side}-token-count", str(n)) for side, n in counts.items())
        return kit.as_json(whole(output), *headers)
    *events, end = stream(output)
    metrics = {"inputTokenCount": output.uncached_tokens, "outputTokenCount": usage.output_tokens}
    metrics |= {"invocationLatency": 0, "firstByteLatency": 0}
    events.append(end | {"amazon-bedrock-invocationMetrics": metrics})
    texts = (binascii.b2a_base64(kit.as_json(each).body, newline=False) for each in events)
    return kit.as_frames({"chunk": {"bytes": text.decode()}} for text in texts)


def _whole(output: kit.Output) -> kit.Json:
    content: list[kit.Json] = []
    if output.reasoning:
        signed = {"text": output.reasoning, "signature": kit.SIGNATURE}
        content.append({"reasoningContent": {"reasoningText": signed}})
    if output.text:
        content.append({"text": output.text})
    for call in output.tool_calls:
        arguments = kit.arguments_object(call)
        content.append({"toolUse": {"toolUseId": call.id, "name": call.name, "input": arguments}})
    message = {"role": "assistant", "content": content}
    return {"output": {"message": message}, **_stop(output), **_metadata(output)}


def _stream(output: kit.Output) -> Iterator[kit.Json]:
    """Only the block of a tool call is announced."""
    blocks: list[tuple[kit.Json | None, list[kit.Json]]] = []
    if output.reasoning:
        texts = [*({"text": p} for p in kit.pieces(output.reasoning)), {"signature": kit.SIGNATURE}]
        blocks.append((None, [{"reasoningContent": each} for each in texts]))
    if output.text:
        blocks.append((None, [{"text": piece} for piece in kit.pieces(output.text)]))
    for call in output.tool_calls:
        arguments = [{"toolUse": {"input": p}} for p in kit.pieces(kit.arguments_text(call))]
        blocks.append(({"toolUse": {"toolUseId": call.id, "name": call.name}}, arguments))
    yield {"messageStart": {"role": "assistant"}}
    for index, (start, deltas) in enumerate(blocks):
        place = {"contentBlockIndex": index}
        if start:
            yield {"contentBlockStart": {"start": start, **place}}
        yield from ({"contentBlockDelta": {"delta": delta, **place}} for delta in deltas)
        yield {"contentBlockStop": place}
    yield {"messageStop": _stop(output)}
    yield {"metadata": _metadata(output)}


def _stop(output: kit.Output) -> kit.Json:
    return {"stopReason": output.ending("end_turn", "tool_use", "max_tokens", "content_filtered")}


def _metadata(output: kit.Output) -> kit.Json:
    output.reject("reasoning_tokens")
    usage = output.usage
    counts = {"inputTokens": output.uncached_tokens, "outputTokens": usage.output_tokens}
    cache = kit.filled(
        cacheReadInputTokens=usage.cache_read_tokens, cacheWriteInputTokens=usage.cache_write_tokens
    )
    counts |= {"totalTokens": usage.total_tokens, **cache}
    return {"usage": counts, "metrics": {"latencyMs": 0}}


def aws_profile() -> dict[str, str]:
    """The settings of the profile in force, from both of AWS's files."""
    name = os.environ.get("AWS_PROFILE") or os.environ.get("AWS_DEFAULT_PROFILE") or "default"
    settings: dict[str, str] = {}
    for variable, file in (
        ("AWS_CONFIG_FILE", "config"),
        ("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
    ):
        path = os.path.expanduser(os.environ.get(variable) or f"~/.aws/{file}")
        if not disk.is_file(path):
            continue
        import configparser

        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(disk.read(path).decode("utf-8-sig"))
        except (configparser.Error, OSError, UnicodeError):
            continue  # botocore has its own words for that.
        for section in {name, f"profile {name}"}.intersection(parser):
            settings.update(parser[section])
    return settings


def _set_up_elsewhere(is_set: IsSet, may_record: bool) -> Iterator[str]:
    profile = aws_profile()
    in_use = may_record and (profile or is_set(*AWS_REGIONS, *_KEYS, *_LOGIN_VARIABLES))
    if in_use or "region" in profile or is_set(*AWS_REGIONS):
        yield from AWS_REGIONS
    if in_use or "aws_access_key_id" in profile:
        yield from _KEYS
    if in_use:
        yield _WORKSPACE


def _by_the_sdk(path: str, body: dict[str, Any]) -> bool:
    by_name = str(body.get("RoleSessionName")).startswith(("botocore-session", "litellm"))
    return by_name or body.get("Action") == "AssumeRoleWithWebIdentity"


def _gets_keys(body: dict[str, Any]) -> bool:
    return str(body.get("Action")).startswith(("AssumeRole", "GetSessionToken"))


PROVIDER = Provider(
    "bedrock",
    serves=lambda call: call.host.startswith("bedrock-"),
    model_paths=(_PATH,),
    api_hosts=r"(?:^|\.)(?:bedrock[\w-]*|runtime\.sagemaker|aws-external-anthropic)\..*(?:aws|\.com)$",
    shared_agents=("Boto3/", "Botocore/", "aiobotocore/"),
    unread_paths=(
        "^/retrieveAndGenerate",
        "^/agents/[^/]+/agentAliases/[^/]+/sessions/[^/]+/text$",
        "^/flows/[^/]+/aliases/",
        "^/(?:runtimes|endpoints)/.+/invocations",
    ),
    free_paths=(
        "/count-tokens$",
        r"^bedrock-agent\.",  # It sets agents up, and bedrock-agent-runtime runs them.
        r"^bedrock-agent-runtime\.[^/]*/(?:sessions|tags)(?:/|$)",
    ),
    toolless_paths=(
        r"/guardrail(?:/.*/apply|-checks/invoke)$",
        "/knowledgebases/[^/]+/retrieve$",
        "/model/[^/]*(?:embed|rerank|image|canvas|stability)[^/]*/invoke$",
    ),
    dialects=(_dialect,),
    chats=(_chat,),
    keys=_KEYS,
    other_keys=("AWS_BEARER_TOKEN_BEDROCK",),
    base_urls={
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": _URL,
        "ANTHROPIC_BEDROCK_BASE_URL": _URL,
        "ANTHROPIC_BEDROCK_MANTLE_BASE_URL": f"{_MANTLE_URL}/anthropic",
        "AWS_BEDROCK_BASE_URL": f"{_MANTLE_URL}/openai/v1",
        "ANTHROPIC_AWS_BASE_URL": f"https://aws-external-anthropic.{AWS_REGION}.api.aws",
    },
    variables=dict.fromkeys(AWS_REGIONS, AWS_REGION) | {_WORKSPACE: "{}"},
    offline_variables={"AWS_EC2_METADATA_DISABLED": "true"},
    set_up_elsewhere=_set_up_elsewhere,
    logins=(
        Login("sts.amazonaws.com sts.*.amazonaws.com", {"": _STS_XML}, _by_the_sdk, _gets_keys),
        Login("portal.sso.*.amazonaws.com/federation", {"": _SSO_JSON}),
        Login("oidc.*.amazonaws.com/token"),
        Login(_METADATA_SERVICES, is_metadata_service=True),
    ),
    priced_as="aws",
    bills=_bills,
)
