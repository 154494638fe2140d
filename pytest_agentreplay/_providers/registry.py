"""The list of the providers that we know. Whatever needs a fact about them all reads it here."""

from .known import anthropic, azure, bedrock, cohere, google, groq, ollama, openai, others

PROVIDERS = (
    openai.PROVIDER,
    anthropic.PROVIDER,
    google.PROVIDER,
    groq.PROVIDER,
    cohere.PROVIDER,
    ollama.PROVIDER,
    bedrock.PROVIDER,
    azure.PROVIDER,
    *others.PROVIDERS,
)
"""Of two that claim a call, the later wins: Ollama's `/api/embeddings` ends as OpenAI's does."""
