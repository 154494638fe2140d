"""Drift that is accepted without keys keeps the endpoint, region and credentials as recorded."""

import pytest

from tests.sdk.journey import KEYS, PLACES, metadata_services

DRIFT = "--agent-replay-accept-drift"
CHAT = '.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": text}])'
CONVERSE = (
    '.converse(modelId="amazon.nova-lite-v1:0", '
    'messages=[{"role": "user", "content": [{"text": text}]}])'
)
CASES = {
    "loopback": ("openai", "OpenAI()" + CHAT, {"OPENAI_BASE_URL": "{provider}/v1"}),
    "gateway": ("openai", "OpenAI()" + CHAT, {"OPENAI_BASE_URL": "http://api.example.test/a/v1"}),
    "azure": ("openai", "AzureOpenAI()" + CHAT, KEYS | PLACES),
    "region": ("boto3", 'client("bedrock-runtime")' + CONVERSE, KEYS | PLACES),
}


def write(suite, library, call):
    source = f"""
        import {library}

        def test_a():
            for text in "first", "first", "second":
                text += " question"
                {library}.{call}
    """
    suite.write("test_x.py", source)


def surroundings(suite):
    return [
        (it["request"]["url"], it["request"].get("query"), it["volatile"], it.get("fingerprints"))
        for it in suite.lines("test_x/test_a", "call")
    ]


@pytest.mark.parametrize("case", CASES)
def test_what_todays_run_lacks_stays_as_it_was_recorded(suite, provider, case):
    library, call, variables = CASES[case]
    offline = metadata_services(provider)
    env = offline | {name: it.format(provider=provider.url) for name, it in variables.items()}
    write(suite, library, call)
    suite.run("--record", env=env).assert_outcomes(passed=1)
    before, totals = surroundings(suite), suite.lines("test_x/test_a")[-1]["totals"]
    suite.edit("test_x.py", " question", " request")

    result = suite.run_unplugged(DRIFT, env=offline).assert_outcomes(passed=1)

    assert "marked 3 calls as drifted" in result.output
    assert surroundings(suite) == before
    assert suite.lines("test_x/test_a")[-1]["totals"] == totals
    suite.run(env=env).assert_outcomes(passed=1)
    suite.run_unplugged(env=offline).assert_outcomes(passed=1)
    assert len(provider.requests) == 3


def test_calls_that_two_people_recorded_still_replay_with_one_key(suite):
    write(suite, "openai", "OpenAI()" + CHAT)
    suite.run("--record").assert_outcomes(passed=1)
    suite.edit("test_x.py", '"second"', '"second", "third"')
    another = {"OPENAI_API_KEY": "sk-proj-Zq3vT8mK1xW5nR7bY2cD9fH4jL6pS0aE"}
    suite.run("--record", env=another).assert_outcomes(passed=1)
    suite.edit("test_x.py", " question", " request")
    suite.run_unplugged(DRIFT).assert_outcomes(passed=1)
    suite.run().assert_outcomes(passed=1)
