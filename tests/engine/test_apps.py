"""A server of this process that calls a model while it answers always runs."""

import asyncio
import contextlib
import json
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest
import uvicorn
from aiohttp import web
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse, StreamingResponse
from starlette.routing import Route
from werkzeug import serving

from pytest_agentreplay import CassetteMiss, recorded
from tests.support.provider import Raw

COMPLETIONS = "/v1/chat/completions"
REMOTE = f"http://api.example.test{COMPLETIONS}"


def chat(prompt):
    return {"model": "gpt-4o", "messages": [{"role": "user", "content": prompt}]}


class Code:
    """What an app does with a request. It passes the body on unchanged, as a gateway does."""

    def __init__(self, bench, model=REMOTE):
        self.bench, self.model, self.version = bench, model, "old"

    def __call__(self, body):
        prompt = json.loads(body)["messages"][0]["content"]
        if not prompt or self.version == "broken":
            return self.version
        return f"{self.version} {self.bench.client.post(self.model, json=chat(prompt)).text}"


@contextlib.contextmanager
def running(server):
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server:
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def in_http_server(code):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            body = code(self.rfile.read(int(self.headers["content-length"]))).encode()
            self.send_response_only(200)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    return running(ThreadingHTTPServer(("127.0.0.1", 0), Handler))


def in_werkzeug_with_a_pool(code):
    def app(environ, start_response):
        body = environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))
        start_response("200 OK", [])
        with ThreadPoolExecutor() as pool:
            yield pool.submit(code, body).result().encode()

    return running(serving.make_server("127.0.0.1", 0, app, threaded=True))


@contextlib.contextmanager
def on_a_loop(serve):
    """`serve` gets a listening socket, and an event that tells it to stop."""
    loop, stop = asyncio.new_event_loop(), asyncio.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener, contextlib.closing(loop):
        thread = threading.Thread(target=loop.run_until_complete, args=[serve(listener, stop)])
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()


def in_uvicorn(endpoint):
    async def serve(listener, stop):
        app = Starlette(routes=[Route("/{path:path}", endpoint, methods=["POST"])])
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
        task = asyncio.create_task(server.serve([listener]))
        await stop.wait()
        server.should_exit = True
        await task

    return on_a_loop(serve)


def in_uvicorn_with_a_thread(code):
    async def endpoint(request):
        return PlainTextResponse(await asyncio.to_thread(code, await request.body()))

    return in_uvicorn(endpoint)


def in_uvicorn_streaming(code):
    async def endpoint(request):
        def pieces(body):
            yield " "  # The caller has the head and a chunk before any model is called.
            yield code(body)

        return StreamingResponse(pieces(await request.body()))

    return in_uvicorn(endpoint)


def in_aiohttp(code):
    async def endpoint(request):
        return web.Response(text=code(await request.read()))

    async def serve(listener, stop):
        runner = web.ServerRunner(web.Server(endpoint))
        await runner.setup()
        await web.SockSite(runner, listener).start()
        await stop.wait()
        await runner.cleanup()

    return on_a_loop(serve)


