"""A secret is not written, and that alone neither makes a hit nor changes an answer."""

import base64
import json
import random
import re
import string
import uuid

import pytest

from pytest_agentreplay import AgentReplayError, CassetteMiss
from tests.engine.scripts import numbers
from tests.support.command import main
from tests.support.provider import Raw
from tests.support.stand_ins import stand_in

URL = "http://api.example.test"
ONE, TWO, THREE = "Q2hyaXN0bWFz1a2B3c", "Zk81vTq4Lm93XbWn7", "p5Rw2Yd8Hs6Jc3Vb9N"
KEY, OTHER_KEY = "sk-proj-" + ONE * 2, "sk-proj-" + TWO * 2
ROWS = [base64.b64encode(random.Random(row).randbytes(48)).decode() for row in range(4)]
PEM = ["-----BEGIN RSA PRIVATE KEY-----", *ROWS, "c2hvcnQ9Zg==", "-----END RSA PRIVATE KEY-----"]


def jwt(**claims):
    parts = (json.dumps(each).encode() for each in ({"alg": "HS256", "typ": "JWT"}, claims))
    return ".".join([*(base64.urlsafe_b64encode(p).decode().rstrip("=") for p in parts), THREE * 2])


def claims_of(token):
    return [json.loads(base64.urlsafe_b64decode(part + "==")) for part in token.split(".")[:2]]


@pytest.mark.parametrize(
    "send",
    [
        lambda bench, value: bench.client.get(URL, params={"key": value}),
        lambda bench, value: bench.client.get(URL, params={"token": value}),
        lambda bench, value: bench.client.get(URL, params={"signature": value}),
        lambda bench, value: bench.ask(f"Open {URL}/?key={value}"),
        lambda bench, value: bench.ask(f"api_key: {value}"),
        lambda bench, value: bench.ask("a", tool={"token": value}),
    ],
)
@pytest.mark.parametrize(
    ("one", "other", "is_written"),
    [
        ("product:1001:keyboard", "product:2002:keyboard", True),
        ("sk-hynix-q3-2026-earnings-call", "sk-hynix-q4-2026-earnings-call", True),
        ("test", "fake", True),
        (ONE, TWO, False),
    ],
)
def test_a_value_that_may_name_a_thing_tells_requests_apart(bench, send, one, other, is_written):
    bench.record(lambda _: send(bench, one))
    assert (one in bench.text()) == is_written
    bench.replay(lambda _: send(bench, one))
    assert TWO not in bench.misses(lambda _: send(bench, other))


def test_a_guessed_value_that_the_code_sent_comes_back_as_it_was(bench):
    def script(_):
        return bench.client.get(URL, params={"key": ONE}).text, bench.ask(f"token={TWO}")

    assert bench.record(script) == bench.replay(script)
    assert not re.search(f"{ONE}|{TWO}", bench.text())


def test_a_guessed_value_may_differ_if_it_is_a_generated_id_or_is_declared(bench):
    def script(replay, value):
        replay.secret(value)
        made = str(uuid.uuid4())
        assert made in bench.client.get(URL, params={"token": made}).text
        bench.ask(f"token={value}")

    bench.record(lambda replay: script(replay, ONE))
    bench.replay(lambda replay: script(replay, TWO))


def test_credentials_may_differ_but_only_one_to_one_and_an_exact_match_wins(bench):
    third = "sk-proj-" + THREE * 2

    def script(*keys):
        return lambda _: numbers(bench.ask("a", tool={"api_key": key}) for key in keys)

    bench.record(script(KEY, OTHER_KEY, KEY))
    assert bench.replay(script(OTHER_KEY, KEY, KEY)) == [2, 1, 3]
    assert bench.replay(script(third, OTHER_KEY, third)) == [1, 2, 3]
    bench.misses(script(third, third, third))


def test_each_link_leads_to_its_own_page(bench, provider):
    def page(request):
        token = request.query.partition("=")[2]
        following = {"": ONE, ONE: TWO}.get(token)
        return Raw(body={"size": len(token), "next": following and f"/items?token={following}"})

    def script(_):
        link, sizes = "/items", []
        while link:
            reply = bench.client.get(URL + link).json()
            link, sizes = reply["next"], [*sizes, reply["size"]]
        return sizes

    provider.routes["/items"] = page
    assert bench.record(script) == bench.replay(script) == [0, 18, 17]
    assert not re.search(f"{ONE}|{TWO}", bench.text())
    out_of_turn = bench.replay(lambda _: bench.client.get(f"{URL}/items?token={stand_in(TWO)}"))
    assert out_of_turn.json()["size"] == 17


