import json

import pytest

from pytest_agentreplay import AgentReplayError, Journal


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (lambda lines: "\r".join(lines), "CR line ends"),
        (lambda lines: f"[{','.join(lines)}]", "one event a line"),
        (lambda lines: json.dumps(json.loads(lines[0]), indent=2), "one event a line"),
    ],
)
def test_a_reformatted_journal_is_named_and_not_taken_for_empty(tmp_path, saved, cause):
    journal = Journal(tmp_path)
    journal.extend("run", [{"kind": "a"}, {"kind": "b"}])
    path = tmp_path / "run.jsonl"
    path.write_bytes(saved(path.read_text().splitlines()).encode())
    with pytest.raises(AgentReplayError, match=cause):
        journal.read_from("run", 0)
    with pytest.raises(AgentReplayError, match=cause):
        journal.append("run", {"kind": "c"})
