"""Headers, ports and credentials tell requests apart, each as far as it should."""

import copy
import random
import socket

import pytest

from tests.engine.scripts import numbers

URL = "http://api.example.test/things"
ANN, BOB, EVE = "Q2hyaXN0bWFz1a2B3c", "Zk81vTq4Lm93XbWn7", "p5Rw2Yd8Hs6Jc3Vb9N"


def asking(bench, name, *values):
    return lambda _: numbers(bench.ask("a", headers={name: value}) for value in values)


@pytest.mark.parametrize(
    "name",
    """X-Tenant-Id X-Amzn-SageMaker-Target-Model X-Amzn-SageMaker-Inference-Component
    X-Amzn-SageMaker-Target-Variant X-Amzn-Bedrock-AgentCore-Runtime-User-Id X-Return-Format
    X-Acme-Tenant X-Model-Name X-Amz-Copy-Source X-Realtime-Model""".split(),
)
def test_a_header_that_chooses_the_answer_is_matched(bench, name):
    bench.record(asking(bench, name, "acme"))
    assert '"acme" → "globex"' in bench.misses(asking(bench, name, "globex"))
    bench.replay(asking(bench, name, "globex"), ignore=[f"headers.{name}"])


def test_another_header_breaks_ties_and_only_its_fingerprint_is_stored(bench):
    bench.record(asking(bench, "x-region", "north", "south", "north"))
    assert bench.replay(asking(bench, "x-region", "south", "north", "north")) == [2, 1, 3]
    assert "south" not in bench.text()
    assert not bench.notices(asking(bench, "x-region", "south"))


def test_a_header_that_differs_is_named_and_the_setting_makes_it_a_miss(bench):
    bench.record(asking(bench, "x-region", "north"))
    other = asking(bench, "x-region", "south")
    (notice,) = bench.notices(other)
    assert ("x-region" in notice, "agent_replay_match_headers" in notice) == (True, True)
    assert not bench.notices(other, ignore=["headers.x-region"])
    assert "another value of the header x-region" in bench.misses(other, match_headers=["X-Region"])


@pytest.mark.parametrize(
    "name",
    """x-timezone x-target-agent x-validate x-api-version x-model-version x-amz-acl x-routing-key
    cookie""".split(),
)
def test_a_header_that_only_looks_like_noise_or_a_credential_is_named(bench, name):
    def get(value):
        return lambda _: bench.client.get(URL, headers={name: "side=" * (name == "cookie") + value})

    bench.record(get("north"))
    (notice,) = bench.notices(get("south"))
    assert name in notice


def test_a_line_that_a_header_ruled_out_still_answers_its_own_call(bench):
    bench.record(asking(bench, "x-region", "north"))
    both = asking(bench, "x-region", "south", "north")
    assert bench.record(both, match_headers=["x-region"]) == [2, 1]
    assert bench.replay(both, match_headers=["x-region"]) == [2, 1]


@pytest.mark.parametrize(
    "name", ["user-agent", "x-stainless-retry-count", "traceparent", "x-request-id", "x-amz-date"]
)
def test_noise_is_neither_stored_nor_named(bench, name):
    bench.record(asking(bench, name, "1"))
    assert not bench.notices(asking(bench, name, "2"))
    assert "fingerprints" not in bench.text()


def test_credentials_pair_up_one_to_one_and_a_dummy_stands_for_any(bench):
    def users(*tokens):
        return asking(bench, "authorization", *(f"Bearer {token}" for token in tokens))

    bench.record(users(ANN, BOB))
    assert bench.replay(users(BOB, ANN)) == [2, 1]
    assert bench.replay(users(EVE, BOB)) == bench.replay(users("dummy", "dummy")) == [1, 2]
    assert "another credential" in bench.misses(users(ANN, ANN))


def test_the_summary_names_a_header_and_a_schemas_order(suite):
    source = """
        import os, httpx2
        def test_a(agent_replay):
            first, second = os.environ["ORDER"]
            body = {"tools": [{"properties": {first: {}, second: {}}}]}
            httpx2.post("http://api.example.test/", json=body, headers={"x-region": first})
    """
    suite.write("test_x.py", source)
    suite.run("--record", env={"ORDER": "ab"}).assert_outcomes(passed=1)
    output = suite.run("-Werror", env={"ORDER": "ba"}).assert_outcomes(passed=1).output
    assert "1 test: the header x-region differs from the recording" in output
    assert "1 test: the properties of a schema are in another order" in output


