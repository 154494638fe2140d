"""No secret is written, and none changes what matches."""

import base64
import html
import json
import re
from urllib.parse import quote

import pytest

from pytest_agentreplay import AgentReplayWarning, CassetteMiss
from tests.support.provider import Raw
from tests.support.stand_ins import stand_in

SECRET = "h7Qx2Lm9Vt4Rz8Kc1Wp6Nd3s"
URL = "http://api.example.test/a"
# Put together here, so that no scanner takes this file for a leak.
SHAPED = [
    prefix + tail
    for prefix in "sk- sk-proj- sk-ant-api03- sk-or-v1- csk- gsk_ xai- hf_ r8_ pplx- nvapi- tvly- "
    "AIza ya29. ghp_ github_pat_ xoxb- lsv2_pt_ fw_ ABSK".split()
    for tail in [SECRET * 2]
] + ["AKIA" + "Q7X2LM9VT4RZ8KC1", "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiIxIn0." + SECRET]


def assert_not_written(bench, secret=SECRET):
    text = bench.text()
    assert text
    for line in bench.lines():
        response = line.get("response", {})
        text += base64.b64decode(response.get("base64", "")).decode("latin-1")
        text += "".join(re.findall(r'"content": ?"([^"]*)"', response.get("text", "")))
    assert secret not in text
    assert base64.b64encode(secret.encode()).decode()[:-4] not in text


@pytest.mark.parametrize(
    "credential",
    [
        {"headers": {"authorization": f"Bearer {SECRET}"}},
        {"headers": {"x-api-key": SECRET}},
        {"headers": {"api-key": SECRET}},
        {"headers": {"x-goog-api-key": SECRET}},
        {"headers": {"x-acme-token": SECRET}},
        {"headers": {"openai-organization": SECRET}},
        {"headers": {"cookie": f"_cfuvid=a; session={SECRET}"}},
        {"auth": ("user", SECRET)},
        {"params": {"api_key": SECRET}},
        {"params": {"X-Amz-Signature": SECRET, "X-Amz-Date": "20260101T000000Z"}},
        {"json": {"api_key": SECRET}},
    ],
    ids=lambda credential: re.sub(r"\W+", "-", str(credential))[1:26],
)
def test_a_credential_is_not_written_even_when_the_provider_echoes_it(bench, provider, credential):
    provider.queue(Raw(401, body={"error": f"Bad key: {SECRET}."}, headers={"x-echo": SECRET}))
    live = bench.record(lambda _: bench.client.post(URL, **{"json": {}, **credential}))
    assert SECRET in live.text
    assert_not_written(bench)
    keyless = bench.replay(lambda _: bench.client.post(URL, json={}))
    assert keyless.json() == {"error": f"Bad key: {stand_in(SECRET)}."}
    assert int(keyless.headers["content-length"]) == len(keyless.content)


@pytest.mark.parametrize("secret", SHAPED, ids=lambda secret: secret[:9])
def test_a_key_of_a_known_shape_is_not_written_wherever_it_stands(bench, secret):
    def script(_):
        return bench.ask(f"KEY={secret}\n", json.dumps({"out": f"\n{secret}"}), f"Use {secret}.")

    bench.record(script)
    assert_not_written(bench, secret)
    assert bench.replay(script).endswith(f"Use {secret}.")


def test_a_secret_from_the_environment_is_not_written_in_any_form(bench, provider, monkeypatch):
    secret = 'p@ss/w"rd+' + SECRET
    monkeypatch.setenv("DB_PASSWORD", secret)
    monkeypatch.setenv("DATABASE_URL", "postgres://app:hunter2hunter2@db/app")
    forms = [secret, json.dumps(secret), quote(secret, safe=""), "hunter2hunter2"]
    forms += [base64.b64encode(b"x" * pad + secret.encode()).decode() for pad in range(3)]
    provider.routes["/a"] = Raw(body=b"\x00\xff" + secret.encode())
    bench.record(lambda _: [bench.ask(*forms), bench.client.get(URL)])
    assert_not_written(bench)
    assert not any(form in bench.text() for form in forms)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_secret_in_lines_of_base64_is_not_written_wherever_they_break(
    bench, echo, monkeypatch, end
):
    monkeypatch.setenv("ACME_TOKEN", SECRET)
    with bench.open("record"):
        for before in range(30, 60):
            mail = base64.encodebytes(f"{'x' * before}{SECRET}{'y' * 99}".encode()).decode()
            echo(mail=mail.replace("\n", end), nested=json.dumps(mail.replace("\n", end)))
    texts = [*bench.bodies(), *(line["response"]["json"] for line in bench.lines())]
    assert len(texts) == 60
    assert all(stand_in(SECRET) in text for each in texts for text in each.values())


