"""Google, with its Gemini API and with Vertex."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache, partial

from ..._support import disk
from ..._support.model import Response
from .. import kit
from ..provider import OAUTH_TOKEN, IsSet, Login, Provider, configuration_folder

VERTEX_URL = "https://aiplatform.googleapis.com/{version}/projects/{project}/locations/{location}/"
PROJECT_IN_URL = (
    r"https://(?:[\w-]+-)?aiplatform(?:\.[\w-]+\.rep)?\.googleapis\.com/(?P<version>\w+)/"
    r"(?:projects/(?P<project>[^/]+)/locations/(?P<location>[^/]+)/)?"
)
WORKSPACE_URL = (
    "https://claude.googleapis.com/{version}/projects/{project}/locations/{location}"
    "/workspaces/{workspace}/"
)
WORKSPACE_IN_URL = (
    r"https://claude\.googleapis\.com/(?P<version>\w+)/projects/(?P<project>[^/]+)"
    r"/locations/(?P<location>[^/]+)/workspaces/(?P<workspace>[^/]+)/"
)
_ACTIONS = "generateContent|streamGenerateContent|embedContent|batchEmbedContents"
_OWN_TOOLS = {
    "google_search": "googleSearch",
    "url_context": "urlContext",
    "code_execution": "codeExecution",
}
_FREE = "files fileSearchStores auth_tokens credentials environments webhooks".split()
_BY_GRPC = r"/google\.(?:ai|cloud)\.(\w+)\.\w+\.\w+/(?:Stream)?GenerateContent$"
_IMPERSONATION = (":generateAccessToken", "/allowedLocations")
_STAND_INS = {
    "/token": OAUTH_TOKEN,
    ":generateAccessToken": '{"accessToken": "$token", "expireTime": "$date"}',
}
_VERTEX = """GOOGLE_CLOUD_PROJECT GOOGLE_CLOUD_LOCATION ANTHROPIC_VERTEX_PROJECT_ID CLOUD_ML_REGION
    VERTEXAI_LOCATION ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID""".split()
_LOGIN_VARIABLES = """GOOGLE_APPLICATION_CREDENTIALS GOOGLE_API_KEY GEMINI_API_KEY
    VERTEXAI_CREDENTIALS VERTEXAI_PROJECT ANTHROPIC_GOOGLE_CLOUD_PROJECT""".split()


def _dialect(call: kit.ParsedCall) -> kit.Meaning | None:
    path = re.search(f"/([^/:]+):(?:{_ACTIONS})$", call.path) or re.search(_BY_GRPC, call.path)
    if not path:
        return None
    # Code Assist wraps both bodies.
    chunks = [chunk["response"] or chunk for chunk in call.events]
    answered_by = kit.last(chunk["modelVersion"] for chunk in chunks)
    model = answered_by.text or call.body["model"].text or path[1]
    choices = kit.by_choice(each for chunk in chunks for each in chunk["candidates"])
    answer, *others = ([_part(p) for each in c for p in each["content"]["parts"]] for c in choices)
    answer += _tools_in_metadata(choices[0])
    usage = _usage(kit.last(chunk["usageMetadata"] for chunk in chunks))
    finish = kit.last(each["finishReason"] for each in choices[0]).text
    if any(chunk["promptFeedback"]["blockReason"] for chunk in chunks):
        finish = "refusal"
    # Each chunk of a stream has the counts so far.
    details = kit.Details(finish, is_cut=call.path.endswith("treamGenerateContent") and not finish)
    messages = _messages(call.body["request"] or call.body)
    model = model.removeprefix("models/")
    return kit.meaning("google", model, messages, answer, usage, others, details)


def _tools_in_metadata(pieces: list[kit.Node]) -> Iterator[kit.ToolCall]:
    """Google's own tools leave only this trace, unless the request asks for their calls."""
    if any(part["toolCall"] for each in pieces for part in each["content"]["parts"]):
        return
    if queries := kit.last(each["groundingMetadata"]["webSearchQueries"] for each in pieces):
        yield kit.ToolCall("google_search", {"queries": queries.value})
    if pages := kit.last(each["urlContextMetadata"]["urlMetadata"] for each in pieces):
        yield kit.ToolCall("url_context", {"urls": [page["retrievedUrl"].text for page in pages]})
    sources = [chunk for each in pieces for chunk in each["groundingMetadata"]["groundingChunks"]]
    for field, name in ("retrievedContext", "file_search"), ("maps", "google_maps"):
        if any(source[field] for source in sources):
            yield kit.ToolCall(name, {})


def search_fees(model: str, queries: int) -> dict[str, int]:
    """Before Gemini 3, a prompt that searches pays once."""
    is_older = model.removeprefix("models/").startswith(("gemini-1", "gemini-2"))
    return {"web_searches": 1 if is_older else queries} if queries else {}


