"""AWS and Azure: recorded with a login and places from this machine, replayed with none."""

import os
import uuid
from contextlib import contextmanager

import anthropic
import boto3
import httpx
import openai
import pytest
from botocore.config import Config

from pytest_agentreplay import AgentReplayError, CassetteMiss, use_cassette
from tests.sdk.journey import AWS_KEYS, KEYS, PLACES, metadata_services
from tests.support.provider import Raw

ROLE_SECRET, SESSION_TOKEN = "role/Secret4Kq2Vb9Zt5Lw8Rc3Hd1", "session+Token7Ny4Fs8Jp2Tg7Xe5"
STATIC_KEYS = "[default]\n" + "".join(f"{k.lower()} = {v}\n" for k, v in AWS_KEYS.items())
A_ROLE = (
    "[profile work]\nrole_arn = arn:aws:iam::123456789012:role/tests\nsource_profile = default\n"
)


@pytest.fixture
def cassette(tmp_path):
    return tmp_path / "calls.jsonl"


@pytest.fixture
def machine(cassette, tmp_path_factory, provider, network):
    """Opens the cassette with these variables, and these files in the home folder."""

    @contextmanager
    def opened(mode, env=(), files=(), **settings):
        home = tmp_path_factory.mktemp("home")
        for name, text in dict(files).items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_bytes(text.encode())
        folders = {"HOME": home, "USERPROFILE": home, "APPDATA": home / ".config"}
        heard = len(provider.requests)
        with pytest.MonkeyPatch.context() as patch:
            for name, value in (folders | metadata_services(provider) | dict(env)).items():
                patch.setenv(name, str(value))
            with use_cassette(cassette, mode, **settings) as replay:
                yield replay
        assert mode != "replay" or provider.requests[heard:] == []

    return opened


def ask_bedrock(prompt="Hello", profile=None, **options):
    client = boto3.Session(profile_name=profile).client("bedrock-runtime", **options)
    # With an id in it, no request matches exactly, so the places must be brought together.
    messages = [{"role": "user", "content": [{"text": f"{uuid.uuid4()}"}, {"text": prompt}]}]
    reply = client.converse(modelId="amazon.nova-lite-v1:0", messages=messages)
    client.close()
    return reply["output"]["message"]["content"][0]["text"].split()[1]


def ask_azure(deployment="gpt-4o", **options):
    with openai.AzureOpenAI(**options) as client:
        messages = [{"role": "user", "content": str(uuid.uuid4())}]
        return client.chat.completions.create(model=deployment, messages=messages).id


def config(region):
    return {".aws/config": f"[default]\r\nregion = {region}\r\n", ".aws/credentials": STATIC_KEYS}


@pytest.mark.parametrize("today", [{}, config("ap-south-1")], ids=["nothing", "another-profile"])
@pytest.mark.parametrize(
    "then",
    [{"env": KEYS | PLACES}, {"files": config("eu-west-3")}],
    ids=["variables", "profile"],
)
def test_a_region_of_the_recording_machine_is_not_needed(machine, provider, then, today):
    with machine("record", **then):
        answer = ask_bedrock()
    [request] = provider.requests
    assert request.host == "bedrock-runtime.eu-west-3.amazonaws.com"
    assert AWS_KEYS["AWS_ACCESS_KEY_ID"] in request.headers["authorization"]
    with machine("replay", files=today, all_used=True):
        assert ask_bedrock() == answer


def test_a_tool_that_reads_from_s3_needs_no_region_either(machine):
    def read():
        return boto3.Session().client("s3").get_object(Bucket="notes", Key="a")["Body"].read()

    with machine("record", KEYS | PLACES):
        body = read()
    with machine("replay"):
        assert read() == body


def test_code_may_name_the_places_that_variables_also_did(machine):
    def ask():
        azure = {"azure_endpoint": PLACES["AZURE_OPENAI_ENDPOINT"], "api_version": "2024-06-01"}
        return ask_bedrock(region_name="eu-west-3"), ask_azure(**azure)

    with machine("record", KEYS | PLACES):
        answers = ask()
    with machine("replay"):
        assert ask() == answers


@pytest.mark.parametrize(
    ("ask", "env"),
    [
        (ask_bedrock, {"AWS_DEFAULT_REGION": "us-east-1"}),
        (lambda: ask_bedrock(region_name="us-west-2"), {}),
        (ask_azure, {"AZURE_OPENAI_ENDPOINT": "https://other-team.openai.azure.com"}),
        (ask_azure, {"OPENAI_API_VERSION": "2024-10-21"}),
        (lambda: ask_azure("gpt-4o-mini"), {}),
        (lambda: ask_azure(api_version="2024-10-21"), {}),
    ],
)
def test_another_place_that_was_chosen_today_is_a_miss(machine, ask, env):
    with machine("record", KEYS | PLACES):
        ask_bedrock(), ask_azure()
    with pytest.raises(CassetteMiss), machine("replay", env):
        ask()


