import copy
import gzip
import json
import random
import subprocess
import sys

import pytest
import yaml

from pytest_agentreplay._support.errors import AgentReplayError, LimitError
from pytest_agentreplay._support.limits import MAX_BODY, MAX_NESTING
from pytest_agentreplay._vcr import safe_yaml
from pytest_agentreplay._vcr.reading import read
from pytest_agentreplay._vcr.writing import dump

GOOD = """\
interactions:
- request:
    body: '{"a": 1}'
    headers:
      authorization: &key [Bearer hunter2]
      x-api-key: *key
      accept: !!python/tuple [!!python/object/new:multidict._multidict.istr [text/plain]]
    method: POST
    uri: https://api.example.com:8443/v1
  response:
    body: {string: !!binary aGk=}
    headers: {date: ['Fri, 06 Mar 2026 20:14:05 GMT']}
    status: {code: 200, message: OK}
version: 1
"""
CONFLICT = "<<<<<<< HEAD\nversion: 1\n=======\nversion: 2\n>>>>>>> other\n"
DAMAGED_GZIP = "body: {string: !!binary H4v///////////8=}\n    headers: {content-encoding: gzip, "

BAD = {
    "empty.yaml": ("\n", "it is empty"),
    "lfs.yaml.gz": ("version https://git-lfs.github.com/spec/v1\nsize 3\n", "git lfs pull"),
    "conflict.yaml": (GOOD.replace("version: 1\n", CONFLICT), "line 14 is a merge conflict"),
    "quoted-conflict.yaml": (GOOD.replace('"a"', "\n" + CONFLICT), "line 4 is a merge conflict"),
    "conflict.toml": (CONFLICT, "line 1 is a merge conflict"),
    "union.yaml": (GOOD + GOOD, "the same key twice"),
    "two-documents.yaml": (GOOD + "---\n" + GOOD, "line 15: a second YAML document"),
    "frames.yaml": ("interactions: [{kind: message}]", "not an HTTP cassette"),
    "grpc.yaml": (GOOD + "grpc_interactions: [{}]", "gRPC or WebSocket"),
    "settings.yaml": ("jobs: {}", "not a cassette"),
    "torn.yaml": (GOOD[: GOOD.index("hunter2") + 7], "is not valid YAML"),
    "torn.json": ('{"interactions": [', "line 1 is not valid JSON"),
    "torn.toml": ("[[interactions", "not valid TOML"),
    "torn.yaml.gz": (gzip.compress(GOOD.encode())[:-20], "gzip data is damaged"),
    "latin-1.yaml": (b"a: caf\xe9", "byte 6 is not UTF-8"),
    "binary.yaml": ("abc\1", "control characters"),
    "no-response.yaml": (GOOD[: GOOD.index("  response")], "1, the response is missing"),
    "uneven.yaml": ("{requests: [{}], responses: []}", "1 requests but 0 responses"),
    "status.yaml": (GOOD.replace("200", "true"), "not an HTTP status"),
    "uri.yaml": (GOOD.replace("8443", "hunter2"), "not an HTTP address"),
    "base64.yaml": (GOOD.replace("aGk=", "hunter2?"), "line 11: the value is not valid"),
    "null.yaml": (GOOD.replace("!!binary aGk=", "!!null hunter2"), "line 11: the value is not"),
    "gzip-body.yaml": (
        GOOD.replace("body: {string: !!binary aGk=}\n    headers: {", DAMAGED_GZIP),
        "gzip data is damaged",
    ),
    "cycle.yaml": ("&a [*a]", "refers to itself"),
    "attribute.yaml": ("!!python/object/apply:builtins.getattr [text, OK]", "does not hold what"),
    "class.yaml": ("!!python/name:app.Thing ''", "'!!python/name:app.Thing' is not one"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_named_with_its_cause_and_without_its_secrets(tmp_path, name):
    content, cause = BAD[name]
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(AgentReplayError) as raised:
        read(path)
    assert str(path) in str(raised.value)
    assert cause in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_a_folder_or_a_missing_file_is_named(tmp_path):
    with pytest.raises(AgentReplayError, match="it is a folder"):
        read(tmp_path)
    with pytest.raises(AgentReplayError, match=r"gone\.yaml: No such file"):
        read(tmp_path / "gone.yaml")


def test_a_tag_never_runs_code(tmp_path):
    path, made = tmp_path / "cassette.yaml", tmp_path / "made"
    path.write_text(f"!!python/object/apply:os.mkdir [{json.dumps(str(made))}]")
    with pytest.raises(AgentReplayError, match=r"os\.mkdir"):
        read(path)
    assert not made.exists()


def aliases(first, width, levels):
    rows = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * width)}]" for n in range(levels))
    return "\n".join([f"a0: &a0 {first}", *rows])


