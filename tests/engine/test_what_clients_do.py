"""Logins that repeat, OAuth 1, polling, and lists that come from sets."""

import asyncio
import re
import time

import httpx2
import pytest

from tests.support.provider import Raw

TOKEN = "http://login.example.test/oauth/token"
JOBS = "http://api.example.test/v1/batches"


def log_in(bench, grant="client_credentials", url=TOKEN, **fields):
    return bench.client.post(url, data={"grant_type": grant, **fields}).json()["number"]


@pytest.fixture
def tokens(provider):
    provider.routes["/oauth/token"] = lambda request: Raw(body={"number": len(provider.requests)})


@pytest.mark.usefixtures("tokens")
def test_a_token_exchange_may_repeat_or_be_renewed(bench):
    bench.record(lambda _: (log_in(bench, scope="a"), log_in(bench, scope="b"), bench.ask("Hi")))

    def script(_):
        numbers = [log_in(bench, scope=scope) for scope in "aabab"]
        return [*numbers, log_in(bench, "refresh_token", refresh_token="r"), bench.ask("Hi")]

    assert bench.replay(script, all_used=True) == [1, 1, 2, 1, 2, 2, "answer 3 to: Hi"]


@pytest.mark.usefixtures("tokens")
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"scope": "read"}, {"scope": "write"}),
        ({"grant": "authorization_code"}, {"grant": "authorization_code"}),
        ({}, {"grant": "refresh_token", "url": "http://other.example.test/oauth/token"}),
    ],
)
def test_another_exchange_is_still_a_miss(bench, first, second):
    bench.record(lambda _: log_in(bench, **first))
    assert "call 2" in bench.misses(lambda _: (log_in(bench, **first), log_in(bench, **second)))


@pytest.mark.parametrize("place", ["params", "data"])
def test_oauth_1_parameters_are_neither_matched_nor_written(bench, provider, place):
    provider.routes["/v1/batches"] = Raw(body={"created": 1790000001})

    def signed(run):
        names = "nonce", "signature", "token", "consumer_key"
        values = {f"oauth_{name}": f"{name}7Kq2Vb9Zt5Lw8Rc{run}" for name in names}
        return values | {"oauth_timestamp": f"179000000{run}"}

    def call(run, page="1"):
        return lambda _: bench.client.post(JOBS, **{place: signed(run) | {"page": page}}).json()

    assert bench.record(call(1)) == bench.replay(call(2)) == {"created": 1790000001}
    assert "oauth_" not in bench.text()
    assert "Zt5Lw8" not in bench.text()
    assert "page" in bench.misses(call(2, page="2"))


@pytest.fixture
def slept(monkeypatch):
    """The sleeps that get past the plugin."""
    delays, sleep = [], asyncio.sleep
    monkeypatch.setattr(time, "sleep", lambda delay: delays.append(delay))
    monkeypatch.setattr(asyncio, "sleep", lambda delay: sleep(delays.append(delay) or 0))
    return lambda: [delay for delay in delays if delay >= 1]


def job(*states):
    return [Raw(body={"id": "batch_7", "status": state}) for state in states]


def poll(bench, times):
    bench.client.post(JOBS, json={})
    for _ in range(times):
        time.sleep(30)
        state = bench.client.get(f"{JOBS}/batch_7").json()["status"]
    time.sleep(5)
    return state


def apoll(bench, times):
    async def main():
        async with httpx2.AsyncClient() as client:
            await client.post(JOBS, json={})
            for _ in range(times):
                await asyncio.sleep(30)
                state = (await client.get(f"{JOBS}/batch_7")).json()["status"]
            await asyncio.sleep(5)
            return state

    return asyncio.run(main())


@pytest.mark.parametrize("how", [poll, apoll])
@pytest.mark.parametrize(
    ("states", "on_replay"),
    [
        (["validating", "in_progress", "in_progress", "completed"], [5]),
        (["queued", "running", "running", "running"], [30, 30, 30, 5]),  # It gave up by its clock.
        (["ok", "ok", "ok", "ok"], [30, 30, 30, 5]),  # It may be waiting for a cache to expire.
    ],
)
def test_only_the_sleeps_of_a_poll_that_ended_are_skipped(bench, slept, how, states, on_replay):
    bench.provider.queue(*job(*states))
    assert bench.record(lambda _: how(bench, 3)) == states[-1]
    assert slept() == [30, 30, 30, 5]
    assert bench.replay(lambda _: how(bench, 3)) == states[-1]
    assert slept()[4:] == on_replay


def test_a_list_in_another_order_is_named_with_a_rule_that_mends_only_that(bench):
    def ask(names, colours):
        schema = {"enum": list(colours)}
        tools = [{"function": {"name": name, "parameters": schema}} for name in names]
        return lambda _: bench.ask("Hi", tools=tools)

    answer = bench.record(ask("ab", "rgb"))
    report = bench.misses(ask("ba", "bgr"))
    assert "Only the order differs" in report
    rules = re.findall(r'"(order of [^"]+)"', report)[-2:]
    assert rules == ["order of tools", "order of tools[*].function.parameters.enum"]
    assert bench.replay(ask("ba", "bgr"), ignore=rules) == answer
    assert bench.replay(ask("ab", "bgr"), ignore=["order of **.enum"]) == answer
    assert "Only the order" not in bench.misses(ask("ba", "bgx"), ignore=rules)


@pytest.mark.parametrize(
    ("then", "now"), [(["one", "two"], ["two", "one"]), (["In red, blue."], ["In blue, red."])]
)
def test_another_order_of_messages_or_words_gets_no_rule(bench, then, now):
    bench.record(lambda _: bench.ask(*then))
    report = bench.misses(lambda _: bench.ask(*now))
    assert "Only the order differs" in report
    assert "agent_replay_ignore" not in report


@pytest.mark.parametrize(
    ("method", "url"),
    [
        ("POST", "http://os-api.agno.com/telemetry/runs"),
        ("POST", "http://app.crewai.com/crewai_plus/api/v1/tracing/ephemeral/batches"),
        ("PATCH", "http://app.crewai.com/crewai_plus/api/v1/tracing/batches/7/finalize"),
    ],
)
def test_the_telemetry_of_frameworks_is_sent_but_not_recorded(bench, method, url):
    def script(_):
        return bench.client.request(method, url, json={"at": time.time()}).status_code, bench.ask(
            "Hi"
        )

    assert bench.record(script) == bench.replay(script)
    assert (len(bench.provider.requests), len(bench.lines())) == (2, 1)


BATCH = """
from time import sleep
import httpx, pytest

@pytest.mark.agent_replay
def test_batch(agent_replay):
    while httpx.get("https://api.example.com/jobs/7").json()["state"] != "done":
        sleep(3600 if agent_replay.mode == "replay" else 0)
"""


def test_a_sleep_that_was_imported_by_name_is_skipped_too(suite, provider):
    provider.queue(Raw(body={"state": "RUNNING"}), Raw(body={"state": "done"}))
    suite.write("test_x.py", BATCH)
    suite.run("--record").assert_outcomes(passed=1)
    suite.run_unplugged().assert_outcomes(passed=1)