def test_a_default_in_the_code_is_used_when_recording_and_not_needed_on_replay(machine, provider):
    def ask():
        endpoint = os.environ.get("AZURE_OPENAI_ENDPOINT", "https://mine.openai.azure.com")
        version = os.environ.get("OPENAI_API_VERSION", "2024-06-01")
        return ask_azure(azure_endpoint=endpoint, api_version=version)

    with machine("record", KEYS):
        answer = ask()
    [request] = provider.requests
    assert (request.host, request.query) == ("mine.openai.azure.com", "api-version=2024-06-01")
    with machine("replay"):
        assert ask() == answer


@pytest.mark.parametrize(
    ("ask", "variable"), [(ask_bedrock, "AWS_ACCESS_KEY_ID"), (ask_azure, "AZURE_OPENAI_ENDPOINT")]
)
def test_recording_with_no_login_names_what_to_set(machine, provider, ask, variable):
    with pytest.raises(AgentReplayError, match=f"{variable} is not set"), machine("record"):
        ask()
    assert provider.requests == []


@pytest.mark.parametrize(
    ("env", "files", "untouched"),
    [
        ({"AWS_PROFILE": "work"}, {}, "AWS_ACCESS_KEY_ID AWS_REGION"),
        ({"AWS_REGION": "eu-west-3"}, {}, "AWS_ACCESS_KEY_ID AWS_DEFAULT_REGION"),
        ({"AWS_BEARER_TOKEN_BEDROCK": "dummy"}, {}, "AWS_ACCESS_KEY_ID AWS_REGION"),
        ({"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI": "/v2"}, {}, "AWS_SECRET_ACCESS_KEY"),
        ({}, {".aws/config": "[default]\nsso_session = work"}, "AWS_ACCESS_KEY_ID"),
        ({"ANTHROPIC_PROFILE": "work"}, {}, "ANTHROPIC_API_KEY"),
        ({}, {".config/anthropic/configs/default.json": "{}"}, "ANTHROPIC_API_KEY"),
        ({"AZURE_OPENAI_ENDPOINT": "https://a.test"}, {}, "AZURE_OPENAI_API_KEY"),
        ({"AZURE_API_KEY": "dummy"}, {}, "AZURE_OPENAI_API_KEY AZURE_API_VERSION"),
        ({"GOOGLE_API_KEY": "dummy"}, {}, "GOOGLE_CLOUD_PROJECT GOOGLE_CLOUD_LOCATION"),
        ({"GOOGLE_CLOUD_PROJECT": "ours"}, {}, "GOOGLE_CLOUD_LOCATION GEMINI_API_KEY"),
        (
            {},
            {".config/gcloud/application_default_credentials.json": "{}"},
            "GOOGLE_CLOUD_PROJECT GEMINI_API_KEY VERTEXAI_LOCATION",
        ),
    ],
)
def test_no_placeholder_hides_a_login_from_a_recording(machine, env, files, untouched):
    with machine("record"):
        assert set(untouched.split()) <= set(os.environ)
    with machine("record", env, files):
        assert not set(untouched.split()) & set(os.environ)
        assert "AWS_EC2_METADATA_DISABLED" not in os.environ


def test_a_variable_that_a_test_sets_over_its_placeholder_counts_as_chosen(machine):
    with machine("record", KEYS | PLACES):
        ask_bedrock()
    with pytest.raises(CassetteMiss), machine("replay"), pytest.MonkeyPatch.context() as patch:  # noqa: PT012
        patch.setenv("AWS_DEFAULT_REGION", "us-west-2")
        ask_bedrock()


def assumed_role(request):
    return Raw(
        body="<AssumeRoleResponse><AssumeRoleResult><Credentials>"
        f"<AccessKeyId>ASIADUMMY4ROLE7ID2X9</AccessKeyId><SessionToken>{SESSION_TOKEN}</SessionToken>"
        f"<SecretAccessKey>{ROLE_SECRET}</SecretAccessKey><Expiration>2099-01-01T00:00:00Z</Expiration>"
        "</Credentials></AssumeRoleResult></AssumeRoleResponse>"
    )


def test_a_role_is_assumed_for_live_calls_only(machine, provider, cassette):
    provider.routes["/"] = assumed_role
    files = {".aws/config": A_ROLE, ".aws/credentials": STATIC_KEYS}
    with machine("record", PLACES, files):
        answer = ask_bedrock(profile="work")
    assert provider.requests[-1].headers["x-amz-security-token"] == SESSION_TOKEN
    assert "sts." not in cassette.read_text(encoding="utf-8")
    with machine("replay", files=files, all_used=True):
        assert ask_bedrock(profile="work") == answer
    with machine("replay", all_used=True):
        assert ask_bedrock() == answer


