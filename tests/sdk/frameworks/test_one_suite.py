"""One suite that uses every SDK and framework, with tracing on, recorded by two workers."""

import pytest

from tests.sdk.frameworks import logins
from tests.sdk.journey import HEAVY, KEYS, LIGHT, PLACES, Journey, library_of, wide_suite
from tests.support import suite as suites

each_library = pytest.mark.parametrize("library", [library_of(s) for s in LIGHT + HEAVY])

MORE_KEYS = {
    f"{name}_API_KEY": f"dummy{name.title()}4Kx7Qm2Vb9Zt5Lw8"
    for name in ("GEMINI", "GROQ", "MISTRAL", "CO", "LANGSMITH")
}
MORE_PLACES = {
    "AZURE_API_BASE": "https://for-litellm.cognitiveservices.azure.com",
    "AZURE_API_VERSION": "2025-01-01-preview",
    "GOOGLE_CLOUD_PROJECT": "our-project",
    "GOOGLE_CLOUD_LOCATION": "europe-west4",
    "VERTEXAI_LOCATION": "europe-west9",
    "ANTHROPIC_VERTEX_PROJECT_ID": "our-other-project",
    "CLOUD_ML_REGION": "global",
}
SHUFFLED = ["-p", "randomly", "--randomly-seed=7"]
TRACING = 'os.environ["LANGSMITH_TRACING"] = "true"'


@pytest.fixture(scope="module")
def journey(authority, tmp_path_factory):
    with wide_suite(authority, tmp_path_factory) as suite:
        logins.serve_tokens(suite.provider)
        env = KEYS | MORE_KEYS | PLACES | MORE_PLACES | logins.ENTRA_ID
        env |= logins.service_account(suite.home) | {"OLLAMA_HOST": suite.provider.url}
        journey = Journey(suite, LIGHT + HEAVY, env, ["-p", "xdist", "-n2"], SHUFFLED)
        suite.edit("conftest.py", "import pytest\n", f"import pytest\n\n{TRACING}\n")
        yield journey


@each_library
def test_a_shuffled_replay_elsewhere_sees_the_same_and_writes_to_its_own_folder(journey, library):
    journey.check_replay(library)


@each_library
def test_a_changed_word_is_a_prompt_miss_that_shows_the_word(journey, library):
    journey.check_rewording(library)


@pytest.mark.parametrize(
    "test",
    [
        "test_cloud_logins.py::test_openai_with_entra_id[async-streamed]",
        "test_google_genai.py::test_vertex[sync-whole]",
        "test_langchain.py::test_langgraph_agent[async-streamed-openai]",
        "test_litellm.py::test_completion[async-streamed-vertex_ai]",
        "test_openai_agents.py::test_agent[streamed-responses]",
        "test_pydantic_ai.py::test_agent[streamed-google]",
    ],
)
def test_a_test_replays_alone_and_sends_no_trace_at_exit(journey, test):
    run = journey.replay(test)
    run.result.assert_outcomes(passed=1)
    [(name, seen)] = run.seen.items()
    assert seen == journey.recorded.seen[name]
    assert (run.result.lookups, run.result.refused) == ([], [])


def test_a_replay_looks_up_no_name(journey):
    assert (journey.replayed.result.lookups, journey.replayed.result.refused) == ([], [])


def test_traces_and_logins_go_out_while_recording_and_are_in_no_cassette(journey):
    assert journey.recorded.result.exit_code == 0, journey.recorded.result.output
    heard = {request.path for request in journey.suite.provider.requests}
    side_traffic = ["/v1/traces/ingest", "/runs/multipart", "/token"]
    assert heard.issuperset(side_traffic)
    assert journey.secrets_on_disk([*side_traffic, "login.microsoftonline.com"]) == []


def test_no_key_or_token_is_on_disk(journey):
    secrets = [*(KEYS | MORE_KEYS | suites.KEYS).values(), *logins.ENTRA_ID.values(), logins.TOKEN]
    assert journey.secrets_on_disk(secrets) == []


@pytest.mark.parametrize(
    ("cassettes", "made_id"),
    [
        ("test_openai_agents/*responses*", "agents-sdk:run:"),
        ("test_pydantic_ai/*google*", "pyd_ai_"),
        ("test_litellm/*gemini*", '"call_'),
        ("test_langchain/*", "Ticket 0"),
    ],
)
def test_the_samples_do_send_ids_that_their_sdk_made(journey, cassettes, made_id):
    assert journey.recorded
    paths = list(journey.suite.root.glob(f"cassettes/{cassettes}"))
    assert paths
    for path in paths:
        assert any(line.get("volatile", {}).get("ids") for line in journey.suite.lines(path))
        assert made_id in path.read_text(encoding="utf-8")
