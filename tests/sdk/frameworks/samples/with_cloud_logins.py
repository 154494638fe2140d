import anthropic
import azure.identity
import azure.identity.aio
import openai
from langchain_openai import AzureChatOpenAI
from test_anthropic import converse
from test_openai import chat

SCOPE = "https://cognitiveservices.azure.com/.default"


async def test_anthropic_on_vertex(desk, aio, stream):
    claude = anthropic.AsyncAnthropicVertex() if aio else anthropic.AnthropicVertex()
    await converse(desk, claude, "claude-haiku-4-5@20251001", stream)


async def test_openai_with_entra_id(desk, aio, stream):
    identity = azure.identity.aio if aio else azure.identity
    credential = identity.DefaultAzureCredential()
    token = identity.get_bearer_token_provider(credential, SCOPE)
    client = openai.AsyncAzureOpenAI if aio else openai.AzureOpenAI
    await chat(desk, client(azure_ad_token_provider=token), stream)
    await desk.all_of(credential.close())


async def test_langchain_with_entra_id(desk):
    token = azure.identity.get_bearer_token_provider(azure.identity.DefaultAzureCredential(), SCOPE)
    model = AzureChatOpenAI(model="gpt-4o", azure_ad_token_provider=token)
    [call] = model.bind_tools([desk.write_file]).invoke(desk.messages).tool_calls
    desk.done(desk.run_tool(call["args"]))
