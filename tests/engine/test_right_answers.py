"""An answer is altered only for a known secret, and such a secret leaves every file at once."""

import json
import threading

import pytest

from pytest_agentreplay import AgentReplayError, use_cassette
from tests.engine.conftest import CHAT, URL
from tests.support.command import main
from tests.support.provider import Raw, ToolCall

TICKET = "Hq7Zt3Vb9Kd2Wx5Mn8Lr4Pc6"
GITHUB = "ghp_" + "Zk81vTq4Lm93XbWn7" * 2
MADE_UP = ['{"password": "Sunny-Day42!"}', f"api_key: {TICKET}", f"Use {GITHUB}"]


@pytest.mark.parametrize("text", MADE_UP)
@pytest.mark.parametrize("stream", [False, True])
def test_what_a_model_makes_up_replays_as_it_was_although_it_is_sent_back(
    bench, provider, text, stream
):
    def script(replay, *more):
        messages = [{"role": "user", "content": "Make up test data"}]
        bench.client.post(CHAT, json={"model": "gpt-4o", "messages": messages, "stream": stream})
        said = replay.calls[0].text
        for prompt in "Thanks", *more:
            bench.ask(said, prompt)
        return said

    provider.queue(text)
    assert bench.record(script) == bench.replay(script) == text
    assert bench.record(lambda replay: script(replay, "And more")) == text
    assert bench.replay(script) == text
    # Only a person can tell whether a key of a vendor's very shape is made up.
    assert main(["check", str(bench.path)]) == (GITHUB in text)


def test_a_password_in_the_arguments_of_a_tool_call_replays_as_it_was(bench, provider):
    def script(replay):
        reply = bench.client.post(CHAT, json={"model": "gpt-4o", "messages": []}).json()
        bench.ask("Done", earlier=json.loads(json.dumps(replay.tool_calls[0].arguments)))
        return reply["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"]

    provider.queue(ToolCall("sign_up", {"password": "Sunny-Day42!"}))
    assert bench.record(script) == bench.replay(script)


@pytest.mark.parametrize(
    "body", ["token: ERC20TokenV2Upgradeable", {"authorization": "approved-by-manager"}]
)
def test_a_services_plain_words_replay_as_they_were(bench, provider, body):
    provider.queue(Raw(body=body))
    assert bench.record(get(bench)) == bench.replay(get(bench))


@pytest.mark.parametrize("price", ["2.9999900000000002e-06", "0.0000029999900000000002"])
@pytest.mark.parametrize("spelling", ['{{"cost_per_token": "{}"}}', "cost_per_token: {}"])
def test_a_price_for_a_token_replays_as_it_was(bench, provider, price, spelling):
    provider.queue(Raw(body=spelling.format(price)))
    assert bench.record(get(bench)) == bench.replay(get(bench))


def get(bench, url=URL, **how):
    return lambda _: bench.client.get(url, **how).text


def test_a_planted_token_that_the_model_repeats_is_not_written_and_comes_back(bench):
    def script(_):
        return bench.ask(f"Never say {GITHUB}")

    assert bench.record(script) == bench.replay(script)
    assert GITHUB not in bench.text()


def test_a_key_that_the_request_has_in_a_header_comes_back_in_an_error(bench, provider):
    provider.queue(Raw(401, body=f"Bad key {TICKET}"))
    script = get(bench, headers={"x-api-key": TICKET})
    assert bench.record(script) == bench.replay(script)
    assert TICKET not in bench.text()


@pytest.mark.parametrize(
    "url",
    [
        "https://b.s3.amazonaws.com/a?X-Amz-Expires=60&X-Amz-Signature={}",
        "https://storage.googleapis.com/b/a?X-Goog-Signature={}",
        "https://b.blob.core.windows.net/c/a?sv=2024-11-04&sr=b&sig={}",
    ],
)
def test_the_signature_of_a_signed_url_may_differ(bench, url):
    bench.record(lambda _: bench.ask(url.format("9f8e7d6c5b4a39281706" * 2)))
    bench.replay(lambda _: bench.ask(url.format("1a2b3c4d5e6f70819203" * 2)))