@pytest.mark.parametrize("signing", ["s3", "s3v4"])
def test_keys_that_the_test_fetches_and_urls_that_it_signs_leave_no_secret(
    machine, provider, cassette, signing
):
    def download(seconds):
        role = {"RoleArn": "arn:aws:iam::123456789012:role/tests", "RoleSessionName": "tests"}
        keys = boto3.Session().client("sts").assume_role(**role)["Credentials"]
        session = boto3.Session(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])
        s3 = session.client("s3", config=Config(signature_version=signing))
        url = s3.generate_presigned_url("get_object", {"Bucket": "notes", "Key": "a"}, seconds)
        ask_bedrock("Read the file.")
        return url, httpx.get(url).json()["answer"]

    provider.routes["/"] = assumed_role
    with machine("record", KEYS | PLACES):
        url, answer = download(60)
    [signature] = [value for name, value in httpx.URL(url).params.items() if "Signature" in name]
    stored = cassette.read_text(encoding="utf-8")
    for secret in signature, ROLE_SECRET, "Token7Ny4Fs8", "ASIADUMMY", *KEYS.values():
        assert secret not in stored
    with machine("replay", all_used=True):
        assert download(600)[1] == answer  # As if it were signed at another time.


def call_with_token(prompt):
    grant = {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer"}
    assertion = {"assertion": f"signed{os.urandom(16).hex()}"}
    token = httpx.post("https://auth.example.test/token", data=grant | assertion).json()
    headers = {"authorization": f"Bearer {token['access_token']}"}
    body = {"model": "m", "messages": [{"role": "user", "content": prompt}]}
    url = "https://gateway.example.test/v1/chat/completions"
    return httpx.post(url, json=body, headers=headers).json()["id"]


def test_a_token_exchange_replays_though_its_assertion_differs_and_goes_live_for_a_new_call(
    machine, provider, cassette
):
    provider.routes["/token"] = lambda _: {"access_token": f"opaque7Token{len(provider.requests)}"}
    with machine("record"):
        first = call_with_token("One")
    with machine("replay"):
        assert call_with_token("One") == first
    with machine("record"):
        call_with_token("Two")
    assert provider.requests[-1].headers["authorization"] == "Bearer opaque7Token3"
    stored = cassette.read_text(encoding="utf-8")
    assert "opaque7Token" not in stored
    assert "signed" not in stored


FOUNDRY_KEY = {"ANTHROPIC_FOUNDRY_API_KEY": "dummy7Foundry3Key9Hd1Ny4Fs8Jp2Tg7X"}
FOUNDRY_URL = {"ANTHROPIC_FOUNDRY_BASE_URL": "https://ours.services.ai.azure.com/anthropic/"}
GOOGLE_CLOUD = {
    "ANTHROPIC_GOOGLE_CLOUD_PROJECT": "our-project",
    "ANTHROPIC_GOOGLE_CLOUD_LOCATION": "europe-west1",
    "ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID": "wrkspc_ours",
}


def ask_claude(name, **options):
    if not hasattr(anthropic, name):
        pytest.skip(f"this version of the SDK has no {name}")
    with getattr(anthropic, name)(**options) as client:
        messages = [{"role": "user", "content": str(uuid.uuid4())}]
        return client.messages.create(model="claude", max_tokens=9, messages=messages).id


@pytest.mark.parametrize(
    ("name", "env", "options"),
    [
        ("AnthropicFoundry", FOUNDRY_KEY | {"ANTHROPIC_FOUNDRY_RESOURCE": "ours"}, {}),
        ("AnthropicFoundry", FOUNDRY_KEY | FOUNDRY_URL, {}),
        ("AnthropicFoundry", FOUNDRY_KEY, {"base_url": "https://gateway.example.test/"}),
        ("AnthropicFoundry", {}, {"resource": "ours", "azure_ad_token_provider": lambda: "dummy"}),
        ("AnthropicAWS", KEYS | PLACES | {"ANTHROPIC_AWS_WORKSPACE_ID": "wrkspc_ours"}, {}),
        ("AnthropicBedrockMantle", KEYS | PLACES, {}),
        ("AnthropicGoogleCloud", GOOGLE_CLOUD, {"token_provider": lambda: "dummy"}),
    ],
)
def test_anthropics_cloud_clients_replay_with_nothing_set(machine, name, env, options):
    with machine("record", env):
        answer = ask_claude(name, **options)
    with machine("replay"):
        assert ask_claude(name, **options) == answer


def test_foundry_names_what_to_set_and_takes_a_url_that_is_set_late(machine):
    with pytest.raises(AgentReplayError, match=r"FOUNDRY_\w+ is not set"), machine("record"):
        ask_claude("AnthropicFoundry")
    with machine("record", FOUNDRY_KEY | FOUNDRY_URL):
        answer = ask_claude("AnthropicFoundry")
    with machine("replay"), pytest.MonkeyPatch.context() as patch:
        patch.setenv(*next(iter(FOUNDRY_URL.items())))
        assert ask_claude("AnthropicFoundry") == answer
    with pytest.raises(CassetteMiss), machine("replay", {"ANTHROPIC_FOUNDRY_RESOURCE": "theirs"}):
        ask_claude("AnthropicFoundry")
