"""Errors replay as they happened, without the waits, and do not poison a cassette."""

import asyncio
import time

import pytest
import requests
from urllib3 import Retry

from pytest_agentreplay import CassetteMiss
from tests.contract.sdks import SDKS
from tests.support.provider import DROP, error


@pytest.fixture
def waits(monkeypatch):
    """The sleeps that would really have been slept. None is."""
    waits, pause = [], asyncio.sleep

    async def async_sleep(delay, *args):
        waits.extend([delay] if delay else [])
        return await pause(0, *args)

    monkeypatch.setattr(time, "sleep", lambda delay: waits.extend([delay] if delay else []))
    monkeypatch.setattr(asyncio, "sleep", async_sleep)
    monkeypatch.setattr("anyio._backends._asyncio.sleep", async_sleep)
    return waits


@pytest.mark.parametrize("sdk", SDKS)
def test_a_429_a_dropped_connection_and_their_retries_replay_without_sleeping(
    tape, provider, waits, sdk
):
    provider.queue(error(429, headers={"retry-after": "7"}), DROP, "at last")
    with tape.recording():
        assert SDKS[sdk]() == "at last"
    assert len(waits) == 2
    assert len(tape.calls) == 3
    waits.clear()
    with tape.replaying(all_used=True):
        assert SDKS[sdk]() == "at last"
    assert waits == []


def test_the_tests_own_sleep_after_an_error_stays(tape, provider, waits):
    provider.queue(error(429))

    def act():
        requests.get("https://api.example.com")
        time.sleep(3)

    tape.both(act)
    assert waits == [3, 3]


@pytest.mark.parametrize("sdk", ["openai-aiohttp", "boto3", "aiobotocore", "urllib3-retry"])
@pytest.mark.parametrize("trouble", [error(401), DROP], ids=["bad key", "outage"])
def test_a_run_that_failed_does_not_poison_the_cassette(tape, provider, waits, sdk, trouble):
    provider.respond = lambda conversation: trouble
    with (
        pytest.raises(Exception, match=r"(?i)scripted|connect|timed out|choices"),
        tape.recording(),
    ):
        SDKS[sdk]()
    provider.queue("mended")
    assert tape.both(SDKS[sdk]) == "mended"


@pytest.mark.parametrize("sdk", SDKS)
def test_a_miss_is_not_retried(tape, waits, sdk):
    tape.path.touch()
    with pytest.raises(CassetteMiss), tape.replaying():
        SDKS[sdk]()
    assert waits == []


def test_one_replayed_error_shortens_one_wait(tape, provider, waits):
    provider.queue(error(429))

    def act():
        requests.get("https://api.example.com")
        for _ in range(2):
            Retry(backoff_factor=1).increment().increment().sleep()

    tape.both(act)
    assert waits == [2, 2, 2]
