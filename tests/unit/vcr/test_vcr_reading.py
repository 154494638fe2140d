import base64
import gzip
import io
import json
import zlib
from collections import OrderedDict
from datetime import datetime, timezone

import brotli
import pytest
import yaml
import zstandard
from multidict import istr
from requests.structures import CaseInsensitiveDict
from yarl import URL

from pytest_agentreplay._support.model import Request, Response
from pytest_agentreplay._vcr.interaction import Interaction
from pytest_agentreplay._vcr.reading import read

URI = "https://api.example.com/v1/chat"
ASKED, ANSWER = '{"ask":"é"}', '{"say":"ü"}'
JSON = {"Content-Type": ["application/json"]}
EXPECTED = Interaction(
    Request("POST", URI, {"content-type": "application/json"}, ASKED.encode()),
    Response(
        200, (("content-type", "application/json"), ("content-length", "12")), ANSWER.encode()
    ),
)


def request(**changes):
    return {"method": "POST", "uri": URI, "headers": JSON, "body": ASKED, **changes}


def response(body=ANSWER, **changes):
    status = {"code": 200, "message": "OK"}
    return {"status": status, "headers": JSON, "body": {"string": body}, **changes}


def cassette(asked=None, answered=None):
    entry = {"request": asked or request(), "response": answered or response()}
    return {"version": 1, "interactions": [entry]}


def with_code(text):
    return yaml.dump(cassette()).replace("code: 200", f"code: {text}")


@pytest.fixture
def read_one(tmp_path):
    def read_one(content, name="cassette.yaml"):
        if isinstance(content, dict):
            content = yaml.dump(content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        [interaction] = read(tmp_path / name)
        return interaction

    return read_one


BEFORE_1_0 = """\
- request: !!python/object:vcr.request.Request
    body: !!python/unicode '{"ask":"é"}'
    headers: !!python/object/apply:__builtin__.frozenset
    - - !!python/tuple [Content-Type, application/json]
    host: api.example.com
    method: POST
    path: /v1/chat
    port: 443
    protocol: https
  response:
    body: {string: !!python/str '{"say":"ü"}'}
    headers: ["Content-Type: application/json\\r\\n"]
    status: {code: 200, message: OK}
"""
CASSETTER = f"""\
version: 1
interactions:
- request:
    method: POST
    uri: {URI}
    headers: {{content-type: [application/json]}}
    body: {{type: json, content: {{ask: é}}}}
  response:
    status: 200
    headers: {{content-type: [application/json]}}
    body: {{type: binary, content: {ANSWER.encode().hex()}}}
"""
TOML = f"""\
version = 1

[[interactions]]
[interactions.request]
method = "POST"
uri = "{URI}"
body_type = "json"
body_content = '{ASKED}'
headers.content-type = ["application/json"]

[interactions.response]
status = 200
body_type = "text"
body_content = '{ANSWER}'
headers.content-type = ["application/json"]
"""
FILES = {
    "vcrpy.yaml": yaml.dump(cassette(), allow_unicode=True),
    "serializer.json": json.dumps(cassette(), indent=4),
    "json-under-another-name.yaml": json.dumps(cassette(), indent="\t"),
    "before-1.0.yaml": BEFORE_1_0,
    "cassetter.yaml": CASSETTER,
    "cassetter.toml": TOML,
}
SAVED = {
    "clean": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-without-bom": lambda text: text.encode("utf-16-be"),
    "blank-lines": lambda text: f"\n\n{text}\n\n".encode(),
    "no-final-newline": lambda text: text.rstrip().encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", FILES)
def test_every_serializer_reads_the_same_however_it_was_saved(read_one, name, saved):
    assert read_one(SAVED[saved](FILES[name]), name) == EXPECTED


SHAPES = {
    "binary": cassette(request(body=ASKED.encode()), response(ANSWER.encode())),
    "file": cassette(request(body=io.BytesIO(ASKED.encode()))),
    "bytearray": cassette(request(body=bytearray(ASKED.encode()))),
    "iterator": cassette(request(body=iter([b'{"ask":', '"é"}'.encode()]))),
    "aiohttp-json": cassette(request(body={"ask": "é"})),
    "yarl": cassette(request(uri=URL(URI))),
    "istr": cassette(request(headers={istr("Content-Type"): [istr("application/json")]})),
    "ordered-headers": cassette(request(headers=OrderedDict(JSON))),
    "requests-headers": cassette(request(headers=CaseInsensitiveDict(JSON))),
    "binary-headers": cassette(request(headers={"content-type": [b"application/json"]})),
    "plain-headers": cassette(None, response(headers={"CONTENT-TYPE": "application/json"})),
    "tornado": cassette(None, response(headers=list(JSON.items()))),
    "enum": with_code("!!python/object/apply:http.HTTPStatus [200]"),
    "enum-by-name": with_code(
        "!!python/object/apply:builtins.getattr [!!python/name:http.HTTPStatus '', OK]"
    ),
    "old-httpx": cassette(None, {"status_code": 200, "headers": JSON, "content": ANSWER}),
    "parsed-body": cassette(
        {"method": "POST", "uri": URI, "headers": JSON, "parsed_body": {"ask": "é"}},
        {"status": {"code": 200}, "headers": JSON, "parsed_body": {"say": "ü"}},
    ),
    "parallel-lists": {"requests": [request()], "responses": [response()]},
    "redacted": cassette(
        request(headers={"Content-Type": ["**REDACTED**"], "Content-Length": ["**REDACTED**"]}),
        response(
            gzip.compress(ANSWER.encode()),
            headers=dict.fromkeys(["Content-Type", "Content-Encoding", "Date"], "**REDACTED**"),
        ),
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_one_call_reads_the_same(read_one, shape):
    assert read_one(SHAPES[shape]) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("br", brotli.compress),
        ("zstd", zstandard.compress),
        ("GZIP, br", lambda body: brotli.compress(gzip.compress(body))),
    ],
)
@pytest.mark.parametrize("already_decoded", [False, True])
def test_a_response_is_decompressed_and_its_headers_say_so(
    read_one, encoding, compress, already_decoded
):
    stale = {"Content-Encoding": [encoding], "Transfer-Encoding": "chunked", "Content-Length": 3}
    body = ANSWER if already_decoded else compress(ANSWER.encode())
    assert read_one(cassette(None, response(body, headers=JSON | stale))) == EXPECTED


def test_a_downloaded_archive_stays_compressed(read_one):
    archive = gzip.compress(b"data")
    assert read_one(cassette(None, response(archive))).response.body == archive


def test_a_head_response_keeps_its_length(read_one):
    stored = cassette(request(method="HEAD"), response("", headers={"Content-Length": ["70"]}))
    assert read_one(stored).response.headers == (("content-length", "70"),)


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        ("event: ping\ndata: {}\n\n", "text/event-stream"),
        ('{"a":1}\n{"a":2}\n', "application/x-ndjson"),
        ('[{"a":1},\n{"a":2}]', "application/json"),
        ("a=1&b=2", "application/x-www-form-urlencoded"),
        ("--edge\r\n\r\nx\r\n--edge--", 'multipart/form-data; boundary="edge"'),
        ("Not found", "text/plain; charset=utf-8"),
        (base64.b64decode("AAAAEAAAAAAFwkjrfZjI/w=="), "application/vnd.amazon.eventstream"),
        (b"\x89PNG", "application/octet-stream"),
    ],
)
def test_a_redacted_content_type_is_told_from_the_body(read_one, body, content_type):
    stored = cassette(None, response(body, headers={"Content-Type": "**REDACTED**"}))
    assert read_one(stored).response.header("content-type") == content_type


