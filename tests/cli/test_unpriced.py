"""A call whose cost cannot be worked out is unpriced in every command."""

import httpx

from pytest_agentreplay import use_cassette
from tests.report.test_report_command import data_of


def test_a_call_without_usage_is_unpriced_everywhere(chat, command, tmp_path):
    priced = chat("priced.jsonl", "Hello")
    mixed = tmp_path / "mixed.jsonl"
    mixed.write_bytes(priced.read_bytes())
    for path in mixed, tmp_path / "images.jsonl":
        with use_cassette(path, "record") as replay:
            httpx.post("https://api.openai.com/v1/images/generations", json={"model": "dall-e-3"})
        assert replay.cost is None
    known = command("stats", priced, "--json").json["total"]["cost"]
    for path, cost in (mixed, known), ("images.jsonl", None):
        total = command("stats", path, "--json").json["total"]
        assert (total["cost"], total["unpriced"]) == (cost, 1)
    assert "1 call, price unknown" in command("stats", "images.jsonl").out
    assert "unknown" in command("diff", priced, "images.jsonl").out
    command("report", mixed, "-o", "report.html")
    (reported,) = data_of(tmp_path / "report.html")["cassettes"]
    assert sum("unpriced" in call for call in reported["calls"]) == 1
