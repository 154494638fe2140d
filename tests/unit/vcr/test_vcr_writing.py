import asyncio
import gzip
import json
import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import aiohttp
import httpx
import httpx2
import openai
import pytest
import requests
import vcr

from pytest_agentreplay._support.errors import AgentReplayError
from pytest_agentreplay._support.model import Request, Response
from pytest_agentreplay._vcr.interaction import Interaction
from pytest_agentreplay._vcr.reading import read
from pytest_agentreplay._vcr.writing import dump

PUBLIC = Path(__file__).parents[4] / "shared" / "cassettes"
NOT_HTTP = "test_text_output_modality_returns_text.yaml"
URL = "http://127.0.0.1:9/v1/chat/completions"


def replaying(interactions, folder):
    path = folder / "exported.yaml"
    path.write_text(dump(interactions), encoding="ascii")
    return vcr.use_cassette(str(path), record_mode="none", match_on=["method", "uri", "body"])


def post_with(library):
    def post(url, body):
        response = library.post(url, json=body)
        return response.status_code, response.content

    return post


def post_with_aiohttp(url, body):
    async def post():
        headers = {"content-type": "application/json"}
        async with (
            aiohttp.ClientSession() as session,
            session.post(url, data=json.dumps(body), headers=headers) as response,
        ):
            return response.status, await response.read()

    return asyncio.run(post())


CLIENTS = {library.__name__: post_with(library) for library in (httpx, httpx2, requests)}
CLIENTS["aiohttp"] = post_with_aiohttp


def asking(body):
    return Request("POST", URL, {"content-type": "application/json"}, json.dumps(body).encode())


@pytest.mark.parametrize("client", CLIENTS)
def test_vcrpy_replays_what_we_write(tmp_path, client):
    stale = (("content-encoding", "gzip"), ("content-length", "1"))
    responses = [
        Response(200, stale, "é\r\n\x85 ".encode()),
        Response(529, (), bytes(range(256)), reason="Überlastet"),
        Response(204),
    ]
    interactions = [Interaction(asking({"n": n}), each) for n, each in enumerate(responses)]
    with replaying(interactions, tmp_path):
        for n in (2, 0, 1):
            assert CLIENTS[client](URL, {"n": n}) == (responses[n].status, responses[n].body)


def test_an_sdk_streams_from_what_we_write(tmp_path):
    asked = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "stream": True}
    events = [json.dumps({"choices": [{"delta": {"content": word}}]}) for word in ("Hel", "lo")]
    body = "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"]).encode()
    response = Response(200, (("content-type", "text/event-stream"),), body)
    with replaying([Interaction(asking(asked), response)], tmp_path):
        client = openai.OpenAI(base_url="http://127.0.0.1:9/v1", api_key="dummy", max_retries=0)
        stream = client.chat.completions.create(**asked)
        assert [chunk.choices[0].delta.content for chunk in stream] == ["Hel", "lo"]


class GzipEcho(BaseHTTPRequestHandler):
    def do_POST(self):
        body = gzip.compress(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(201)
        self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.mark.parametrize("client", CLIENTS)
def test_we_read_what_vcrpy_records(tmp_path, client):
    path = tmp_path / "recorded.yaml"
    with HTTPServer(("127.0.0.1", 0), GzipEcho) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/echo?a=1"
        with vcr.use_cassette(str(path)):
            status, body = CLIENTS[client](url, {"say": "é"})
    [recorded] = read(path)
    assert (recorded.request.url, recorded.request.json()) == (url, {"say": "é"})
    assert (recorded.response.status, recorded.response.body) == (status, body)


def test_any_body_survives_writing_and_reading(tmp_path):
    chance, interactions = random.Random(3), []
    pieces = [*"\n\r\t '\"\\#:-é\x85\u2028\ufeff\0😀", "null", "1.0", "1e3", "<<<<<<< ", "x" * 90]
    for _ in range(1000):
        body = "".join(chance.choices(pieces, k=chance.randint(1, 8))).encode()
        body += chance.choice([b"", b"", b"\xff"])
        response = Response(200, (("content-length", str(len(body))),), body)
        interactions.append(Interaction(Request("POST", URL, {}, body), response))
    (tmp_path / "all.yaml").write_text(dump(interactions))
    assert read(tmp_path / "all.yaml") == interactions


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public cassettes are not beside the project")
@pytest.mark.parametrize("path", sorted(PUBLIC.glob("*/*.yaml*")), ids=lambda path: path.name)
def test_a_public_cassette_is_read_and_replays_in_vcrpy(tmp_path, path):
    if path.name == NOT_HTTP:
        with pytest.raises(AgentReplayError, match="not an HTTP cassette"):
            read(path)
        return
    interactions = read(path)
    assert interactions
    with replaying(interactions, tmp_path) as cassette, httpx.Client() as client:
        for each in interactions:
            sent, expected = each.request, each.response
            got = client.request(sent.method, sent.url, headers=sent.headers, content=sent.body)
            assert (got.status_code, got.content) == (expected.status, expected.body)
            if "json" in expected.header("content-type"):
                assert isinstance(got.json(), dict | list)
        assert cassette.all_played
    assert read(tmp_path / "exported.yaml") == interactions
