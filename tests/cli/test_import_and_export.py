import gzip
import json
from pathlib import Path

import boto3
import httpx
import openai
import pytest
import vcr

from pytest_agentreplay import recorded, use_cassette
from tests.support import seams
from tests.support.provider import DROP, Raw

NOT_HTTP = "test_text_output_modality_returns_text.yaml"
PASSWORD = "correct-horse-7"
BY_BODY = ["method", "scheme", "host", "port", "path", "query", "body"]


def resend(interactions):
    with httpx.Client() as client:
        for each in interactions:
            sent = each.request
            got = client.request(sent.method, sent.url, headers=sent.headers, content=sent.body)
            yield got.status_code, got.content


def test_every_public_cassette_imports_shows_replays_and_exports(
    command, shared_cassettes, network
):
    network.unplug()
    imported = command("import", shared_cassettes, "-o", "ours", "--json")
    assert (imported.status, imported.err.count("\n")) == (1, 1)
    assert f"{NOT_HTTP}: it is not an HTTP cassette" in imported.err
    assert len(imported.json) == len(list(shared_cassettes.glob("*/*.yaml*"))) - 1
    assert command("check", "ours").status == 0
    for each in imported.json:
        interactions = seams.vcrpy_calls(Path(each["source"]))
        expected = [(e.response.status, e.response.body) for e in interactions]
        shown = command("show", each["path"])
        assert (shown.status, shown.err) == (0, "")
        assert f"#{len(interactions)} " in shown.out
        with use_cassette(each["path"], "replay", all_used=True):
            assert list(resend(interactions)) == expected, each["source"]
        [exported] = command("export", each["path"], "--json").json
        with vcr.use_cassette(exported["path"], record_mode="none") as cassette:
            assert list(resend(interactions)) == expected, each["source"]
        assert cassette.all_played


def ask(text):
    with openai.OpenAI(api_key=PASSWORD, max_retries=0) as client:
        messages = [{"role": "user", "content": text}]
        answer = client.chat.completions.create(model="m", messages=messages)
    return answer.choices[0].message.content


@pytest.fixture
def source(command, network):
    with vcr.use_cassette("old/a.yaml"):
        ask("Hi"), ask("Hi")
    return Path("old/a.yaml")


def test_what_vcrpy_recorded_replays_without_its_secrets(command, network, provider):
    provider.queue(Raw(401, f"early {PASSWORD}", {"date": "Sat, 03 Feb 2001 04:05:06 GMT"}))
    with vcr.use_cassette("a.yaml"):
        httpx.get("https://shop.example/")
        answers = ask("Hi"), ask("Hi"), ask(f"Is {PASSWORD} safe?")
    before = Path("a.yaml").read_bytes()
    assert command("import", "a.yaml").out == "Wrote a.jsonl (4 calls)\n"
    assert Path("a.yaml").read_bytes() == before
    assert PASSWORD not in Path("a.jsonl").read_text()
    assert command("show", "a.jsonl").out.startswith("recorded 2001-02-03\n")
    network.unplug()
    with use_cassette("a.jsonl", "replay"):
        assert httpx.get("https://shop.example/").status_code == 401
        assert (ask("Hi"), ask("Hi")) == answers[:2]
        assert ask(f"Is {PASSWORD} safe?").endswith(f"Is {PASSWORD} safe?")


def test_nothing_is_overwritten_unasked(command, source):
    Path("old/a.jsonl").write_text("mine")
    printed = command("import", source)
    assert (printed.status, Path("old/a.jsonl").read_text()) == (1, "mine")
    assert "--force" in printed.err
    assert command("import", source, "--force").status == 0
    before = source.read_bytes()
    assert (command("export", "old").status, source.read_bytes()) == (1, before)


def test_two_sources_never_share_a_target(command, source):
    Path("old/a.yaml.gz").write_bytes(gzip.compress(source.read_bytes()))
    printed = command("import", "old", "--force")
    assert (printed.status, "was just written from" in printed.err) == (1, True)


def test_a_bad_source_is_named_and_the_rest_go_on(command, source):
    Path("old/0.yaml").write_text("interactions: [{")
    Path("old/empty.yml").write_text("interactions: []\nversion: 1\n")
    Path("old/package.json").write_text("{}")
    Path("old/sub").mkdir()
    Path("old/sub/a.yaml").write_bytes(source.read_bytes())
    printed = command("import", "old", "-o", "new")
    assert (printed.status, printed.out.splitlines()[-1]) == (1, "Converted 2 of 4 files.")
    assert "0.yaml" in printed.err
    assert "empty.yml: it holds no calls" in printed.err
    assert sorted(path.as_posix() for path in Path("new").rglob("*.*")) == [
        *["new/a.jsonl", "new/sub/a.jsonl"]
    ]


def test_import_says_what_will_not_replay_as_it_is(command):
    request = {"method": "POST", "uri": "http://localhost:8000/x", "body": None, "headers": {}}
    response = {"status": {"code": 200}, "headers": {}, "body": {"string": "ok"}}
    cassette = {"interactions": [{"request": request, "response": response}]}
    Path("a.json").write_text(json.dumps(cassette))
    out = command("import", ".").out
    assert "the source kept no request body for call 1" in out
    assert "localhost are not captured by default" in out


def test_export_puts_folders_and_ports_back(command, provider, tmp_path):
    def ask_locally():
        body = {"model": "m", "messages": [{"role": "user", "content": text}]}
        return httpx.post(f"{provider.url}/v1/chat/completions", json=body).content

    text = f"Read {tmp_path.as_posix()}/notes.txt and http://localhost:4321/"
    with use_cassette("a.jsonl", "record"):
        answer = ask_locally()
    assert Path("a.jsonl").read_text().count("<replay:") >= 2
    command("export", "a.jsonl")
    with vcr.use_cassette("a.yaml", record_mode="none", match_on=BY_BODY):
        assert ask_locally() == answer
    assert len(provider.requests) == 1


def test_boto3_replays_an_exported_call_through_vcrpy(command, network, provider):
    def converse():
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
        client = boto3.Session(region_name="us-east-1", **keys).client("bedrock-runtime")
        messages = [{"role": "user", "content": [{"text": "Hi"}]}]
        return client.converse(modelId="amazon.nova-micro-v1:0", messages=messages)["output"]

    with use_cassette("a.jsonl", "record"):
        answer = converse()
    command("export", "a.jsonl")
    network.unplug()
    with vcr.use_cassette("a.yaml", record_mode="none", match_on=BY_BODY):
        assert converse() == answer


def test_export_says_what_yaml_cannot_hold(command, network, provider):
    @recorded
    def upload():
        return httpx.post("https://shop.example/", files={"file": b"\0\xff"}).status_code

    provider.queue(DROP)
    with use_cassette("a.jsonl", "record"):
        with pytest.raises(httpx.TransportError):
            httpx.get("https://shop.example/")
        upload()
    [exported] = command("export", "a.jsonl", "--json").json
    assert exported["calls"] == 1
    assert exported["notes"] == [
        "left out calls that got no response (1)",
        "left out recorded functions and windows, which will run for real (1)",
        "binary uploads are empty, as only their hash is kept (1)",
    ]
