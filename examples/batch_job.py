"""Finds what each day's reviews are about. Kill it anywhere and start it again: it goes on.

python batch_job.py FOLDER
"""

import sys
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from openai import OpenAI
from support_agent import BASE_URL, MODEL

from pytest_agentreplay import use_cassette

REVIEWS = {
    date(2025, 3, 1): ["The kettle boils fast.", "My lamp arrived broken."],
    date(2025, 3, 2): ["This chair is very comfortable.", "The clock stopped after a week."],
    date(2025, 3, 3): ["I love the blue teapot.", "The blanket is too thin."],
}
PROMPT = [
    {"role": "system", "content": "Name the product, in one word."},
    {"role": "user", "content": "This sofa is too soft."},
    {"role": "assistant", "content": "sofa"},
    {"role": "user", "content": "My radio stopped working."},
    {"role": "assistant", "content": "radio"},
]


def product_in(client, review):
    messages = [*PROMPT, {"role": "user", "content": review}]
    completion = client.chat.completions.create(
        model=MODEL, messages=messages, max_completion_tokens=20
    )
    return completion.choices[0].message.content.strip()


def products_of(client, day):
    return [product_in(client, review) for review in REVIEWS[day]]


def run(folder):
    with (
        use_cassette(folder / "job.jsonl", mode="record", journal=folder / "journal") as replay,
        OpenAI(base_url=BASE_URL) as client,
    ):
        for step in replay.left_executing:
            print(f"Resuming: the last run died in {step}.", file=sys.stderr)
        for cycle, day in enumerate(REVIEWS, 1):
            with replay.phase("read", cycle) as step:
                work = partial(products_of, client, day)
                step.result = replay.window(day, day + timedelta(days=1), work, signature=PROMPT)
            print(day, *step.result, sep=" | ")


if __name__ == "__main__":
    run(Path(sys.argv[1]))
