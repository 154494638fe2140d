"""A web app that answers questions about the shop, through the `openai` SDK. It prints its URL."""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from openai import OpenAI, OpenAIError

MODEL = os.environ.get("EXAMPLE_OPENAI_MODEL", "SmolLM2-360M-Instruct")
INSTRUCTIONS = (
    "Answer in one sentence, from this shop policy. "
    "Items can be returned within 45 days. Shipping costs 6 euros."
)
client = OpenAI()


def reply_to(question):
    messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": question}]
    try:
        answer = client.chat.completions.create(model=MODEL, messages=messages)
    except OpenAIError:
        return "Sorry, please try again later."
    return answer.choices[0].message.content


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        reply = json.dumps({"reply": reply_to(body["question"])})
        self.send_response(200)
        self.end_headers()
        self.wfile.write(reply.encode())


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