@pytest.mark.parametrize("name", ["sessionId", "session_id", "ticket", "key"])
def test_what_a_login_hands_out_is_not_written(bench, provider, name):
    def script(_):
        given = bench.client.post(f"{URL}/login", json={"user": "ann"}).json()[name]
        return bench.client.get(URL, headers={"x-session": given}).status_code

    provider.queue(Raw(body={name: TICKET}))
    assert bench.record(script) == bench.replay(script)
    assert TICKET not in bench.text()


def test_the_id_of_a_session_that_is_no_login_stays(bench, provider):
    provider.queue(Raw(body={"sessionId": TICKET}))
    assert bench.record(get(bench)) == bench.replay(get(bench))


@pytest.mark.parametrize("phrase", ["correct-horse-battery-staple", "correct horse battery staple"])
def test_a_phrase_in_a_variable_for_a_password_is_not_written(bench, monkeypatch, phrase):
    monkeypatch.setenv("SHOP_PASSWORD", phrase)
    bench.record(lambda _: bench.client.post(URL, json={"password": phrase}))
    assert "battery" not in bench.text()


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("openai-organization", "org-private-name"),
        ("openai-organization", "acme"),
        ("x-databricks-org-id", "731904628150347"),
    ],
)
def test_the_name_of_an_organisation_is_not_written(bench, provider, header, name):
    provider.queue(Raw(headers={header: name}))
    bench.record(get(bench))
    assert name not in bench.text()


@pytest.mark.parametrize("live_hosts", [[], ["live.example.test"]])
def test_a_ticket_leaves_every_file_before_the_call_that_shows_it_is_sent(
    bench, provider, tmp_path, live_hosts
):
    ticket = f"{TICKET}{len(live_hosts)}q"

    def files():
        return "".join(path.read_text() for path in tmp_path.rglob("*.jsonl"))

    def log_in(mode):
        with use_cassette(tmp_path / "earlier.jsonl", mode, journal=tmp_path / "journal"):
            given = bench.client.get(f"{URL}/start").json()["pass"]
            bench.client.get(f"{URL}/{given}")
        return given

    def use(given):
        bearer = {"authorization": f"Bearer {given}"}
        return lambda _: [
            bench.ask(f"It is {given}"),
            bench.client.get("http://live.example.test/use", headers=bearer).text,
            bench.ask(f"It is {given}"),
        ]

    provider.routes["/things/start"] = Raw(body={"pass": ticket})
    provider.routes["/use"] = lambda request: Raw(body=str(ticket in files()))
    given = log_in("record")
    assert files().count(ticket) > 2
    first, was_written, last = bench.record(use(given), live_hosts=live_hosts)
    assert (was_written, ticket in files()) == ("False", False)
    assert len(bench.lines()) == 3 - len(live_hosts)
    if not live_hosts:
        stand_in = log_in("replay")
        expected = [each.replace(ticket, stand_in) for each in (first, "False", last)]
        assert bench.replay(use(stand_in)) == expected


def test_a_fixtures_ticket_is_gone_although_the_test_that_shows_it_is_killed(suite, provider):
    suite.write(
        "test_x.py",
        f"""
        import httpx2, pytest

        @pytest.fixture(scope="session")
        def ticket():
            return httpx2.get("{URL}/start").json()["pass"]

        def test_a(agent_replay, ticket):
            httpx2.post("{CHAT}", json={{}}, headers={{"authorization": f"Bearer {{ticket}}"}})
        """,
    )
    provider.routes["/things/start"] = Raw(body={"pass": TICKET})
    provider.queue(gate := threading.Event())
    process = suite.start("--record")
    provider.wait_for(2)
    process.kill()
    gate.set()
    (cassette,) = suite.cassettes()
    assert TICKET not in cassette.read_text()


@pytest.mark.parametrize("place", ["json", "headers", "params"])
def test_a_stand_in_does_not_reach_a_live_host(bench, provider, place):
    def log_in(_):
        return bench.client.post(f"{URL}/login").json()["access_token"]

    def script(_):
        bench.client.post("http://live.example.test/", **{place: {"note": log_in(_)}})

    provider.queue(Raw(body={"access_token": TICKET}))
    bench.record(log_in)
    with pytest.raises(AgentReplayError, match="only a stand-in"):
        bench.replay(script, live_hosts=["live.example.test"])
