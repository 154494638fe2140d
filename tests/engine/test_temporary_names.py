"""A name from `tempfile` is renamed like `tmp_path`, and nothing that only looks like one is."""

import os
import tempfile

import httpx
import pytest

from pytest_agentreplay import CassetteMiss, use_cassette


def ask(prompt):
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": prompt}]}
    reply = httpx.post("http://api.example.test/v1/chat/completions", json=body, verify=False)
    return reply.json()["choices"][0]["message"]["content"]


def talk_of_files(prefix="report-"):
    with (
        tempfile.TemporaryDirectory(prefix=prefix) as folder,
        tempfile.NamedTemporaryFile(suffix=".txt") as file,
    ):
        for prompt in f"List {folder}/in", f"Read {os.path.basename(file.name)}, or {file.name}":
            assert ask(prompt).endswith(prompt)
        httpx.post("http://api.example.test/files", files={"file": file.file})
        httpx.post("http://api.example.test/files", files={"file": (file.name, b"text")})


@pytest.fixture
def recorded(tmp_path, network):
    with use_cassette(path := tmp_path / "a.jsonl", "record"):
        talk_of_files()
        ask("Read tmp_results")
    network.unplug()
    return path


def test_todays_names_match_and_come_back_also_under_another_temporary_folder(
    recorded, monkeypatch
):
    with use_cassette(recorded, "replay"):
        talk_of_files()
    with tempfile.TemporaryDirectory() as other:
        # Not a name that was made here, as on another machine.
        os.mkdir(elsewhere := other[:-3])
        monkeypatch.setattr(tempfile, "tempdir", elsewhere)
        try:
            with use_cassette(recorded, "replay"):
                talk_of_files()
        finally:
            os.rmdir(elsewhere)


@pytest.mark.parametrize(
    "change", [lambda: talk_of_files("bill-"), lambda: ask("Read tmp_secrets")]
)
def test_a_prefix_and_a_name_that_was_not_generated_still_count(recorded, change):
    with pytest.raises(CassetteMiss), use_cassette(recorded, "replay"):
        change()
