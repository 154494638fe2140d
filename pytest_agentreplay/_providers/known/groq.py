"""Groq, which speaks OpenAI's dialects."""

from ..provider import Provider

PROVIDER = Provider(
    "groq",
    domains=("groq.com",),
    keys=("GROQ_API_KEY",),
    base_urls={"GROQ_BASE_URL": "https://api.groq.com"},
    proxy_folder="groq",
)