def in_a_server_of_its_own(code):
    async def connected(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        length = int(head.lower().partition(b"content-length:")[2].split()[0])
        body = code(await reader.readexactly(length)).encode()
        writer.write(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n" + body)
        writer.close()

    async def serve(listener, stop):
        async with await asyncio.start_server(connected, sock=listener):
            await stop.wait()

    return on_a_loop(serve)


def post(bench, port, prompt, path=COMPLETIONS):
    return bench.client.post(f"http://127.0.0.1:{port}{path}", json=chat(prompt)).text.strip()


def asking(bench, code, *prompts, server=in_http_server, path=COMPLETIONS):
    def script(_):
        with server(code) as port:
            return [post(bench, port, prompt, path) for prompt in prompts]

    return script


def renewed(answers):
    return [answer.replace("old", "new", 1) for answer in answers]


@pytest.mark.parametrize(
    "server",
    [
        in_http_server,
        in_werkzeug_with_a_pool,
        in_uvicorn_with_a_thread,
        in_uvicorn_streaming,
        in_aiohttp,
        in_a_server_of_its_own,
    ],
)
def test_an_app_runs_on_replay_and_only_its_model_calls_are_recorded(bench, server):
    code = Code(bench)
    script = asking(bench, code, "a", "b", server=server, path="/api/chat")
    answers = bench.record(script)
    assert [line["request"]["url"] for line in bench.lines()] == [REMOTE, REMOTE]
    assert [line["app"]["endpoints"] for line in bench.lines("app")] == [["chat"]]
    code.version = "new"
    assert bench.replay(script, all_used=True) == renewed(answers)
    code.version = "broken"
    assert bench.replay(script) == ["broken", "broken"]


@pytest.mark.parametrize("server", [in_http_server, in_uvicorn_with_a_thread, in_aiohttp])
def test_an_app_is_found_on_a_connection_from_before_the_test(bench, server):
    with server(code := Code(bench)) as port:
        post(bench, port, "")
        answer = bench.record(lambda _: post(bench, port, "a"))
        code.version = "new"
        assert [bench.replay(lambda _: post(bench, port, "a"))] == renewed([answer])


def test_an_app_on_the_loop_of_its_test_is_told_from_the_tests_own_calls(bench, provider):
    async def main():
        async def endpoint(request):
            body = await request.json()
            [reply] = await asyncio.gather(client.post(provider.url + COMPLETIONS, json=body))
            return web.Response(text=f"{version} {reply.text}")

        runner = web.ServerRunner(web.Server(endpoint))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        urls = [f"http://127.0.0.1:{runner.addresses[0][1]}"] * 2 + [provider.url]
        async with httpx2.AsyncClient(verify=False) as client:
            calls = (
                client.post(url + COMPLETIONS, json=chat(str(n))) for n, url in enumerate(urls)
            )
            replies = await asyncio.gather(*calls)
        await runner.cleanup()
        return [reply.text for reply in replies]

    version = "old"
    answers = bench.record(lambda _: asyncio.run(main()))
    assert sorted(line.get("depth", 0) for line in bench.lines()) == [0, 1, 1]
    version = "new"
    assert bench.replay(lambda _: asyncio.run(main()), all_used=True) == renewed(answers)


@pytest.mark.parametrize("is_app_first", [True, False])
def test_a_gateway_runs_though_its_request_is_that_of_its_model(bench, provider, is_app_first):
    def script(_):
        with in_http_server(code) as port:
            ports = [port, provider.port] if is_app_first else [provider.port, port]
            return [post(bench, each, "same") for each in ports * 2]

    code = Code(bench, provider.url + COMPLETIONS)
    answers = bench.record(script)
    assert sorted(line["key"]["occurrence"] for line in bench.lines()) == [0, 1, 2, 3]
    code.version = "new"
    assert bench.replay(script, all_used=True) == renewed(answers)


def test_both_apps_of_a_chain_run(bench, provider):
    def script(_):
        with in_http_server(inner) as port:
            outer.model = f"http://127.0.0.1:{port}{COMPLETIONS}"
            return asking(bench, outer, "a")(_)[0]

    outer, inner = Code(bench), Code(bench, provider.url + COMPLETIONS)
    assert bench.record(script).startswith("old old {")
    assert len(bench.lines()) == 1
    outer.version = inner.version = "new"
    assert bench.replay(script).startswith("new new {")


def test_a_server_that_is_its_own_model_runs_as_the_app(bench, provider):
    code = Code(bench, provider.url + COMPLETIONS)
    provider.routes["/api/chat"] = lambda request: Raw(body=code(request.body))
    answer = bench.record(lambda _: post(bench, provider.port, "a", "/api/chat"))
    code.version = "new"
    with bench.open("replay"):
        assert [post(bench, provider.port, "a", "/api/chat")] == renewed([answer])
    assert [request.path for request in provider.requests][1:] == [COMPLETIONS, "/api/chat"]


def test_an_app_runs_also_where_it_answers_without_a_model(bench):
    script = asking(bench, code := Code(bench), "", "a", "")
    answers = bench.record(script)
    code.version = "new"
    assert bench.replay(script, all_used=True) == renewed(answers)


def test_an_app_is_known_by_whichever_of_its_paths_comes_first(bench):
    def script(paths):
        with in_http_server(code) as port:
            return {path: post(bench, port, path, path).split()[0] for path in paths}

    code, paths = Code(bench), ["/api/chat", "/api/generate"]
    bench.record(lambda _: script(paths))
    code.version = "new"
    assert bench.replay(lambda _: script(paths[::-1])) == dict.fromkeys(paths, "new")


def test_a_partly_recorded_test_goes_on_with_its_app_at_another_port(bench, provider):
    code = Code(bench)
    bench.record(lambda _: bench.ask("a"))  # At first it had no app at all.
    for prompts in [""], ["", "a"], ["", "a", "b"]:
        answers = bench.record(asking(bench, code, *prompts))
    assert len(provider.requests) == 2
    assert len(bench.lines("app")) == 1
    code.version = "new"
    assert bench.replay(asking(bench, code, "", "a", "b")) == renewed(answers)
    assert REMOTE in bench.misses(asking(bench, Code(bench), "c", server=catching))


def catching(code):
    def swallow(body):
        with contextlib.suppress(BaseException):
            return code(body)
        return "sorry"

    return in_http_server(swallow)


def test_a_server_that_runs_a_recorded_function_is_an_app(bench):
    model = recorded(lambda: "answer", name="model")
    versions = iter(["old", "new"])
    script = asking(bench, lambda body: f"{next(versions)} {model()}", "a")
    assert (bench.record(script), bench.replay(script)) == (["old answer"], ["new answer"])


def test_a_call_that_only_overlaps_does_not_make_a_model_server_an_app(bench, provider):
    def script(_):
        with ThreadPoolExecutor() as pool:
            local = pool.submit(post, bench, provider.port, "local")
            provider.wait_for(1)
            with in_http_server(Code(bench)) as port:
                others = bench.ask("remote"), post(bench, port, "by an app", "/ask")
            gate.set()
            return local.result(), others

    provider.routes[COMPLETIONS] = lambda request: Raw(
        chunks=[gate, b"paid"] if b"local" in request.body else [b'{"choices": [%b]}' % MESSAGE]
    )
    gate = threading.Event()
    answers = bench.record(script)
    assert len(bench.lines()) == 3
    assert not bench.lines("app")
    assert bench.replay(script) == answers


MESSAGE = b'{"message": {"content": "An answer."}}'


def test_a_model_server_that_only_fetches_something_is_still_recorded(bench):
    def model(body):
        return bench.client.get("http://images.example.test/cat").text

    answers = bench.record(asking(bench, model, "a"))
    assert bench.replay(asking(bench, lambda body: "not asked", "a")) == answers


def test_a_host_that_is_listed_for_recording_is_never_an_app(bench):
    script = asking(bench, code := Code(bench), "a")
    answers = bench.record(script, record_hosts=["localhost"])
    code.version = "new"
    assert bench.replay(script, record_hosts=["localhost"]) == answers


def test_a_changed_call_to_a_model_server_like_the_app_is_a_miss(bench, provider):
    def script(prompt):
        return post(bench, provider.port, prompt), asking(bench, Code(bench), "b")(None)

    bench.record(lambda _: script("a"))
    with pytest.raises(CassetteMiss, match="called no model"), bench.open("replay"):
        script("changed")


@pytest.mark.parametrize("today", [["a", "changed"], ["a", "b", "new"]], ids=["changed", "new"])
def test_so_it_is_when_another_port_has_answered_as_the_model(bench, today):
    def script(prompts):
        with contextlib.ExitStack() as servers:
            post(bench, servers.enter_context(in_http_server(Code(bench))), "by the app")
            for prompt in prompts:
                post(bench, servers.enter_context(in_http_server(bytes.decode)), prompt)

    bench.record(lambda _: script(["a", "b"]))
    bench.replay(lambda _: script(["a", "b"]))
    with pytest.raises(CassetteMiss, match="called no model"), bench.open("replay"):
        script(today)


def test_an_app_may_stop_calling_its_model_beside_a_model_server_like_it(bench, provider):
    def script(_):
        return asking(bench, code, "b")(None), post(bench, provider.port, "a")

    code = Code(bench)
    _, answer = bench.record(script)
    code.version = "broken"
    assert bench.replay(script) == (["broken"], answer)


def test_a_server_of_another_process_is_never_taken_for_the_app(bench):
    bench.record(asking(bench, Code(bench), "a"))
    source = "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1])"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", f"{source}; open(0).read()"], **pipes) as other:
        port = int(other.stdout.readline())
        assert "127.0.0.1" in bench.misses(lambda _: post(bench, port, "a"))
