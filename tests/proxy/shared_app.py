"""An app for the tests of the shared proxy, in the standard library so that it starts at once.

It prints its port, and runs until its input closes.
"""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.request import Request, urlopen

BASE_URL = os.environ.get("OPENAI_BASE_URL") or input()
jobs = {}


def open_call(body):
    headers = {"content-type": "application/json"}
    headers["authorization"] = "Bearer agent-replay-placeholder-openai-api-key"
    return urlopen(Request(f"{BASE_URL}/chat/completions", json.dumps(body).encode(), headers))


def answer(body):
    """It swallows every error of the model's."""
    try:
        with open_call(body) as response:
            return json.load(response)["choices"][0]["message"]["content"]
    except HTTPError as error:
        return f"sorry {error.code} retry={error.headers['x-should-retry']}"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        text = body["messages"][0]["content"]
        if text == "no model":
            result = "none"
        elif self.path == "/begin":
            jobs[text] = open_call({**body, "stream": True})
            result = jobs[text].readline().decode()
        elif self.path == "/finish":
            result = jobs.pop(text).read().decode()
        elif self.path == "/aside":
            jobs[text] = threading.Thread(target=lambda: jobs.update(aside=answer(body)))
            jobs[text].start()
            result = ""
        elif self.path == "/join":
            jobs.pop(text).join()
            result = jobs.pop("aside")
        else:
            body["messages"][0]["content"] = text.replace("$URL", BASE_URL)
            result = answer(body)
        data = json.dumps({"text": result, "pid": os.getpid()}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()
