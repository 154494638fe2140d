"""The conftest.py of the sample suites: one job, which every SDK is given.

The model is asked to save a note in `tmp_path`. It calls `write_file`, and then says where the
note is. Each sample is a coroutine, so that one text serves an SDK's sync and async clients.
"""

import asyncio
import inspect
import json
import os
from pathlib import Path

import pytest


class Desk:
    schema = json.loads(
        '{"type": "object", "required": ["path", "text"],'
        ' "properties": {"path": {"type": "string"}, "text": {"type": "string"}}}'
    )

    def __init__(self, folder, report):
        self.system = f"You are a {os.environ.get('MANNER', 'careful')} clerk."
        self.note = folder / "note.txt"
        self.prompt = f"Save a note in {self.note.as_posix()}"
        self.messages = [
            {"role": "system", "content": self.system},
            {"role": "user", "content": self.prompt},
        ]
        self.function = {"name": "write_file", "description": "Write.", "parameters": self.schema}
        self.tools = [{"type": "function", "function": self.function}]
        self._report = report

    @staticmethod
    def write_file(path: str, text: str) -> str:
        """Write a text file."""
        Path(path).write_text(text)
        return f"Wrote {path}"

    def run_tool(self, arguments):
        return self.write_file(**json.loads(arguments) if isinstance(arguments, str) else arguments)

    def answer_tool_call(self, call_id, arguments):
        """In the form of OpenAI's chat, which most SDKs share."""
        function = {"name": "write_file", "arguments": arguments}
        call = {"id": call_id, "type": "function", "function": function}
        self.messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": self.run_tool(arguments)},
        ]

    async def chat(self, send):
        """The whole job, given a function that sends messages and gives a reply or a stream."""

        async def turn():
            choices = [c for reply in await self.all_of(send(self.messages)) for c in reply.choices]
            return [getattr(choice, "delta", None) or choice.message for choice in choices]

        calls = [call for piece in await turn() for call in piece.tool_calls or ()]
        self.answer_tool_call(calls[0].id, "".join(c.function.arguments or "" for c in calls))
        self.done("".join(piece.content or "" for piece in await turn()))

    @staticmethod
    async def all_of(reply):
        """The events of a stream of either kind, or the one reply."""
        while inspect.isawaitable(reply):
            reply = await reply
        if hasattr(reply, "__aiter__") and not hasattr(reply, "__next__"):
            return [event async for event in reply]
        return list(reply) if hasattr(reply, "__next__") else [reply]

    def done(self, answer):
        assert self.note.as_posix() in answer
        self.saw([answer.replace(self.note.as_posix(), "NOTE"), self.note.read_text()])

    def saw(self, value):
        self._report.write_text(json.dumps(value))


@pytest.fixture
def desk(request, tmp_path):
    name = f"{request.path.stem}.{request.node.name}"
    return Desk(tmp_path, Path(os.environ["SEEN"], name))


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def aio(request):
    return request.param


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    names = inspect.signature(pyfuncitem.obj).parameters
    asyncio.run(pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names}))
    return True
