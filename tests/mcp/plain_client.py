"""An MCP client without the SDK, whose ids and order a test can choose."""

import itertools
import json
import subprocess


class PlainClient:
    def __init__(self, command, first_id=1, version="1", env=None):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, env=env, **pipes)
        self.ids = itertools.count(first_id)
        about = {"name": "plain", "version": version}
        self.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=about)
        self.greeting = self.read()
        self.send(method="notifications/initialized")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.rest, _ = self.process.communicate(timeout=30)

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def request(self, method, **params):
        self.send(id=(number := next(self.ids)), method=method, params=params)
        return number

    def begin(self, tool, token=None, **arguments):
        meta = {"_meta": {"progressToken": token}} if token else {}
        return self.request("tools/call", name=tool, arguments=arguments, **meta)

    def read(self):
        return json.loads(self.process.stdout.readline())

    def said(self):
        """The next message in a word or two."""
        match self.read():
            case {"result": {"content": [{"text": text}]}} | {"error": {"message": text}}:
                return text
            case {"params": params}:
                return params.get("data") or params.get("progressToken") or params["message"]

    def call(self, tool, **arguments):
        self.begin(tool, **arguments)
        return self.said()