def _messages(body: kit.Node) -> Iterator[kit.Message]:
    yield from kit.turn("system", map(_part, _field(body, "systemInstruction")["parts"]))
    to_embed = (each["content"] for each in body["requests"] or body)
    for content in (*body["contents"], *to_embed):
        yield from kit.turn(content["role"].text, map(_part, content["parts"]))


def _part(part: kit.Node) -> kit.Part:
    if part["text"]:
        return "" if part["thought"].value else part["text"].text
    if call := _field(part, "functionCall"):
        return kit.tool_call(call["name"].text, call["args"], call["id"].text)
    if call := _field(part, "toolCall"):
        name = _field(call, "toolType").text.lower().removesuffix("_web")
        return kit.tool_call(name, call["args"], call["id"].text)
    if code := _field(part, "executableCode"):
        return kit.tool_call("code_execution", code)
    if result := _field(part, "functionResponse"):
        return kit.tool_result(result["id"].text, [result["response"].shown])
    if data := _field(part, "inlineData") or _field(part, "fileData"):
        kind = _field(data, "mimeType").text.partition("/")[0]
        is_media = kind in ("image", "audio", "video")
        return kit.placeholder(kind if is_media else "file", _field(data, "displayName").text)
    return ""


def _bills(events: list[kit.Node]) -> Iterator[kit.Bill]:
    chunks = [chunk["response"] or chunk for chunk in events]
    counts = kit.last(chunk["usageMetadata"] for chunk in chunks)
    if usage := _usage(counts):
        tier = (counts["serviceTier"] or counts["trafficType"]).text  # As `ON_DEMAND_FLEX`.
        terms = {"service_tier": tier.lower().removeprefix("on_demand_")}
        found = [each["groundingMetadata"] for chunk in chunks for each in chunk["candidates"]]
        queries = list(kit.last(each["webSearchQueries"] for each in found))
        fees = search_fees(kit.last(chunk["modelVersion"] for chunk in chunks).text, len(queries))
        if any(source["maps"] for each in found for source in each["groundingChunks"]):
            fees["google_maps"] = 1
        body = {"usageMetadata": counts.value}
        yield kit.Bill(usage, "google", body=body, terms=terms, fees=fees)


def _usage(counts: kit.Node) -> kit.Usage | None:
    if not (counts["promptTokenCount"] or counts["candidatesTokenCount"]):
        return None
    thoughts = counts["thoughtsTokenCount"].count
    return kit.Usage(
        counts["promptTokenCount"].count + counts["toolUsePromptTokenCount"].count,
        counts["candidatesTokenCount"].count + thoughts,
        cache_read_tokens=counts["cachedContentTokenCount"].count,
        reasoning_tokens=thoughts,
    )


def _chat(call: kit.ParsedCall) -> kit.Chat | None:
    if not call.path.endswith((":generateContent", ":streamGenerateContent")):
        return None
    groups = (call.body["request"] or call.body)["tools"]
    tools = [each["name"].text for tool in groups for each in _field(tool, "functionDeclarations")]
    own = [name for name in _OWN_TOOLS if any(_field(tool, _OWN_TOOLS[name]) for tool in groups)]
    # The actions of computer use are Google's to name, and a cached prefix may have tools.
    are_unknown = any(_field(tool, "computerUse") for tool in groups) or call.body["cachedContent"]
    return kit.Chat(
        "Gemini's API", None if are_unknown else tools + own, partial(_write, call, own)
    )


def _write(call: kit.ParsedCall, own: list[str], output: kit.Output) -> Response:
    def chunk(parts: list[kit.Json], *, is_last: bool = False) -> kit.Json:
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
        document: kit.Json = {"candidates": [candidate], "modelVersion": output.model}
        document["responseId"] = output.id
        if is_last:
            candidate["finishReason"] = output.ending("STOP", "STOP", "MAX_TOKENS", "SAFETY")
            candidate |= _metadata(theirs)
            document["usageMetadata"] = _counts(output)
        return {"response": document} if call.body["request"] else document

    theirs = [each for each in output.tool_calls if each.name in own]
    is_stream = call.path.endswith(":streamGenerateContent")
    split = kit.pieces if is_stream else lambda text: [text] if text else []
    parts: list[kit.Json] = [{"text": each, "thought": True} for each in split(output.reasoning)]
    for each in theirs:
        if each.name == "code_execution":
            parts.append({"executableCode": {"language": "PYTHON"} | kit.arguments_object(each)})
            parts.append({"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": each.result}})
    parts += [{"text": each} for each in split(output.text)]
    calls = [
        {"functionCall": {"id": each.id, "name": each.name, "args": kit.arguments_object(each)}}
        for each in output.tool_calls
        if each.name not in own
    ]
    if not is_stream:
        return kit.as_json(chunk(parts + calls or [{"text": ""}], is_last=True))
    groups = [[part] for part in parts]
    if calls:
        groups.append(calls)  # Tool calls come whole, and together.
    *first, end = groups or [[{"text": ""}]]
    chunks = [*map(chunk, first), chunk(end, is_last=True)]
    return kit.as_events(chunks) if "alt=sse" in call.request.url else kit.as_json(chunks)


