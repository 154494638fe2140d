"""A setting that would send an agent round the proxy stops the run before it starts."""

import json

import pytest

from pytest_agentreplay import AgentReplayError, use_cassette

BASE_URL = json.dumps({"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9/s3cret"}})
PROJECT = "repo/app/.claude/settings.json"


@pytest.fixture
def why_not_started(tmp_path, monkeypatch):
    """No program is on the PATH, so a run that may start ends with that."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def run(name, args, files, mode="replay"):
        for path, text in {"repo/.git/HEAD": "", "repo/app/a": "", **files}.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text, encoding="utf-8")
        with (
            pytest.raises(AgentReplayError) as raised,
            use_cassette(tmp_path / "c.jsonl", mode) as replay,
        ):
            replay.run_agent(name, args, cwd=tmp_path / "repo/app", home=tmp_path / "home")
        return str(raised.value)

    return run


@pytest.mark.parametrize(
    ("name", "args", "files", "cause"),
    [
        ("claude", [], {PROJECT: BASE_URL}, "settings.json sets ANTHROPIC_BASE_URL"),
        ("claude", [], {PROJECT: f"\ufeff{BASE_URL}\r\n"}, "sets ANTHROPIC_BASE_URL"),
        ("claude", [], {PROJECT: f"// ours\n{BASE_URL}"}, "sets ANTHROPIC_BASE_URL"),
        ("claude", [], {PROJECT: '{"env": {"CLAUDE_CODE_USE_VERTEX": 1}}'}, "USE_VERTEX"),
        ("claude", [], {"repo/.claude/settings.local.json": BASE_URL}, "settings.local.json"),
        ("claude", [], {"home/.claude/settings.json": BASE_URL}, '"user"'),
        ("claude", [], {"home/.claude/.claude.json": BASE_URL}, ".claude.json"),
        ("claude", ["--settings", BASE_URL], {}, "--settings sets"),
        ("claude", ["--settings=x.json"], {"repo/app/x.json": BASE_URL}, "x.json sets"),
        ("codex", ["exec", "-c", "model_provider=ours"], {}, "model provider"),
        ("claude", [], {PROJECT: '{"env": {"https_proxy": "http://s3cret"}}'}, "NO_PROXY"),
        ("opencode", ["run"], {"repo/app/opencode.json": '{"model": "own/m"}'}, "own/m"),
        ("codex", ["exec", "--oss"], {}, "model provider"),
    ],
)
def test_a_detour_is_refused_with_its_cause(why_not_started, name, args, files, cause):
    message = why_not_started(name, args, files)
    assert "round the proxy" in message
    assert cause in message
    assert "s3cret" not in message


@pytest.mark.parametrize(
    ("name", "args", "files", "mode"),
    [
        ("claude", [], {PROJECT: '{"env": {"CLAUDE_CODE_USE_BEDROCK": "0", "A": "b"}}'}, "replay"),
        ("claude", [], {"repo/.claude/settings.json": BASE_URL}, "replay"),
        ("claude", ["--setting-sources", "user"], {PROJECT: BASE_URL}, "replay"),
        ("claude", [], {PROJECT: BASE_URL}, "off"),
        (
            "claude",
            [],
            {PROJECT: '{"env": {"HTTP_PROXY": "a", "NO_PROXY": "127.0.0.1"}}'},
            "replay",
        ),
        ("opencode", ["run", "-m", "openai/m"], {}, "replay"),
        ("codex", ["exec", "-c", "model=gpt-5", "Set model_provider=x"], {}, "replay"),
    ],
)
def test_settings_that_lead_nowhere_else_do_not_stop_it(why_not_started, name, args, files, mode):
    assert "is not on the PATH" in why_not_started(name, args, files, mode)
