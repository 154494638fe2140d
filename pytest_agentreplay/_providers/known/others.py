"""The providers of which we know little more than a domain and a key variable."""

from ..provider import Provider

PROVIDERS = (
    Provider("cerebras", ("cerebras.ai",), keys=("CEREBRAS_API_KEY",)),
    Provider("deepseek", ("deepseek.com",), keys=("DEEPSEEK_API_KEY",)),
    Provider("fireworks", ("fireworks.ai",), keys=("FIREWORKS_API_KEY",)),
    Provider("huggingface", ("huggingface.co",)),
    Provider("mistral", ("mistral.ai",), keys=("MISTRAL_API_KEY",), litellm_host="api.mistral.ai"),
    Provider("moonshot", ("moonshot.ai",)),
    Provider("openrouter", ("openrouter.ai",), keys=("OPENROUTER_API_KEY",)),
    Provider("perplexity", ("perplexity.ai",)),
    Provider("tavily", keys=("TAVILY_API_KEY",)),
    Provider("together", ("together.ai", "together.xyz"), keys=("TOGETHER_API_KEY",)),
    Provider("voyage", ("voyageai.com",), keys=("VOYAGE_API_KEY",)),
    Provider("xai", ("x.ai",), keys=("XAI_API_KEY",)),
)