def _metadata(calls: list[kit.ToolCall]) -> kit.Json:
    """The trace of Google's own tools, as `_tools_in_metadata` reads it."""

    def listed(name: str, field: str) -> list[object]:
        given = (kit.Node(kit.arguments_object(each)) for each in calls if each.name == name)
        lists = [arguments[field] for arguments in given]
        if not all(each.value for each in lists):
            raise kit.CannotWrite(f"a call of {name} without `{field}`")
        return [item.value for each in lists for item in each]

    pages = [
        {"retrievedUrl": url, "urlRetrievalStatus": "URL_RETRIEVAL_STATUS_SUCCESS"}
        for url in listed("url_context", "urls")
    ]
    return kit.filled(
        groundingMetadata=kit.filled(webSearchQueries=listed("google_search", "queries")),
        urlContextMetadata=kit.filled(urlMetadata=pages),
    )


def _counts(output: kit.Output) -> kit.Json:
    output.reject("cache_write_tokens")
    usage, thoughts = output.usage, output.usage.reasoning_tokens
    return {
        "promptTokenCount": usage.input_tokens,
        "candidatesTokenCount": usage.output_tokens - thoughts,
        "totalTokenCount": usage.total_tokens,
        **kit.filled(cachedContentTokenCount=usage.cache_read_tokens, thoughtsTokenCount=thoughts),
    }


def _field(node: kit.Node, name: str) -> kit.Node:
    """Requests may spell a name either way."""
    return node[name] or node[_snake_case(name)]


@cache
def _snake_case(name: str) -> str:
    return re.sub(r"(?=[A-Z])", "_", name).lower()


def has_google_login() -> bool:
    """Whether google.auth finds one in a file, with no need to ask a metadata service."""
    folder = os.environ.get("CLOUDSDK_CONFIG") or configuration_folder("gcloud")
    file = os.path.join(folder, "application_default_credentials.json")
    return bool(os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")) or disk.exists(file)


def _set_up_elsewhere(is_set: IsSet, may_record: bool) -> Iterator[str]:
    if may_record and (has_google_login() or is_set(*_VERTEX, *_LOGIN_VARIABLES)):
        yield from (*_VERTEX, "GEMINI_API_KEY")  # On Vertex, a key goes before a login.


PROVIDER = Provider(
    "google",
    domains=("googleapis.com",),
    model_paths=(
        f":(?:{_ACTIONS}|countTokens|(?:streamR|r)awPredict)$",
        "BidiGenerateContent",
        _BY_GRPC,
    ),
    api_hosts=r"(?:generativelanguage|aiplatform|cloudcode-pa|^claude)\b.*\.googleapis\.com$",
    sdk_agents=("google-genai-sdk",),
    unread_paths=(
        r":(?:batchGenerateContent|predict\w*)$|/(?:batchPredictionJobs|cachedContents)",
    ),
    free_paths=(
        rf"/v\d\w*/(?:projects/[^/]+/locations/[^/]+/)?(?:{'|'.join(_FREE)})(?:[/:]|$)",
        ":(?:countTokens|computeTokens|fetchPredictOperation|loadCodeAssist)$",
        "/interactions/[^/]+/auth_tokens$",
    ),
    toolless_paths=(
        r":(?:\w*[eE]mbedContents?|predictLongRunning)$",
        r"(?:/publishers/google|/v\d\w*)/models/[^/]+:predict$",
        "/cachedContents$",
    ),
    dialects=(_dialect,),
    chats=(_chat,),
    keys=("GEMINI_API_KEY",),
    other_keys=("GOOGLE_API_KEY",),
    base_urls={"GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com"},
    variables=dict.fromkeys(_VERTEX, "{}"),
    offline_variables={
        "NO_GCE_CHECK": "true",  # Or else it asks the metadata service.
        "ANTHROPIC_GOOGLE_CLOUD_LOCATION": "{}",  # A live call has a default for this.
    },
    set_up_elsewhere=_set_up_elsewhere,
    logins=(
        Login(
            "oauth2.googleapis.com sts.googleapis.com", _STAND_INS, lambda p, _: p.endswith("token")
        ),
        Login("accounts.google.com/o/oauth2/token", _STAND_INS),
        Login("iamcredentials.googleapis.com", _STAND_INS, lambda p, _: p.endswith(_IMPERSONATION)),
        Login("metadata.google.internal", _STAND_INS, is_metadata_service=True),
    ),
    proxy_folder="gemini",
    bills=_bills,
)
