"""One question through each SDK that retries by itself."""

import asyncio

import aiobotocore.session
import anthropic
import boto3
import openai
import requests
import urllib3

AWS = {"region_name": "us-east-1", "aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
CHAT = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
CONVERSE = {"modelId": "a.model:0", "messages": [{"role": "user", "content": [{"text": "hi"}]}]}


def aws(service):
    return boto3.client(service, **AWS)


def async_aws(service):
    return aiobotocore.session.get_session().create_client(service, **AWS)


def ask_openai():
    with openai.OpenAI(api_key="dummy") as client:
        return client.chat.completions.create(**CHAT).choices[0].message.content


async def ask_async_openai(http_client=None):
    async with openai.AsyncOpenAI(api_key="dummy", http_client=http_client) as client:
        return (await client.chat.completions.create(**CHAT)).choices[0].message.content


def ask_anthropic():
    with anthropic.Anthropic(api_key="dummy") as client:
        return client.messages.create(**CHAT, max_tokens=9).content[0].text


async def ask_async_anthropic(http_client=None):
    async with anthropic.AsyncAnthropic(api_key="dummy", http_client=http_client) as client:
        return (await client.messages.create(**CHAT, max_tokens=9)).content[0].text


def ask_boto3():
    return aws("bedrock-runtime").converse(**CONVERSE)["output"]["message"]["content"][0]["text"]


async def ask_aiobotocore():
    async with async_aws("bedrock-runtime") as client:
        return (await client.converse(**CONVERSE))["output"]["message"]["content"][0]["text"]


def ask_requests():
    retry = urllib3.Retry(status_forcelist=[429], allowed_methods=None, backoff_factor=0.1)
    with requests.Session() as session:
        session.mount("https://", requests.adapters.HTTPAdapter(max_retries=retry))
        response = session.post("https://api.openai.com/v1/chat/completions", json=CHAT)
    return response.json()["choices"][0]["message"]["content"]


SDKS = {
    "openai": ask_openai,
    "openai-async": lambda: asyncio.run(ask_async_openai()),
    "openai-aiohttp": lambda: asyncio.run(ask_async_openai(openai.DefaultAioHttpClient())),
    "anthropic": ask_anthropic,
    "anthropic-async": lambda: asyncio.run(ask_async_anthropic()),
    "anthropic-aiohttp": lambda: asyncio.run(ask_async_anthropic(anthropic.DefaultAioHttpClient())),
    "boto3": ask_boto3,
    "aiobotocore": lambda: asyncio.run(ask_aiobotocore()),
    "urllib3-retry": ask_requests,
}
