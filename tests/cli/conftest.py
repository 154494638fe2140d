import json
from dataclasses import dataclass

import openai
import pytest

from pytest_agentreplay import use_cassette
from tests.support.command import main


@dataclass(frozen=True)
class Printed:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `agent-replay` in this process, in an empty project."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(*arguments):
        capsys.readouterr()
        status = main(arguments)
        return Printed(status, *capsys.readouterr())

    return run


@pytest.fixture
def chat(network, tmp_path):
    """Records one conversation with the OpenAI SDK, in which every tool says "shipped"."""

    def record(name, *questions, mode="record", model="gpt-4o", fail=False, **options):
        client = openai.OpenAI(api_key="dummy", max_retries=0)
        messages = [{"role": "system", "content": "Be brief."}]
        try:
            with client, use_cassette(tmp_path / name, mode):
                for question in questions:
                    messages.append({"role": "user", "content": question})
                    while messages[-1]["role"] != "assistant":
                        messages += _turn(client, model=model, messages=messages, **options)
                if fail:
                    raise InterruptedError
        except InterruptedError:
            pass
        return tmp_path / name

    return record


def _turn(client, **request):
    answer = client.chat.completions.create(**request)
    if request.get("stream"):
        text = "".join(c.choices[0].delta.content or "" for c in answer if c.choices)
        return [{"role": "assistant", "content": text}]
    message = answer.choices[0].message
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": "shipped"}
        for call in message.tool_calls or ()
    ]
    return [message.model_dump(exclude_none=True), *results]