def test_one_replayed_token_does_not_stand_for_another(bench, provider):
    def script(which):
        tokens = [bench.client.get(f"{URL}/login").json()["access_token"] for _ in range(2)]
        return bench.ask(f"Use {tokens[which]}")

    provider.queue(Raw(body={"access_token": ONE}), Raw(body={"access_token": TWO}))
    bench.record(lambda _: script(0))
    bench.replay(lambda _: script(0))
    assert "came in an answer" in bench.misses(lambda _: script(1))


def test_words_paths_and_markup_stay_whatever_they_are_called(bench, provider, monkeypatch):
    values = {
        "EOS_TOKEN": "<|endoftext|>",
        "S3_KEY": "reports/9f8e7d6c5b4a3928/q3.pdf",
        "CACHE_KEY": "product-1001-keyboard",
        "AUTH_TOKEN": "not-configured-anywhere",
        "SECRET_SAUCE": "customerProfileAlice",
    }
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    body = {"api_key": "required_field", "password": "a_string", "text": " ".join(values.values())}
    provider.queue(Raw(body=body, headers={"set-cookie": "theme=dark", "x-auth": "required"}))
    bench.record(lambda _: bench.client.get(URL))
    assert "REDACTED" not in bench.text()


def test_prose_and_code_about_passwords_and_keys_stay(bench, provider, monkeypatch):
    monkeypatch.setenv("CACHE_KEY", "9f8e7d6c5b4a3928")
    lines = [
        "A password is required! Did you change your password yesterday?",
        "Reset the password **immediately**. Password: **required**",
        "The password shouldn't be a password 12-character rule. password 必须包含至少八个字符。",
        "password = hash_sha256(raw); token = base64UrlEncodeV2(x); password = new_password1",
        "sk-hynix-HBM3E-12hi-2026Q3-report, MODEL_KEY=llama3-70b-instruct-fp16-q4km",
        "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 docker://nginx:1.25.3-alpine@sha256:0a",
        "It is cached as 9f8e7d6c5b4a3928.",
    ]
    body = {"lines": lines, "user": {"password": "********"}, "form": {"password": "Too short!"}}
    body |= {"stop-token": "end-of-the-document", "columns": ["password", "address1"]}
    provider.queue(Raw(body=body, headers={"set-cookie": "zone=America/New_York"}))
    bench.record(lambda _: bench.client.post(URL, json=body))
    assert "REDACTED" not in bench.text()