def test_a_secret_that_a_stream_splits_is_not_written(bench, provider, monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", SECRET)
    provider.queue(f"It is {SECRET}, I think.")

    def script(_):
        body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Key?"}]}
        text = bench.client.post("http://api.example.test/v1/chat/completions", json=body).text
        return re.findall(r'"content": ?"([^"]*)"', text)

    live, replayed = bench.record(script), bench.replay(script)
    assert not any(SECRET in delta for delta in live)
    assert "".join(replayed) == f"It is {stand_in(SECRET)}, I think."
    assert len(replayed) == len(live)


@pytest.mark.parametrize(
    "reply",
    [
        Raw(headers={"set-cookie": f"session={SECRET}; Path=/"}, body=f"Welcome, {SECRET}"),
        Raw(headers={"openai-organization": SECRET}, body=f"Limit reached for {SECRET}"),
        Raw(body={"access_token": SECRET, "expires_in": 60}),
        Raw(body=f"access_token={SECRET}&scope=all"),
        Raw(body=f"<Credentials><SessionToken>{SECRET}</SessionToken></Credentials>"),
        Raw(body={"url": f"https://files.example.test/a?X-Amz-Signature={SECRET}&x=1"}),
        Raw(302, headers={"location": f"https://files.example.test/a?sig={SECRET}"}),
        Raw(body={"error": {}, "user_id": f"user_{SECRET}"}),
    ],
)
def test_a_secret_that_the_provider_issues_is_not_written(bench, provider, reply):
    provider.queue(reply)
    bench.record(lambda _: bench.client.get(URL))
    assert_not_written(bench)


def test_a_short_key_in_a_location_header_is_not_written(bench, provider):
    provider.queue(Raw(302, headers={"location": f"{URL}?api_key=Zz91Kk27Mm55Qq&page=2"}))
    bench.record(lambda _: bench.client.get(URL))
    assert_not_written(bench, "Zz91Kk27Mm55Qq")


@pytest.mark.usefixtures("bare_answers")
def test_ordinary_words_are_never_taken_for_secrets(bench, monkeypatch):
    values = {
        "OPENAI_API_KEY": "test",
        "DB_PASSWORD": "postgres",
        "VLLM_API_KEY": "not-needed",
        "TOKENIZER": "gpt-4o-2024-08-06",
        "SORT_KEY": "created_at",
        "TOKEN_FILE": "/run/secrets/token1",
    }
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    prompt = " ".join([*values.values(), "task-management-system-version-2 risk-free"])
    bench.record(lambda _: bench.ask(prompt, headers={"authorization": "Bearer postgres"}))
    assert "REDACTED" not in bench.text()


@pytest.mark.parametrize(("recording", "replaying"), [(True, False), (False, True)])
def test_which_secrets_a_machine_has_set_does_not_change_what_matches(
    bench, monkeypatch, recording, replaying
):
    def script(is_set, value=SECRET):
        with monkeypatch.context() as patch:
            if is_set:
                patch.setenv("ACME_TOKEN", SECRET)
            return [bench.ask(f"Log in with {value}, please."), bench.ask(f"{value} again", "ok")]

    bench.record(lambda _: script(recording))
    assert bench.replay(lambda _: script(replaying))[1] == "answer 2 to: ok"
    bench.misses(lambda _: script(replaying, "a-different-value-12345"))


def test_a_secret_may_have_another_value_on_another_machine(bench, monkeypatch):
    monkeypatch.setenv("PIN", "open sesame")
    bench.record(lambda _: bench.ask("Say open sesame", "ok"), secrets=["PIN"])
    assert_not_written(bench, "open sesame")
    monkeypatch.setenv("PIN", "abracadabra")
    assert bench.replay(lambda _: bench.ask("Say abracadabra", "ok"), secrets=["PIN"])


@pytest.mark.parametrize("declared", ["open sesame", re.compile(r"open s\w+")], ids=str)
def test_a_secret_that_is_declared_late_is_taken_out_again(bench, declared):
    def script(replay):
        answers = [bench.ask("Say open sesame")]
        replay.secret(declared)
        return [*answers, bench.ask("Say open sesame")]

    bench.record(script)
    assert_not_written(bench, "open sesame")
    assert bench.replay(script) == [f"answer {n} to: Say open sesame" for n in (1, 2)]


def test_a_token_that_only_its_use_gives_away_is_taken_out_again(bench, provider):
    provider.routes["/login"] = Raw(body={"ticket": SECRET})

    def script(_):
        ticket = bench.client.post("http://api.example.test/login").json()["ticket"]
        return bench.ask("a", headers={"authorization": f"Bearer {ticket}"})

    assert bench.record(script) == bench.replay(script)
    assert_not_written(bench)


def test_a_miss_shows_no_secret(bench):
    bench.record(lambda _: bench.ask("Use the key"))
    with pytest.raises(CassetteMiss) as caught, bench.open("replay"):
        bench.ask(f"Use the key {SECRET}", headers={"x-api-key": SECRET})
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize("alphabet", ["+/", "-_"])
def test_base64_data_is_not_taken_for_a_key_that_it_holds_by_chance(bench, alphabet):
    pieces = [secret for secret in SHAPED if re.fullmatch(f"[A-Za-z0-9{alphabet[::-1]}]+", secret)]
    image = "".join(f"iVBOR{before}{piece}" for piece in pieces for before in alphabet)
    assert len(pieces) > 2
    bench.record(lambda _: bench.ask(image))
    assert bench.replay(lambda _: bench.ask(image)).endswith(image)
    bench.misses(lambda _: bench.ask(image + "AAAA"))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("customer_1001_profile", "customer_2002_profile"),
        ("customerProfileAlice", "customerProfileBobby"),
        ("invoices/2025/alice.pdf", "invoices/2025/bob.pdf"),
    ],
)
@pytest.mark.usefixtures("bare_answers")
def test_an_id_is_not_taken_for_a_credential(bench, one, other):
    scripts = [
        lambda value: bench.client.get(URL, params={"key": value}).text,
        lambda value: bench.ask(f"Fetch {URL}?key={value}"),
        lambda value: bench.ask(f"Refund {value}", headers={"x-routing-key": value}),
    ]
    bench.record(lambda _: [script(one) for script in scripts])
    assert "REDACTED" not in bench.text()
    for script in scripts:
        bench.misses(lambda _, script=script: script(other))