@pytest.mark.parametrize(
    ("method", "headers", "kept"),
    [
        ("POST", {"Content-Length": ["12"]}, False),
        ("POST", {}, False),
        ("POST", {"Content-Length": ["0"]}, True),
        ("GET", {}, True),
    ],
)
def test_a_lost_request_body_is_told_from_an_empty_one(read_one, method, headers, kept):
    stored = cassette(request(method=method, headers=headers, body=None))
    assert read_one(stored).has_request_body is kept


def test_a_form_that_was_stored_as_a_mapping_is_encoded(read_one):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert read_one(cassette(request(headers=form, body={"a": "b c"}))).request.body == b"a=b+c"


def test_text_that_one_yaml_version_would_convert_stays_text(read_one):
    stored = CASSETTER.replace("{ask: é}", "[12:30, 2020-10-01, 1e3, 09, no, 1.0e-7, -3, null]")
    expected = ["12:30", "2020-10-01", "1e3", "09", "no", 1e-7, -3, None]
    assert read_one(stored).request.json() == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("[&a 1, *a, &a 2, *a]", [1, 1, 2, 2]),
        ("[! '12', !!int 010, {<<: 1}]", ["12", 10, {"<<": 1}]),
        ("[&a [1], !!python/object/apply:builtins.iter [*a]]", [[1], [1]]),
    ],
)
def test_anchors_and_tags_keep_their_plain_meaning(read_one, written, expected):
    assert read_one(CASSETTER.replace("{ask: é}", written)).request.json() == expected


def test_repeated_headers_are_kept_and_a_line_break_cannot_add_one(read_one):
    headers = {"Link": ["a", "b\r\nSet-Cookie: c"]}
    interaction = read_one(cassette(request(headers=headers), response(headers=headers)))
    assert interaction.request.headers == {"link": "a, b Set-Cookie: c"}
    assert interaction.response.headers[:2] == (("link", "a"), ("link", "b Set-Cookie: c"))


def test_the_time_is_the_recorders_or_else_the_servers(read_one):
    time = datetime(2026, 3, 6, 20, 14, 5, tzinfo=timezone.utc)
    stamped = CASSETTER + "  recorded_at: 2026-03-06T20:14:05.123456789Z\n"
    assert read_one(stamped).recorded_at == time.replace(microsecond=123456)
    dated = cassette(None, response(headers={"Date": ["Fri, 06 Mar 2026 20:14:05 GMT"]}))
    assert read_one(dated).recorded_at == time