TOO_MUCH = {
    "items.yaml": lambda: aliases("x", 9, 30),
    "characters.yaml": lambda: aliases("x" * 100_000, 100, 2),
    "alias-depth.yaml": lambda: aliases("x", 1, MAX_NESTING),
    "flow.yaml": lambda: "[" * 1_000_000,
    "block.yaml": lambda: "- " * 1_000_000,
    "deep.json": lambda: "[" * 1_000_000,
    "just-too-deep.json": lambda: "[" * (MAX_NESTING + 1) + "]" * (MAX_NESTING + 1),
    "arrays.toml": lambda: "a = " + "[" * 1_000_000,
    "key.toml": lambda: "a." * 1_000_000 + "a = 1",
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_input_past_a_limit_is_refused(tmp_path, name):
    (tmp_path / name).write_text(TOO_MUCH[name]())
    with pytest.raises(LimitError, match=name):
        read(tmp_path / name)


def test_nesting_up_to_the_limit_is_read():
    text = "[" * MAX_NESTING + "]" * MAX_NESTING
    assert safe_yaml.load(text) == json.loads(text)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
def test_gzip_bombs_are_refused_under_a_cap_on_memory(tmp_path):
    bomb = gzip.compress(bytes(2**24)) * (8 * MAX_BODY // 2**24)
    stored = safe_yaml.load(GOOD)
    stored["interactions"][0]["response"] |= {"body": bomb, "headers": {"content-encoding": "gzip"}}
    (tmp_path / "body.yaml").write_text(yaml.dump(stored, Dumper=yaml.CSafeDumper))
    (tmp_path / "file.yaml.gz").write_bytes(bomb)
    script = f"""
import pathlib, resource
from pytest_agentreplay._support.errors import LimitError
from pytest_agentreplay._vcr.reading import read
resource.setrlimit(resource.RLIMIT_AS, ({2 * MAX_BODY},) * 2)
for path in pathlib.Path({str(tmp_path)!r}).iterdir():
    try:
        read(path)
    except LimitError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.count("decompresses to more than") == 2


def test_pure_python_yaml_reads_the_same_as_libyaml(monkeypatch):
    expected = safe_yaml.load(GOOD)
    monkeypatch.setattr(safe_yaml, "_Parser", yaml.SafeLoader)
    assert safe_yaml.load(GOOD) == expected


def is_read(path, content):
    """Either a refusal names the file, or what was read survives being written again."""
    path.write_bytes(content)
    try:
        interactions = read(path)
    except AgentReplayError as error:
        refusal = str(error)
    else:
        path.write_text(dump(interactions))
        again = read(path)
        assert [(i.request, i.response.body, i.recorded_at) for i in again] == [
            (i.request, i.response.body, i.recorded_at) for i in interactions
        ]
        return True
    assert str(path) in refusal
    return False


def test_damaged_bytes_are_read_or_refused(tmp_path):
    chance, outcomes = random.Random(1), []
    pieces = [*(bytes([b]) for b in b"[]{}:,-?&*!|>'\"%#\\ \n\t\0\xff"), b"!!int ", b"*key ", b""]
    for _ in range(2000):
        content = bytearray(GOOD.encode())
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(content))
            content[at : at + chance.choice([0, 1, 8])] = chance.choice(pieces)
        outcomes.append(is_read(tmp_path / "cassette.yaml", content))
    assert 100 < sum(outcomes) < 1900


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for child in value.values() if isinstance(value, dict) else value:
            yield from containers(child)


def test_any_value_in_any_place_is_read_or_refused(tmp_path):
    chance, outcomes = random.Random(2), []
    values = [None, True, -1, 200, 1.5, "", "é\n", "json", "binary", "**REDACTED**", b"\x1f\x8b"]
    values += [[], {}, [[]], [None], [300], {"type": []}, {b"k": b"v"}, [["a", {}]], "9" * 30]
    keys = ["status", "content", "parsed_body", "body_type", "type", "recorded_at", "http_version"]
    keys += ["content-type", "content-encoding", "content-length", "requests"]
    for _ in range(2000):
        stored = safe_yaml.load(GOOD)
        for _ in range(chance.randint(1, 3)):
            parent = chance.choice([each for each in containers(stored) if each])
            known = [*parent, chance.choice(keys)] if isinstance(parent, dict) else [0]
            parent[chance.choice(known)] = copy.deepcopy(chance.choice(values))
        outcomes.append(is_read(tmp_path / "cassette.yaml", yaml.dump(stored).encode()))
    assert 100 < sum(outcomes) < 1900
