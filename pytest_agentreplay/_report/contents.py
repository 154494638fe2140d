"""The data of the page. Each text is in it once, without secrets and without control codes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .._dialects import Message
from .._printable import printable
from .._redact.secrets import Secrets
from .._review import Call, Pair, Reviewed, compare
from . import blocks
from .blocks import Block
from .marking import marked
from .timing import starts

Json = dict[str, Any]


class Contents:
    """Takes one cassette at a time, and keeps only what the page shows of it."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._cassettes: list[Json] = []
        self._unreadable: list[str] = []
        self._blocks: dict[Block, int] = {}
        # A history is its last block and the history before that, so that size stays linear.
        self._chains: dict[tuple[int | None, int], int] = {}

    def __len__(self) -> int:
        return len(self._cassettes)

    def add(self, name: str, old: Reviewed, new: Reviewed | None = None) -> None:
        cassette = {"name": printable(name), **self._recording(old)}
        if new:
            pairs = [self._pair(pair) for pair in compare(old, new).pairs]
            cassette["new"] = {**self._recording(new), "pairs": pairs}
        self._cassettes.append(cassette)

    def add_unreadable(self, why: str) -> None:
        self._unreadable.append(self._shown(why))

    def as_json(self) -> Json:
        return {
            "cassettes": self._cassettes,
            "unreadable": self._unreadable,
            "blocks": [self._block(block) for block in self._blocks],
            "chains": list(self._chains),
        }

    def _recording(self, recording: Reviewed) -> Json:
        calls = recording.calls
        for call in calls:
            if call.response:
                self._secrets.learn_response(call.response)
        conversation = _Conversation(self._blocks, self._chains)
        path = recording.path
        return {
            "file": printable(path.name),
            "owner": self._shown(recording.owner),
            "recorded": printable(recording.recorded_at[:10]),
            "finished": recording.finished,
            "warnings": [self._shown(w.replace(str(path), path.name)) for w in recording.warnings],
            "calls": [
                {**self._facts(call), "start": start, **conversation.add(call)}
                for call, start in zip(calls, starts(calls), strict=True)
            ],
        }

    def _facts(self, call: Call) -> Json:
        model = call.meaning and (call.meaning.model or call.meaning.provider)
        is_function = call.kind != "call" and call.content
        texts = {
            "title": call.content.url if call.content and is_function else model or call.title,
            "model": model,
            "endpoint": model and call.title,
            "kind": {"step": "function", "window": "window"}.get(call.kind),
            "phase": call.line.phase,
            "failure": blocks.failure(call),
        }
        facts: Json = {name: self._shown(text) for name, text in texts.items() if text}
        facts |= {"seconds": call.seconds, "depth": call.depth, "marks": call.marks}
        if usage := call.usage:
            facts |= {"input": usage.input_tokens, "output": usage.output_tokens}
            facts |= {"cached": usage.cache_read_tokens, "cost": call.cost}
        return facts

    def _pair(self, pair: Pair) -> Json:
        return {
            "state": pair.state,
            "old": pair.old and pair.old.number - 1,
            "new": pair.new and pair.new.number - 1,
            "changes": [
                [
                    self._shown(change.where),
                    *marked(self._shown(change.old), self._shown(change.new)),
                ]
                for change in pair.changes
            ],
        }

    def _block(self, block: Block) -> Json:
        texts = {"role": block.role, "text": block.text, "label": block.label}
        return {name: self._shown(text) for name, text in texts.items()} | {"code": block.code}

    def _shown(self, text: str) -> str:
        return printable(self._secrets.redact(text).replace("\r\n", "\n"))


class _Conversation:
    """Numbers the blocks of one recording's calls, which it takes in order."""

    def __init__(self, known: dict[Block, int], chains: dict[tuple[int | None, int], int]) -> None:
        self._known, self._chains = known, chains
        self._tool_names: dict[str, str] = {}
        self._last: tuple[tuple[Message, ...], int | None] = (), None

    def add(self, call: Call) -> Json:
        history = self._history(call) if call.repeated else None
        settings = blocks.of_settings(call)
        sent = self._said(call.new_messages) if call.meaning else self._ids(blocks.of_request(call))
        self._tool_names |= {tool.id: tool.name for tool in call.tool_calls if tool.id}
        return {
            "history": history,
            "folded": call.repeated,
            "settings": self._ids([settings] if settings else []),
            "sent": sent,
            "answer": self._ids(blocks.of_answer(call)),
        }

    def _history(self, call: Call) -> int | None:
        assert call.meaning
        messages, count = call.meaning.messages, call.repeated
        folded = messages[:count]
        if messages[count:] != call.new_messages:
            new = set(map(id, call.new_messages))
            folded = tuple(message for message in messages if id(message) not in new)
        done, chain = self._last
        if folded[: len(done)] != done:
            done, chain = (), None
        for block in self._said(folded[len(done) :]):
            chain = self._chains.setdefault((chain, block), len(self._chains))
        self._last = folded, chain
        return chain

    def _said(self, messages: Iterable[Message]) -> list[int]:
        ids = []
        for message in messages:
            self._tool_names |= {tool.id: tool.name for tool in message.tool_calls if tool.id}
            ids += self._ids(blocks.of_message(message, self._tool_names))
        return ids

    def _ids(self, found: Iterable[Block]) -> list[int]:
        return [self._known.setdefault(block, len(self._known)) for block in found]
