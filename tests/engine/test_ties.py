"""Headers, ports and credentials tell requests apart, each as far as it should."""

import copy
import random
import socket
import subprocess
import sys
from uuid import uuid4

import pytest

from tests.engine.scripts import numbers
from tests.support.provider import Raw

URL = "http://api.example.test/things"
ANN, BOB, EVE = "Q2hyaXN0bWFz1a2B3c", "Zk81vTq4Lm93XbWn7", "p5Rw2Yd8Hs6Jc3Vb9N"


def asking(bench, name, *values):
    return lambda _: numbers(bench.ask("a", headers={name: value}) for value in values)


@pytest.mark.parametrize(
    "name",
    """X-Tenant-Id X-Org-Id X-Session-Id X-Client-Id X-Amzn-SageMaker-Target-Model X-Amz-Copy-Source
    X-Amzn-Bedrock-Trace X-Timezone X-Start-Date X-Target-Agent X-Retry-Policy X-Api-Version
    X-Amz-Acl X-Forwarded-For Referer Anthropic-Beta Anthropic-Version X-Litellm-Customer-Id
    X-Litellm-Tags Never-Heard-Of-It""".split(),
)
def test_any_header_that_is_no_noise_is_matched(bench, name):
    bench.record(asking(bench, name, "acme"))
    assert "acme" not in bench.text()
    report = bench.misses(asking(bench, name, "globex"))
    assert f"another value of the header {name.lower()}: 'globex'" in report
    assert f"nothing in the place of the header {name.lower()}" in bench.misses(
        lambda _: bench.ask("a")
    )
    assert "x-more, which that call had not" in bench.misses(
        lambda _: bench.ask("a", headers={name: "acme", "x-more": "1"})
    )
    bench.replay(asking(bench, name, "globex"), ignore=[f"headers.{name}"])


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("x-session-id", "{}"),
        ("authorization", "Bearer {}"),
        ("x-litellm-api-key", "{}"),
        ("cookie", "currency={}"),
    ],
)
def test_each_user_gets_their_own_answer_in_any_order(bench, name, spelling):
    def users(*names):
        return asking(bench, name, *map(spelling.format, names))

    bench.record(users("alice", "bob", "alice"))
    assert bench.replay(users("bob", "alice", "alice")) == [2, 1, 3]
    assert "alice" not in bench.text()
    bench.misses(users("eve"))
    bench.misses(users("bob", "bob"))
    bench.misses(lambda _: bench.ask("a"))


def test_a_users_name_is_matched_unless_a_variable_holds_it(bench, monkeypatch):
    def get(user):
        return lambda _: bench.client.get(URL, auth=(user, ANN))

    bench.record(get("alice"))
    assert "another user's name" in bench.misses(get("bob"))
    monkeypatch.setenv("SHOP_USER", "bob")
    bench.replay(get("bob"))


def test_a_word_that_comes_from_the_environment_may_be_another(bench, monkeypatch):
    def script(key):
        monkeypatch.setenv("ACME_API_KEY", key)
        return asking(bench, "authorization", f"Bearer {key}")

    bench.record(script("first"))
    bench.replay(script("second"))


def test_no_key_stands_for_the_recorded_one_while_the_environment_holds_that(
    bench, provider, monkeypatch
):
    def statuses(*keys):
        headers = ({"authorization": f"Bearer {key}"} for key in keys)
        return lambda _: [bench.client.get(URL, headers=each).status_code for each in headers]

    provider.routes["/things"] = lambda sent: Raw(200 if ANN in str(sent.headers) else 401)
    monkeypatch.setenv("ACME_API_KEY", ANN)
    bench.record(statuses(ANN))
    assert "ACME_API_KEY holds the recorded one" in bench.misses(statuses(BOB))
    assert bench.record(statuses("not-my-key", ANN)) == [401, 200]
    monkeypatch.setenv("ACME_API_KEY", EVE)
    assert bench.replay(statuses("not-my-key", EVE)) == [401, 200]


def test_generated_ids_in_headers_and_cookies_are_renamed_with_those_of_the_body(
    bench, new_process
):
    def script(*steps):
        def run(_):
            new_process()
            ids = [str(uuid4()), str(uuid4())]
            answers = []
            for in_header, in_body in steps:
                headers = {"x-job": f"job {ids[in_header]}", "cookie": f"cart={ids[in_header]}"}
                answers.append(bench.ask(ids[in_body], headers=headers))
                assert answers[-1].endswith(ids[in_body])
            return numbers(answers)

        return run

    bench.record(script((0, 0), (1, 0), (0, 1)))
    assert bench.replay(script((0, 0), (0, 1), (1, 0))) == [1, 3, 2]
    bench.misses(script((0, 0), (1, 1)))


def test_folders_and_declared_values_in_a_header_are_renamed(bench, move):
    def script(root, ticket, verb="open"):
        def run(replay):
            move(root)
            replay.volatile(ticket)
            bench.ask(
                "a", headers={"x-note": f"{verb} {root}/out {ticket} 2026-03-0{len(root) - 5}"}
            )

        return run

    bench.record(script("/srv/ann", "T-1111"), volatile=["date"])
    bench.replay(script("/srv/carol", "T-2222"), volatile=["date"])
    bench.misses(script("/srv/carol", "T-2222", "close"), volatile=["date"])


