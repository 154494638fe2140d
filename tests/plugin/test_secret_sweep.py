"""Plants keys everywhere, and then searches every file and every line that we produce."""

import base64
import json
import re

from tests.engine.test_secrets import SECRET, SHAPED
from tests.support.provider import Raw

UNSHAPED = {
    name: f"{name[:4]}9{SECRET[::-1]}" for name in ("header", "query", "variable", "cookie")
}
PLANTED = [*SHAPED, *UNSHAPED.values()]

SOURCE = """
import base64, contextlib, json, os, subprocess, sys
from pytest_agentreplay import recorded

shaped, unshaped = json.load(open(os.environ["PLANTED"]))
EVERYTHING = " ".join([*shaped, unshaped["variable"]])
CHILD = '''
import os, sys, httpx
body = {"model": "m", "messages": [{"role": "user", "content": sys.argv[1]}]}
headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body, headers=headers)
'''

@recorded
def read_env(path):
    return {"text": path, "bytes": path.encode()}

@recorded
def log_in(key):
    raise PermissionError(f"Bad key: {key}")

def test_everywhere(agent_replay):
    url = f"http://api.example.test/echo/{shaped[0]}?key={unshaped['query']}&q={shaped[1]}"
    httpx.get(url, headers={"x-api-key": unshaped["header"]})
    ask(EVERYTHING, encoded=base64.b64encode(unshaped["variable"].encode()).decode())
    messages = [{"role": "user", "content": EVERYTHING}]
    body = {"model": "m", "stream": True, "messages": messages}
    httpx.post("http://api.example.test/v1/chat/completions", json=body)
    with agent_replay.phase("read") as step:
        step.result = read_env(EVERYTHING)["text"]
    with contextlib.suppress(PermissionError), agent_replay.phase("log_in"):
        log_in(EVERYTHING)
    with agent_replay.proxy() as proxy:
        subprocess.run([sys.executable, "-c", CHILD, EVERYTHING], env=os.environ | proxy.env)
    ask(os.environ.get("LAST", "") + EVERYTHING)
"""


def readings(text):
    """The text, its base64 runs decoded, and the deltas of its streams joined."""
    yield text
    for run in re.findall(r"[A-Za-z0-9+/]{24,}", text):
        for skip in range(4):
            yield base64.b64decode(run[skip:][: (len(run) - skip) // 4 * 4]).decode("latin-1")
    yield "".join(re.findall(r'content\\*":\\*"([^"\\]*)', text))
    yield text.replace('","', "")


def test_no_planted_key_is_in_any_file_or_output(chat_suite, provider, tmp_path):
    suite = chat_suite(SOURCE)
    (tmp_path / "planted").write_text(json.dumps([SHAPED, UNSHAPED]))
    cookie = {"set-cookie": f"session={UNSHAPED['cookie']}"}
    provider.routes[f"/echo/{SHAPED[0]}"] = Raw(401, body=" ".join(PLANTED), headers=cookie)
    env = {"PLANTED": tmp_path / "planted", "ACME_TOKEN": UNSHAPED["variable"]}

    runs = [suite.run("--record", env=env).assert_outcomes(passed=1)]
    runs.append(suite.run_unplugged("--replay", env=env).assert_outcomes(passed=1))
    changed = {**env, "LAST": "changed "}
    runs.append(suite.run("--replay", "--junitxml=out.xml", env=changed).assert_outcomes(failed=1))
    for command in "show --full", "show --json", "stats", "check", "export", "report -o out.html":
        runs.append(suite.python("-m", "pytest_agentreplay", *command.split(), "cassettes"))
    runs.append(suite.python("-m", "pytest_agentreplay", "events", "--json"))
    assert [run.exit_code for run in runs[3:]] == [0] * 7, [run.output for run in runs[3:]]

    files = [path for folder in (suite.root, suite.temp, suite.home) for path in folder.rglob("*")]
    texts = {path: path.read_text("latin-1") for path in files if path.is_file()}
    assert {".jsonl", ".xml", ".yaml", ".html"} <= {path.suffix for path in texts}
    assert all(secret in str([r.body for r in provider.requests]) for secret in SHAPED)
    texts |= {index: run.output for index, run in enumerate(runs)}
    leaks = {
        (where, secret[:8])
        for where, text in texts.items()
        for reading in ["\n".join(readings(text))]
        for secret in PLANTED
        if secret in reading
    }
    assert leaks == set()
