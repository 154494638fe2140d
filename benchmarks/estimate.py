"""Compares `--agent-replay-estimate` with the update that follows it, on the examples.

The provider is the tests' own, on loopback. It is not a model: it counts words and signs as
tokens, and pads each answer with up to ten more words, so that a new answer has another
length than the old. Run it with `python -m benchmarks.estimate`.
"""

import contextlib
import random
import re
import shutil
import tempfile
from pathlib import Path

from tests.support.provider import Answer, Provider, ToolCall
from tests.support.provider.certificates import Authority
from tests.support.suite import Suite

EXAMPLES = Path(__file__).parents[1] / "examples"
PRODUCTS = "kettle", "lamp", "chair", "clock", "teapot", "blanket"
EDITS = {
    "One word of a system prompt": ("support_agent.py", "a shop's", "our shop's"),
    "A paragraph added to a system prompt": (
        "help_desk.py",
        "6 euros.",
        "6 euros." + " Orders that are placed before noon leave the warehouse on that day." * 8,
    ),
    "A tool's result": ("support_agent.py", "was refunded:", "has been refunded:"),
    "Another model": ("env", "EXAMPLE_OPENAI_MODEL", "gpt-4o-mini"),
}


def tokens(text):
    return len(re.findall(r"\w+|[^\w\s]", text))


def responder(provider, rng):
    def respond(chat):
        sent, question = tokens(provider.requests[-1].body.decode()), chat.last_text
        if chat.tools and not chat.tool_results:
            tool = "refund_order" if "refund" in question else "track_order"
            call = ToolCall(tool, {"order_id": int(re.search(r"\d+", question)[0])})
            return Answer("", [call], sent, tokens(call.name + call.arguments_json))
        text = next((each for each in PRODUCTS if each in question.lower()), "")
        if not text:
            text = (chat.tool_results or ["You have 45 days."])[-1] + " Thanks." * rng.randint(
                0, 10
            )
        return Answer(text, (), sent, tokens(text))

    return respond


def total(result, pattern):
    assert result.exit_code == 0, result.output
    calls, price = re.search(pattern, result.output, re.DOTALL).groups()
    return int(calls), float(price)


def main():
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        provider = stack.enter_context(Provider(Authority(scratch)))
        provider.respond = responder(provider, random.Random(1))
        env = {
            "EXAMPLE_OPENAI_URL": f"{provider.url}/v1",
            "EXAMPLE_OPENAI_MODEL": "gpt-4o",
            "EXAMPLE_ANTHROPIC_URL": provider.url,
            "EXAMPLE_ANTHROPIC_MODEL": "claude-sonnet-4-5",
        }
        ignored = shutil.ignore_patterns("cassettes", "__pycache__", "local_model")
        root = shutil.copytree(EXAMPLES, scratch / "examples", ignore=ignored)
        suite = Suite(root, scratch, provider, stack)
        total(suite.run("--record", env=env), r"(\d+) recorded.*?\$([\d.]+)")
        print("| Change | Estimate | Update | Error |\n|---|---|---|---|")
        for name, (file, old, new) in EDITS.items():  # Each comes on top of the last.
            if file == "env":
                env[old] = new
            else:
                suite.edit(file, old, new)
            estimate = suite.run_unplugged("--agent-replay-estimate", env=env)
            calls, price = total(estimate, r"would make (\d+) call.*?\$([\d.]+)")
            update = suite.run("--agent-replay-update", env=env)
            made, paid = total(update, r"(\d+) recorded.*?\$([\d.]+)")
            cells = f"{calls} calls, ${price}", f"{made} calls, ${paid}", f"{price / paid - 1:+.0%}"
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
