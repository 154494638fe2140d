"""OpenAI's embeddings. Each input is a message, and the answer has no text."""

from __future__ import annotations

from .._support.model import Request, Response
from . import openai_compatible
from .bodies import last, path_of, received, sent
from .conversation import meaning, prompts
from .meaning import Meaning


def dialect(request: Request, response: Response | None) -> Meaning | None:
    if not path_of(request).endswith("/embeddings"):
        return None
    body, replies = sent(request), received(response)
    model = openai_compatible.model(request, body, replies)
    if not model:
        return None
    usage = openai_compatible.usage(last(reply["usage"] for reply in replies))
    return meaning(openai_compatible.provider(request), model, prompts(body["input"]), (), usage)
