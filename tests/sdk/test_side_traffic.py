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
        "https://huggingface.co/api/agent-harnesses",
    ],
)
def test_a_cached_download_passes_through_in_every_mode(url, tmp_path):
    for number, mode in enumerate(["record", "replay"], 1):
        with use_cassette(tmp_path / "calls.jsonl", mode):
            assert httpx.get(url).json()["answer"] == number
    assert list(tmp_path.iterdir()) == []


RUN = "0b7e1c52-6f3a-4d0e-9a41-2c8d5e7f9b13"


@pytest.mark.parametrize(
    "call",
    [
        "DELETE https://huggingface.co/api/models/team/model/branch/old",
        "POST https://huggingface.co/api/models/team/model/commit/main",
        "PUT https://huggingface.co/api/datasets/team/data/settings",
        "GET https://huggingface.co/api/models/team/model/xet-write-token/main",
        "PUT https://cdn-lfs.hf.co/repos/file",
        "GET https://api.smith.langchain.com/runs",
        f"GET https://api.smith.langchain.com/runs/{RUN}",
        "GET https://smith.example.test/api/v1/annotation-queues/7/runs",
        "POST https://api.smith.langchain.com/datasets/7/runs",
        "GET https://otel.example.test/v1/logs",
        "GET https://api.agentops.ai/v4/traces/7",
        "GET https://api.openai.com/v1/traces/7",
        "GET https://oauth2.googleapis.com/tokeninfo",
        "POST https://oauth2.googleapis.com/revoke",
        "POST https://sts.googleapis.com/v1/introspect",
    ],
)
def test_a_write_to_a_download_host_or_a_read_of_a_service_is_recorded(call, tmp_path, provider):
    path = tmp_path / "calls.jsonl"
    with pytest.raises(CassetteMiss), use_cassette(path, "replay"):
        httpx.request(*call.split())
    for mode in "record", "replay":
        with use_cassette(path, mode):
            assert httpx.request(*call.split()).json()["answer"] == 1
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("call", "sent"),
    [
        ("POST https://huggingface.co/api/datasets/team/data/paths-info/main", 1),
        ("HEAD https://huggingface.co/team/model/resolve/main/config.json", 1),
        ("HEAD https://huggingface.co/api/telemetry/transformers", 0),
        ("GET https://api.smith.langchain.com/info", 0),
        ("POST https://smith.example.test/api/v1/runs", 0),
        (f"PATCH https://api.smith.langchain.com/runs/{RUN}", 0),
    ],
)
def test_what_a_library_sends_by_itself_is_no_miss_by_any_method(call, sent, tmp_path, provider):
    with use_cassette(tmp_path / "calls.jsonl", "replay"):
        assert httpx.request(*call.split()).is_success
    assert len(provider.requests) == sent


def test_signing_a_user_in_is_a_call_and_no_login_of_an_sdk(tmp_path, provider):
    form = {"grant_type": "authorization_code", "code": "4"}
    for mode in "record", "replay":
        with use_cassette(tmp_path / "calls.jsonl", mode):
            assert (
                httpx.post("https://oauth2.googleapis.com/token", data=form).json()["answer"] == 1
            )
