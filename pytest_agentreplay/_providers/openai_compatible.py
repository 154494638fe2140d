"""What OpenAI's endpoints share, and the providers that copy them."""

from __future__ import annotations

import re

from .._support.model import Request
from .bodies import Node, host_of, last, path_of
from .meaning import Usage

_PROVIDERS = {
    "anthropic.com": "anthropic",
    "azure.com": "azure",
    "cerebras.ai": "cerebras",
    "cohere.ai": "cohere",
    "cohere.com": "cohere",
    "deepseek.com": "deepseek",
    "fireworks.ai": "fireworks",
    "googleapis.com": "google",
    "groq.com": "groq",
    "huggingface.co": "huggingface",
    "mistral.ai": "mistral",
    "moonshot.ai": "moonshot",
    "ollama.com": "ollama",
    "openrouter.ai": "openrouter",
    "perplexity.ai": "perplexity",
    "together.ai": "together",
    "together.xyz": "together",
    "voyageai.com": "voyage",
    "x.ai": "xai",
}
_OLLAMA_PORT = re.compile(r"[^/]*//[^/]*:11434/")
_DEPLOYMENT = re.compile(r"/deployments/([^/]+)/")


def provider(request: Request, default: str = "openai") -> str:
    host = host_of(request.url)
    if host.startswith("bedrock-"):
        return "bedrock"
    if _OLLAMA_PORT.match(request.url):
        return "ollama"
    return _PROVIDERS.get(".".join(host.split(".")[-2:]), default)


def model(request: Request, body: Node, replies: list[Node]) -> str:
    named = last(reply["model"] for reply in replies).text or body["model"].text
    deployment = _DEPLOYMENT.search(path_of(request))
    return named or (deployment[1] if deployment else "")


def usage(counts: Node) -> Usage | None:
    total = counts["total_tokens"]
    given = counts["prompt_tokens"] or counts["input_tokens"]
    made = counts["completion_tokens"] or counts["output_tokens"]
    if not (given or made):
        return Usage(total.count) if total else None
    given_details = counts["prompt_tokens_details"] or counts["input_tokens_details"]
    made_details = counts["completion_tokens_details"] or counts["output_tokens_details"]
    cached = (
        given_details["cached_tokens"]
        or counts["prompt_cache_hit_tokens"]
        or counts["cached_tokens"]
    )
    written = given_details["cache_write_tokens"] or counts["cache_creation_input_tokens"]
    # Gemini and xAI count reasoning in the total, but not in the completion.
    unlisted = max(total.count - given.count - made.count, 0)
    return Usage(
        given.count,
        made.count + unlisted,
        cache_read_tokens=cached.count,
        cache_write_tokens=written.count,
        reasoning_tokens=made_details["reasoning_tokens"].count or unlisted,
    )
