"""Google's and Azure's logins, in ways that one suite with one environment cannot show."""

import pytest

from tests.sdk.frameworks import logins
from tests.sdk.journey import PLACES, metadata_services

CLIENTS = """
    import uuid, openai
    from azure.identity import DefaultAzureCredential, get_bearer_token_provider
    from google import genai
    from functools import cache

    @cache
    def clients():
        token = get_bearer_token_provider(DefaultAzureCredential(), "https://a.test/.default")
        return genai.Client(vertexai=True), openai.AzureOpenAI(azure_ad_token_provider=token)

    def ask(prompt):
        gemini, gpt = clients()
        prompt = f"{prompt} {uuid.uuid4()}"
        assert prompt in gemini.models.generate_content(model="gemini", contents=prompt).text
        messages = [{"role": "user", "content": prompt}]
        reply = gpt.chat.completions.create(model="m", messages=messages)
        assert prompt in reply.choices[0].message.content

    def test_first():
        ask("One")
"""


@pytest.fixture
def logged_in(suite, provider):
    logins.serve_tokens(provider)
    return logins.service_account(suite.home) | logins.ENTRA_ID | PLACES


def test_a_login_serves_the_tests_that_record_and_no_other(suite, provider, logged_in):
    services = metadata_services(provider)
    suite.write("test_x.py", CLIENTS)
    suite.run("--record", env=logged_in | services).assert_outcomes(passed=1)
    [vertex] = [r for r in provider.requests if r.host == "aiplatform.googleapis.com"]
    assert "/projects/project-of-the-login/locations/global/" in vertex.path

    # The first test is offline, and leaves stand-ins in the clients that the second records with.
    provider.requests.clear()
    suite.write("test_x.py", CLIENTS + '\n    def test_second():\n        ask("Two")\n')
    suite.run("--agent-replay", env=logged_in | services).assert_outcomes(passed=2)
    tokens = [r.headers["authorization"] for r in provider.requests if b"Two" in r.body]
    assert [token.rstrip("0123456789") for token in tokens] == [f"Bearer {logins.TOKEN}"] * 2

    for mode, env in ("--replay", logged_in), ("--replay", {}), ("--agent-replay", {}):
        result = suite.run_unplugged(mode, env=env | services).assert_outcomes(passed=2)
        assert result.lookups == []


def test_vertex_with_a_key_alone_gets_no_project_and_replays_without_the_key(suite, provider):
    suite.write(
        "test_x.py",
        """
        import pytest
        from google import genai

        @pytest.mark.agent_replay
        def test_express():
            with genai.Client(vertexai=True) as client:
                assert client.models.generate_content(model="gemini", contents="Hello").text
        """,
    )
    services = metadata_services(provider)
    key = {"GOOGLE_API_KEY": "dummyGoogle4Kx7Qm2Vb9"}
    suite.run("--record", env=key | services).assert_outcomes(passed=1)
    assert [request.path.split("/")[2] for request in provider.requests] == ["publishers"]
    suite.run_unplugged(env=services).assert_outcomes(passed=1)


def test_use_cassette_in_a_script_lets_no_trace_out_at_exit(suite, provider):
    suite.write(
        "script.py",
        """
        import sys, agents, langsmith
        from pytest_agentreplay import use_cassette

        with use_cassette("calls.jsonl", sys.argv[1]), agents.trace("job"):
            langsmith.traceable(lambda: None)()
        """,
    )
    env = {"LANGSMITH_TRACING": "true", "LANGSMITH_API_KEY": "dummySmith4Kx7Qm2Vb9"}
    result = suite.python("script.py", "replay", env=env)
    assert (result.exit_code, result.lookups, provider.requests) == (0, [], []), result.output
    result = suite.python("script.py", "record", env=env)
    heard = {request.path for request in provider.requests}
    assert heard >= {"/v1/traces/ingest", "/runs/multipart"}, result.output