def test_a_fixed_port_is_matched_in_a_prompt_and_in_the_address(bench, provider):
    bench.record(lambda _: bench.ask("What listens on localhost:5432"))
    bench.misses(lambda _: bench.ask("What listens on localhost:6379"))

    def post(port):
        return lambda _: bench.ask("a", url=f"http://localhost:{port}/v1/chat/completions")

    bench.record(post(provider.port))
    bench.replay(post(9))
    text = bench.text().replace(
        '"volatile":{"port"', '"fingerprints":{":port":"11434"},"volatile":{"port"'
    )
    bench.path.write_text(text)
    bench.replay(post(11434))
    assert "port 8001 in the place of 11434" in bench.misses(post(8001))


@pytest.mark.parametrize("is_bound_first", [False, True])
def test_a_port_that_this_process_bound_is_renamed(bench, is_bound_first):
    def listening(start):
        for port in range(start, start + 500):
            try:
                return socket.create_server(("127.0.0.1", port))
            except OSError:
                continue
        raise OSError("no port is free")

    def run(how, start):
        def script(_):
            with early or listening(start) as server:
                prompt = f"Fetch localhost:{server.getsockname()[1]}"
                assert bench.ask(prompt).endswith(prompt)

        early = listening(start) if is_bound_first else None
        how(script)

    run(bench.record, 18000 + 2000 * is_bound_first)
    run(bench.replay, 19000 + 2000 * is_bound_first)


REQUEST = {
    "path": ["v1", "shops", "north-17", "orders"],
    "query": {"key": "product:1001:keyboard", "token": ANN, "page": "2", "api-version": "2026-01"},
    "headers": {"x-tenant-id": "acme", "anthropic-beta": "tools-2026", "accept-language": "de"},
    "body": {
        "model": "gpt-4o-2024-08-06",
        "temperature": 0.7,
        "max_tokens": 4096,
        "stream": False,
        "system": "Be brief. The database is on localhost:5432, in /srv/data/q3.db.",
        "messages": [
            {
                "role": "user",
                "content": "Sum up sk-hynix-q3-2026-earnings-call for ann@example.com",
            },
            {"role": "assistant", "tool_calls": [{"id": "call_" + BOB, "arguments": '{"n": 17}'}]},
            {"role": "tool", "content": f"DB_PASSWORD={EVE}\nnext: /items?token={ANN}x9"},
            {
                "role": "user",
                "content": "Customer 3f2b8c1e-5d47-4a96-b0e3-7c9a1d6f4e82, 2026-03-01",
            },
        ],
        "tools": [{"name": "find", "schema": {"properties": {"api_key": {"type": "string"}}}}],
        "metadata": {"key": "customer_1001_profile", "signature": "Ann Smith", "secret": "santa"},
    },
}


def leaves(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(item) if isinstance(item, dict | list) else [(value, key)]


def changed(value, rng):
    if not isinstance(value, str):
        return not value if isinstance(value, bool) else value + 1
    at = rng.choice([index for index, letter in enumerate(value) if letter.isalnum()])
    letters = "123456789" if value[at].isdigit() else "abcdefghijklmnopqrstuvwxyz"
    return value[:at] + rng.choice(letters.replace(value[at].lower(), "")) + value[at + 1 :]


@pytest.mark.parametrize("seed", range(4))
def test_a_change_of_any_one_value_is_a_miss(bench, seed):
    def send(request):
        url = "http://api.example.test/" + "/".join(request["path"])
        how = {"params": request["query"], "headers": request["headers"], "json": request["body"]}
        return lambda _: bench.client.post(url, **how)

    rng = random.Random(seed)
    bench.record(send(REQUEST))
    bench.replay(send(REQUEST))
    for index in range(len(list(leaves(REQUEST)))):
        request = copy.deepcopy(REQUEST)
        holder, key = list(leaves(request))[index]
        holder[key] = changed(holder[key], rng)
        bench.misses(send(request))


@pytest.mark.parametrize(("key", "digits"), [("hunter2-again", 2), ("Zq8Xw2Lp9Rt4Vb7Nm3Kd6Hs1", 8)])
def test_a_key_that_a_person_chose_leaves_too_little_to_guess_it_by(bench, key, digits):
    bench.record(lambda replay: bench.ask("Hello", headers={"x-api-key": key}))
    [line] = bench.lines()
    assert len(line["fingerprints"]["x-api-key"]) == digits
