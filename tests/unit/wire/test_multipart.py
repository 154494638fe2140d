import random

import httpx
import pytest

from pytest_agentreplay._wire.multipart import Part, build, parse

TYPE = "multipart/form-data; boundary=B"
GOOD = b"--B\r\nName: one\r\n\r\nbody\r\n--B--\r\n"


def test_an_upload_parses_alike_under_any_boundary():
    def upload():
        files = {"file": ("é.bin", b"\r\n\0--\r\n")}
        request = httpx.Request("POST", "http://localhost", data={"empty": ""}, files=files)
        return parse(request.read(), request.headers["content-type"])

    empty, file = upload()
    assert empty == Part((("content-disposition", 'form-data; name="empty"'),), b"")
    assert file.body == b"\r\n\0--\r\n"
    assert upload() == [empty, file]


@pytest.mark.parametrize("body", [GOOD, GOOD[:-2], b"\r\n" + GOOD, GOOD.replace(b"B\r", b"B \r")])
def test_blank_space_around_delimiters_is_allowed(body):
    content_type = 'Multipart/Mixed; x="; boundary=no"; Boundary="B"'
    assert parse(body, content_type) == [Part((("name", "one"),), b"body")]


@pytest.mark.parametrize(
    "body",
    [
        b"preamble\r\n" + GOOD,
        GOOD + b"epilogue",
        GOOD[:-6],
        GOOD.replace(b"\r\n", b"\n"),
        GOOD.replace(b"Name:", b"Name"),
        GOOD.replace(b"one", b"\xff"),
        GOOD.replace(b"body", b"a\r\n--Bc"),
    ],
)
def test_nothing_is_parsed_where_something_would_be_lost(body):
    assert parse(body, TYPE) is None


@pytest.mark.parametrize("kind", ["text/plain; boundary=B", "multipart/x", TYPE + "; boundary=C"])
def test_the_content_type_must_name_one_boundary(kind):
    assert parse(GOOD, kind) is None


def test_built_parts_parse_back_and_damaged_ones_never_crash():
    rng, bits = random.Random(2), [b"\r\n", b"--", b"a: b", b"\0", b"\n", b" "]
    for _ in range(2000):
        parts = [
            Part((("a", "b"),) * rng.randrange(3), b"".join(rng.choices(bits, k=rng.randrange(6))))
            for _ in range(rng.randrange(4))
        ]
        body = build(parts, "B")
        assert parse(body, TYPE) == parts
        at = rng.randrange(len(body))
        damaged = parse(body[:at] + rng.choice([*bits, b"--B"]) + body[at + 1 :], TYPE)
        assert damaged is None or parse(build(damaged, "B"), TYPE) == damaged
