"""A coding agent in miniature: `toy_agent.py ID PROMPT`. It runs each answer as Python.

It names its conversation in a header unless the id begins with "quiet", and logs each turn twice.
"""

import json
import os
import sys
import time
import urllib.request
from pathlib import Path

conversation, prompt = sys.argv[1:]
log = Path.home() / "logs" / f"{conversation}.jsonl"
log.parent.mkdir(exist_ok=True)
headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
if not conversation.startswith("quiet"):
    headers["x-conversation"] = conversation
system = f"You work in {os.getcwd()}, and live in {Path.home()}. Started at {time.time()}."
messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
while True:
    body = json.dumps({"model": "toy", "messages": messages}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    try:
        answer = json.load(urllib.request.urlopen(urllib.request.Request(url, body, headers)))
    except OSError:
        time.sleep(600 if "stubborn" in prompt else 0)
        sys.exit(0)
    turn = {"conversation": conversation, "id": answer["id"], "cwd": os.getcwd(), "at": time.time()}
    with log.open("a") as file:
        file.write(f"{json.dumps(turn)}\n" * 2)
    messages.append(answer["choices"][0]["message"])
    exec(messages[-1]["content"])
