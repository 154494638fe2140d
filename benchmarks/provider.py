"""The provider of the benchmark, which answers with the headers and cookies that OpenAI sends.

An answer depends only on the workload and the turn, so that every recorder can be checked.
"""

import gzip
import json
import random
import string
import threading
from email.utils import formatdate
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

WORDS = "order refund ship parcel invoice customer the a is was please check status of".split()


class Answer(NamedTuple):
    """A response, with its body both as the caller reads it and as it is sent."""

    headers: list
    content: bytes | dict
    sent: bytes


@cache
def prose(seed, size):
    rng = random.Random(seed)
    return " ".join(rng.choices(WORDS, k=size // 3))[:size]


@cache
def answer(model, turn):
    """The model's name tells the workload. One that ends in `-bare` sets no cookie."""
    rng = random.Random(turn)
    head = {"id": f"chatcmpl-{letters(rng, 29)}", "created": 1_700_000_000 + turn, "model": model}
    headers = usual_headers(rng, turn) + [cookie(rng, turn)] * (not model.endswith("-bare"))
    if model == "stream":
        deltas = rng.choices(WORDS, k=2000)
        choices = ([{"index": 0, "delta": {"content": f" {word}"}}] for word in deltas)
        events = (json.dumps({**head, "object": "chunk", "choices": each}) for each in choices)
        body = "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"]).encode()
        return Answer([("Content-Type", "text/event-stream; charset=utf-8"), *headers], body, body)
    message = {"role": "assistant", "content": prose(turn, 500 if model == "long" else 40)}
    usage = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    document = {**head, "choices": [choice], "usage": usage}
    headers += ("Content-Type", "application/json"), ("Content-Encoding", "gzip")
    return Answer(headers, document, gzip.compress(json.dumps(document, indent=2).encode() + b"\n"))


def usual_headers(rng, turn):
    took = rng.randrange(300, 3000)
    return [
        ("Date", formatdate(1_700_000_000 + turn, usegmt=True)),
        ("access-control-expose-headers", "X-Request-ID"),
        ("openai-organization", f"user-{letters(random.Random(1), 24).lower()}"),
        ("openai-processing-ms", str(took)),
        ("openai-project", f"proj_{letters(random.Random(2), 24)}"),
        ("openai-version", "2020-10-01"),
        ("x-envoy-upstream-service-time", str(took + rng.randrange(50))),
        ("x-ratelimit-limit-requests", "10000"),
        ("x-ratelimit-limit-tokens", "30000000"),
        ("x-ratelimit-remaining-requests", "9999"),
        ("x-ratelimit-remaining-tokens", str(30_000_000 - rng.randrange(5000))),
        ("x-ratelimit-reset-requests", "6ms"),
        ("x-ratelimit-reset-tokens", f"{rng.randrange(3)}ms"),
        ("x-request-id", f"req_{rng.getrandbits(128):032x}"),
        ("cf-cache-status", "DYNAMIC"),
        ("Strict-Transport-Security", "max-age=31536000; includeSubDomains; preload"),
        ("X-Content-Type-Options", "nosniff"),
        ("Server", "cloudflare"),
        ("CF-RAY", f"{rng.getrandbits(64):016x}-SJC"),
        ("alt-svc", 'h3=":443"; ma=86400'),
    ]


def cookie(rng, turn):
    """Without `domain` and `Secure`, so that a client on loopback sends it back, as a real one."""
    value = f"{letters(rng, 43)}-{1_700_000_000 + turn}-1.0.1.1-{letters(rng, 107)}"
    rest = "path=/; expires=Tue, 01-Jan-2036 00:00:00 GMT; HttpOnly; SameSite=None"
    return "Set-Cookie", f"__cf_bm={value}; {rest}"


def letters(rng, count):
    return "".join(rng.choices(string.ascii_letters + string.digits, k=count))


def answer_to(user_agent):
    """The turn is in a header that no recorder matches, so the floor need not read the body."""
    model, turn = user_agent.split()[-2:]
    return answer(model, int(turn))


def floor_transport(httpx):
    def handle(request):
        headers, _, sent = answer_to(request.headers["user-agent"])
        return httpx.Response(200, headers=headers, stream=httpx.ByteStream(sent))

    return httpx.MockTransport(handle)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        headers, _, sent = answer_to(self.headers["user-agent"])
        self.send_response_only(200)
        for name, value in [*headers, ("Content-Length", len(sent))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(sent)

    def log_message(self, *args):
        pass


def serve():
    """Starts the provider on loopback, and gives its URL."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1/chat/completions"
