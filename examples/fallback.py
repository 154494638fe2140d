"""Asks one provider, and turns to another when the first one is down."""

import help_desk
import openai
from support_agent import BASE_URL, MODEL


def reply(question):
    messages = [
        {"role": "system", "content": help_desk.INSTRUCTIONS},
        {"role": "user", "content": question},
    ]
    try:
        with openai.OpenAI(base_url=BASE_URL, max_retries=1) as client:
            completion = client.chat.completions.create(
                model=MODEL, messages=messages, max_completion_tokens=200
            )
    except (openai.APIConnectionError, openai.InternalServerError, openai.RateLimitError):
        return "".join(help_desk.stream_reply(question))
    return completion.choices[0].message.content