def test_a_known_key_is_found_in_a_file_that_is_sent_as_base64(bench, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", ONE)
    data = base64.b64encode(f"{'# settings' * 30}{ONE}".encode()).decode()
    bench.record(lambda _: bench.ask("a", source={"type": "base64", "data": data}))
    assert base64.b64encode(ONE.encode()).decode() not in bench.text()


def test_a_replayed_jwt_still_decodes_and_may_be_sent_on(bench, provider):
    token = jwt(sub="ann@example.com", exp=1767225600, roles=["admin"], verified=True)

    def script(_):
        issued = bench.client.post(f"{URL}/login").json()["jwt"]
        bench.ask(f"Use {issued}", headers={"authorization": f"Bearer {issued}"})
        return claims_of(issued)

    provider.routes["/login"] = Raw(body={"jwt": token})
    (header, live), (replayed_header, replayed) = bench.record(script), bench.replay(script)
    assert (replayed_header, list(replayed), replayed["exp"]) == (header, list(live), live["exp"])
    assert (replayed["sub"][:12], replayed["verified"]) == ("__REDACTED__", True)
    assert not any(part in bench.text() for part in token.split(".")[1:])
    assert main(["check", str(bench.path)]) == 0


def test_digits_stay_as_many_digits_and_a_uuid_stays_one(bench, provider):
    account, key = "767398002385", "3f2b8c1e-5d47-4a96-b0e3-7c9a1d6f4e82"
    body = {"arn": f"arn:aws:iam::{account}:role/a", "account": int(account), "api_key": key}

    def script(_):
        reply = bench.client.get(URL).json()
        bench.ask(reply["arn"], account=reply["account"], key=str(uuid.UUID(reply["api_key"])))
        return reply

    provider.queue(Raw(body=body))
    bench.record(script)
    replayed = bench.replay(script)
    assert re.fullmatch(r"arn:aws:iam::(\d{12}):role/a", replayed["arn"])[1] == str(
        replayed["account"]
    )
    assert not re.search(f"{account}|{key}", bench.text())
    assert main(["check", str(bench.path)]) == 0


@pytest.mark.parametrize("field", ["encrypted_content", "signature", "thoughtSignature"])
def test_an_opaque_block_is_stored_byte_for_byte(bench, provider, field):
    organisation = "04aa8588-1111-40cb-9042-a54b20eb2222"
    block = base64.b64encode(b"\x12\x9c\x01" + organisation.encode() + bytes(range(60))).decode()

    def script(_):
        reply = bench.client.get(URL).json()
        bench.ask("a", history=[reply])
        return reply

    provider.queue(Raw(body={field: block}, headers={"anthropic-organization-id": organisation}))
    assert bench.record(script) == bench.replay(script) == {field: block}
    assert (bench.text().count(block), organisation in bench.text()) == (2, False)


@pytest.mark.parametrize(
    "text",
    [
        f"@@ -1 +1 @@\n-{OTHER_KEY}\n+{KEY}\n",
        f"+{KEY}",
        f"12+{KEY}",
        f'curl -H "x: ${{KEY:-{KEY}}}"',
        f"\x1b[1;32m{KEY}\x1b[0m",
        f"     7\t{KEY}",
        f"api_key: {ONE}",
        f"export DB_PASSWORD='{ONE}'",
        f'os.environ["ACME_TOKEN"] = "{ONE}"',
        f'getenv("ACME_API_KEY", "{ONE}")',
        f"deploy --api-key {ONE} --now",
        f"${{ACME_SECRET:-{ONE}}}",
        f"<password>{ONE}</password>",
        f".env-12-{KEY}",
        f'{{"client_secret": {{"value": "{ONE}"}}}}',
        "\n".join(f"+{row}" for row in [*ROWS[1:], PEM[-1]]),
        f"\x1b[01;31m\x1b[K{KEY[:8]}\x1b[m\x1b[K{KEY[8:]}",
        f'\x1b[34;1m"api_key"\x1b[0m: \x1b[0;32m"{ONE}"\x1b[0m',
        f'const apiKey: string = "{ONE}";',
        f'openai_key: Optional[str] = SecretStr("{ONE}")',
        f"- name: DB_PASSWORD\n  value: {ONE}",
        f"DB_PASSWORD_PROD='a&b({ONE};c'",
        "SECRET_KEY = 'k#9(x2v&l8q$z4r!c2hvcnQ9Zg@w6m^p3s'",
        f"AccountName=a;AccountKey={ONE}==;",
        f"COSMOS_PRIMARY_KEY={ONE}{TWO}{THREE}",
        f"**API key:** `{ONE}`",
        f"authorization: bearer {ONE}",
        f"Cookie: theme=dark; sessionid={ONE}",
        f"curl -u ann:{ONE} https://a.example",
        f"git clone https://{ONE}@git.example/a.git",
        f"https://hooks.slack.com/services/T01/B02/{ONE}{TWO}",
        f"aws_secret_access_key = {ONE}/{TWO}",
        f'{{"name": "auth_tokens/{ONE}{TWO}"}}',
        "\n".join(f"{number:6}\t{row}" for number, row in enumerate(PEM, 1)),
        "\n".join(f"+{row}" for row in PEM),
        "\n".join(f"keys/id_rsa:{number}:{row}" for number, row in enumerate(PEM[:-2], 1)),
    ],
    ids=lambda text: re.sub(r"\W+", "-", text)[:20],
)
@pytest.mark.parametrize("nest", [str, json.dumps])
def test_a_key_is_found_where_a_coding_agent_meets_it(bench, text, nest):
    bench.record(lambda _: bench.ask(nest(text)))
    assert [each for each in (ONE, TWO, *ROWS, "c2hvcnQ9Zg") if each in bench.text()] == []
    bench.replay(lambda _: bench.ask(nest(text)))
    assert main(["check", str(bench.path)]) == 0


@pytest.mark.parametrize("is_stream", [False, True])
def test_a_key_that_logprobs_spell_out_is_not_written(bench, provider, is_stream):
    pieces = ["Use", " " + KEY[:3], *re.findall(".{1,5}", KEY[3:]), "."]
    entries = [{"token": each, "logprob": -0.5, "bytes": list(each.encode())} for each in pieces]
    entries = [each | {"top_logprobs": [each]} for each in entries]

    def chunk(some):
        text = "".join(each["token"] for each in some)
        return {
            "choices": [{"index": 0, "delta": {"content": text}, "logprobs": {"content": some}}]
        }

    events = "".join(f"data: {json.dumps(chunk([each]))}\n\n" for each in entries)
    provider.queue(Raw(body=events if is_stream else chunk(entries)))
    bench.record(lambda _: bench.client.post(URL, json={"earlier": [chunk(entries)]}))
    assert not any(piece in bench.text() for piece in pieces[3:-2])
    text = bench.replay(lambda _: bench.client.post(URL, json={"earlier": [chunk(entries)]})).text
    documents = map(json.loads, re.findall(r"(?m)^(?:data: )?(\{.*)", text))
    kept = [entry for each in documents for entry in each["choices"][0]["logprobs"]["content"]]
    expected = f"Use {KEY}."
    assert "".join(each["token"] for each in kept) == expected
    assert bytes(byte for each in kept for byte in each["bytes"]).decode() == expected


@pytest.mark.parametrize("host", ["api.example.test", "loopback"])
@pytest.mark.parametrize(
    "carry",
    [
        lambda token: {"json": {"note": f"Use {token}"}},
        lambda token: {"params": {"ticket": token}},
        lambda token: {"headers": {"authorization": f"Bearer {token}"}},
        lambda token: {"headers": {"x-note": token}},
        lambda token: {"headers": {"cookie": f"session={token}"}},
        lambda token: {"auth": ("ann", token)},
    ],
)
def test_a_stand_in_is_never_sent_live(bench, provider, host, carry):
    base = provider.url if host == "loopback" else URL

    def log_in(_):
        return bench.client.post(f"{base}/login").json()["access_token"]

    provider.routes["/login"] = Raw(body={"access_token": ONE})
    bench.record(log_in, record_hosts=["localhost"])
    with pytest.raises(AgentReplayError, match='mode="fresh"'):
        bench.record(
            lambda _: bench.client.post(f"{base}/new", **carry(log_in(_))),
            record_hosts=["localhost"],
        )
    assert len(provider.requests) == 1


def test_a_prompt_may_quote_a_stand_in_that_no_answer_gave(bench):
    prompt = "The cassette says __REDACTED__ and __REDACTED__0123abcd."
    assert bench.record(lambda _: bench.ask(prompt)).endswith(prompt)


@pytest.mark.parametrize("today", [None, "", "dummy", TWO])
def test_a_key_in_a_query_may_be_lacking_on_another_machine(bench, monkeypatch, today):
    monkeypatch.setenv("WEATHER_API_KEY", ONE)
    bench.record(lambda _: bench.client.get(URL, params={"appid": ONE, "q": "Oslo"}))
    monkeypatch.setenv("WEATHER_API_KEY", today * (today == TWO) if today else "")
    key = {} if today is None else {"appid": today}
    bench.replay(lambda _: bench.client.get(URL, params={**key, "q": "Oslo"}))
    with pytest.raises(CassetteMiss):
        bench.replay(lambda _: bench.client.get(URL, params={**key, "q": "Rome"}))


def test_a_window_is_done_under_another_key_too(bench, monkeypatch):
    def script(replay, key):
        monkeypatch.setenv("ACME_API_KEY", key)
        return replay.window("2026-01-01", "2026-01-02", lambda: len(key), "w", signature=key)

    assert bench.record(lambda r: script(r, ONE)) == bench.replay(lambda r: script(r, TWO)) == 18


@pytest.mark.parametrize(
    "alphabet",
    [string.ascii_letters + string.digits + "-_", string.ascii_lowercase + string.digits],
)
@pytest.mark.parametrize(("length", "least"), [(16, 0.9), (24, 0.97), (32, 0.99)])
def test_nearly_all_that_a_generator_makes_looks_generated(
    bench, provider, alphabet, length, least
):
    rng = random.Random(length)
    values = ["".join(rng.choices(alphabet, k=length)) for _ in range(1000)]
    provider.queue(Raw(204))
    text = "".join(f"api_key: {value}\n" for value in values)
    bench.record(lambda _: bench.client.post(URL, json=[text]))
    ((stored,),) = [part["items"][0]["add"] for part in bench.lines("part")]
    assert sum(value not in stored for value in values) >= least * len(values)
