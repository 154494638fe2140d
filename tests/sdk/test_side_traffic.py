"""Telemetry and downloads belong in no cassette."""

import httpx
import pytest

from pytest_agentreplay import CassetteMiss, use_cassette

SELF_HOSTED = {
    "LANGSMITH_ENDPOINT": "https://smith.example.test/api/v1",
    "OTEL_EXPORTER_OTLP_ENDPOINT": "https://otel.example.test",
}


@pytest.fixture(autouse=True)
def _self_hosted(_clean_environment, monkeypatch, network):
    for name, value in SELF_HOSTED.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    "url",
    [
        "https://api.openai.com/v1/traces/ingest",
        "https://eu.api.smith.langchain.com/runs/multipart",
        "https://smith.example.test/api/v1/info",
        "https://otel.example.test/v1/traces",
        "https://cloud.langfuse.com/api/public/ingestion",
        "https://langfuse.example.test/api/public/otel/v1/traces",
        "https://us.i.posthog.com/batch/",
    ],
)
def test_telemetry_goes_out_while_recording_and_is_answered_here_on_replay(url, tmp_path, provider):
    for mode in "record", "replay":
        with use_cassette(tmp_path / "calls.jsonl", mode):
            assert httpx.post(url, json={}).is_success
        assert len(provider.requests) == 1
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "url",
    [
        "https://api.smith.langchain.com/commits/team/prompt/latest",
        "https://smith.example.test/api/v1/runs/query",
        "https://logs.example.test/v1/logs",
        "https://raw.githubusercontent.com/team/project/main/prompt.txt",
    ],
)
def test_what_may_feed_a_prompt_is_an_ordinary_call(url, tmp_path):
    with pytest.raises(CassetteMiss), use_cassette(tmp_path / "calls.jsonl", "replay"):
        httpx.get(url)


@pytest.mark.parametrize(
    "url",
    [
        "https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken",
        "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json",
        "https://huggingface.co/team/model/resolve/main/tokenizer.json",
    ],
)
def test_a_cached_download_passes_through_in_every_mode(url, tmp_path):
    for number, mode in enumerate(["record", "replay"], 1):
        with use_cassette(tmp_path / "calls.jsonl", mode):
            assert httpx.get(url).json()["answer"] == number
    assert list(tmp_path.iterdir()) == []
