"""The work that `speed.py` times, and a provider that answers it the same way every time."""

import json
import random
import threading
import uuid
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HEADERS = {"authorization": "Bearer sk-benchmark-0123456789abcdef", "x-stainless-lang": "python"}
WORDS = "order refund ship parcel invoice customer the a is was please check status of".split()


@cache
def prose(seed, size):
    rng = random.Random(seed)
    return " ".join(rng.choices(WORDS, k=size // 3))[:size]


@cache
def answer(model, turn):
    """The content type and body. The model's name tells the workload."""
    head = {"id": f"chatcmpl-{turn:029}", "created": 1_700_000_000 + turn, "model": model}
    if model == "stream":
        deltas = random.Random(turn).choices(WORDS, k=2000)
        choices = ([{"index": 0, "delta": {"content": f" {word}"}}] for word in deltas)
        events = (json.dumps({**head, "object": "chunk", "choices": each}) for each in choices)
        return "text/event-stream", "".join(f"data: {e}\n\n" for e in [*events, "[DONE]"]).encode()
    message = {"role": "assistant", "content": prose(turn, 40 if model == "small" else 500)}
    usage = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}
    body = {**head, "choices": [{"index": 0, "message": message}], "usage": usage}
    return "application/json", json.dumps(body).encode()


def call(client, url, model, turn, **fields):
    body = {"model": model, "seed": turn, **fields}
    reply = client.post(url, json=body, headers={**HEADERS, "x-turn": f"{model} {turn}"})
    assert reply.content == answer(model, turn)[1], "a wrong answer"
    return reply


def small(client, url, count, first=0):
    for turn in range(first, first + count):
        call(client, url, "small", turn, messages=[{"role": "user", "content": f"Order {turn}?"}])


def streams(client, url, count):
    for turn in range(count):
        call(client, url, "stream", turn, stream=True, messages=[{"role": "user", "content": "Go"}])


def conversation(client, url, count, note=lambda: ""):
    parameters = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
    functions = ({"name": f"tool_{n}", "description": prose(-n, 150)} for n in range(20))
    tools = [{"type": "function", "function": {**f, "parameters": parameters}} for f in functions]
    messages = [{"role": "system", "content": prose(-99, 4000)}]
    for turn in range(count):
        messages.append({"role": "user", "content": (note() + prose(1000 + turn, 500))[:500]})
        reply = call(client, url, "long", turn, messages=messages, tools=tools)
        messages.append(reply.json()["choices"][0]["message"])


def volatile(client, url, count):
    """Every turn names the root folder and a new id, and each run is in another folder."""
    conversation(client, url, count, lambda: f"Task {uuid.uuid4()} in {Path.cwd()}/out.txt: ")


MODELS = {"small": "small", "streams": "stream", "conversation": "long", "volatile": "long"}


def floor_transport(httpx):
    def handle(request):
        model, turn = request.headers["x-turn"].split()
        content_type, body = answer(model, int(turn))
        return httpx.Response(200, headers={"content-type": content_type}, content=body)

    return httpx.MockTransport(handle)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        model, turn = self.headers["x-turn"].split()
        content_type, body = answer(model, int(turn))
        self.send_response(200)
        self.send_header("content-type", content_type)
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


def serve():
    """Starts the provider on loopback, and gives its URL."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1/chat/completions"
