"""The work of storing and reading a long history grows with its new turns only.

The longest would be gigabytes if it were sent, so conversations go straight to the writer.
"""

import tracemalloc
from pathlib import Path

import pytest

from pytest_agentreplay import Content, Response, use_cassette
from pytest_agentreplay._cassette import splitting
from pytest_agentreplay._cassette.lines import CallLine, Key
from pytest_agentreplay._cassette.packing import Packer
from pytest_agentreplay._cassette.reading import parse
from pytest_agentreplay._cassette.responses import StoredResponse
from pytest_agentreplay._review import history
from tests.cli.test_show import ask_anthropic, ask_responses
from tests.support.command import shown

PATH = Path("cassette.jsonl")


def packed(bodies):
    packer, lines = Packer(parse(b"", PATH)), []
    for number, body in enumerate(bodies):
        stored = StoredResponse.of(Response(200))
        line = CallLine(key=Key(str(number), 0), response=stored, seq=number)
        lines.append(packer.pack(line, Content("POST", "u", {}, {}, "json", body)))
    return b"".join(lines)


def conversation(turns, size):
    history = []
    for turn in range(turns):
        history += {"content": f"{turn}".ljust(size // 2)}, {"content": f"{turn}".rjust(size // 2)}
        yield {"messages": history[:]}


def test_only_the_new_items_of_a_request_are_encoded(monkeypatch):
    sizes, encode = [], splitting.encode
    monkeypatch.setattr(splitting, "encode", lambda v: sizes.append(len(encode(v))) or encode(v))
    packed(conversation(300, 600))
    assert sum(sizes) < 300 * 600 * 10


def test_a_conversation_of_5000_turns_is_within_the_limit_and_its_last_request_is_cheap():
    data = packed(conversation(5000, 1000))
    assert len(data) < 5000 * 1500
    cassette = parse(data, PATH)
    tracemalloc.start()
    try:
        assert len(cassette.content(cassette.calls[-1]).body["messages"]) == 10_000
        assert tracemalloc.get_traced_memory()[1] < 3 * 5000 * 1000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("ask", [ask_anthropic, ask_responses])
def test_a_dialect_reads_a_long_history_once(network, provider, tmp_path, monkeypatch, ask):
    turns = []
    with use_cassette(tmp_path / PATH, "record"):
        for number in range(1, 31):
            turns.append({"role": "user", "content": f"q{number}"})
            ask(turns)
            turns.append({"role": "assistant", "content": f"answer {number} to: q{number}"})
    sizes, interpret = [], history.interpret

    def measuring(request, *rest):
        sizes.append(len(request.body))
        return interpret(request, *rest)

    monkeypatch.setattr(history, "interpret", measuring)
    shown(tmp_path / PATH)
    assert max(sizes) < len(provider.requests[-1].body) / 3