@pytest.mark.parametrize(
    "fields",
    [
        {"note": f"postgres://app:{SECRET}@db/app"},
        {"note": f"Send Bearer {SECRET}"},
        {"note": json.dumps({"access_token": SECRET})},
        {"note": json.dumps(json.dumps({"clientSecret": SECRET}))},
        {"mcp": {"headers": {"X-API-Key": SECRET}}},
        {"mcp": {"headers": {"X-Acme-Token": SECRET}}},
        {"mcp": {"headers": {"Cookie": f"session={SECRET}"}}},
        {
            "headers": {
                "authorization": "Basic " + base64.b64encode(f"{SECRET}:X".encode()).decode()
            }
        },
    ],
)
def test_a_secret_that_one_field_gives_away_is_not_written_in_another(bench, fields):
    bench.record(lambda _: bench.ask(f"Is {SECRET} right?", **fields))
    assert_not_written(bench)
    assert bench.replay(lambda _: bench.ask(f"Is {SECRET} right?", **fields))


@pytest.mark.parametrize(
    "name",
    """apiKey clientSecret aws_secret_access_key SessionToken ACCESS_TOKEN CLIENT_SECRET x-api-key
    client_assertion""".split(),
)
@pytest.mark.parametrize("nest", [dict, json.dumps])
def test_a_credential_field_of_a_response_is_not_written_in_any_spelling(
    bench, provider, name, nest
):
    provider.queue(Raw(body={"result": nest({name: SECRET})}))
    bench.record(lambda _: bench.client.get(URL))
    assert_not_written(bench)