def test_a_cookie_that_an_answer_set_may_be_lacking(bench, provider):
    """A client that tests share carries it from one to the next."""
    provider.queue(Raw(headers={"set-cookie": ["lang=en", f"visit={ANN}"]}))
    bench.record(lambda _: bench.client.get(f"{URL}/first"))
    bench.record(lambda _: bench.client.get(URL))
    assert "lang=en" in provider.requests[-1].headers["cookie"]
    bench.client.cookies.clear()
    bench.replay(lambda _: bench.client.get(URL))
    bench.replay(lambda _: [bench.client.get(f"{URL}/first"), bench.client.get(URL)])
    bench.misses(lambda _: bench.client.get(URL, headers={"cookie": "lang=de"}))


def test_noise_is_matched_if_the_settings_name_it(bench):
    bench.record(asking(bench, "user-agent", "phone"), match_headers=["User-Agent"])
    bench.replay(asking(bench, "user-agent", "phone"), match_headers=["User-Agent"])
    bench.misses(asking(bench, "user-agent", "desk"), match_headers=["User-Agent"])
    bench.replay(asking(bench, "user-agent", "desk"))


def test_a_line_that_a_header_ruled_out_still_answers_its_own_call(bench):
    bench.record(asking(bench, "x-region", "north"))
    both = asking(bench, "x-region", "south", "north")
    assert bench.record(both) == [2, 1]
    assert bench.replay(both) == [2, 1]


@pytest.mark.parametrize(
    "name",
    """user-agent x-stainless-retry-count traceparent x-request-id x-amz-date x-irid x-client-ver
    x-client-sku x-client-cpu x-client-last-telemetry x-ms-lib-capability x-client-info
    x-elastic-client-meta x-stripe-client-telemetry x-supabase-client-runtime
    x-supabase-client-platform-version x-litellm-timeout x-litellm-num-retries""".split(),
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


def test_the_order_of_a_schemas_properties_is_matched(bench):
    def script(*names):
        schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}}
        return lambda _: bench.ask("a", response_format={"schema": schema})

    bench.record(script("reasoning", "answer"))
    assert "in another order" in bench.misses(script("answer", "reasoning"))
    bench.replay(script("answer", "reasoning"), ignore=["order of **.properties"])
    bench.replay(script("answer", "reasoning"), ignore=["response_format"])


def test_a_hook_may_leave_a_header_out(suite):
    source = """
        import os, httpx2
        def test_a(agent_replay):
            httpx2.get("http://api.example.test/", headers={"x-region": os.environ["REGION"]})
    """
    suite.write("test_x.py", source)
    suite.run("--record", env={"REGION": "a"}).assert_outcomes(passed=1)
    output = suite.run(env={"REGION": "b"}).assert_outcomes(failed=1).output
    assert "another value of the header x-region" in output
    assert "To pay only for what changed: pytest --agent-replay-update" in output
    assert 'agent_replay_ignore = ["headers.x-region"]' in output
    estimate = suite.run("--agent-replay-estimate", env={"REGION": "b"}).output
    assert "another value of the header x-region" in estimate
    hook = "def pytest_agent_replay_normalize(request):\n    request.headers.pop('x-region', None)"
    suite.write("conftest.py", hook)
    suite.run(env={"REGION": "b"}).assert_outcomes(passed=1)


@pytest.mark.parametrize("other", [64322, 6379])
def test_a_port_that_nothing_here_has_bound_is_matched_however_high(bench, other):
    bench.record(lambda _: bench.ask("What listens on localhost:64321"))
    bench.replay(lambda _: bench.ask("What listens on localhost:64321"))
    bench.misses(lambda _: bench.ask(f"What listens on localhost:{other}"))


def test_a_port_that_a_child_has_bound_is_renamed(bench):
    source = "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1])"

    def script(_):
        command = [sys.executable, "-Iuc", f"{source}; open(0).read()"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            prompt = f"Fetch localhost:{int(child.stdout.readline())}"
            assert bench.ask(prompt).endswith(prompt)

    bench.record(script)
    bench.replay(script)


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
    "headers": {
        "x-tenant-id": "acme",
        "anthropic-beta": "tools-2026",
        "accept-language": "de",
        "x-session-id": BOB + "s",
        "x-never-heard-of": "3f2b8c1e-5d47-4a96-b0e3-7c9a1d6f4e83",
        "x-routing-key": "orders",
        "x-api-key": "billing",
    },
    "cookies": {"currency": "EUR", "cart": EVE + "c", "session": "alice"},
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
        "quoted": [
            ["ghp_", ANN * 2],
            ["sk-proj-", BOB * 2],
            ["AKIA", "Q7X2LM9VT4RZ8KC1"],
            ["https://files.example.test/a?sig=", "9f8e7d6c5b4a39281706"],
            ["eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiIxIn0.", EVE * 2],
            ["Authorization: Bearer ", ANN + BOB],
            ["postgres://app:", "hunter2again", "@db/app"],
            ["arn:aws:iam::", "767398002385", ":role/a"],
            ["localhost:", "64321"],
        ],
        "user": {"password": "Sunny-Day42!"},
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
        cookie = "; ".join(map("=".join, request["cookies"].items()))
        body = request["body"] | {"quoted": list(map("".join, request["body"]["quoted"]))}
        headers = request["headers"] | {"cookie": cookie}
        how = {"params": request["query"], "headers": headers, "json": body}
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
