import json

import boto3

MODEL = "anthropic.claude-haiku-4-5-20251001-v1:0"


async def test_converse(desk, stream):
    bedrock = boto3.client("bedrock-runtime")
    messages = [{"role": "user", "content": [{"text": desk.prompt}]}]
    tools = {"tools": [{"toolSpec": {"name": "write_file", "inputSchema": {"json": desk.schema}}}]}
    fields = {"modelId": MODEL, "system": [{"text": desk.system}], "toolConfig": tools}

    def turn():
        if not stream:
            return bedrock.converse(messages=messages, **fields)["output"]["message"]["content"][0]
        events = list(bedrock.converse_stream(messages=messages, **fields)["stream"])
        starts = [e["contentBlockStart"]["start"] for e in events if "contentBlockStart" in e]
        deltas = [e["contentBlockDelta"]["delta"] for e in events if "contentBlockDelta" in e]
        if "text" in deltas[0]:
            return {"text": "".join(delta["text"] for delta in deltas)}
        arguments = json.loads("".join(delta["toolUse"]["input"] for delta in deltas))
        return {"toolUse": starts[0]["toolUse"] | {"input": arguments}}

    block = turn()
    output = [{"text": desk.run_tool(block["toolUse"]["input"])}]
    result = {"toolResult": {"toolUseId": block["toolUse"]["toolUseId"], "content": output}}
    messages += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}]
    desk.done(turn()["text"])


async def test_invoke_model(desk, stream):
    bedrock = boto3.client("bedrock-runtime")
    body = json.dumps({"system": desk.system, "messages": desk.messages[1:], "max_tokens": 99})
    if stream:
        events = bedrock.invoke_model_with_response_stream(modelId=MODEL, body=body)["body"]
        chunks = [json.loads(event["chunk"]["bytes"]) for event in events]
        text = "".join(chunk.get("delta", {}).get("text", "") for chunk in chunks)
    else:
        text = json.load(bedrock.invoke_model(modelId=MODEL, body=body)["body"])["content"][0][
            "text"
        ]
    assert desk.note.as_posix() in text
    desk.saw(text.replace(desk.note.as_posix(), "NOTE"))