def test_a_declared_secret_is_not_written_as_a_number_or_in_other_encodings(bench):
    secret = "a:b#c/d+e<f>???" + SECRET

    def script(replay):
        replay.secret(secret), replay.secret("4111111111111111")
        bench.client.get(f"{URL}/{quote(secret, safe='/')}")
        urlsafe = base64.urlsafe_b64encode(secret.encode()).decode()
        bench.ask(quote(secret), html.escape(secret), urlsafe, "ok", card=4111111111111111)
        return urlsafe

    urlsafe = bench.record(script)
    assert not any(each in bench.text() for each in (SECRET, urlsafe[:20], "4111111111111111"))
    bench.replay(script)


@pytest.mark.usefixtures("bare_answers")
def test_settings_and_examples_are_not_taken_for_secrets(bench, monkeypatch):
    values = {
        "AUTH_USERNAME": "ann1@example.com",
        "TOKEN_ENCODING": "cl100k_base",
        "AUTH_METHOD": "client_credentials",
    }
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    examples = f'{URL}?api_key=YOUR_API_KEY_1234 {{"api_key": "your-api-key-here"}}'
    bench.record(lambda _: bench.ask(" ".join([*values.values(), examples])))
    assert "REDACTED" not in bench.text()


def test_a_plain_dummy_key_stands_for_the_recorded_one(bench, monkeypatch):
    def script(key):
        monkeypatch.setenv("BOT_TOKEN", key)
        return bench.client.get(f"{URL}/bot{key}/send", params={"appid": key}).status_code

    bench.record(lambda _: script(SECRET))
    assert bench.replay(lambda _: script("changeme")) == 200


@pytest.mark.parametrize("kind", ["anchored", "escaped", "unicode", "lines"])
def test_a_secret_is_found_however_the_response_spells_it(bench, provider, kind):
    secret = f'{SECRET}"' if kind == "escaped" else SECRET
    body = {
        "anchored": json.dumps({"a": secret}),
        "escaped": json.dumps({"a": json.dumps(secret)}),
        "unicode": json.dumps({"a": secret}).replace("h7Q", "\\u00687Q"),
        "lines": f'{{"delta":"{secret[:3]}"}}\n{{"delta":"{secret[3:]}"}}\n',
    }[kind]
    provider.queue(Raw(body=body))
    with bench.open("record") as replay:
        replay.secret(re.compile(f"^{secret}$") if kind == "anchored" else secret)
        bench.client.get(URL)
    assert SECRET[3:] not in bench.text()


def test_recording_warns_of_a_listed_secret_that_is_too_short(bench, monkeypatch):
    monkeypatch.setenv("PIN", "739")
    monkeypatch.setenv("CODE", "7391")
    with pytest.warns(AgentReplayWarning) as caught:
        bench.record(lambda _: bench.ask("a"), secrets=["PIN", "CODE", "UNSET"])
    assert [str(each.message) for each in caught] == [
        "The value of PIN is too short to be redacted."
    ]


def test_a_secret_in_the_name_of_a_test_is_not_in_its_finished_line(suite):
    suite.write(
        "test_x.py",
        f"""
        import httpx2, pytest

        @pytest.mark.parametrize("key", ["{SECRET}"])
        def test_login(key):
            httpx2.get("http://api.example.test/things", headers={{"x-api-key": key}})
        """,
    )
    suite.run("--record").assert_outcomes(passed=1)
    (cassette,) = suite.cassettes()
    assert suite.lines(cassette, "finished")[0]["owner"] == "test_login[__REDACTED__]"
