import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest

HERE = Path(__file__).parent
COMMANDS = {"python": [sys.executable, "chat_server.py"], "node": ["node", "chat_server.js"]}

pytestmark = pytest.mark.agent_replay


def has_node_sdk():
    command = ["node", "-e", "require.resolve('openai')"]
    return shutil.which("node") and subprocess.run(command, cwd=HERE).returncode == 0


@pytest.fixture(scope="session", params=COMMANDS)
def app_url(request, agent_replay_proxy):
    """The app starts once, and its SDK finds the proxy in the environment."""
    if request.param == "node" and not has_node_sdk():
        pytest.skip("the Node app needs: npm install --prefix examples --no-save openai")
    command, env = COMMANDS[request.param], {**os.environ, **agent_replay_proxy.env}
    with subprocess.Popen(command, cwd=HERE, env=env, stdout=subprocess.PIPE, text=True) as app:
        yield app.stdout.readline().strip()
        app.terminate()


def ask(app_url, question):
    with urlopen(f"{app_url}/chat", json.dumps({"question": question}).encode()) as response:
        return json.load(response)["reply"]


def test_the_app_knows_the_return_period(app_url):
    assert "45 days" in ask(app_url, "How many days do I have to return an item?")


def test_the_price_of_shipping_takes_one_call(app_url, agent_replay):
    assert "6 euros" in ask(app_url, "How much does shipping cost?")
    assert len(agent_replay.calls) == 1
