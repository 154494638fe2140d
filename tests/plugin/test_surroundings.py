"""Projects that fake the clock or the file system, keep keys further up, or forbid warnings."""

import httpx2
import pytest

from pytest_agentreplay import CassetteMiss, use_cassette
from pytest_agentreplay._engine import playback
from pytest_agentreplay._engine.answer import Answer
from pytest_agentreplay._providers.variables import placeholders
from pytest_agentreplay._support.model import Ending, Response
from tests.support.network import LOG_VARIABLE


def test_a_frozen_clock_does_not_make_replay_wait_for_ever(monkeypatch):
    freezegun = pytest.importorskip("freezegun")
    polls = []

    def sleep(seconds, real=playback._sleep):
        polls.append(seconds)
        assert len(polls) < 100
        real(seconds)

    class Waiting:
        sent, closed = 0, False

    monkeypatch.setattr(playback, "_PATIENCE_SECONDS", 0.02)
    monkeypatch.setattr(playback, "_sleep", sleep)
    answer = Answer(Response(200, (), b"event"), ending=Ending.COMPLETE, gates=((0, 1),))
    with freezegun.freeze_time("2020-01-01", ignore=[]):
        assert list(playback.Playback(answer, Waiting()).chunks(OSError)) == [b"event"]


def test_pyfakefs_gets_a_refusal_that_says_what_works(chat_suite, provider):
    pytest.importorskip("pyfakefs")
    suite = chat_suite("""
        def test_refused(fs): ask("a")
        def test_no_call(fs): pass

        def test_paused(fs):
            fs.pause()
            ask("b")
            fs.resume()
    """)
    for mode in "--record", "--replay":
        result = suite.run(mode, plugins=["pyfakefs.pytest_plugin"], env={LOG_VARIABLE: None})
        result.assert_outcomes(failed=1, passed=2)
        assert "pyfakefs hides the real file system" in result.output
    assert len(provider.requests) == 1


def test_a_dotenv_further_up_keeps_its_keys_free(tmp_path, monkeypatch):
    monkeypatch.delenv("GROQ_API_KEY", raising=False)
    root = tmp_path / "services" / "agent"
    root.mkdir(parents=True)
    monkeypatch.chdir(root)
    assert "GROQ_API_KEY" in placeholders(may_record=True, root=root)
    (tmp_path / ".env").write_text("GROQ_API_KEY=dummy\n")
    assert "GROQ_API_KEY" not in placeholders(may_record=True, root=root)


@pytest.mark.parametrize("url", ["us.i.posthog.com/flags/", "eu.i.posthog.com/decide"])
def test_a_feature_flag_is_no_telemetry(url, tmp_path, network):
    with pytest.raises(CassetteMiss), use_cassette(tmp_path / "calls.jsonl", "replay"):
        httpx2.post(f"https://{url}", json={})


def test_the_warning_of_a_taken_flag_is_no_internal_error(suite):
    suite.write("test_x.py", "def test_a(): pass")
    suite.write(
        "conftest.py",
        "def pytest_addoption(parser): parser.addoption('--record', action='store_true')",
    )
    result = suite.run("--record", "-W", "error").assert_outcomes(passed=1)
    assert "--record belongs to another plugin" in result.output
