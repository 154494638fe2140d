"""Calls from public cassettes come back as they were, and only credentials are replaced."""

import contextlib

import httpx2

from pytest_agentreplay import AgentReplayError
from tests.support import seams
from tests.support.provider import Raw

FRAMING = ("content-length", "content-encoding", "transfer-encoding", "host")
ACCOUNT_HEADERS = """openai-organization openai-project anthropic-organization-id
    anthropic-workspace-id chatgpt-account-id x-goog-user-project
    x-ms-client-principal-id""".split()


def public_calls(folder):
    for path in sorted(folder.rglob("*.yaml")):
        with contextlib.suppress(AgentReplayError):  # One holds WebSocket frames.
            yield seams.vcrpy_calls(path)


def test_each_replays_byte_for_byte(bench, provider, shared_cassettes):
    def send(request):
        headers = {k: v for k, v in request.headers.items() if k not in FRAMING and v.isascii()}
        url = request.url.replace("https://", "http://")
        sent = httpx2.Request(request.method, url, headers=headers, content=request.body)
        return bench.client.send(sent)

    count, replaced = 0, set()
    for calls in public_calls(shared_cassettes):
        bench.path.unlink(missing_ok=True)
        calls = [
            each
            for each in calls
            if "localhost" not in each.request.url and "oauth2" not in each.request.url
        ]
        for each in calls:
            names = {name for name, _ in each.response.headers} - set(FRAMING)
            headers = {n: [v for k, v in each.response.headers if k == n] for n in names}
            provider.queue(Raw(each.response.status, each.response.body, headers))
        with bench.open("record", record_hosts=["*"]):
            live = [send(each.request) for each in calls]
        with bench.open("replay", record_hosts=["*"], all_used=True):
            replayed = [send(each.request) for each in calls]
        assert [each.content for each in replayed] == [each.response.body for each in calls]
        for then, now in zip(live, replayed, strict=True):
            replaced |= {name for name in then.headers if then.headers[name] != now.headers[name]}
        count += len(calls)
    assert count > 50
    assert replaced <= {"set-cookie", *ACCOUNT_HEADERS}
