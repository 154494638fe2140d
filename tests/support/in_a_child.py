"""What the tests of `multiprocessing` run in a child. It imports little, to start quickly."""

import contextlib
import json
import multiprocessing
import os
import socket
import time
import urllib.request
import uuid

from pytest_agentreplay import recorded


def post(url, prompt, **fields):
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": prompt}], **fields}
    headers = {"content-type": "application/json"}
    request = urllib.request.Request(
        f"{url}/v1/chat/completions", json.dumps(body).encode(), headers
    )
    return urllib.request.urlopen(request)


def ask(url, prompt):
    with post(url, prompt) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


def ask_after(url, seconds):
    time.sleep(seconds)
    return ask(url, "same")


def ask_in_threads_after(url, *pauses):
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(len(pauses)) as pool:
        return list(pool.map(ask_after, [url] * len(pauses), pauses))


def stream(url, prompt):
    with post(url, prompt, stream=True) as reply:
        return list(reply)


def error_of(function, *args):
    try:
        function(*args)
    except BaseException as error:
        return type(error).__name__


def send_back(pipe, function, *args):
    pipe.send(function(*args))


def in_a_process(method, function, *args):
    context = multiprocessing.get_context(method)
    reader, writer = context.Pipe(duplex=False)
    with reader:
        with writer:
            process = context.Process(target=send_back, args=[writer, function, *args])
            process.start()
        with contextlib.closing(process):
            try:
                return reader.recv()
            finally:
                process.join()


def ask_in_tasks(url, *prompts):
    import asyncio

    import httpx

    async def ask(client, prompt):
        body = {"model": "gpt-4o", "messages": [{"role": "user", "content": prompt}]}
        await client.post(f"{url}/v1/chat/completions", json=body)
        return prompt

    async def as_they_end():
        async with httpx.AsyncClient(verify=False) as client:
            tasks = [asyncio.create_task(ask(client, prompt)) for prompt in prompts]
            return [await each for each in asyncio.as_completed(tasks)]

    return asyncio.run(as_they_end())


def ask_about_an_id(url):
    ticket = str(uuid.uuid4())
    return ticket in ask(url, f"ticket {ticket}")


def new_id():
    return str(uuid.uuid4())


def quote_a_secret(url, secret):
    os.environ["CHILDS_OWN_TOKEN"] = secret
    ask(url, f"my token is {secret}")


def connect():
    socket.create_connection(("db.example.test", 5432))


def start_a_stream(url, pipe):
    ask(url, "finished")
    with post(url, "cut short", stream=True) as reply:
        pipe.send(reply.readline())
        reply.read()


def serve_an_app(pipe, version, answer):
    """It answers one request."""
    from http.server import BaseHTTPRequestHandler, HTTPServer

    class App(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            body = f"{version} {answer()}".encode()
            self.send_response_only(200)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), App) as server:
        pipe.send(f"http://127.0.0.1:{server.server_port}")
        server.handle_request()


@recorded
def tool(url, tags):
    return os.getpid(), ask(url, "in a tool")


def tool_with_ids(url):
    return tool(url, {uuid.uuid4().hex for _ in range(4)})


@recorded
def words(text):
    yield from text.split()


def all_words(text):
    return list(words(text))


def echo_over_a_websocket(url, *messages):
    from websockets.sync.client import connect

    with connect(url) as connection:
        return [connection.send(message) or connection.recv(20) for message in messages]
